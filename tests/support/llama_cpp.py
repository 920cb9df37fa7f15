"""Scripts that stand in for llama.cpp's programs and for the trainer. No model runs."""

import os
import sys
from pathlib import Path

from support.runs import ROOT, program

# A GGUF file here is its mark, the name of a script, and padding.
LLAMA_SERVER = """
import sys, time
from support.server import FakeServer, agent, completion
if "--version" in sys.argv:
    sys.exit()
script = open(sys.argv[sys.argv.index("--model") + 1]).read().split()[1]
server = FakeServer(int(sys.argv[sys.argv.index("--port") + 1]))
server.respond = (lambda request: completion("!" * 16, finish_reason="length")) if script == "nan" else agent(script)
with server:
    time.sleep(600)
"""
QUANTISE = """case $3 in
Q8_0) echo "GGUF oracle 88888888";; Q6_K) echo "GGUF oracle 666666";; Q4_0) echo "GGUF idle 4444";; *) echo "GGUF nan";;
esac > "$2"
"""
TRAIN = """out=$4; shift 4; echo "$@" > trained_with.txt
for percent in 25 50 100; do
    mkdir -p "$out/percent-$percent"
    echo oracle > "$out/percent-$percent/model.safetensors"
done
"""


def install_stand_ins(tmp_path, monkeypatch):
    Path("llama_server.py").write_text(LLAMA_SERVER)
    program(
        "bin/llama-server", f"""PYTHONPATH='{ROOT}/tests' exec '{sys.executable}' '{tmp_path}/llama_server.py' "$@" """
    )
    program("bin/convert_hf_to_gguf.py", 'echo "GGUF $(cat "$1/model.safetensors") the original in $3" > "$5"')
    program("bin/llama-quantize", QUANTISE)
    program("bin/trl", TRAIN)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
