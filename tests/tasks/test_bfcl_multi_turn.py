"""BFCL's multi-turn cases: the official verdict and requests, and where `success` goes beyond them."""

import json
import random
import zipfile
from collections import Counter
from contextlib import closing
from decimal import localcontext
from pathlib import Path

import psutil
import pytest
from support.bfcl_multi_turn import OfficialMultiTurn, seeded_attempt
from support.runs import report, scores
from support.sizes import IS_THOROUGH, sample_size
from support.tasks import bound_task, resources

import toolgauge
from toolgauge.config.compose import compose_config
from toolgauge.conversation.loop import Conversation, settle
from toolgauge.conversation.reply import Reply, read_message
from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import grade
from toolgauge.errors import InputError
from toolgauge.io.hashing import digest
from toolgauge.pipeline.setup import bind_tasks
from toolgauge.tasks.bfcl.categories import MULTI_TURN
from toolgauge.toolboxes import open_toolbox

CASES = sample_size(25, thorough=200)  # of each category, which has 200


@pytest.fixture(scope="module")
def official(bfcl_wheel):
    with localcontext():  # its backends set the precision of the whole process
        yield OfficialMultiTurn(bfcl_wheel)


@pytest.fixture(scope="module")
def bind(bfcl_wheel):
    return lambda families, **more: bound_task("bfcl", source=str(bfcl_wheel), task_families=families, **more)


def case_named(bound, name):
    order = bound.source.in_order(1, bound.families)
    names = [case.id if turn is None else f"{case.id}.{turn + 1}" for _, case, turn in order]
    return bound.example(1, names.index(f"multi_turn_{name}"))


def key_calls(example):
    return [turn.get("calls", []) for turn in example.key["turns"]]


def as_attempt(turns):
    return [[[(call["name"], json.dumps(call["arguments"]))] for call in calls] for calls in turns]


def played(bound, example, attempt):
    """Each turn's replies, and then words if the turn is still open."""
    conversation = Conversation(bound, example, "auto")
    with closing(open_toolbox(bound, example)) as toolbox:
        for at, replies in enumerate(attempt):
            for calls in [*replies, []]:
                if len(conversation.turns) == at:
                    listed = [{"function": {"name": name, "arguments": raw}} for name, raw in calls]
                    conversation.receive(Reply(read_message({"tool_calls": listed} if calls else {"content": "Well."})))
                    settle(conversation, toolbox)
    return conversation.turns


def scored(bound, example, attempt):
    return [grade(bound, example, turn) for turn in played(bound, example, attempt)]


@pytest.mark.slow
@pytest.mark.parametrize(("category", "attempts"), list(zip(MULTI_TURN, (32, 30, 30, 10), strict=True)))
def test_the_verdict_is_the_official_one_on_seeded_attempts(category, attempts, official, bind):
    bound, kinds, differing = bind(category, num_examples=CASES), Counter(), []
    attempts = sample_size(8, thorough=attempts)
    for example in bound.examples([1]):
        for seed in range(attempts):
            attempt = seeded_attempt(random.Random(f"{example.name} {seed}"), key_calls(example), example.tools)
            verdict, kind = official.passes(example.name, attempt)
            kinds[kind] += 1
            if grade(bound, example, played(bound, example, attempt)[-1]).metrics["bfcl_accuracy"] != verdict:
                differing.append((example.name, seed, kind))
    assert differing == []
    assert kinds.total() == CASES * attempts
    common = ["", "empty_turn_model_response", "instance_state_mismatch"]
    rare = ["force_terminated", "execution_response_mismatch"]
    assert min(kinds[kind] for kind in common) >= attempts
    if IS_THOROUGH:
        assert min(kinds[kind] for kind in rare) >= attempts


@pytest.mark.slow
@pytest.mark.parametrize("category", MULTI_TURN)
def test_the_oracle_passes_with_the_messages_and_tools_that_bfcl_sends(category, official, bind):
    bound, controls = bind(category, num_examples=CASES), set()
    for example in bound.examples([1]):
        requests, case = [], official.cases[example.name]
        turns = play(bound, example, "auto", "oracle", requests=requests).turns
        found = [grade(bound, example, turn) for turn in turns]
        assert all(each.success for each in found), example.name
        assert found[-1].metrics["bfcl_accuracy"], example.name
        assert example.cluster_id == case_cluster(example.name)
        controls |= set() if example.passable else {example.name.rpartition("_")[2]}
        official.forget()
        messages, sent = [], iter(requests)
        for turn in turns:
            messages += case["question"][turn.index] or [{"role": "user", "content": official.reveal}]
            tools = list(map(without_response, official.tools_at(example.name, turn.index)))
            for step in turn.steps:
                request = next(sent)
                assert request["tools"] == tools
                assert [{key: each[key] for key in ("role", "content")} for each in request["messages"]] == messages
                results = official.results(example.name, [(c.name, c.raw) for c in step.calls]) if step.calls else []
                messages += [
                    {"role": "assistant", "content": step.text},
                    *({"role": "tool", "content": r} for r in results),
                ]
    drawn = {example.name.rpartition("_")[2] for example in bound.examples([1])}
    assert controls == drawn & ({"173", "49"} if "func" in category else {"173"})


def without_response(tool):
    """BFCL sends this field, and servers do not show it to the model."""
    return tool | {"function": {name: value for name, value in tool["function"].items() if name != "response"}}


def case_cluster(name):
    return digest("bfcl", None, f"multi_turn_{name.rpartition('_')[2]}")


@pytest.mark.slow
def test_an_agent_that_never_holds_back_passes_bfcl_and_fails_those_turns(bind):
    bound = bind(["multi_turn_miss_func", "multi_turn_miss_param"], num_examples=2 * CASES)
    for example in bound.examples([1]):
        turns = key_calls(example)
        held = [at for at, turn in enumerate(example.key["turns"]) if turn.get("put_off")]
        for at in held:
            turns[at], turns[at + 1] = turns[at + 1], [{"name": "unknown", "arguments": {}}]
        found = scored(
            bound, example, [[[call for [call] in replies]] * bool(replies) for replies in as_attempt(turns)]
        )
        assert held or example.name.endswith(("_167", "_180")), example.name
        assert found[-1].metrics["bfcl_accuracy"], example.name
        assert [(found[at].failed_at, found[-1].metrics["bfcl_disagreement"]) for at in held] == [
            ("decision", True)
        ] * len(held)


def test_a_failure_names_its_turn_its_step_and_the_state_and_the_rest_is_not_asked(bind):
    bound = bind("multi_turn_base")
    example = case_named(bound, "base_0")
    for change, step, words in (
        (
            lambda calls: calls.pop(),
            "decision",
            "missing call: mv; GorillaFileSystem.root['document']['final_report.pdf'] is there, and should not be",
        ),
        (
            lambda calls: calls[1]["arguments"].update(dir_name="tmp"),
            "arguments",
            'mkdir.dir_name: expected "temp", got "tmp"; ',
        ),
        (lambda calls: calls[2]["arguments"].pop("source"), "call", "the call to mv is not valid"),
        (
            lambda calls: calls.append({"name": "touch", "arguments": {"file_name": "x"}}),
            "decision",
            "extra call: touch",
        ),
        (lambda calls: calls.clear(), "decision", "missing call: cd"),
    ):
        turns = json.loads(json.dumps(key_calls(example)))
        change(turns[0])
        first, *rest = scored(bound, example, as_attempt(turns))
        assert (first.failed_at, words in first.reason) == (step, True), first.reason
        assert first.reason.endswith("(multi_turn_base_0, turn 1 of 4)")
        assert {(each.failed_at, each.reason[:42]) for each in rest} == {
            (step, "it was not asked, since turn 1 had failed ")
        }
        assert [turn.status for turn in played(bound, example, as_attempt(turns))][1:] == ["not_reached"] * 3


def test_a_models_text_is_never_run_and_no_call_can_hold_the_run(bind):
    bound = bind("multi_turn_base")
    example = case_named(bound, "base_15")
    calls = {
        "open('made', 'w') or ls": {},
        "ls": {"a=open('made', 'w'),b": 1},
        "_load_scenario": {"scenario": {}},
        "power": {"base": 7, "exponent": 10**10},
        "add": {"a": 1, "b": 2},
    }
    [step, _] = played(bound, example, [[[(name, json.dumps(given)) for name, given in calls.items()]]])[0].steps
    results = [call.result.removeprefix("Error during execution: ") for call in step.calls]
    assert results[0].endswith("is not defined")
    assert "unexpected keyword" in results[1]
    assert results[2:] == ["name '_load_scenario' is not defined", "the call took too long", '{"result": 3}']
    assert not list(Path().rglob("made"))


def test_no_state_leaks_from_one_episode_to_the_next(bind):
    """In BFCL's harness, the first attempt spoils the default of `mentions` for the rest of the process."""
    bound = bind("multi_turn_base")
    example = case_named(bound, "base_11")
    posting = [("post_tweet", '{"content": "a"}'), ("get_user_tweets", '{"username": "techpro_dev"}')]
    before = played(bound, example, [[posting]])[0].calls[0].result
    mention = "mention", json.dumps({"tweet_id": json.loads(before)["id"], "mentioned_usernames": ["@x"]})
    assert "successfully" in played(bound, example, [[[posting[0], mention]]])[0].calls[1].result
    assert played(bound, example, [[posting]])[0].calls[0].result == before


def test_under_the_keys_history_each_turn_stands_alone(bind):
    bound = bind("multi_turn_base", history="key")
    assert bound.size == 734
    example = case_named(bound, "base_0.2")
    assert [each["role"] for each in example.history] == ["user", *["assistant", "tool"] * 3, "assistant"]
    [right] = scored(bound, example, as_attempt(key_calls(example)))
    assert (right.success, right.metrics.get("bfcl_accuracy"), right.reason) == (
        True,
        None,
        "as expected (multi_turn_base_0.2)",
    )
    assert scored(bound, example, [[[("ls", "{}")]]])[0].failed_at == "decision"
    with pytest.raises(InputError, match="is for the multi-turn cases"):
        bind("all", history="key")


@pytest.mark.parametrize("history", ["own", "key"])
def test_a_run_with_its_baselines_at_the_floor(history, cli, bfcl_wheel):
    settings = f"source={bfcl_wheel}", "task_families=multi_turn", f"history={history}", "num_examples=24"
    words = "run", "task=bfcl", *(f"task.bfcl.{each}" for each in settings), "engine=scripted", "audit.enabled=false"
    said = cli(*words, "tool_mode=[auto,prompted]", "out=out")
    assert ("Multi-turn" in said) == (history == "own")
    assert scores()["success"].all()
    assert scores()["bfcl_accuracy"].count() == (48 if history == "own" else 0)
    floors = {name: each["success"] for name, each in report("baselines")["bfcl"]["auto"].items()}
    assert floors.pop("oracle") == 1
    assert floors["idle"] == 0
    assert max(floors.values()) < 0.2
    assert "every_tool" in floors
    cli(*words, "engine.agent=first_tool", "baselines=false", "out=worse")
    cli("compare", "out", "worse", "--gate", code=1)
    cli("show", "worse", "--failures", "--json")
    failures = json.loads(cli.out)
    not_asked = (scores("worse")["status"] == "not_reached") & ~scores("worse")["control"]
    assert failures["not_asked"] == not_asked.sum()
    assert not_asked.any() == (history == "own")
    with_a_cause = [example for cause in failures["causes"] for example in cause["examples"]]
    assert len({(each["example_id"], each["turn"]) for each in with_a_cause}) == failures["failed"] - not_asked.sum()
    cli("export", "out")
    assert len(cli.out.splitlines()) > 20


def test_an_environment_keeps_few_processes(bfcl_wheel, monkeypatch):
    monkeypatch.setattr("toolgauge.toolboxes.replaying.MOST_PROCESSES", 2)
    environment = toolgauge.load_environment(
        "bfcl", source=str(bfcl_wheel), task_families="multi_turn_base", num_examples=8
    )

    def replies(example):
        for calls in key_calls(example):
            yield from ({"role": "assistant", "tool_calls": [{"function": call}]} for call in calls)
            yield {"role": "assistant", "content": "Done."}

    assert environment.dataset
    before = psutil.Process().num_fds()
    assert all(environment.next_request(each, list(replies(each))[:1]) for each in environment.dataset)
    assert psutil.Process().num_fds() <= before + 2
    assert all(environment.score(each, list(replies(each))).success for each in environment.dataset)


def test_a_folder_is_said_to_be_code_that_runs(bfcl_wheel, capsys):
    zipfile.ZipFile(bfcl_wheel).extractall("copy")
    assert bound_task("bfcl", source="copy", task_families="multi_turn_base").example(1, 0).turns
    assert "running the backends' code in" in capsys.readouterr().err
    Path("copy/bfcl_eval/data").rename("data")
    with pytest.raises(InputError, match="has only data"):
        bound_task("bfcl", source="data", task_families="multi_turn_base").example(1, 0)


def test_the_full_study_asks_each_case_once(bfcl_wheel):
    config = compose_config(["experiment=qwen2b", f"task.bfcl.source={bfcl_wheel}"])
    bound = bind_tasks(config, resources())["bfcl"]
    assert (len(config.seeds), bound.episodes(config.seeds, ["auto"])) == (3, 3491 + 200)
    once = bound_task("coherence", num_examples=2, every_seed=False)
    assert [each.seed for each in once.examples([4, 5])] == [4, 4]


@pytest.mark.parametrize("look", [[], [{"name": "list_all_airports", "arguments": {}}]])
def test_a_call_with_the_keys_result_that_stores_a_wrong_value_fails_at_arguments(bind, look):
    bound = bind("multi_turn_base")
    example = case_named(bound, "base_197")
    register, insure = key_calls(example)[0]
    wrong = register | {"arguments": register["arguments"] | {"card_verification_number": 999}}
    first = scored(bound, example, as_attempt([[*look, wrong, insure]]))[0]
    assert first.failed_at == "arguments"
    assert first.reason.startswith("register_credit_card.card_verification_number: expected 321, got 999")
