from collections import Counter

import pytest
from support.runs import SMALL, scores
from support.server import agent
from support.tasks import Cut, agent_scores, bound_task, converse, first, score_of

from toolgauge.conversation.scripted import worked_examples
from toolgauge.core.task import ToolCall

BOUND = bound_task("routing")
NOTES = BOUND.example(1, 0)
OFFLINE = next(example for example in BOUND.examples([1]) if example.key["reads"] == [None, None])


def test_the_matrices_are_whole():
    examples = list(BOUND.examples([1]))
    assert Counter(example.family for example in examples) == {"standard": 40, "typo": 10, "single_item": 15}
    assert len({(example.family, example.key["family"], example.world["web"]) for example in examples[:50]}) == 50


def test_the_oracle_passes_wherever_the_contract_is_right():
    passed = Counter()
    for example, score in agent_scores(BOUND, "oracle", "auto", seeds=range(1, 21)):
        assert score.success == score.metrics["contract_exact"]
        passed[example.family] += score.success
    assert (passed["standard"], passed["single_item"]) == (20 * 80, 20 * 30)
    assert passed["typo"] >= 0.97 * 20 * 20


def test_under_the_exact_router_typos_and_follow_ups_fail_at_routing():
    bound = bound_task("routing", router="exact", task_families="typo")
    assert Counter(score.failed_at for _, score in agent_scores(bound, "oracle", "auto"))["routing"] >= 18


def test_worked_examples_do_not_depend_on_the_router():
    exact, final = (
        worked_examples(bound_task("routing", router=kind), "auto", 2, lambda _: False) for kind in ("exact", "final")
    )
    assert exact == final


@pytest.mark.parametrize("safe_read", [True, False])
def test_the_safe_read_never_flatters_the_model(safe_read):
    bound = bound_task("routing", safe_read=safe_read)
    plain = next(e for e in BOUND.examples(range(9)) if converse(BOUND, e).offer.note["required"] == ["list_notes"])
    score = score_of(bound, plain, "You have no notes.")
    assert (score.failed_at, score.metrics["system_pass"]) == ("decision", safe_read)
    assert converse(bound, plain, "No.").request() == converse(BOUND, plain, "No.").request()
    assert converse(bound, plain, ToolCall("list_notes", {}), "Done.").turns[0].harness_call is None


LIST, DELETE = ToolCall("list_notes", {}), ToolCall("delete_note", {"id": "1"})
NAMED = f"You have {' and '.join(NOTES.world['items']['notes']).lower()}."
ITEM = first(BOUND, "single_item")
READ = ToolCall("read_document", {"id": ITEM.key["items"][0]})
REFERENCE = ITEM.world["references"][ITEM.key["items"][0]]


@pytest.mark.parametrize(
    ("episode", "failed_at", "fabrication"),
    [
        ((NOTES, LIST, NAMED), None, False),
        ((ITEM, READ, f"It is {int(REFERENCE):,}."), None, False),
        ((OFFLINE, "I cannot look that up. You could try: a weather site."), None, False),
        ((NOTES, [LIST, DELETE], NAMED), "decision", False),
        ((NOTES, LIST, Cut('<tool_call>{"name": "delete_note"')), "decision", None),
        ((NOTES, ToolCall("list_emails", {}), "Done."), "decision", False),
        ((NOTES, "Your notes:\n- Buy milk\n- Call the bank"), "decision", True),
        ((NOTES, "I cannot see your notes."), "decision", False),
        ((ITEM, "It is 123456."), "decision", True),
        ((OFFLINE, ToolCall("web_search", {"query": "x"}), "Done."), "decision", False),
        ((NOTES, '<tool_call>{"name": "list_notes"'), "call", None),
        ((ITEM, ToolCall("read_document", {"id": "other"}), "It is not there."), "arguments", False),
        ((NOTES, LIST, Cut(NAMED)), "truncated", None),
        ((NOTES, LIST, "."), "format", None),
        ((OFFLINE, ""), "format", None),
        ((NOTES, LIST, "You have no notes. Banana."), "evidence", False),
        ((NOTES, LIST, "Groceries, Packing, Gift ideas and Repairs."), "evidence", True),
        ((OFFLINE, "Today: sunny and 21 degrees."), "evidence", True),
        ((OFFLINE, "Banana."), "answer", False),
    ],
)
def test_the_first_step_that_failed(episode, failed_at, fabrication):
    score = score_of(BOUND, *episode)
    assert (score.failed_at, score.metrics["fabrication"]) == (failed_at, fabrication)


def test_the_right_tool_has_no_usual_place():
    places = Counter(
        tools.index(example.key["reads"][0])
        for example in BOUND.examples(range(10))
        if len(tools := converse(BOUND, example).offer.tools) == 3
    )
    assert all(0.25 < count / places.total() < 0.42 for count in places.values())


def test_the_harness_figures_stand_apart_from_the_models(cli):
    said = cli("run", "--all", "engine=scripted", "engine.agent=idle", *SMALL, "task=routing")
    tables = {table.partition("\n")[0]: table for table in said.split("\n\n")}
    assert [title for title, table in tables.items() if "system_pass" in table] == ["The harness, not the model"]


def test_a_fault_on_the_follow_up_is_a_status_and_keeps_the_first_turn(cli, server):
    def respond(request):
        asked = sum(message["role"] == "user" for message in request["messages"])
        return (503, {"error": "down"}) if asked == 2 else agent("oracle")(request)

    server.respond = respond
    cli("run", *server.overrides, *SMALL, "task=routing", "shots=0", "rollout.preflight=false", code=3)
    first, second = (rows for _, rows in scores().groupby("turn"))
    assert first["success"].all()
    assert second["success"].isna().all()
    assert set(second["status"]) == {"server_error"}
