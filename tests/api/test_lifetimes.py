"""What a run or an environment starts ends with it, and the next one starts afresh."""

import gc
import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support.cases import tool
from support.live import LIVE, config, files, odd_server, write_cases

import toolgauge
from toolgauge.core.resources import Resources
from toolgauge.io.hashing import by_identity

QUIET = ["engine=scripted", "baselines=false", "audit.enabled=false"]


def children():
    return {child.pid for child in psutil.Process().children(recursive=True) if child.status() != psutil.STATUS_ZOMBIE}


@pytest.mark.slow
@pytest.mark.usefixtures("no_clock")
def test_no_live_server_outlives_a_run():
    live = {"mcp": config(odd=odd_server("${workspace}")), "workspace": files("shop", {"a": ""})}
    write_cases([{"user": "Write b", "route": [{"name": "write", "arguments": {"path": "a", "words": "b"}}]}], live)
    before = children()
    assert toolgauge.run(*LIVE, *QUIET).scores["success"].all()
    assert children() <= before


def test_a_second_run_reads_the_catalog_again():
    Path("cases.json").write_text(json.dumps({"tools": "tools.json", "cases": [{"user": "Hello", "expect": []}]}))
    for name in ("first", "other"):
        Path("tools.json").write_text(json.dumps([tool(name)]))
        run = toolgauge.run("task=cases", "task.cases.file=cases.json", *QUIET, f"out={name}")
        assert f'"{name}"' in run.examples["tools"][0]


@pytest.mark.slow
def test_a_dead_backend_is_an_error_and_no_reward_and_none_outlives_its_environment(bfcl_wheel):
    before = children()
    settings = {"source": str(bfcl_wheel), "task_families": "multi_turn_base", "num_examples": 1}
    environment = toolgauge.load_environment("bfcl", **settings)
    (example,) = environment.dataset
    call = {"role": "assistant", "tool_calls": [{"function": example.key["turns"][0]["calls"][0]}]}
    environment.next_request(example, [call])
    newest = max(map(psutil.Process, children() - before), key=lambda process: len(process.parents()))
    newest.kill()
    with pytest.raises(RuntimeError, match="no fault of the model"):
        environment.score(example, [call, call, {"role": "assistant", "content": "Done."}])
    del environment
    gc.collect()
    assert children() <= before


def test_resources_start_a_thing_once_and_close_it_with_the_run():
    with Resources() as resources:
        first = resources.started("buffer", io.StringIO)
        assert resources.started("buffer", io.StringIO) is first
        assert not first.closed
    assert first.closed


def test_a_cache_by_identity_is_safe_across_threads():
    total = by_identity(sum)

    def is_right(start):
        return all(total([number]) == number for number in range(start, start + 20_000))

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(is_right, range(4)))
    finally:
        sys.setswitchinterval(usual)
