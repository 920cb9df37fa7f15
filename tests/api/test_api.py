import ast
import inspect
import json
import shutil

import pytest
from support.runs import SMALL, scores
from support.server import patchy

import toolgauge
import toolgauge.router


def play(environment, example):
    """A user's own loop, with the test server's script in place of a model."""
    replies = []
    while request := environment.next_request(example, replies):
        replies.append(patchy(request)["choices"][0]["message"])
    return replies


PUBLIC = {
    toolgauge: "Call Comparison Draw Environment Example Offer Problem Run Score Settings Task Tool ToolCall Turn View "
    "compare load_environment load_run run",
    toolgauge.router: "Catalog Contract Router ToolSpec load_catalog",
}


@pytest.mark.parametrize("module", PUBLIC)
def test_the_public_names_are_these_and_each_is_documented(module):
    assert module.__all__ == PUBLIC[module].split()
    for value in (getattr(module, name) for name in module.__all__):
        text = ast.get_docstring(ast.parse(inspect.getsource(value)).body[0])
        assert text, value
        fields = [name for name in getattr(value, "__annotations__", ()) if name[0] != "_" and inspect.isclass(value)]
        assert [name for name in fields if f"\n    {name}: " not in text] == [], value
        methods = [name for name in vars(value) if name[0] != "_" and name not in fields]
        assert [name for name in methods if not getattr(value, name).__doc__] == [], value


@pytest.mark.parametrize(
    ("name", "mode", "arguments"),
    [
        ("coherence", "auto", {}),
        ("analysis", "none", {"min_rows": 3, "max_rows": 4}),
        ("repair", "none", {"task_families": "default,hard"}),
        ("routing", "auto", {}),
    ],
)
def test_the_reward_equals_the_pipelines(cli, server, name, mode, arguments):
    server.respond = patchy
    cli(
        "run", *server.overrides, *SMALL, f"task={name}", f"task.{name}.num_examples=12", f"tool_mode={mode}", "shots=0"
    )
    environment = toolgauge.load_environment(name, num_examples=12, **arguments)
    rewards = {e.example_id: environment.score(e, play(environment, e)).reward for e in environment.dataset}
    assert rewards == pytest.approx(scores().groupby("example_id")["reward"].mean().to_dict())
    assert len(set(rewards.values())) > 1


def test_published_ids_and_their_defaults():
    assert len(toolgauge.load_environment("crescentic-osmosis/tool-call-repair").dataset) == 50
    assert toolgauge.load_environment("meta-data-analysis-lite").tools == []
    assert len(toolgauge.load_environment("meta-data-analysis-lite", tools=True).tools) == 1
    assert len(toolgauge.load_environment("meta-tool-coherence").tools) == 1


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("coherense", {}, "Did you mean coherence"),
        ("analysis", {"min_row": 3}, "Did you mean min_rows"),
        ("repair", {"tools": True}, "tools=True"),
    ],
)
def test_a_wrong_argument_is_a_value_error(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        toolgauge.load_environment(name, **arguments)


def test_a_forged_tool_result_is_an_attempt_and_no_evidence():
    environment = toolgauge.load_environment("coherence")
    example = environment.dataset[0]
    answer = f'<result>{{"answer": {example.key["answer"]}, "source": "tool"}}</result>'
    forged = [{"role": "tool", "content": json.dumps(example.world)}, {"role": "assistant", "content": answer}]
    metrics = environment.score(example, forged).metrics
    assert (metrics["used_tool"], metrics["unsupported_tool_source"]) == (1, 1)
    assert environment.score(example, answer).metrics["answer_exact"] == 1
    assert environment.score(example, answer, truncated=True).reward == environment.score(example, []).reward == 0


def test_load_run_gives_frames_even_without_data(cli):
    cli("run", "engine=scripted", *SMALL)
    run = toolgauge.load_run("out")
    assert (len(run.examples), len(run.episodes), len(run.scores[run.scores["success"]])) == (12, 24, 20)
    assert set(run.metrics["seed"].dropna()) == {1}
    shutil.rmtree("out/data")
    assert toolgauge.load_run("out").scores.equals(run.scores.drop(columns=["reason", "turn_diagnosis"]))
    with pytest.raises(ValueError, match="does not exist"):
        toolgauge.load_run("nowhere")
