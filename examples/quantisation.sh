#!/usr/bin/env bash
# From a checkpoint to a page that compares its quantisations. `make quantisation` installs what it needs.
#
#     examples/quantisation.sh CHECKPOINT [OVERRIDE ...]
#
# CHECKPOINT is a folder, or a Hugging Face id with an optional @REVISION. The PATH must hold toolgauge, hf, and
# llama.cpp's llama-server, llama-quantize and convert_hf_to_gguf.py. Run it again to resume: the journal keeps every reply.
set -euo pipefail

checkpoint=${1:?Name a checkpoint: a folder, or a Hugging Face id.}
shift
study=${STUDY:-runs/quantisation}
read -ra quants <<<"${QUANTS:-Q8_0 Q6_K Q5_K_M Q4_K_M Q2_K}"
read -ra gate_flags <<<"${GATE_FLAGS:-}"

# A mistyped setting is refused before the download and the conversion.
toolgauge run experiment=quantisation "$@" --cfg job >/dev/null
if [ ! -d "$checkpoint" ]; then
    IFS=@ read -r id revision <<<"$checkpoint"
    if ! checkpoint=$(hf download --quiet "$id" --revision "${revision:-main}"); then
        echo "$id is not a folder, and could not be downloaded from Hugging Face. Check the name." >&2
        exit 2
    fi
fi
mkdir -p "$study"
echo "Converting and quantising. The log is $study/convert.log."
logged() { "$@" >>"$study/convert.log" 2>&1 || { tail -n 5 "$study/convert.log" >&2 && exit 2; }; }
logged convert_hf_to_gguf.py "$checkpoint" --outtype f16 --outfile "$study/F16.gguf"
for quant in "${quants[@]}"; do
    logged llama-quantize "$study/F16.gguf" "$study/$quant.gguf" "$quant"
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
