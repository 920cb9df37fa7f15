"""What a parser returned, held against what the model wrote."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolgauge.conversation.markup import count_attempts, write_call
from toolgauge.conversation.parser_check import checked_against
from toolgauge.core.records import Call, Step

PROPERTIES = {"text": {"type": "string"}, "count": {"type": "integer"}, "on": {"type": "boolean"}, "any": {}}
PROPERTIES["zip"] = {"anyOf": [{"type": "string"}, {"type": "null"}]}
TOOLS = [{"type": "function", "function": {"name": "note", "parameters": {"properties": PROPERTIES}}}]
DSML = "\uff5cDSML\uff5c"


def qwen(**values):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function=note>\n{parameters}</function>\n</tool_call>"


def glm(**values):
    parameters = "".join(f"<arg_key>{key}</arg_key><arg_value>{value}</arg_value>" for key, value in values.items())
    return f"<tool_call>note{parameters}</tool_call>"


def dsml(**values):
    parameters = "".join(
        f'<{DSML}parameter name="{key}" string="{json.dumps(isinstance(value, str))}">{value}</{DSML}parameter>\n'
        for key, value in values.items()
    )
    return f'<{DSML}tool_calls>\n<{DSML}invoke name="note">\n{parameters}</{DSML}invoke>\n</{DSML}tool_calls>'


def hermes(**values):
    return write_call("note", values)


WRITERS = [hermes, qwen, glm, dsml]


def checked(text, *parsed, restores=True, sample=None):
    step = Step({}, calls=tuple(Call("note", json.dumps(arguments), arguments) for arguments in parsed))
    return step, checked_against(step, text, sample, TOOLS, restores=restores)


@pytest.mark.parametrize("write", WRITERS)
@given(
    text=st.lists(st.sampled_from(["a", " ", "\n", '"', "\\", "5", "null", "<b>", "</tool_call>", "{", "é"])).map(
        "".join
    )
)
def test_a_faithful_parser_is_left_alone(write, text):
    before, after = checked(f"One moment.\n{write(text=text, count=3)}", {"text": text, "count": 3})
    assert after == before


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("restores", [True, False])
def test_a_changed_value_is_the_servers_doing(write, restores):
    _, step = checked(write(text=" milk "), {"text": "milk"}, restores=restores)
    assert step.parser_changes == ('note.text: the model wrote " milk ", and the server returned "milk"',)
    assert step.calls[0].arguments == {"text": " milk " if restores else "milk"}
    assert step.unparsed == 0


@pytest.mark.parametrize(
    ("written", "parsed", "meant"),
    [
        ({"on": "True"}, {"on": True}, {"on": True}),
        ({"any": "5"}, {"any": "5"}, {"any": "5"}),
        ({"any": "5"}, {"any": 5}, {"any": 5}),
        ({"any": "['a']"}, {"any": ["a"]}, {"any": ["a"]}),
        ({"zip": "10115"}, {"zip": 10115}, {"zip": "10115"}),
        ({"zip": "10115 "}, {"zip": "10115"}, {"zip": "10115 "}),
        ({"zip": "None"}, {"zip": None}, {"zip": None}),
        ({"on": "yes"}, {"on": False}, {"on": "yes"}),
        ({"on": "1"}, {"on": True}, {"on": 1}),
        ({"count": "123_456"}, {"count": 123456}, {"count": "123_456"}),
        ({"text": "null"}, {"text": None}, {"text": "null"}),
    ],
)
def test_a_value_between_tags_means_what_its_schema_says(written, parsed, meant):
    _, step = checked(qwen(**written), parsed)
    assert json.dumps(step.calls[0].arguments) == json.dumps(meant)
    assert bool(step.parser_changes) == (json.dumps(meant) != json.dumps(parsed))


@pytest.mark.parametrize("restores", [True, False])
@pytest.mark.parametrize(
    ("text", "calls_left"),
    [
        (hermes(count=2).removesuffix("</tool_call>"), 0),
        (hermes(count=2).replace('"count"', '"count": 1, "count"'), 0),
        (hermes(count=2) + "<tool_call>{note}</tool_call>", 1),
        (qwen(count=2).replace("</parameter>", ""), 0),
        (qwen(count=2).replace("<parameter", "<parameter=count>1</parameter><parameter"), 0),
        (qwen(count=2) + "<tool_call><function=note", 1),
        (glm(count=2).removesuffix("</tool_call>"), 0),
        (dsml(count=2).replace(f"</{DSML}invoke>", ""), 0),
        ('[TOOL_CALLS]note[ARGS]{"count": 1, "count": 2}', 0),
        ('[TOOL_CALLS]note[ARGS]{"count": 2}[TOOL_CALLS]note[ARGS]{"count', 1),
    ],
)
def test_a_call_that_the_parser_dropped_or_mended_is_broken(text, calls_left, restores):
    _, step = checked(text, {"count": 2}, restores=restores)
    assert (len(step.calls), step.unparsed, step.parser_changes) == (calls_left, 1, ())


def test_a_right_call_that_the_parser_lost_is_restored():
    _, step = checked(hermes(text="a </tool_call> b"), sample=hermes(door="red"))
    assert [call.arguments for call in step.calls] == [{"text": "a </tool_call> b"}]
    assert "the server did not return it" in step.parser_changes[0]


def test_a_made_up_tool_is_not_restored():
    before, after = checked(write_call("search", {}), sample=hermes(door="red"))
    assert after == before


def test_a_forced_call_in_bare_json_may_quote_the_templates_tags():
    arguments = {"text": '<tool_call>{"a": 1}'}
    step = Step({}, calls=(Call("note", json.dumps(arguments), arguments),))
    text = json.dumps([{"name": "note", "parameters": arguments}])
    assert checked_against(step, text, hermes(door="red"), TOOLS, restores=True) == step


def test_dsml_in_the_text_is_an_attempt():
    assert count_attempts(dsml(count=2), ("other",), has_called=False) == 1


def test_in_dsml_the_model_says_what_type_a_value_has():
    before, after = checked(dsml(count="5"), {"count": "5"})
    assert after == before


@pytest.mark.parametrize(
    "text", [hermes(count=2), '<tool_call>[{"name": "note", "arguments": {"count": 2}}]</tool_call>']
)
def test_a_sound_call_that_the_server_read_rightly_need_not_have_the_templates_form(text):
    before, after = checked(text, {"count": 2}, sample=qwen(door="red"))
    assert after == before


def test_any_form_with_json_arguments_shows_what_was_mended_or_changed():
    sample = '[TOOL_CALLS]get_code[ARGS]{"door": "red"}'
    _, mended = checked('[TOOL_CALLS]note[ARGS]{"text": "x"', {"text": "x"}, sample=sample)
    assert (mended.calls, mended.unparsed) == ((), 1)
    _, changed = checked('[TOOL_CALLS]note[ARGS]{"text": " x "}', {"text": "x"}, sample=sample)
    assert (changed.calls[0].arguments, len(changed.parser_changes)) == ({"text": " x "}, 1)


def test_a_form_that_only_looks_like_one_of_ours_breaks_no_call():
    sample = '<tool_call>{"name": "get_code", "arguments": {"door": "red"}}<end>'
    before, after = checked('<tool_call>{"name": "note", "arguments": {"count": 2}}<end>', {"count": 2}, sample=sample)
    assert after == before
