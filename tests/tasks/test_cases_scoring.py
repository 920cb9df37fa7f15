import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cases import bound_cases, tool
from support.tasks import Cut, agent_scores, bound_task, converse, score_of

from toolgauge.core.task import ToolCall
from toolgauge.tasks.cases.match.text import says

EXAMPLE = bound_task("cases")
DIM, BOTH, JOKE, PLAY, ALARM, SHED = (EXAMPLE.example(1, at) for at in range(6))
LIGHT, TV = ToolCall("set_light", {"room": "kitchen", "level": 30}), ToolCall("set_tv", {"power": "off"})
LOCK, LIST = ToolCall("lock_door", {"door": "Front"}), ToolCall("list_playlists", {})
AS_TEXT = '<tool_call>{"name": "set_light"'


def light(**changes):
    return ToolCall("set_light", LIGHT.arguments | changes)


@pytest.mark.parametrize(
    ("episode", "failed_at", "reason"),
    [
        ((DIM, light(level=30.0)), None, "as expected"),
        ((DIM, light(level="30")), "call", 'set_light.level: expected 30, got "30" (a string)'),
        ((DIM, light(level=3)), "arguments", "set_light.level: expected 30, got 3"),
        ((DIM, light(fade=True)), "arguments", "set_light.fade: expected nothing, got true"),
        ((DIM, light(room="KITCHEN")), "call", 'set_light.room: expected "kitchen", got "KITCHEN"'),
        ((DIM, ToolCall("set_light", {"room": "kitchen"})), "call", "set_light.level: expected 30, got nothing"),
        (
            (DIM, ToolCall("set_light", "{")),
            "call",
            "the call to set_light is not valid: the arguments are not valid JSON",
        ),
        ((DIM, TV), "decision", "wrong call: expected set_light, got set_tv"),
        ((DIM, [LIGHT, TV]), "decision", 'extra call: set_tv({"power": "off"})'),
        ((DIM, [LIGHT, LIGHT]), "decision", "extra call: set_light("),
        ((DIM, ToolCall("dim", {})), "call", "it called dim, a tool that does not exist; expected set_light"),
        ((DIM, "Done."), "decision", "missing call: set_light"),
        ((DIM, AS_TEXT), "call", "it wrote a call that could not be parsed"),
        ((DIM, Cut(AS_TEXT)), "truncated", "the reply reached the token limit"),
        ((BOTH, [LOCK, TV]), None, "as expected"),
        ((BOTH, LOCK, TV), None, "as expected"),
        ((BOTH, TV, "Done."), "decision", "missing call: lock_door"),
        ((BOTH, TV, TV), "decision", "wrong call: expected lock_door, got set_tv"),
        ((JOKE, "Knock, knock."), None, "as expected"),
        ((JOKE, ""), "format", "the reply has no words"),
        ((JOKE, Cut("Knock")), "truncated", "the reply reached the token limit"),
        ((JOKE, AS_TEXT), "decision", "it tried to call a tool"),
        ((JOKE, TV), "decision", "extra call: set_tv"),
        ((PLAY, LIST, ToolCall("play", {"id": "p7"}), "Playing."), None, "as expected"),
        ((PLAY, LIST, ToolCall("play", {"id": "p2"})), "arguments", 'step 2 of 3: play.id: expected "p7", got "p2"'),
        ((PLAY, [LIST, ToolCall("play", {"id": "p7"})]), "decision", "step 1 of 3: extra call: play"),
        ((ALARM, "For what TIME?"), None, "as expected"),
        ((ALARM, "Done."), "answer", 'the reply does not say "time" or "when"'),
        ((SHED, ToolCall("lock_door", {"door": "shed"}), "Locked."), "evidence", "step 2 of 2: the reply does not say"),
    ],
)
def test_the_reason_names_the_difference(episode, failed_at, reason):
    score = score_of(EXAMPLE, *episode)
    assert (score.failed_at, reason in score.reason) == (failed_at, True), score.reason
    assert (score.reward == 1) == score.success


def test_calls_may_come_one_at_a_time_and_a_metric_says_so():
    assert [score_of(EXAMPLE, BOTH, *moves).metrics["called_in_parallel"] for moves in ([[TV, LOCK]], [TV, LOCK])] == [
        1,
        0,
    ]


def test_a_wrong_call_ends_the_case_and_a_right_one_gets_its_recorded_result():
    assert converse(EXAMPLE, PLAY, TV).done
    assert '"name": "Rain"' in converse(EXAMPLE, PLAY, LIST).request()["messages"][-1]["content"]
    steps = [{"expect": [{"name": "f"}], "results": ["plain text"]}, {"expect": []}]
    bound = bound_cases([{"user": "Go", "steps": steps}], [tool("f")])
    assert converse(bound, bound.example(1, 0), ToolCall("f", {})).request()["messages"][-1]["content"] == "plain text"


def test_rewards_keep_their_order():
    moves = [LIGHT, light(level=3), light(level="30"), LIST, AS_TEXT, "Done."]
    rewards = [score_of(EXAMPLE, DIM, move).reward for move in moves]
    assert rewards == sorted(set(rewards), reverse=True)
    assert score_of(EXAMPLE, DIM, [LIGHT, LIST]).reward > score_of(EXAMPLE, DIM, [LIGHT, *[LIST] * 50]).reward


ABSENT = object()
NESTED = {
    "type": "object",
    "properties": {"deep": {"$ref": "#/properties/x/$defs/five"}},
    "$defs": {"five": {"default": 5}},
}


@pytest.mark.parametrize(
    ("pattern", "schema", "right", "wrong"),
    [
        ("Oslo", {}, ["oslo"], [" Oslo", "Os lo", ["Oslo"], ABSENT]),
        (1, {}, [1, 1.0], [True, "1"]),
        (None, {}, [None], [0, "null"]),
        ([1, 2], {}, [[1, 2]], [[2, 1], [1, 2, 3]]),
        (5, {"default": 5}, [5, ABSENT], [6]),
        (ABSENT, {"default": 5}, [5, ABSENT], [6, None]),
        ({}, NESTED, [{}, {"deep": 5}], [{"deep": 6}, {"other": 5}]),
        ({"$one_of": ["a", {"$near": 1, "$within": 1}]}, {}, ["A", 2], ["b", 3]),
        ({"$contains": "Rain"}, {}, ["light rain", ["sun", "rain"]], ["sun", ["light rain"], 3]),
        ({"$contains": ["a", 5]}, {}, ["A 5.", [5, "a", 6]], ["a 15", "a 5.5", ["a"]]),
        ({"$pattern": r"^p\d+$"}, {}, ["P17"], ["p17 ", "xp17", 17]),
        ({"$pattern": "^(a+)+$"}, {}, ["a"], ["a" * 5000 + "!"]),
        ({"$any": True}, {"type": "integer"}, [0], ["0", ABSENT]),
        ({"$optional": "a"}, {"default": "b"}, ["a", "b", ABSENT], ["c"]),
        ({"$unordered": [{"$any": True}, 1, 1]}, {}, [[1, 1, 2], [2, 1, 1]], [[1, 2, 2], [1, 1]]),
        ({"$near": 20, "$within": 0.1}, {}, [20.1, 19.9], [20.11, "20", True]),
        ({"$any": True}, {"default": None}, ["a"], [ABSENT, None, ""]),
        ({"$any": True}, {"type": ["null", "array"], "default": []}, [[1]], [ABSENT, []]),
        ({"$any": True}, {"default": 10}, [ABSENT, 0, False, []], [None]),
        ({"$optional": {"$any": True}}, {}, [ABSENT, None, "", 1], []),
        ("1m", {"enum": ["1m", "1M"]}, ["1m"], ["1M"]),
        ({"$one_of": [["1m"]]}, {"items": {"anyOf": [{"const": "1m"}, {"const": "1M"}]}}, [["1m"]], [["1M"]]),
        ({"$contains": "1m"}, {"enum": ["1m", "1M"]}, ["1m"], ["1M"]),
        (ABSENT, {"enum": ["1m", "1M"], "default": "1m"}, ["1m"], ["1M"]),
        ({"$pattern": "^1m$"}, {"enum": ["1m", "1M"]}, ["1m"], ["1M"]),
        ({"a": "1m"}, {"additionalProperties": {"enum": ["1m", "1M"]}}, [{"a": "1m"}], [{"a": "1M"}]),
        (["1m"], {"prefixItems": [{"enum": ["1m", "1M"]}]}, [["1m"]], [["1M"]]),
        ({"$one_of": ["a", {"$optional": "b"}]}, {}, [ABSENT, "b"], ["c"]),
        ("\t", {}, ["\t"], [" ", "", "\n"]),
        (", ", {}, [", "], [","]),
        ({"$pattern": r"^\t$"}, {}, ["\t"], [" "]),
        ("Le Havre", {}, ["Le\u00a0Havre", "le\u202fhavre", "\uff2ce Hav\u00adre"], ["Le\tHavre", "LeHavre"]),
        ("l'\u00e9t\u00e9 - fin", {}, ["L\u2019e\u0301te\u0301 \u2013 \ufb01n"], ["l'ete - fin"]),
        ("102", {}, ["102"], ["10\u00b2"]),
        ({"$pattern": "can't"}, {}, ["can\u2019t"], ["cant"]),
        ({"$exact": "/srv/Shop"}, {}, ["/srv/Shop"], ["/srv/shop", " /srv/Shop", ABSENT]),
        ({"$exact": [{"$pattern": "^A"}, {"$contains": "B"}]}, {}, [["Ax", "xB"]], [["ax", "xB"], ["Ax", "xb"]]),
        ({"$word": "Mei"}, {}, ["for mei's sake", "\u662fMei\u7684"], ["meine", "Mei_2", 3]),
        ({"a": 1, "$rest": "any"}, {"required": ["b"]}, [{"a": 1, "b": None, "c": 2}], [{"a": 2, "b": 1}, {"b": 1}]),
        ({"$$gt": 3}, {}, [{"$gt": 3}], [{"$$gt": 3}]),
    ],
)
def test_matching(pattern, schema, right, wrong):
    def arguments(value):
        return {} if value is ABSENT else {"x": value}

    bound = bound_cases(
        [{"user": "Go", "expect": [{"name": "f", "arguments": arguments(pattern)}]}], [tool("f", x=schema)]
    )
    passed = [score_of(bound, bound.example(1, 0), ToolCall("f", arguments(each))).success for each in right + wrong]
    assert passed == [True] * len(right) + [False] * len(wrong)
    assert agent_scores(bound, "oracle", "auto")[0][1].success


@pytest.mark.parametrize("at_once", [True, False])
def test_the_order_of_calls_never_decides(at_once):
    expect = [{"name": "f", "arguments": {"x": pattern}} for pattern in ({"$any": True}, 1)]
    bound, calls = (
        bound_cases([{"user": "Go", "expect": expect}], [tool("f")]),
        [ToolCall("f", {"x": x}) for x in (1, 2)],
    )
    for order in (calls, calls[::-1]):
        assert score_of(bound, bound.example(1, 0), *([order] if at_once else order)).success


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["$any", "a"]), inner, max_size=2),
    max_leaves=4,
)
NAMES = ["room", "level", "door", "items", "celsius", "time", "days", "to", "text"]


@given(
    st.integers(0, EXAMPLE.size - 1),
    st.lists(st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=3), min_size=1, max_size=3),
)
def test_no_arguments_make_the_scorer_raise(index, arguments):
    example = EXAMPLE.example(1, index)
    name = next((call["name"] for step in example.key["steps"] for call in step.get("calls", ())), "play")
    conversation = converse(EXAMPLE, example, [ToolCall(name, each) for each in arguments])
    if conversation.done:
        assert 0 <= score_of(EXAMPLE, example, [ToolCall(name, each) for each in arguments]).reward <= 1


@pytest.mark.parametrize(
    ("number", "right", "wrong"),
    [
        (19.9, "It is $19.90.", "19.99"),
        (1200, "It costs $1,200.", "12,000"),
        (200, "From 100-200.", "It costs $1,200"),
        (5, "\u6e29\u5ea65\u5ea6", "It is -5, or 15"),
        (-5, "It is \u22125.0", "It is 5"),
        (1200, "Il y en a 1 200.", "1 2000"),
        (1200.5, "1.200,50 \u20ac", "1.200"),
        (1200, "CHF 1\u2019200", "1,20"),
        (120000, "1,20,000 rupees", "1,20"),
        (200, "Room T-101 200 times", "1\u00a0200"),
        (21.5, "Es sind 21,5 Grad", "21, 5"),
        (5, "[21,5]", "21,5"),
        (21, "1,21,3", "21,5"),
        (5, "3\u20135", "It is \u20135"),
        (5, "- 5 apples", "\u6e29\u5ea6-5\u5ea6"),
        (30, "\u20ac10-\u20ac30", "-\u20ac30"),
        (30, "10%-30%", "-US$ 30"),
        (-30, "\u20ac-30", "T-30"),
        (5, "**Open**\u20145 in all", "It is _-5_"),
        (0.5, "about .5", "No.5"),
        (1.2, "1.2.", "1.2.3"),
    ],
)
def test_a_number_in_a_reply_is_found_by_its_value(number, right, wrong):
    assert (says(number, right), says(number, wrong)) == (True, False)


@pytest.mark.parametrize(
    ("pattern", "value", "shown"),
    [
        ({"$exact": "Le Havre"}, "Le\u00a0Havre", "(character 3 is U+00A0, not U+0020)"),
        ({"$exact": {"$contains": "Le Havre"}}, "Le\u00a0Havre", "(character 3 is U+00A0)"),
        ("Le Havre", "Le  Havre", "(character 4 is U+0020, not U+0048)"),
        ({"$one_of": ["b", "Oslo"]}, "Osl\u043e", "(character 4 is U+043E, not U+006F)"),
        ("a" * 200 + "b", "a" * 200 + "c", f'expected ...{"a" * 20}b", got ...{"a" * 20}c"'),
        ([*range(50), 1], [*range(50), 1, 2], "49, 1, 2]"),
    ],
)
def test_a_reason_always_shows_the_difference(pattern, value, shown):
    bound = bound_cases([{"user": "Go", "expect": [{"name": "f", "arguments": {"x": pattern}}]}], [tool("f")])
    assert shown in score_of(bound, bound.example(1, 0), ToolCall("f", {"x": value})).reason


def test_a_reason_names_the_default_of_an_argument_that_the_case_leaves_out():
    reason = score_of(EXAMPLE, BOTH, [TV, ToolCall("lock_door", {"door": "front", "locked": False})]).reason
    assert "lock_door.locked: expected its default, true, got false" in reason


@pytest.mark.parametrize(
    ("phrase", "right", "wrong"),
    [
        ("Le Havre", "It is Le\u00a0Havre.", "It is LeHavre."),
        ("can't", "I can\u2019t.", "I can."),
        ({"$contains": "Mei"}, "Das ist meine.", "Nobody."),
        ({"$word": "Mei"}, "It is Mei.", "Das ist meine."),
        ({"$word": "Mei"}, "It is _Mei_.", "user_Mei"),
        ({"$word": "C++"}, "In C++17.", "In ABC++."),
        ({"$exact": "US"}, "In the US.", "Ask us."),
    ],
)
def test_a_text_in_a_reply_is_found_whatever_its_typography(phrase, right, wrong):
    assert (says(phrase, right), says(phrase, wrong)) == (True, False)


def test_a_tool_answers_only_for_its_own_call():
    def by_tool(*episode):
        score = score_of(EXAMPLE, *episode)
        return score.labels["tool"], score.right_labels.get("tool")

    assert by_tool(PLAY, TV) == (("list_playlists",), None)
    assert by_tool(PLAY, LIST, TV) == (("play",), ("list_playlists",))
    assert by_tool(BOTH, TV, "Done.") == (("lock_door",), ("set_tv",))
    assert by_tool(BOTH, [TV, LOCK]) == (("set_tv", "lock_door"), None)
