#!/usr/bin/env bash
# From a checkpoint to a page that compares its quantisations. `make quantisation` installs what it needs.
#
#     examples/quantisation.sh CHECKPOINT [OVERRIDE ...]
#
# CHECKPOINT is a folder, or a Hugging Face id with an optional @REVISION. The PATH must hold toolgauge, hf, and
# llama.cpp's llama-server, llama-quantize and convert_hf_to_gguf.py.
# Run it again to resume: the files are kept, and the journal keeps every reply.
set -euo pipefail
# shellcheck source=examples/gguf.sh
source "$(dirname "$0")/gguf.sh"

checkpoint=${1:?Name a checkpoint: a folder, or a Hugging Face id.}
shift
study=${STUDY:-runs/quantisation}
read -ra quants <<<"${QUANTS:-Q8_0 Q6_K Q5_K_M Q4_K_M Q2_K}"
read -ra gate_flags <<<"${GATE_FLAGS:-}"

# A mistyped setting is refused before the download and the conversion.
toolgauge run experiment=quantisation "$@" --cfg job >/dev/null
checkpoint=$(fetch "$checkpoint")
weights=$(contents "$checkpoint")
mkdir -p "$study"
convert "$checkpoint" "$study/F16.gguf" f16 "$weights"
for quant in "${quants[@]}"; do
    once "$study/$quant.gguf" "$weights" llama-quantize "$study/F16.gguf" "$study/$quant.gguf" "$quant"
done

toolgauge run experiment=quantisation "model.name='$study/F16.gguf'" "out='$study/F16'" "$@"
for quant in "${quants[@]}"; do
    result=0
    toolgauge gate "$study/F16" "model.name='$study/$quant.gguf'" "out='$study/$quant'" "${gate_flags[@]}" || result=$?
    # 1 and 4 mean worse and undecided, which are findings. Any other code is a failure.
    [[ $result == [014] ]] || exit "$result"
done

cd "$study"
toolgauge compare F16 "${quants[@]}" --html comparison.html "${gate_flags[@]}"
