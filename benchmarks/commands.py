"""Each command as a user calls it, on 100 cases and on 10,000, with a script in place of the model."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import TOOLGAUGE, measure

SIZES = (100, 10_000)
PROGRAMS = Path(sys.executable).parent
SCRIPTED = ["engine=scripted", "task=cases", "task.cases.file=cases.jsonl", "task.cases.num_examples=null"]
VERDICTS = (0, 1, 4)


def _tool(name):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    return {"type": "function", "function": {"name": name, "description": f"Get the {name}.", "parameters": parameters}}


def _write_log(size):
    """Write conversations that each have one call."""
    tools = [_tool(name) for name in ("weather", "time", "traffic")]
    with Path("log.jsonl").open("w") as log:
        for number in range(size):
            name = tools[number % 3]["function"]["name"]
            function = {"name": name, "arguments": json.dumps({"city": f"Town{number}"})}
            messages = [
                {"role": "user", "content": f"What is the {name} in Town{number}?"},
                {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": function}]},
            ]
            print(json.dumps({"messages": messages, "tools": tools}), file=log)


def _command_line():
    yield "import", measure(TOOLGAUGE, "import", "log.jsonl", "-o", "cases.jsonl")
    yield "run", measure(TOOLGAUGE, "run", *SCRIPTED, "out=good")
    yield "run, all failing", measure(TOOLGAUGE, "run", *SCRIPTED, "engine.agent=first_tool", "out=bad")
    yield "show", measure(TOOLGAUGE, "show", "bad")
    yield "show --failures", measure(TOOLGAUGE, "show", "bad", "--failures")
    yield "compare", measure(TOOLGAUGE, "compare", "good", "bad")
    yield "compare --html", measure(TOOLGAUGE, "compare", "good", "bad", "--html", "page.html")
    yield "gate, to the end", measure(TOOLGAUGE, "gate", "good", "out=same", codes=VERDICTS)
    yield "export", measure(TOOLGAUGE, "export", "good", "-o", "train.parquet")


def _pytest():
    flags = ["--toolgauge", "cases.jsonl", "--toolgauge-set", "engine=scripted", "-q"]
    yield "pytest", measure(PROGRAMS / "pytest", *flags)


def _python():
    yield "toolgauge.run", measure(sys.executable, "-c", f"import toolgauge; toolgauge.run(*{SCRIPTED})")
    yield "toolgauge.compare", measure(sys.executable, "-c", "import toolgauge; toolgauge.compare('good', 'bad')")


def _dvc():
    yield "init", measure(TOOLGAUGE, "init", "project", "--cases", "cases.jsonl")
    os.chdir("project")
    params = subprocess.run([TOOLGAUGE, "run", "--cfg", "job", "engine=scripted"], capture_output=True, check=True)
    Path("params.yaml").write_bytes(params.stdout)
    yield "dvc repro", measure(PROGRAMS / "dvc", "repro")
    yield "dvc repro, unchanged", measure(PROGRAMS / "dvc", "repro")


def main():
    os.environ["DVC_NO_ANALYTICS"] = "1"
    home = Path.cwd()
    costs = {}
    for size in SIZES:
        (home / str(size)).mkdir()
        os.chdir(home / str(size))
        _write_log(size)
        for interface in (_command_line, _pytest, _python, _dvc):
            for name, cost in interface():
                costs.setdefault(name, []).append(cost)
    for name, (small, large) in costs.items():
        print(f"{name}: {small.cpu_s:.1f} s of CPU, and {large.cpu_s:.1f} s with {large.peak_mib:.0f} MiB")
