"""`toolgauge gate`, which stops asking once the rest cannot save the candidate."""

import json
from pathlib import Path

import msgspec
import pytest
from support.runs import SMALL, report, scores
from support.server import agent, patchy

import toolgauge
from toolgauge.config.compose import compose_config
from toolgauge.config.overrides import rerun_config
from toolgauge.errors import InputError

SIZES = ["task=[coherence,analysis,repair,routing]", "num_examples=250"]


def gated(cli, *words, code):
    cli("gate", "out", *words, "--json", code=code)
    return json.loads(cli.out)


def test_it_stops_early_and_leaves_an_ordinary_run(cli, server):
    server.respond = patchy
    cli("run", *server.overrides, *SMALL[1:], *SIZES)
    whole = len(server.requests)
    for script, result, code in ((patchy, "pass", 0), (agent("idle"), "worse", 1)):
        server.respond, server.requests = script, []
        found = gated(cli, "out=new", code=code)
        assert found["gate"] == result
        assert found["b"]["stopped_early"] == report("run", "new")["stopped_early"] == (result == "worse")
        if result == "pass":
            assert len(server.requests) == whole
        else:
            assert len(scores("new")) <= 0.05 * len(scores())
            assert len(server.requests) <= 0.15 * whole  # the next round starts while the last replies are awaited
        cli("compare", "out", "new", "--gate", "--json", code=code)
        assert json.loads(cli.out) == found
    run = toolgauge.load_run("new")
    assert set(run.examples["example_id"]) == set(run.scores["example_id"]) < set(scores()["example_id"])
    assert found["b"]["success"] is None
    assert "stopped early by the gate" in (said := cli("show", "new", "--all"))
    assert "0.0%" not in said
    assert "score" in cli("show", "new", run.scores["example_id"].iloc[-1])


def test_a_run_that_cannot_decide_goes_to_its_end_and_a_suite_stops_at_its_limit(cli):
    cli("run", "engine=scripted", *SMALL, "task.coherence.num_examples=210")
    assert "with 210, the verdict will be WORSE or UNDECIDED. A pass takes 3" in cli("gate", "out", code=4)
    assert len(scores("runs/gate")) == len(scores())
    assert gated(cli, "--max-broken", 0, code=0)["b"]["stopped_early"] is False
    assert gated(cli, "engine.agent=never_call", "--max-broken", 2, code=1)["b"]["stopped_early"] is True
    assert "can reach at most" in gated(cli, "engine.agent=idle", "--min-success", 0.9, code=1)["cause"]
    stopped = gated(cli, "engine.agent=idle", "--max-broken", 2, "--min-success", 0.3, code=1)
    assert "--min-success" not in str(stopped["reasons"])  # the few turns that it was asked say nothing of that


def test_a_candidate_whose_server_fails_is_an_error_and_no_result(cli, server):
    cli("run", *server.overrides, *SMALL, "rollout.preflight=false", "rollout.max_retries=0")
    server.respond = lambda request: (503, {})
    said = cli("gate", "out", code=3)
    assert "no fault of the model" in said
    assert "The run is in runs/" in said


@pytest.mark.parametrize(
    ("override", "message"),
    [("out=out", "holds the baseline"), ("seed=2", "would share no example"), ("shot=1", "Did you mean shots")],
)
def test_it_refuses_before_it_asks(cli, override, message):
    cli("run", "engine=scripted", *SMALL)
    assert message in cli("gate", "out", override, code=2)
    assert not list(Path().glob("runs/*"))


def test_overrides_apply_to_the_baselines_config():
    cli_words = ["engine=llamacpp", "model.name=a.gguf", "engine.extra_args=[-t,1]", "task.repair.num_examples=7"]
    earlier = json.loads(msgspec.json.encode(compose_config([*cli_words, "seed=5"])))
    same = rerun_config(earlier, ["model.name=b.gguf"])
    assert (same.model.name, same.engine.extra_args, same.seed) == ("b.gguf", ("-t", 1), 5)
    other = rerun_config(earlier, ["engine=endpoint", "engine.base_url=http://127.0.0.1:1/v1", "task=repair"])
    assert (other.engine.name, other.engine.extra_args, other.model.name) == ("endpoint", (), None)
    assert {name: settings["num_examples"] for name, settings in other.task.items()} == {"repair": 7}
    for words, message in ((["engine=endpoint"], "needs a value"), (["seed=1,2"], "belongs in a sweep")):
        with pytest.raises(InputError, match=message):
            rerun_config(earlier, words)


def test_it_says_before_the_first_request_that_the_examples_are_too_few(cli, server):
    cli("run", *server.overrides, *SMALL, "task=repair", "task.repair.num_examples=20", "rollout.preflight=false")
    server.respond = lambda request: (401, {"error": "no"})
    assert "A pass takes 125 if no reply changes" in cli("gate", "out", code=3)
    assert "Too few" not in cli("gate", "out", "--max-broken", 0, code=3)
