"""Each command as a user calls it, on 100 cases and on 10,000, with a script in place of the model."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from benchmarks.measure import TOOLGAUGE, Cost, measure

SIZES = (100, 10_000)
PROGRAMS = Path(sys.executable).parent
SCRIPTED = ["engine=scripted", "task=cases", "task.cases.file=cases.jsonl", "task.cases.num_examples=null"]
EXIT_CODES_OF_VERDICTS = (0, 1, 4)

Costs = Iterator[tuple[str, Cost]]  # each command's name, and what it cost


def _tool(name: str) -> dict:
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    return {"type": "function", "function": {"name": name, "description": f"Get the {name}.", "parameters": parameters}}


def _write_log(size: int) -> None:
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


def _command_line() -> Costs:
    yield "import", measure(TOOLGAUGE, "import", "log.jsonl", "-o", "cases.jsonl")
    yield "run", measure(TOOLGAUGE, "run", *SCRIPTED, "out=good")
    yield "run, all failing", measure(TOOLGAUGE, "run", *SCRIPTED, "engine.agent=first_tool", "out=bad")
    yield "show", measure(TOOLGAUGE, "show", "bad")
    yield "show --failures", measure(TOOLGAUGE, "show", "bad", "--failures")
    yield "compare", measure(TOOLGAUGE, "compare", "good", "bad")
    yield "compare --html", measure(TOOLGAUGE, "compare", "good", "bad", "--html", "page.html")
    yield "gate, to the end", measure(TOOLGAUGE, "gate", "good", "out=same", exit_codes=EXIT_CODES_OF_VERDICTS)
    yield "export", measure(TOOLGAUGE, "export", "good", "-o", "train.parquet")


def _pytest() -> Costs:
    flags = ["--toolgauge", "cases.jsonl", "--toolgauge-set", "engine=scripted", "-q"]
    yield "pytest", measure(PROGRAMS / "pytest", *flags)


def _python() -> Costs:
    yield "toolgauge.run", measure(sys.executable, "-c", f"import toolgauge; toolgauge.run(*{SCRIPTED})")
    yield "toolgauge.compare", measure(sys.executable, "-c", "import toolgauge; toolgauge.compare('good', 'bad')")


def _dvc() -> Costs:
    yield "init", measure(TOOLGAUGE, "init", "project", "--cases", "cases.jsonl")
    with chdir("project"):
        params = subprocess.check_output([TOOLGAUGE, "run", "--cfg", "job", "engine=scripted"])
        Path("params.yaml").write_bytes(params)
        yield "dvc repro", measure(PROGRAMS / "dvc", "repro")
        yield "dvc repro, unchanged", measure(PROGRAMS / "dvc", "repro")


def main() -> None:
    """Run each interface's commands in order, in a new folder for each size."""
    os.environ["DVC_NO_ANALYTICS"] = "1"
    costs = defaultdict(list)
    for size in SIZES:
        folder = Path(str(size))
        folder.mkdir()
        with chdir(folder):
            _write_log(size)
            for interface in (_command_line, _pytest, _python, _dvc):
                for name, cost in interface():
                    costs[name].append(cost)
    for name, (small, large) in costs.items():
        print(f"{name}: {small.cpu_s:.1f} s of CPU, and {large.cpu_s:.1f} s with {large.peak_mib:.0f} MiB")
