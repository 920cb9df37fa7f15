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
# A model that was trained in BF16 can overflow F16, so only a checkpoint that is in F16 already is kept in it.
original=BF16
if grep -qs 'dtype": *"float16"' "$checkpoint/config.json"; then original=F16; fi
convert "$checkpoint" "$study/$original.gguf" "${original,,}" "$weights"
for quant in "${quants[@]}"; do
    once "$study/$quant.gguf" "$weights" llama-quantize "$study/$original.gguf" "$study/$quant.gguf" "$quant"
done

toolgauge run experiment=quantisation "model.name='$study/$original.gguf'" "out='$study/$original'" "$@"
measured=()
failed=()
for quant in "${quants[@]}"; do
    result=0
    toolgauge gate "$study/$original" "model.name='$study/$quant.gguf'" "out='$study/$quant'" "${gate_flags[@]}" ||
        result=$?
    case $result in
    0 | 1 | 4) measured+=("$quant") ;; # 1 and 4 mean worse and undecided, which are findings
    3) failed+=("$quant") ;;           # such as for NaN logits
    *) exit "$result" ;;
    esac
done

cd "$study"
if ((${#measured[@]})); then
    toolgauge compare "$original" "${measured[@]}" --html comparison.html "${gate_flags[@]}"
fi
if ((${#failed[@]})); then
    echo "These sizes failed, and have no score: ${failed[*]}. The cause of each is above." >&2
    exit 3
fi
