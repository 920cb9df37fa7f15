"""A setting takes effect or is refused, and no limit of ours becomes a score."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.cases import tool
from support.runs import ROOT, SMALL, report, scores
from support.server import agent, completion

import toolgauge
from toolgauge.config.compose import compose_config
from toolgauge.config.overrides import as_hydra_takes
from toolgauge.core.metric import percent
from toolgauge.errors import InputError
from toolgauge.stats.figure import rounded


def config_of(*overrides):
    return compose_config(as_hydra_takes(overrides))


@pytest.mark.parametrize(
    ("overrides", "limit"),
    [
        ("", 1024),
        ("experiment=first_run", 320),
        ("model.name=org/thinker", 4096),
        ("model=smollm2 model.name=org/thinker model.max_model_len=null", 4096),
        ("experiment=first_run model.name=org/thinker", 4096),
        ("experiment=quantisation model.name=thinker.gguf", 4096),
        ("experiment=qwen2b", 4096),
        ("model.name=org/thinker model.max_model_len=2048", 1024),
        ("experiment=first_run sampling.max_tokens=9000", 9000),
        ("task.repair.max_tokens=9000", 9000),
        ("task.repair.max_tokens=9000 sampling.max_tokens=70", 70),
    ],
)
def test_a_low_token_limit_holds_only_for_its_own_model_and_the_users_wins(overrides, limit):
    config = config_of(*overrides.split())
    assert config.token_limit(config.task["repair"]["max_tokens"]) == limit


def test_a_model_that_thinks_for_2000_tokens_is_measured_by_name_alone(server, cli):
    def thinks(request):
        if request["max_tokens"] < 2100:
            return completion(reasoning_content="Hm.", finish_reason="length", usage=(100, request["max_tokens"]))
        return agent("oracle")(request) | {"usage": {"prompt_tokens": 100, "completion_tokens": 2100}}

    server.respond = thinks
    cli("run", *server.overrides, *SMALL[1:], "task=[coherence,analysis,repair,routing]", "rollout.preflight=false")
    assert scores().query("not control")["success"].all()


CHAIN = """
from toolgauge import Problem, Score, Settings, Task, Tool, ToolCall
TASK = Task(
    settings=Settings,
    families=("chain",),
    modes=("auto",),
    agents=lambda _: {"oracle": lambda view: "done" if len(view.calls) == 5 else ToolCall("step", {})},
    draw=lambda _, draw: Problem(family="chain", system=None, turns=(f"Go {draw.index}",), key={}, needs_tools=True),
    score=lambda _, turn: Score(None, 1.0, "right") if turn.answer == "done" else Score("answer", 0.0, "wrong"),
    tools=(Tool("step", "Take a step.", {"type": "object"}, lambda world, arguments: "ok"),),
)
"""


def test_a_run_stops_if_its_oracle_fails_and_any_setting_can_be_given_without_a_plus(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "chain", raising=False)
    Path("chain.py").write_text(CHAIN)
    Path("conf/task").mkdir(parents=True)
    Path("conf/task/chain.yaml").write_text("chain: {_target_: chain.TASK}")
    run = ["run", "engine=scripted", *SMALL, "task=chain", "task.chain.num_examples=8"]
    assert "more than 3 rounds of calls. Raise task.chain.max_tool_turns" in cli(*run, code=2)
    cli(*run, "task.chain.max_tool_turns=6")
    assert scores()["success"].all()


@pytest.mark.parametrize("experiment", ["null", "first_run"])
def test_a_setting_of_a_task_that_is_not_selected_is_refused(experiment):
    with pytest.raises(InputError, match="The task coherence is not selected"):
        config_of(f"experiment={experiment}", "task=repair", "task.coherence.num_examples=3")


def test_a_project_is_known_by_its_pipeline_and_a_copy_of_conf_elsewhere_is_refused():
    shutil.copytree(ROOT / "conf", "conf")
    settings = (
        Path("conf/config.yaml").read_text().replace("tool_mode: [none, auto]", "").replace("shots: 0", "shots: 7")
    )
    Path("conf/config.yaml").write_text(settings)
    with pytest.raises(InputError, match="would be ignored"):
        config_of()
    shutil.copy(ROOT / "dvc.yaml", ".")
    assert config_of().shots == 7


def test_valid_calls_is_a_mean_over_turns(cli, server):
    cases = [{"user": f"Dim {number}", "expect": [{"name": "dim", "arguments": {"to": 1}}]} for number in range(4)]
    Path("cases.json").write_text(json.dumps({"tools": [tool("dim", to={"type": "integer"})], "cases": cases}))
    loops, breaks = completion(calls=[("dim", {"to": 1})] * 30), completion(calls=[("dim", {"to": "high"})])
    server.respond = lambda request: loops if "Dim 0" in str(request) else breaks
    cli("run", *server.overrides, *SMALL, "task=cases", "task.cases.file=cases.json", "rollout.preflight=false")
    compared = toolgauge.compare("out", "out", metric="valid_calls").details["pooled"]["a"]
    assert report("metrics")["cases"]["auto"]["valid_calls"] == compared == 0.25


@pytest.mark.parametrize(
    ("share", "stored", "shown"),
    [
        (1 - 1 / 25_000, 0.99996, "99.996%"),
        (1e-7, 1e-7, "0.00001%"),
        (2 / 3, 0.6667, "66.7%"),
        (1 - 1e-15, 1, "100.0%"),
    ],
)
def test_no_figure_is_rounded_to_none_or_all(share, stored, shown):
    assert (rounded(share), percent(share)) == (stored, shown)


def test_a_catalog_without_a_case_file_says_what_is_missing(cli):
    Path("tools.json").write_text(json.dumps([tool("ring")]))
    assert "Name yours in task.cases.file" in cli("run", "task=cases", "task.cases.tools=tools.json", code=2)


def test_pairs_are_exported_after_a_case_was_deleted(cli):
    cases = [{"user": f"Ring {number}", "expect": [{"name": "ring"}]} for number in range(3)]
    Path("cases.json").write_text(json.dumps({"tools": [tool("ring")], "cases": cases}))
    cli("run", "engine=scripted", "engine.agent=never_call", *SMALL, "task=cases", "task.cases.file=cases.json")
    Path("cases.json").write_text(json.dumps({"tools": [tool("ring")], "cases": cases[1:]}))
    assert "Exported 3 different pairs" in cli("export", "out", "--pairs")


@pytest.mark.slow
def test_runs_can_be_made_in_threads():
    def run(seed):
        return toolgauge.run("engine=scripted", *SMALL[:-1], f"seed={seed}").scores["seed"].unique().tolist()

    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(run, range(4))) == [[0], [1], [2], [3]]
    finally:
        sys.setswitchinterval(usual)
