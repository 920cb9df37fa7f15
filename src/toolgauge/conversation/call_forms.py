"""Strict readers for the commonest forms in which models write calls. Unlike a server's parser, they mend nothing."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from toolgauge.conversation.markup import calls_in_json
from toolgauge.core.task import ToolCall
from toolgauge.io import strictjson

# From a text and the place where a call opens, to the call and the place where it ends. None if it is broken.
ReadCall = Callable[[str, int], tuple[ToolCall, int] | None]


class Untyped(str):
    """A value between tags. Only its schema says whether `5` is a number or a text."""

    __slots__ = ()


class CallsInText(NamedTuple):
    """The calls that one form finds in a text."""

    calls: list[ToolCall]  # the well-formed ones
    broken: int  # how many others were opened
    rest: str  # the text without the well-formed calls


@dataclass(frozen=True)
class CallForm:
    """One way in which models write calls."""

    typical_opening: re.Pattern[str]  # which tells this form from the others
    any_opening: re.Pattern[str]  # which a broken call has too
    read_call: ReadCall

    def read(self, text: str) -> CallsInText:
        """Take the well-formed calls out of `text`, and count the broken ones."""
        calls = []
        kept = []
        broken = 0
        position = 0
        while opening := self.any_opening.search(text, position):
            call_and_end = self.read_call(text, opening.start())
            if call_and_end:
                kept.append(text[position : opening.start()])
                call, position = call_and_end
                calls.append(call)
            else:
                broken += 1
                kept.append(text[position : opening.end()])
                position = opening.end()
        kept.append(text[position:])
        return CallsInText(calls, broken, "".join(kept).strip())


_JSON_OPENING = re.compile(r"<tool_call>\s*(?=\{)")
_JSON_CLOSING = re.compile(r"\s*</tool_call>")


def _read_json_call(text: str, start: int) -> tuple[ToolCall, int] | None:
    """Read the Hermes call that opens at `start`. Return it and where it ends, or None if it is broken."""
    opening = _JSON_OPENING.match(text, start)
    if not opening:
        return None
    try:
        value, end = strictjson.load_at(text, opening.end())
    except ValueError:
        return None
    # A call may leave `arguments` out, but then it may hold nothing beside its name.
    if "arguments" not in value and len(value) != 1:
        return None
    calls = calls_in_json(value)
    closing = _JSON_CLOSING.match(text, end)
    if not (calls and closing):
        return None
    return calls[0], closing.end()


def _with_stated_type(text: str, is_string: str | None = None) -> object:
    """Read a value as the type that the model stated for it, or as `Untyped` if it stated none.

    In DSML, the model says of each value whether it is a string or JSON.
    """
    if is_string is None:
        return Untyped(text)
    if is_string == "true":
        return text
    return strictjson.loads(text)


def _tagged_form(
    *, opening: str, any_opening: str, key: str, end_of_value: str, closing: str, has_padded_values: bool = False
) -> CallForm:
    """Make a form in which each value stands between tags, with no quotes and no escapes.

    The first group of `opening` is the tool's name, and that of `key` is an argument's. A padded value has one
    line break at each end, which is no part of it.
    """
    opens_call = re.compile(opening)
    opens_value = re.compile(key)
    closes_call = re.compile(rf"\s*{closing}")
    # A value may itself hold its closing tag, so the tag counts only where the call can go on after it.
    closes_value = re.compile(rf"{end_of_value}\s*(?={key}|{closing})")

    def read_call(text: str, start: int) -> tuple[ToolCall, int] | None:
        call_opening = opens_call.match(text, start)
        if not call_opening:
            return None
        arguments: dict[str, object] = {}
        position = call_opening.end()
        while value_opening := opens_value.match(text, position):
            name, *stated_type = value_opening.groups()
            value_closing = closes_value.search(text, value_opening.end())
            if value_closing is None or name in arguments:
                return None
            value = text[value_opening.end() : value_closing.start()]
            if opens_value.search(value):  # its own closing tag is missing
                return None
            if has_padded_values:
                value = value.removeprefix("\n").removesuffix("\n")
            try:
                arguments[name] = _with_stated_type(value, *stated_type)
            except ValueError:
                return None
            position = value_closing.end()
        call_closing = closes_call.match(text, position)
        if not call_closing:
            return None
        tool = call_opening[1]
        return ToolCall(tool, arguments), call_closing.end()

    return CallForm(opens_call, re.compile(any_opening), read_call)


_NAMESPACE = r"(?:\uff5cDSML\uff5c ?|\w+:)?"
FORMS = {
    "hermes": CallForm(_JSON_OPENING, re.compile("<tool_call>"), _read_json_call),
    "qwen": _tagged_form(
        opening=r"<(?:seed:)?tool_call>\s*<function=([^<>\s]+)>\s*",
        any_opening=r"<(?:seed:)?tool_call>(?:\s*<function=)?|<function=",
        key=r"<parameter=([^<>\n]+)>",
        end_of_value="</parameter>",
        closing=r"</function>\s*</(?:seed:)?tool_call>",
        has_padded_values=True,
    ),
    "glm": _tagged_form(
        opening=r"<tool_call>([\w.-]+)\s*(?=<arg_key>|</tool_call>)",
        any_opening="<tool_call>",
        key=r"<arg_key>([^<>\n]+)</arg_key>\s*<arg_value>",
        end_of_value="</arg_value>",
        closing="</tool_call>",
    ),
    # MiniMax's, and DeepSeek's DSML.
    "invoke": _tagged_form(
        opening=rf'<{_NAMESPACE}invoke name="([^"<>]+)">\s*(?=<{_NAMESPACE}parameter |</{_NAMESPACE}invoke>)',
        any_opening=rf"<{_NAMESPACE}invoke\b",
        key=rf'<{_NAMESPACE}parameter name="([^"<>]+)"(?: string="(true|false)")?>',
        end_of_value=rf"</{_NAMESPACE}parameter>",
        closing=rf"</{_NAMESPACE}invoke>",
    ),
}


def form_of(text: str) -> CallForm | None:
    """Find the form of the first call in `text`, if it is one that we can read."""
    starts = {}
    for form in FORMS.values():
        if opening := form.typical_opening.search(text):
            starts[form] = opening.start()
    return min(starts, key=lambda form: starts[form], default=None)


def form_of_template(sample: str) -> CallForm | None:
    """Find the form of the calls that a chat template wrote in `sample`, if it is one that we can read.

    A form that takes any of those calls for broken only looks like the template's, and does not count.
    """
    form = form_of(sample)
    if form is None or form.read(sample).broken:
        return None
    return form
