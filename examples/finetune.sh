#!/usr/bin/env bash
# Teach a checkpoint one task with a LoRA, and see what that gained and broke. `make finetune` installs what it needs.
#
#     examples/finetune.sh CHECKPOINT [OVERRIDE ...]
#
# CHECKPOINT is a folder, or a Hugging Face id with an optional @REVISION. The PATH must hold toolgauge, hf, and
# llama.cpp's llama-server and convert_hf_to_gguf.py. TRL_PYTHON names a Python that has TRL and PEFT.
# Run it again to resume: a finished training is kept, and the journal keeps every reply.
set -euo pipefail
examples=$(dirname "$0")
# shellcheck source=examples/gguf.sh
source "$examples/gguf.sh"

checkpoint=${1:?Name a checkpoint: a folder, or a Hugging Face id.}
shift
study=${STUDY:-runs/finetune}
read -ra train_flags <<<"${TRAIN_FLAGS:-}"
read -ra gate_flags <<<"${GATE_FLAGS:-}"

# A mistyped setting is refused before the download and the training.
toolgauge run experiment=finetune "$@" --cfg job >/dev/null
checkpoint=$(fetch "$checkpoint")
weights=$(contents "$checkpoint")
mkdir -p "$study"

# The oracle needs no model. Under `identity` the answer is the signal, so its transcripts teach when to call, and no sums.
toolgauge run engine=scripted task=coherence task.coherence.arithmetic=identity tool_mode=auto seed=1000 \
    "task.coherence.num_examples=${EXAMPLES:-180}" baselines=false audit.enabled=false "out='$study/oracle'" >/dev/null
toolgauge export "$study/oracle" -o "$study/train.parquet"

recipe="$weights $(cat "$study/train.parquet" "$examples/finetune.py" | sha256sum) ${train_flags[*]}"
once "$study/tuned" "$recipe" \
    "${TRL_PYTHON:-python}" "$examples/finetune.py" "$checkpoint" "$study/train.parquet" "$study/tuned" "${train_flags[@]}"
# Not F16: llama.cpp then holds activations in it too, and those of the tuned granite overflow it.
convert "$checkpoint" "$study/before.gguf" bf16 "$weights"
convert "$study/tuned" "$study/after.gguf" bf16 "$(contents "$study/tuned")"

# Both runs are whole. `toolgauge gate` would stop at a loss, and so not show what was gained.
for side in before after; do
    toolgauge run experiment=finetune "model.name='$study/$side.gguf'" "out='$study/$side'" "$@"
done
cd "$study"
toolgauge compare before after --html comparison.html "${gate_flags[@]}"
