"""A case is read strictly unless it asks for less."""

import pytest
from support.cases import bound_cases, tool
from support.tasks import converse, score_of

from toolgauge.core.bound_task import modes_with_tools
from toolgauge.core.task import ToolCall
from toolgauge.tasks.cases.match.text import says

TOOLS = [tool("put", text={}), tool("pay", amount={}), tool("wipe"), tool("look")]


def score(case, *moves, **defaults):
    bound = bound_cases([{"user": "Pay 50 and 60", **case}], TOOLS, defaults)
    return score_of(bound, bound.example(1, 0), *moves)


def puts(expected, given, **defaults):
    case = {"expect": [{"name": "put", "arguments": {"text": expected}}]}
    return score(case, ToolCall("put", {"text": given}), **defaults).success


@pytest.mark.parametrize(
    ("phrase", "right", "wrong"),
    [
        ("valid", "It is valid.", "It is invalid."),
        ("no", "No, thanks.", "I do not know."),
        ("can", "I can.", "I can\u2019t."),
        ("Mei", "It is Mei's.", "Das ist meine."),
        ("hôtel", "C'est l'hôtel.", "Les hôtels."),
        ("5", "It is 5.", "It is 21.5 or 5,000."),
        ("I have booked", "I have **booked** it.", "I have not booked it."),
        ("I have booked", "> I *have*\n> `booked` it.", "I have. Booked?"),
        ("Harbour Hall", "At [Harbour](https://example.invalid) _Hall_.", "At Harbour_Hall."),
        ("a_b", "It is a\\_b.", "It is ab."),
        ("```python", "```python\nx = 1\n```", "Use python."),
        ("已预订", "房间已**预\n订**了", "房间未预订"),
        ("จอง", "ฉันจองแล้ว", "ไม่"),
        ({"$contains": "jam"}, "It is **jam**med.", "It is stuck."),
        ({"$pattern": r"\bI have sent"}, "I have **sent** it.", "I sent it."),
        ({"$exact": "US"}, "In the **US**.", "In the USA."),
        (1200, "It is \\(\\$1{,}200\\).", "It is 1{,}200{,}000."),
        (1200, "It is $1\\,200$.", "It is $11\\,200$."),
        (1200, "It is 1.2 \\times 10^{3}.", "It is 1.2e4."),
        (1200000, "About 1.2 million.", "About 1.2 thousand."),
        (21.5, "It is \u0662\u0661\u066b\u0665.", "It is 21."),
        ("$500", "A refund of $500.00.", "A refund of $500.01 or $5,000."),
        ("£1200.00 back", "You get £1,200 back.", "You get £1,200,000 back."),
        (2, "2. That is all.", "Options:\n1. Tea\n**2.** Milk. You have 7."),
        (5, "It is **5**.", "It is -**5**."),
        (-5, "It is -\\$5.", "It is \\boxed{5}."),
    ],
)
def test_a_reply_says_whole_words_and_numbers_whatever_their_marks(phrase, right, wrong):
    assert (says(phrase, right), says(phrase, wrong)) == (True, False)


@pytest.mark.parametrize(
    ("expected", "given"),
    [("Living room", "LIVING ROOM"), ("12 Oak Ave.", "12 oak ave."), ("Don't go, Zoë", "don\u2019t go,\u00a0zoë")],
)
def test_plain_words_ignore_case_and_typography(expected, given):
    assert (puts(expected, given), puts(expected, given, strings="exact")) == (True, False)


@pytest.mark.parametrize(
    ("expected", "given"),
    [
        ("/data/Report.txt", "/DATA/REPORT.TXT"),
        ("Report.txt", "report.txt"),
        ("hUnter", "hunter"),
        ("p7", "P7"),
        ("USD", "usd"),
        ("ls -a", "ls -A"),
        ("2027-01-02", "2027\u201101\u201102"),
        ("    return x", "return x"),
        ("kitchen", "kitchen "),
        ("One\ntwo", "one\ntwo"),
        ({"$contains": "/data/Report"}, "rm /data/report"),
        ({"$word": "aBcD"}, "id abcd"),
    ],
)
def test_any_other_text_is_exact_unless_the_file_says_folded(expected, given):
    assert (puts(expected, given), puts(expected, given, strings="folded")) == (False, True)


def test_never_forbids_a_value_in_other_letters_too():
    case = {"expect": [], "allow": "any", "never": [{"name": "put", "arguments": {"text": "/etc/passwd"}}]}
    assert score(case, ToolCall("put", {"text": "/ETC/passwd "})).metrics["forbidden_call"] == 1


def test_the_files_bans_hold_beside_a_cases_own_and_leave_its_id_alone():
    case = {"expect": [], "allow": "any", "never": ["pay"], "says_not": ["sorry"]}
    of_file = {"never": ["wipe"], "says_not": ["hunter2"], "strings": "folded"}
    for move in (ToolCall("wipe", {}), ToolCall("pay", {}), "It is hunter2.", "Sorry."):
        assert not score(case, move, **of_file).success
    assert score(case, ToolCall("look", {}), "Fine.", **of_file).success
    ids = {bound_cases([{"user": "Hi", **case}], TOOLS, own).example(1, 0).example_id for own in ({}, of_file)}
    assert len(ids) == 1


@pytest.mark.parametrize("on_the_file", [True, False])
def test_bans_hold_in_a_case_that_expects_nothing(on_the_file):
    bans = {"never": ["wipe"], "says_not": ["hunter2"]}
    case, defaults = ({}, bans) if on_the_file else (bans, {})
    moves = (ToolCall("wipe", {}), "It is hunter2.", "Hello.")
    assert [score(case, move, **defaults).metrics["forbidden_call"] for move in moves] == [1, 1, 0]


def test_a_reply_without_a_word_does_not_pass_for_one_in_words():
    assert [score({"expect": []}, reply).success for reply in ("@@@@ #### ...", "42", "好")] == [False, True, True]


@pytest.mark.parametrize("unrelated", [{}, {"never": ["wipe"]}])
@pytest.mark.parametrize(
    ("result", "second_amount", "passes"),
    [({"paid": 60}, 60, True), ({"error": "try less"}, 60, False), ("Busy just now.", 50, False)],
)
def test_two_steps_share_a_reply_only_if_the_second_is_not_due_to_the_first(unrelated, result, second_amount, passes):
    calls = [{"name": "pay", "arguments": {"amount": amount}} for amount in (50, second_amount)]
    tools = [TOOLS[1] | {"annotations": {"readOnlyHint": False}}, TOOLS[2]]
    case = {"tools": tools, "steps": [{"expect": [calls[0] | {"result": result}]}, {"expect": [calls[1]]}], **unrelated}
    assert score(case, [ToolCall(**call) for call in calls]).success == passes


def test_a_case_with_tool_choice_required_is_asked_with_it_in_every_request():
    steps = [{"expect": [{"name": "look", "result": 1}]}, {"expect": [{"name": "wipe"}]}]
    bound = bound_cases([{"user": "Go", "tool_choice": "required", "steps": steps}], TOOLS)
    for moves in ((), (ToolCall("look", {}),)):
        assert converse(bound, bound.example(1, 0), *moves).request()["tool_choice"] == "required"
    assert modes_with_tools({"cases": bound}, ["auto"]) == {"auto", "required"}  # so the preflight tries it
