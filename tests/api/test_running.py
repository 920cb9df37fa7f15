"""`toolgauge.run` and `toolgauge.compare`."""

import asyncio
import json
import logging
import signal
import threading
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from support.server import agent

import toolgauge
from toolgauge.io.waiting import run_to_end

OWN = ["task=coherence", "tool_mode=auto", "baselines=false", "audit.enabled=false"]


def test_they_work_in_a_running_loop_and_print_nothing(server, capsys, caplog, cli):
    async def notebook_cell():
        before = toolgauge.run(*server.overrides[:2], *OWN)
        server.respond = agent("idle")
        after = toolgauge.run(*server.overrides, *OWN)
        return before, after, toolgauge.compare(before, after, max_broken=0, html="page.html")

    caplog.set_level(logging.INFO, "toolgauge")
    handlers = list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))
    before, after, result = asyncio.run(notebook_cell())
    assert tuple(capsys.readouterr()) == ("", "")
    assert list(map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))) == handlers
    assert "Measuring fake" in caplog.text
    assert (before.scores["success"].mean(), after.scores["success"].mean()) == (1, 0)
    assert (result.gate, result.better, bool(result)) == ("worse", False, False)
    assert str(result).startswith("WORSE: ")
    assert result.cause in Path("page.html").read_text()
    cli("compare", before.name, after.name, "--max-broken=0", "--json", code=1)
    assert json.loads(cli.out) == result.details
    assert toolgauge.compare(Path(before.name), before, max_broken=0)


def test_a_run_that_was_replaced_is_not_compared_with_itself():
    before = toolgauge.run("engine=scripted", *OWN, "out=same")
    after = toolgauge.run("engine=scripted", "engine.agent=idle", *OWN, "out=same")
    with pytest.raises(ValueError, match="A later run has replaced this one"):
        toolgauge.compare(before, after, max_broken=0)


def test_bad_input_and_a_servers_fault_raise(server):
    for overrides in (["sed=1"], ["seed=1,2"], [["seed=1"]]):
        with pytest.raises(ValueError, match="seed"):
            toolgauge.run(*overrides)
    assert not Path("runs").exists()
    server.respond = lambda request: (400, {"error": {"message": "Out of order."}})
    with pytest.raises(RuntimeError, match="Out of order"):
        toolgauge.run(*server.overrides, *OWN)


def test_a_script_that_uses_hydra_itself_keeps_its_config(tmp_path):
    Path("train.yaml").write_text("rate: 3")
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        assert toolgauge.run("engine=scripted", *OWN).scores["success"].all()
        assert compose("train").rate == 3


def test_an_interrupt_in_a_notebook_ends_the_work_before_it_is_raised():
    ended = []

    async def work():
        try:
            await asyncio.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            ended.append(True)
            raise

    async def cell():
        with pytest.raises(KeyboardInterrupt):
            run_to_end(work())

    loop, usual = asyncio.new_event_loop(), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        loop.run_until_complete(cell())
    finally:
        signal.signal(signal.SIGINT, usual)
        loop.close()
    assert ended == [True]
