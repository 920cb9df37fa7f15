"""Importing a large log, running cases with a large catalog, and matching many alternatives"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import toolgauge
from benchmarks.measure import PEERS, ROOT, TOOLGAUGE, Cost, measure, verdict
from toolgauge.core.catalog import read_catalog
from toolgauge.tasks.cases.source import EXAMPLE

FEW, MANY = 500, 2500


def _write_log(conversations: int) -> None:
    """Each has five tools and two replies."""
    tools = read_catalog(EXAMPLE / "tools.json")[:5]
    with Path("log.jsonl").open("w") as log:
        for number in range(conversations):
            function = {"name": "set_light", "arguments": json.dumps({"room": "office", "level": number % 101})}
            messages = [
                {"role": "system", "content": "You run a home."},
                {"role": "user", "content": f"Request {number}: set the office light to {number % 101} percent"},
                {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": "a", "content": '{"done": true}'},
                {"role": "assistant", "content": "It is set."},
            ]
            print(json.dumps({"messages": messages, "tools": tools}), file=log)


def _importing() -> None:
    costs = []
    for conversations in (10_000, 100_000):
        _write_log(conversations)
        costs.append(cost := measure(TOOLGAUGE, "import", "log.jsonl", "--force"))
        sizes = " MiB of log gave ".join(str(Path(name).stat().st_size >> 20) for name in ("log.jsonl", "cases.jsonl"))
        print(
            f"{conversations:,} conversations: {cost.cpu_s:.1f} s, peak {cost.peak_mib:.0f} MiB; {sizes} MiB of cases"
        )
    verdict("growth in time", costs[1].cpu_s / costs[0].cpu_s, 11)
    verdict("peak memory in GiB", costs[1].peak_mib / 1024, 1)


def _cpu_ms(run: Callable[[int], Cost]) -> float:
    return statistics.median(1000 * (run(MANY).cpu_s - run(FEW).cpu_s) / (MANY - FEW) for _ in range(3))


def _large_catalog(catalog: Path, url: str) -> None:
    Path("tools.json").write_text(json.dumps(read_catalog(catalog)))

    def ours(count: int) -> Cost:
        arguments = {"method": "get", "owner": "acme", "repo": "site"}
        cases = [
            {
                "user": f"Show issue {n}",
                "expect": [{"name": "issue_read", "arguments": arguments | {"issue_number": n}}],
            }
            for n in range(1, count + 1)
        ]
        Path("github.json").write_text(json.dumps({"system": "Be brief.", "tools": "tools.json", "cases": cases}))
        endpoint = ["engine=endpoint", f"engine.base_url={url}", "model.name=instant", "rollout.concurrency=64"]
        quiet = ["rollout.preflight=false", "baselines=false", "audit.enabled=false"]
        cost = measure(TOOLGAUGE, "run", "task=cases", "task.cases.file=github.json", *endpoint, *quiet)
        assert json.loads(Path("runs/latest/reports/metrics.json").read_text())["cases"]["auto"]["success"] == 1
        return cost

    bare = _cpu_ms(lambda count: measure(sys.executable, PEERS / "bare_cases.py", url, "tools.json", count))
    whole = _cpu_ms(ours)
    ours(MANY)
    stored = Path("runs/latest/data/examples.parquet").stat().st_size >> 10
    print(f"bare loop {bare:.2f} ms an episode, toolgauge run {whole:.2f} ms; {MANY} examples take {stored} KiB")
    verdict("a whole run over the bare loop", whole / bare, 3)


def _many_alternatives() -> None:
    """Two steps of 100 calls, each in 20 alternatives that differ in one call. The calls come in reverse order."""

    def calls(*numbers: int) -> list[dict[str, object]]:
        return [{"name": "add", "arguments": {"n": each}} for each in numbers]

    routes = [[calls(*range(start, start + 99), 1000 + last) for last in range(20)] for start in (0, 100)]
    steps = [{"expect": {"$one_of": own}, "results": ["ok"] * 100} for own in routes]
    Path("routes.json").write_text(json.dumps([{"user": "Go", "tools": [{"name": "add"}], "steps": steps}]))
    environment = toolgauge.load_environment("cases", file="routes.json")
    made = [[{"function": call} for call in reversed(own[-1])] for own in routes]
    for name, replies in (("two replies", made), ("200 replies", [[call] for own in made for call in own])):
        started = time.process_time()
        score = environment.score(environment.dataset[0], [{"role": "assistant", "tool_calls": e} for e in replies])
        assert score.success
        print(f"200 calls in 20 alternatives, in {name}: played and scored in {time.process_time() - started:.2f} s")


def main() -> None:
    _many_alternatives()
    _importing()
    if not (data := os.environ.get("TOOLGAUGE_TEST_DATA")):
        print("TOOLGAUGE_TEST_DATA is not set, so there is no large catalog to measure.")
        return
    with subprocess.Popen([sys.executable, ROOT / "benchmarks/instant_server.py"], stdout=subprocess.PIPE) as server:
        try:
            _large_catalog(Path(data, "tools/mcp_github.json"), f"http://127.0.0.1:{int(server.stdout.readline())}/v1")
        finally:
            server.terminate()
