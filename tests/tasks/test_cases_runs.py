"""`cases` as an ordinary task: its families, its reports, and the commands that take any task."""

import json
from pathlib import Path

import pandas as pd
import pytest
from rapidfuzz.distance import OSA
from support.cases import bound_cases, tool
from support.runs import SMALL, report, scores
from support.server import agent, completion
from support.tasks import agent_scores, bound_task, converse, score_of

import toolgauge
from toolgauge.conversation.scripted import worked_examples
from toolgauge.core.task import ToolCall

RUN = ["run", *SMALL, "task=cases"]
QUIET = ["rollout.preflight=false", "rollout.concurrency=1"]


@pytest.fixture
def distractors():
    Path("more.json").write_text(json.dumps([tool(f"other_{number}") for number in range(30)]))
    return "more.json"


def names(example):
    return [each["function"]["name"] for each in example.tools]


def test_the_oracle_passes_every_family_in_every_mode_and_silence_passes_none(distractors):
    bound = bound_task("cases", task_families="all", distractors=distractors)
    assert bound.size == 5 * 48 + 34
    for mode in bound.task.modes:
        assert {score.reward for _, score in agent_scores(bound, "oracle", mode)} == {1}
    assert not any(score.success for _, score in agent_scores(bound, "idle", "auto"))


def test_each_family_changes_one_thing_and_pairs_with_the_case_as_written(distractors):
    bound = bound_task("cases", task_families="all", distractors=distractors, tool_count=25)
    written, reordered, crowded, renamed, typo, removed = (bound.example(1, at) for at in range(6))
    assert {each.variant_of for each in (reordered, crowded, renamed, typo, removed)} == {written.example_id}
    assert sorted(names(reordered)) == sorted(names(written))
    assert names(reordered) != names(written)
    assert len(crowded.tools) == 25
    fewer = bound_task("cases", task_families="crowded", distractors=distractors, tool_count=15).example(1, 0)
    assert (fewer.example_id, names(fewer)) == (crowded.example_id, [n for n in names(crowded) if n in names(fewer)])
    assert not set(names(renamed)) & set(names(written))
    assert [t["function"]["description"] for t in renamed.tools] == [
        t["function"]["description"] for t in written.tools
    ]
    assert set(names(written)) - set(names(removed)) == {"set_light"}
    moves = ["I cannot.", ToolCall("list_playlists", {}), ToolCall("set_tv", {"power": "on"})]
    moves += [ToolCall("set_light", {}), ToolCall("dim", {})]
    assert [score_of(bound, removed, move).success for move in [*moves, "set_light(level=3)"]] == [1, 1, 0, 0, 0, 0]


def test_a_typo_is_one_edit_and_spares_the_expected_values():
    bound = bound_task("cases", task_families="typo")
    typed = {bound.example(seed, 0).turns[0] for seed in range(40)}
    assert {OSA.distance(text, "Dim the kitchen light to 30 percent") for text in typed} == {1}
    assert all(" kitchen " in text for text in typed)


def test_a_call_is_forced_only_where_one_is_expected():
    bound = bound_task("cases")
    forced = [converse(bound, bound.example(1, at), mode="required").request()["tool_choice"] for at in (0, 2)]
    assert forced == ["required", "auto"]


def test_worked_examples_never_come_from_scored_cases():
    Path("worked.json").write_text(json.dumps([{"user": text, "tools": [tool("f")], "expect": []} for text in "AB"]))
    bound = bound_cases([{"user": "a", "expect": []}], [tool("f")], worked="worked.json")
    assert worked_examples(bound, "auto", 1, lambda _: False)[0]["content"] == "B"
    with pytest.raises(ValueError, match="Lower `shots`"):
        worked_examples(bound, "auto", 2, lambda _: False)


def test_a_file_means_every_case_unless_a_number_is_given(cli):
    Path("cases.json").write_text(
        json.dumps({"tools": [tool("f")], "cases": [{"user": n, "expect": []} for n in range(9)]})
    )
    for overrides, turns in (([], 6), (["num_examples=99"], 49), (["file=cases.json"], 9)):
        cli(*RUN, "engine=scripted", *(f"task.cases.{each}" for each in overrides))
        assert len(scores()) == turns


def test_reports_break_success_down_and_name_the_mistakes(cli, server):
    def confused(request):
        asked = request["messages"][-1]["content"]
        if asked.startswith("Dim"):
            (name,) = (t["function"]["name"] for t in request["tools"] if "bright" in t["function"]["description"])
            return completion(calls=[(name, {"room": "kitchen", "level": 30 if name == "set_light" else 3})])
        return completion(calls=[(request["tools"][3]["function"]["name"], {"power": "on"})])

    server.respond = confused
    said = cli(*RUN, *server.overrides, *QUIET, "task.cases.task_families=[recorded,renamed]", "--all")
    found = report("breakdowns")["cases"]["auto"]
    assert {name: each["success"] for name, each in found["success_by"]["tool"].items()} == {
        "set_light": 1,
        "set_tv": 0,
        "lock_door": 0,
        "no call": 0,
    }
    assert found["success_by"]["tag"]["parallel"]["n"] == 1
    assert found["mistakes"] == {
        "confused tools": {"no call → set_tv": 2},
        "invented values": {"set_light.level": 1},
        "unasked writes": {"set_tv": 2},
        "wrong arguments": {"set_light.level": 1, "set_tv.power": 2},
    }
    assert (found["variants"]["renamed"]["n"], found["variants"]["renamed"]["change"]) == (3, -0.3333)
    assert "What each family changes in cases/auto" in said
    assert "Success by tool in cases/auto" in Path("out/reports/report.html").read_text()


def test_a_case_without_expect_is_scored_only_for_valid_calls_and_must_pass_fails_the_gate(cli, server):
    cases = [{"user": f"Try {n}"} for n in range(20)] + [{"user": "Hi", "expect": [], "must_pass": True}]
    Path("cases.json").write_text(json.dumps({"tools": [tool("f", ["x"])], "cases": cases}))

    def run(out, arguments, greeting):
        server.respond = lambda r: (
            greeting if r["messages"][-1]["content"] == "Hi" else completion(calls=[("f", arguments)])
        )
        cli(*RUN, *server.overrides, *QUIET, "task.cases.file=cases.json", f"out={out}")

    run("a", {"x": 1}, completion("Hello."))
    run("broken", {}, completion("Hello."))
    run("silent", {"x": 1}, completion(""))
    cell = report("metrics", "broken")["cases"]["auto"]
    assert [cell[name] for name in ("n", "success", "errors", "valid_calls")] == [1, 1, 0, 0]
    assert "no expected answer: the call to f is not valid" in cli("show", "broken", scores("broken")["example_id"][0])
    assert "turns with a broken call rose" in cli("compare", "a", "broken", "--gate", code=1)
    assert "1 turn that must pass failed" in cli("compare", "silent", "silent", "--gate", "--max-broken", 5, code=1)


def test_a_sweep_of_tool_count_pairs_its_jobs(cli, server, distractors):
    server.respond = lambda request: agent("oracle" if len(request["tools"]) < 20 else "idle")(request)
    crowded = [
        "task.cases.task_families=crowded",
        f"task.cases.distractors={distractors}",
        "task.cases.num_examples=20",
    ]
    said = cli(*RUN, "-m", *server.overrides, *QUIET, *crowded, "task.cases.tool_count=15,30")
    assert "WORSE: the success rate fell from 100.0% to 0.0% on cases/auto" in " ".join(said.split())
    assert "allow only 40" in cli(*RUN, *crowded, "task.cases.tool_count=99", code=2)


def test_doctor_names_a_schema_that_the_server_refuses_and_a_case_that_does_not_fit(cli, server):
    steps = [{"expect": [{"name": "plain"}], "results": ["word " * 2000]}, {"expect": []}]
    Path("cases.json").write_text(
        json.dumps({"tools": [tool("plain"), tool("odd")], "cases": [{"user": "Go", "steps": steps}]})
    )
    doctor = ["doctor", *server.overrides, "task=cases", "task.cases.file=cases.json"]
    assert "accepts each of the 2 tools' schemas" in cli(*doctor)
    server.respond = lambda r: (400, {"error": "bad grammar"}) if '"odd"' in json.dumps(r) else agent("oracle")(r)
    assert "odd: HTTP 400: bad grammar" in cli(*doctor, code=3)
    server.respond = lambda r: (400, {"error": "prompt is too long"}) if len(str(r)) > 9000 else agent("oracle")(r)
    assert "too short for the longest cases prompt" in cli(*doctor, code=3)


def test_a_case_that_resumes_after_a_result_is_exported_and_replayed_whole(cli):
    first = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
    }
    messages = [{"role": "user", "content": "Go"}, first, {"role": "tool", "tool_call_id": "a", "content": "7"}]
    bound_cases([{"messages": messages, "expect": [{"name": "g"}]}], [tool("f"), tool("g")])
    cli(*RUN, "engine=scripted", "task.cases.file=cases.json")
    cli("export", "out", "--string-arguments")
    chat = json.loads(cli.out)["messages"]
    assert (chat[:3], chat[3]["tool_calls"][0]["function"]["name"], len(chat)) == (messages, "g", 4)

    environment = toolgauge.load_environment("cases", file="cases.json")
    (example,) = environment.dataset
    assert (environment.next_request(example)["messages"], len(environment.tools)) == (messages, 2)
    assert [environment.score(example, each).success for each in (chat, chat[3:], chat[:3])] == [True, True, False]
    stored = toolgauge.load_run("out").examples.iloc[0]
    assert (json.loads(stored["history"]), json.loads(stored["tools"])) == (messages, environment.tools)


def test_a_shared_catalog_is_stored_once(cli):
    cli(*RUN, "engine=scripted", "task.cases.num_examples=null", "task.cases.task_families=[recorded,reordered]")
    assert pd.read_parquet("out/data/examples.parquet").to_json().count("Set how bright") == 1
    assert "set_light" in cli("show", "out", scores()["example_id"].iloc[-1])


def test_a_case_is_shown_by_its_own_id_in_every_family(cli):
    cases = [{"id": name, "user": f"Say {name}", "expect": []} for name in ('é "1"', 'é "1" again', 7)]
    Path("cases.json").write_text(json.dumps({"tools": [tool("f")], "cases": cases}))
    cli(*RUN, "engine=scripted", "task.cases.file=cases.json", "task.cases.task_families=[recorded,renamed]")
    for name in ('é "1"', "7"):
        cli("show", "out", name, "--json")
        assert sorted(each["family"] for each in json.loads(cli.out)) == ["recorded", "renamed"]


def test_a_renamed_tool_is_renamed_where_the_prompt_names_it():
    case = {"system": "Use set_tv, or `play` to play.", "user": "Call set_tv", "expect": [{"name": "set_tv"}]}
    example = bound_cases([case], [tool("set_tv"), tool("play")], task_families="renamed").example(1, 0)
    tv, play = names(example)
    assert (example.system, example.turns[0]) == (f"Use {tv}, or `{play}` to play.", f"Call {tv}")


def test_a_renamed_tool_is_renamed_in_descriptions_unless_the_name_is_also_a_value():
    channel = {"type": "string", "description": "From list_channels."}
    after = {"enum": ["power_off"], "description": "Use power_off to end."}
    tools = [tool("set_tv", channel=channel, after=after), tool("list_channels"), tool("power_off")]
    tools[1]["description"] = "list_channels() gives what set_tv takes."
    bound = bound_cases([{"user": "Hi", "expect": []}], tools, task_families=["recorded", "renamed"])
    written, example = bound.example(1, 0), bound.example(1, 1)
    tv, listing, _ = names(example)
    assert example.tools[1]["function"]["description"] == f"{listing}() gives what {tv} takes."
    assert example.tools[0]["function"]["parameters"]["properties"] == {
        "channel": channel | {"description": f"From {listing}."},
        "after": after,
    }
    assert written.tools[0]["function"]["parameters"]["properties"]["channel"] == channel


def test_failures_cannot_hide_in_cases_that_were_edited_or_dropped(cli, server):
    server.respond = lambda _: completion("It is one.")

    def settings(name, count, edited=(), to="two"):
        cases = [{"id": n, "user": f"Q{n}", "expect": [], "says": to if n in edited else "one"} for n in range(count)]
        for case in cases[299:]:
            case["must_pass"] = True
        Path(f"{name}.json").write_text(json.dumps({"tools": [tool("f")], "cases": cases}))
        return f"task.cases.file={name}.json", f"out={name}"

    cli(*RUN, *server.overrides, *QUIET, *settings("a", 300))
    assert "success rate fell from 100.0% to 86.7%" in cli(
        "gate", "a", *settings("b", 300, range(40)), "--tolerance=.1", code=1
    )
    cli("compare", "a", "b", "--max-broken", 39, code=1)
    cli("compare", "a", "b", "--max-broken", 40)
    cli("gate", "a", *settings("c", 300, range(40), to="is"))
    said = cli("gate", "a", *settings("d", 20), "--max-broken", 0, code=4)
    assert "1 turn that must pass in the baseline went unchecked" in said
    assert "280 turns could not be compared" in said
