"""Importing a large log, running cases with a large catalog, and matching many alternatives."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import toolgauge
from benchmarks import instant_server
from benchmarks.measure import PEERS, RUN_ALONE, TOOLGAUGE, Cost, measure, report_target
from toolgauge.core.catalog import read_catalog
from toolgauge.tasks.cases.source import EXAMPLE

FEW = 500
MANY = 2500


def _write_log(conversations: int) -> None:
    """Write log.jsonl. Each of its conversations has five tools and two replies."""
    tools = read_catalog(EXAMPLE / "tools.json")[:5]
    with Path("log.jsonl").open("w") as log:
        for number in range(conversations):
            level = number % 101
            function = {"name": "set_light", "arguments": json.dumps({"room": "office", "level": level})}
            messages = [
                {"role": "system", "content": "You run a home."},
                {"role": "user", "content": f"Request {number}: set the office light to {level} percent"},
                {"role": "assistant", "tool_calls": [{"id": "a", "type": "function", "function": function}]},
                {"role": "tool", "tool_call_id": "a", "content": '{"done": true}'},
                {"role": "assistant", "content": "It is set."},
            ]
            print(json.dumps({"messages": messages, "tools": tools}), file=log)


def _import_log(conversations: int) -> Cost:
    _write_log(conversations)
    cost = measure(TOOLGAUGE, "import", "log.jsonl", "--force")
    log_mib = Path("log.jsonl").stat().st_size // 2**20
    cases_mib = Path("cases.jsonl").stat().st_size // 2**20
    print(
        f"{conversations:,} conversations: {cost.cpu_s:.1f} s, peak {cost.peak_mib:.0f} MiB; "
        f"{log_mib} MiB of log gave {cases_mib} MiB of cases"
    )
    return cost


def _time_importing() -> None:
    small = _import_log(10_000)
    large = _import_log(100_000)
    report_target("growth in time", large.cpu_s / small.cpu_s, at_most=11)
    report_target("peak memory in GiB", large.peak_mib / 1024, at_most=1)


def _run_issue_cases(url: str, count: int) -> Cost:
    """Run cases that each ask for one issue, with the tools in tools.json. Every case must pass."""
    cases = []
    for number in range(1, count + 1):
        arguments = {"method": "get", "owner": "acme", "repo": "site", "issue_number": number}
        cases.append({"user": f"Show issue {number}", "expect": [{"name": "issue_read", "arguments": arguments}]})
    Path("github.json").write_text(json.dumps({"system": "Be brief.", "tools": "tools.json", "cases": cases}))
    endpoint = ["engine=endpoint", f"engine.base_url={url}", "model.name=instant"]
    rollout = ["rollout.concurrency=64", "rollout.preflight=false"]
    cost = measure(TOOLGAUGE, "run", "task=cases", "task.cases.file=github.json", *endpoint, *rollout, *RUN_ALONE)
    metrics = json.loads(Path("runs/latest/reports/metrics.json").read_text())
    assert metrics["cases"]["auto"]["success"] == 1
    return cost


def _run_bare_loop(url: str, count: int) -> Cost:
    return measure(sys.executable, PEERS / "bare_cases.py", url, "tools.json", count)


def _episode_ms(run: Callable[[int], Cost]) -> float:
    """Return the CPU time of an episode, as the slope between two sizes of run. The larger run comes last."""
    slopes = []
    for _ in range(3):
        small = run(FEW)
        large = run(MANY)
        slopes.append(1000 * (large.cpu_s - small.cpu_s) / (MANY - FEW))
    return statistics.median(slopes)


def _time_a_large_catalog(catalog: Path) -> None:
    Path("tools.json").write_text(json.dumps(read_catalog(catalog)))
    with instant_server.running() as url:
        bare_ms = _episode_ms(partial(_run_bare_loop, url))
        our_ms = _episode_ms(partial(_run_issue_cases, url))
    stored_kib = Path("runs/latest/data/examples.parquet").stat().st_size // 1024
    print(
        f"bare loop {bare_ms:.2f} ms an episode, toolgauge run {our_ms:.2f} ms; {MANY} examples take {stored_kib} KiB"
    )
    report_target("a whole run over the bare loop", our_ms / bare_ms, at_most=3)


def _alternatives(first_number: int) -> list[list[dict[str, object]]]:
    """Return 20 alternatives of 100 calls, which differ only in their last call."""
    alternatives = []
    for last_number in range(1000, 1020):
        numbers = [*range(first_number, first_number + 99), last_number]
        alternatives.append([{"name": "add", "arguments": {"n": number}} for number in numbers])
    return alternatives


def _time_many_alternatives() -> None:
    """Score a case of two steps. The model makes the calls of each step's last alternative, in reverse order."""
    steps = []
    calls_of_steps = []
    for first_number in (0, 100):
        alternatives = _alternatives(first_number)
        steps.append({"expect": {"$one_of": alternatives}, "results": ["ok"] * 100})
        calls_of_steps.append([{"function": call} for call in reversed(alternatives[-1])])
    Path("routes.json").write_text(json.dumps([{"user": "Go", "tools": [{"name": "add"}], "steps": steps}]))
    environment = toolgauge.load_environment("cases", file="routes.json")

    one_call_at_a_time = [[call] for calls in calls_of_steps for call in calls]
    for name, calls_of_replies in (("two replies", calls_of_steps), ("200 replies", one_call_at_a_time)):
        transcript = [{"role": "assistant", "tool_calls": calls} for calls in calls_of_replies]
        started = time.process_time()
        score = environment.score(environment.dataset[0], transcript)
        seconds = time.process_time() - started
        assert score.success
        print(f"200 calls in 20 alternatives, in {name}: played and scored in {seconds:.2f} s")


def main() -> None:
    """Run the three measurements. The large catalog is public data, which is not in this repository."""
    _time_many_alternatives()
    _time_importing()
    if public_data := os.environ.get("TOOLGAUGE_TEST_DATA"):
        _time_a_large_catalog(Path(public_data, "tools/mcp_github.json"))
    else:
        print("TOOLGAUGE_TEST_DATA is not set, so there is no large catalog to measure.")
