import json
from pathlib import Path

import pytest
from support.runs import ALL_MODES, SMALL, report, scores, turns
from support.server import agent, completion
from support.stages import play_and_score

QUIET = [*SMALL, "rollout.preflight=false"]


def test_every_tool_mode_works_over_http(cli, server):
    cli("run", *server.overrides, *SMALL, ALL_MODES)
    metrics = report("metrics")["coherence"]
    assert {mode: (cell["success"], cell["n"]) for mode, cell in metrics.items()} == {
        "none": (1.0, 8),
        "auto": (1.0, 12),
        "required": (1.0, 12),
        "prompted": (1.0, 12),
    }
    assert metrics["none"]["control"] == {"lookup_required": {"n": 4, "unsupported_tool_source": 0.0}}


@pytest.mark.parametrize(
    ("mode", "choices", "described"),
    [
        ("none", [None], False),
        ("auto", ["auto"] * 2, False),
        ("required", ["required", "auto"], False),
        ("prompted", [None] * 2, True),
    ],
)
def test_what_each_mode_sends(server, mode, choices, described):
    play_and_score(*server.overrides, *QUIET, f"tool_mode={mode}", "task.coherence.num_examples=1")
    assert [request.get("tool_choice") for request in server.requests] == choices
    for request in server.requests:
        assert ("tools" in request) == ("tool_choice" in request)
        assert ("lookup_signal" in request["messages"][0]["content"]) == described
        assert (request["temperature"], request["top_p"], request["max_tokens"]) == (0, 1, 4096)
        assert request["chat_template_kwargs"] == {"enable_thinking": False}


def test_examples_share_their_worked_examples_and_repeats_have_their_own_seeds(server):
    server.respond = agent("idle")
    play_and_score(*server.overrides, *QUIET, "tool_mode=auto", "shots=3", "repeats=2")
    (prefix,) = {str(request["messages"][:-1]) for request in server.requests}
    assert prefix.count("'role': 'user'") == 3
    assert len({request["seed"] for request in server.requests}) == 24
    assert scores().groupby("repeat").size().to_dict() == {0: 12, 1: 12}


def test_a_model_that_never_stops_calling_meets_the_turn_limit(server):
    server.respond = lambda request: completion(calls=[("lookup_signal", {"record_id": "x"})])
    play_and_score(*server.overrides, *QUIET, "tool_mode=auto", "task.coherence.max_tool_turns=2")
    assert set(scores()["status"]) == {"turn_limit"}
    assert len(server.requests) == 12 * 3


def test_a_pinned_model_is_asked_only_for_what_is_new(cli, server):
    pinned = ["run", *server.overrides, "model.revision=v1", *QUIET]
    cli(*pinned)
    asked, episodes = len(server.requests), Path("out/data/episodes.parquet").read_bytes()
    cli(*pinned, "rollout.preflight=true", "rollout.concurrency=3")
    assert len(server.requests) == asked
    assert Path("out/data/episodes.parquet").read_bytes() == episodes
    cli(*pinned, "seed=[1,2]")
    assert len(server.requests) == 2 * asked
    cli(*pinned, "sampling.top_p=0.5")
    assert len(server.requests) == 3 * asked


def test_equal_rollouts_give_equal_files(server):
    for out, concurrency in (("a", 1), ("b", 16)):
        play_and_score(*server.overrides, *QUIET, f"out={out}", f"rollout.concurrency={concurrency}")
    assert Path("a/data/episodes.parquet").read_bytes() == Path("b/data/episodes.parquet").read_bytes()


def test_every_task_runs_over_http_and_skips_the_modes_that_it_lacks(cli, server):
    said = cli("run", *server.overrides, *SMALL[1:], ALL_MODES, "task.scenarios.num_examples=26")
    assert "routing: skipping tool_mode none, required" in said
    table = scores().query("not control")
    assert table["success"].all()
    assert table.groupby("task")["tool_mode"].nunique().to_dict() == {
        "analysis": 4,
        "cases": 3,
        "coherence": 4,
        "repair": 1,
        "routing": 2,
        "scenarios": 3,
    }
    play_and_score(*server.overrides, *SMALL[1:], "task=[repair,routing]", "tool_mode=required")
    assert scores().groupby("task")["tool_mode"].first().to_dict() == {"repair": "none", "routing": "auto"}


def test_a_script_is_never_presented_as_a_model(cli):
    assert "not a model" in cli("run", "engine=scripted", *SMALL)
    assert report("metrics")["coherence"]["auto"]["scripted_agent"] == "oracle"
    assert report("run")["model"] is None
    assert set(scores()["subject"]) == {"scripted agent oracle (not a model)"}


def test_show_prints_a_reply_as_text(cli, server):
    server.respond = lambda request: completion("[red]x[/red] \x1b]0;title\x07")
    cli("run", *server.overrides, *QUIET)
    shown = cli("show", "out", scores()["example_id"].iloc[-1][:8])
    assert "[red]x[/red] \\x1b]0;title\\x07" in shown
    assert "reward 0.25: the reply has no complete <result> tag" in shown
    assert "No example of out has an id that starts with" in cli("show", "out", "zzz", code=2)
    assert "does not exist" in cli("show", "nowhere", code=2)


def test_cases_are_asked_catalog_by_catalog_and_stored_in_their_own_order(cli, server):
    catalogs = [[{"name": name} for name in names] for names in ("b", "ac", "ab")]
    cases = [{"id": f"c{at}", "user": f"Say {at}", "tools": catalogs[at % 3], "expect": []} for at in range(6)]
    Path("cases.json").write_text(json.dumps(cases))

    def respond(request):
        reply = completion(request["messages"][-1]["content"])
        return reply | {"usage": reply["usage"] | {"prompt_tokens_details": {"cached_tokens": 75}}}

    server.respond = respond
    words = "task=cases", "task.cases.file=cases.json", "rollout.concurrency=1", "rollout.preflight=false"
    cli("run", *SMALL[1:], *server.overrides, *words)
    assert [each["messages"][-1]["content"][-1] for each in server.requests] == list("251403")
    assert [turn["steps"][0]["text"] for turn in turns()] == [f"Say {at}" for at in range(6)]
    assert "75.0% of 600" in cli("show", "out", "--all")
    assert report("run")["traffic"]["cached_prompt_tokens"] == 450
