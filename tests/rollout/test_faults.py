"""Faults of the server, the disk and the process. None may become a score."""

import asyncio
import json
import random
import resource
import sqlite3
import subprocess
import zlib
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from aiohttp import web
from support.runs import SMALL, TOOLGAUGE, report, scores, shell, wait_until
from support.server import FakeServer, agent, patchy
from support.sizes import sample_size
from support.stages import play_and_score

from toolgauge.rollout.client import retry_delay

pytestmark = pytest.mark.slow

QUIET = [*SMALL, "rollout.preflight=false"]


async def half_a_body(http):
    response = web.StreamResponse(headers={"Content-Length": "1000"})
    await response.prepare(http)
    await response.write(b'{"choices": [')
    http.transport.close()
    return response


def reset(http):
    http.transport.abort()
    return web.Response()


FAULTS = {
    "500": lambda http: (500, {"error": {"message": "oops"}}),
    "html": lambda http: web.Response(status=502, text="<html><h1>Bad Gateway</h1></html>"),
    "html with 200": lambda http: web.Response(text="<html>Sign in</html>"),
    "cut JSON": lambda http: web.Response(text='{"choices": [{"mess'),
    "hang": lambda http: asyncio.sleep(600),
    "half a body": half_a_body,
    "reset": reset,
}


def patience_for(fault):
    """Only a hang needs a time limit. A sound reply keeps it even while other tests load the machine."""
    return ["rollout.timeout_s=2"] if fault == "hang" else []


def scores_bytes(run="out"):
    return Path(run, "data/scores.parquet").read_bytes()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fifth_of_requests_failing_once_changes_no_score(server, fault):
    server.respond = patchy
    play_and_score(*server.overrides, *QUIET, "out=clean")
    failed = set()

    def respond(request):
        if zlib.crc32((text := json.dumps(request)).encode()) % 5 or text in failed:
            return patchy(request)
        failed.add(text)
        return FAULTS[fault](server.http)

    server.respond = respond
    play_and_score(*server.overrides, *QUIET, *patience_for(fault))
    assert failed
    assert scores_bytes() == scores_bytes("clean")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_is_null_counted_and_asked_again(cli, server, fault):
    def respond(request):
        return FAULTS[fault](server.http) if request == server.requests[0] else agent("oracle")(request)

    server.respond = respond
    words = ["run", *server.overrides, *QUIET, "tool_mode=auto", *patience_for(fault), "rollout.max_retries=1"]
    assert "1 of 12 episodes failed" in cli(*words, code=3)
    assert set(scores()["status"]) == {"completed", "timeout" if fault == "hang" else "server_error"}
    cell = report("metrics")["coherence"]["auto"]
    assert (cell["success"], cell["n"], cell["errors"]) == (1, 11, 1)

    server.respond, server.requests = agent("oracle"), []
    cli(*words)
    assert len({request["seed"] for request in server.requests}) == 1


def test_retry_after_is_obeyed_within_a_bound():
    assert [retry_delay(0, text) for text in ("7", "9999", "Fri, 01 Jan 2999 00:00:00 GMT")] == [7, 60, 60]
    assert all(0 < retry_delay(99, text) <= 8 for text in (None, "soon", "-5", "nan"))


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("toolgauge.rollout.client.PROBE_EVERY_S", 0.2)
    monkeypatch.setattr("toolgauge.rollout.client.DEAD_AFTER_S", 1.0)


@pytest.mark.parametrize("fault", ["hang", "500"])
def test_a_dead_server_ends_the_run_and_spares_earlier_results(cli, server, impatient, fault):
    play_and_score(*server.overrides, *QUIET)
    before = scores_bytes()
    server.respond, server.healthy = lambda request: FAULTS[fault](server.http), fault == "500"
    said = cli("run", *server.overrides, *QUIET, "task.coherence.num_examples=5000", "rollout.concurrency=8", code=3)
    assert "has stopped answering" in said
    assert scores_bytes() == before


def test_a_few_prompts_that_hang_are_not_a_dead_server(server, impatient):
    server.respond = lambda request: asyncio.sleep(600) if request in server.requests[:2] else agent("oracle")(request)
    tolerant = ["rollout.timeout_s=1.5", "rollout.max_retries=2", "rollout.max_error_rate=0.5"]
    play_and_score(*server.overrides, *QUIET, *tolerant)
    assert list(scores()["status"]).count("timeout") == 2


def test_a_slow_server_is_left_to_work(server, impatient):
    server.respond = lambda request: asyncio.sleep(2, agent("oracle")(request))
    play_and_score(*server.overrides, *QUIET, "tool_mode=none")
    assert set(scores()["status"]) == {"completed"}


def test_new_weights_behind_an_endpoint_never_get_the_old_scores(cli, server):
    for name, success in (("oracle", 1), ("idle", 0)):
        server.respond = agent(name)
        cli("run", *server.overrides, *SMALL)
        assert report("metrics")["coherence"]["auto"]["success"] == success
    assert not list(Path("cache").glob("unfinished/*"))


def test_weights_swapped_during_an_interruption_are_noticed_by_the_preflight(cli, server):
    server.respond = lambda request: (401, {}) if len(server.requests) > 25 else agent("oracle")(request)
    cli("run", *server.overrides, *SMALL, "rollout.concurrency=1", code=3)
    server.respond = lambda request: json.loads(json.dumps(agent("idle")(request)).replace("Hello.", "Hi."))
    play_and_score(*server.overrides, *SMALL)
    assert not scores()["success"].any()


def test_many_kills_lose_only_the_requests_in_flight(cli, server):
    words = ["run", *server.overrides, *QUIET, "task.coherence.num_examples=200"]
    server.respond = patchy
    cli(*words, "out=unbroken")
    needed, server.requests = len(server.requests), []
    server.respond = lambda request: asyncio.sleep(0.002, patchy(request))

    rng = random.Random(0)
    in_flight = 0
    for _ in range(sample_size(4, thorough=20)):
        in_flight += (concurrency := rng.randint(1, 6))
        moment = len(server.requests) + rng.randint(1, 12)
        run = subprocess.Popen([*TOOLGAUGE, *words, f"rollout.concurrency={concurrency}"], stderr=subprocess.DEVNULL)

        def respond(request, run=run, moment=moment):
            if len(server.requests) == moment:
                asyncio.get_running_loop().call_later(rng.random() / 200, run.kill)
            return asyncio.sleep(0.002, patchy(request))

        server.respond = respond
        assert run.wait() == -9
    server.respond = patchy
    cli(*words, "rollout.concurrency=32")
    assert scores_bytes() == scores_bytes("unbroken")
    assert len(Counter(map(json.dumps, server.requests))) == needed
    assert len(server.requests) - needed <= in_flight


def test_a_damaged_journal_never_changes_a_score(cli, server):
    words = ["run", *server.overrides, "model.revision=v1", *QUIET]
    cli(*words)
    before, server.requests = scores_bytes(), []
    (path,) = Path("cache/journals").glob("*.sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as journal:
        journal.execute("UPDATE replies SET body = CAST(replace(body, 'answer', 'anzwer') AS BLOB)")
    cli(*words)
    assert server.requests
    assert scores_bytes() == before

    with closing(sqlite3.connect(path, isolation_level=None)) as journal:
        journal.execute("PRAGMA user_version = 2")
    assert "has format version 2" in cli(*words, code=2)
    path.write_bytes(b"not a database" * 100)
    assert "It is damaged" in cli(*words, code=2)
    assert scores_bytes() == before


@pytest.mark.parametrize(("limit", "engine"), [(2_000, "scripted"), (30_000, "scripted"), (100_000, "endpoint")])
def test_a_full_disk_leaves_the_earlier_run_whole(cli, server, limit, engine):
    cli("run", "engine=scripted", *SMALL)
    before = {path: path.read_bytes() for path in Path("out").glob("[dr]*/*")}
    words = ["run", *(server.overrides if engine == "endpoint" else ["engine=scripted"]), *QUIET, "seed=2"]
    # A limit on file size fails a write just as a full disk does. Python would leave half a .pyc for every later test.
    said = shell(
        "env",
        "PYTHONDONTWRITEBYTECODE=1",
        *TOOLGAUGE,
        *words,
        code=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "Free some disk space" in said
    assert "Traceback" not in said
    assert {path: path.read_bytes() for path in Path("out").glob("[dr]*/*")} == before
    cli(*words)
    assert set(scores()["seed"]) == {2}


def test_a_second_run_into_one_folder_is_refused(cli, server):
    server.respond = lambda request: asyncio.sleep(600)
    with subprocess.Popen([*TOOLGAUGE, "run", *server.overrides, *QUIET], stderr=subprocess.DEVNULL) as first:
        try:
            wait_until(lambda: server.requests)
            assert "Another run is writing" in cli("run", "engine=scripted", *SMALL, code=2)
        finally:
            first.kill()


def test_two_runs_share_a_journal(server):
    words = [*TOOLGAUGE, "run", *server.overrides, "model.revision=v1", *QUIET, "task.coherence.num_examples=200"]
    runs = [subprocess.Popen([*words, f"out={out}"], stdout=subprocess.DEVNULL) for out in "ab"]
    assert [run.wait() for run in runs] == [0, 0]
    assert scores_bytes("a") == scores_bytes("b")


def test_the_key_is_sent_and_reaches_no_file_or_message(cli, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    server.respond = lambda request: (
        400,
        {"error": f"{'x' * 353} Failed to parse input at pos 1 {server.http.headers['Authorization']}"},
    )
    said = cli("run", *server.overrides, "engine.api_key_env=MY_KEY", "model.revision=v1", *QUIET)
    assert server.http.headers["Authorization"] == "Bearer sk-very-secret"
    assert "sk-" not in said + scores().to_json()
    assert not [path for path in Path().rglob("*") if path.is_file() and b"sk-very" in path.read_bytes()]


def test_a_closed_port_names_the_url(cli):
    with FakeServer() as gone:
        pass
    assert "Check engine.base_url" in cli("run", *gone.overrides, *SMALL, code=3)
