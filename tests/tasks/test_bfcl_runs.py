"""`task=bfcl` from the command line: where its cases come from, what is sent, and what is reported."""

import json
import shutil
import socket
import zipfile
from pathlib import Path

import pytest
from support.runs import report, scores
from support.server import agent, completion

from toolgauge.tasks.bfcl.source import WHEEL

pytestmark = pytest.mark.slow

BFCL = ["task=bfcl", "tool_mode=auto", "out=out"]
SCRIPTED = [*BFCL, "engine=scripted", "task.bfcl.num_examples=22"]


@pytest.fixture
def offline(monkeypatch):
    """An index on a port of ours that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/simple")
        for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
            monkeypatch.delenv(name, raising=False)
        yield


@pytest.fixture
def cached(bfcl_wheel, offline):
    Path("cache/bfcl").mkdir(parents=True)
    return Path(shutil.copy(bfcl_wheel, "cache/bfcl"))


@pytest.fixture
def unpacked(bfcl_wheel, offline):
    with zipfile.ZipFile(bfcl_wheel) as wheel:
        wheel.extractall("copy", [name for name in wheel.namelist() if "/BFCL_v4_" in name])
    return Path("copy/bfcl_eval/data")


def test_without_a_network_the_error_names_the_setting(cli, offline):
    said = cli("run", *SCRIPTED, code=2)
    assert "could not be fetched" in said
    assert "task.bfcl.source" in said


def test_a_wheel_with_another_hash_is_refused_and_a_damaged_cache_is_fetched_again(
    cli, bfcl_wheel, cached, monkeypatch
):
    Path("index").mkdir()
    with zipfile.ZipFile(shutil.copy(bfcl_wheel, "index"), "a") as wheel:
        wheel.writestr("bfcl_eval/extra.py", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", "index")
    cached.write_bytes(cached.read_bytes()[:1000])
    assert "with the wrong SHA-256 hash" in cli("run", *SCRIPTED, code=2)
    assert "its SHA-256 hash differs" in cli("run", *SCRIPTED, f"task.bfcl.source=index/{WHEEL}", code=2)
    shutil.copy(bfcl_wheel, "index")
    assert "Gorilla team" in cli("run", *SCRIPTED)
    assert cached.read_bytes() == bfcl_wheel.read_bytes()


def test_a_wheel_and_a_folder_give_the_same_examples(cli, bfcl_wheel, unpacked):
    cli("run", *SCRIPTED, f"task.bfcl.source={bfcl_wheel}")
    from_wheel = scores()
    file = unpacked / "BFCL_v4_multiple.json"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert "differs" not in cli("run", *SCRIPTED, "task.bfcl.source=copy")
    assert scores().equals(from_wheel)


def test_a_folder_that_is_wrong_or_changed_is_named(cli, unpacked):
    def run(source=unpacked, code=2):
        return cli("run", *SCRIPTED, f"task.bfcl.source={source}", code=code)

    assert "does not exist" in run("missing")
    assert "holds neither the wheel nor" in run(".")
    file = unpacked / "BFCL_v4_multiple.json"
    lines = file.read_text().splitlines()
    file.write_text("\n".join(lines[:50]))
    run(code=0)
    warning = "The data of multiple differs from that of the published figures."
    assert warning in " ".join(cli("show", "out").split())
    assert warning in Path("out/reports/report.html").read_text()
    file.write_text(f"{lines[0]}\n{lines[1][:100]}")
    assert "BFCL_v4_multiple.json, line 2" in run()
    file.unlink()
    assert "BFCL_v4_multiple.json does not exist" in run()


def test_a_request_has_nothing_of_ours_in_it(cli, server, cached):
    words = ["run", *BFCL, *server.overrides, "rollout.preflight=false"]
    said = cli(*words, "shots=2", "task.bfcl.num_examples=3", "task.bfcl.task_families=multiple")
    assert "shots does not apply" in said
    assert len(server.requests) == 3
    for request in server.requests:
        assert [message["role"] for message in request["messages"]] == ["user"]
        assert (request["temperature"], request["store"]) == (0.001, False)
        assert not {"tool_choice", "top_p"} & set(request)


def test_the_whole_benchmark_gives_the_averages_that_its_categories_allow(cli, cached):
    cli("run", *BFCL, "engine=scripted", "engine.agent=never_call", "baselines=false")
    cli("show", "out", "--json")
    (board,) = json.loads(cli.out)["leaderboards"]
    assert {name: each["mean"] for name, each in board["averages"].items()} == {"Live": 0, "Irrelevance": 1}
    assert set(board["not_given"]) == {"Multi-turn", "Non-live", "Overall"}
    assert (board["sampled"], board["categories"]["live_simple"]["n"]) == ([], 258)
    assert report("metrics")["bfcl"]["auto"]["n"] == 3487  # the controls count for BFCL, and not for success
    said = " ".join(cli("show", "out", "--all").split())
    assert "The Non-live average is not given, as it needs its Java and JavaScript cases." in said
    assert "Only BFCL also counts 4 cases that no reply can pass." in said
    assert "Gorilla team" in said


def test_the_oracle_is_perfect_in_both_modes(cli, cached):
    said = cli("run", *SCRIPTED, "tool_mode=[auto,prompted]")
    assert scores().groupby("tool_mode")[["success", "bfcl_accuracy"]].mean().eq(1).all(axis=None)
    assert scores()["right_decision"].eq(1).all()
    assert "on a sample" in said


def test_nonsense_passes_irrelevance_for_bfcl_and_not_for_us(cli, server, cached):
    def respond(request):
        is_case = "Python 3 syntax" in json.dumps(request)
        return completion("of of of " * 20, finish_reason="length") if is_case else agent("oracle")(request)

    server.respond = respond
    words = ["run", *BFCL, *server.overrides, "task.bfcl.num_examples=10"]
    said = " ".join(cli(*words, "task.bfcl.task_families=[simple_python,irrelevance]").split())
    assert "simple_python 0.0% [0, 43], irrelevance 100.0% [57, 100]" in said
    assert "BFCL and toolgauge judge 5 of 10 cases differently." in said
    assert not scores()["success"].any()
    said = " ".join(cli(*words, "task.bfcl.task_families=irrelevance").split())
    assert "a model that never calls would pass every category" in said
    assert "irrelevance 100" not in said
    assert "bfcl_accuracy" not in cli("show", "out", "--all")
    assert "bfcl_accuracy" not in report("metrics")["bfcl"]["auto"]


def test_a_figure_of_very_few_cases_is_starred_in_the_summary(cli, cached):
    said = " ".join(cli("run", *SCRIPTED).split())
    assert "live_multiple 100.0%*" in said
    assert "Live 100.0%*" in said
    assert said.count("Too few examples") == 1


def test_a_server_that_refuses_the_field_store_gets_the_override(cli, server, cached):
    refusal = 400, {"error": {"message": "Unrecognized request argument supplied: store"}}
    server.respond = lambda request: refusal if "store" in request else completion("No tool fits.")
    words = ["run", *BFCL, *server.overrides, "task.bfcl.num_examples=2", "rollout.preflight=false"]
    assert "'sampling.omit=[store]'" in cli(*words, code=3)
    cli(*words, "sampling.omit=[store]")


def test_further_seeds_are_said_to_add_no_case_and_a_case_is_shown_by_its_own_id(cli, cached):
    words = ["run", *BFCL, "engine=scripted", "task.bfcl.task_families=live_parallel"]
    assert "To ask them once, set task.bfcl.every_seed=false" in cli(*words, "seed=[1,2]")
    cli("show", "out", "live_parallel_1-0-1", "--json")
    assert [each["seed"] for each in json.loads(cli.out)] == [1, 2]
    assert "Did you mean simple_python?" in cli(*words[:-1], "task.bfcl.task_families=simple", code=2)
