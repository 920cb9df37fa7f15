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


class Reading(NamedTuple):
    calls: list[ToolCall]  # the well-formed ones
    broken: int  # how many others were opened
    rest: str  # the text without the well-formed calls


@dataclass(frozen=True)
class CallForm:
    typical_opening: re.Pattern[str]  # which tells this form from the others
    any_opening: re.Pattern[str]  # which a broken call has too
    read_call: ReadCall

    def read(self, text: str) -> Reading:
        calls = []
        kept = []
        broken = position = 0
        while opening := self.any_opening.search(text, position):
            if found := self.read_call(text, opening.start()):
                calls.append(found[0])
                kept.append(text[position : opening.start()])
                position = found[1]
            else:
                broken += 1
                kept.append(text[position : opening.end()])
                position = opening.end()
        return Reading(calls, broken, "".join([*kept, text[position:]]).strip())


_JSON_OPENING = re.compile(r"<tool_call>\s*(?=\{)")
_JSON_CLOSING = re.compile(r"\s*</tool_call>")


def _read_json_call(text: str, start: int) -> tuple[ToolCall, int] | None:
    if not (opening := _JSON_OPENING.match(text, start)):
        return None
    try:
        value, end = strictjson.load_at(text, opening.end())
    except ValueError:
        return None
    calls = calls_in_json(value) if "arguments" in value or len(value) == 1 else []
    closing = _JSON_CLOSING.match(text, end)
    return (calls[0], closing.end()) if calls and closing else None


def _with_stated_type(text: str, is_string: str | None = None) -> object:
    """In DSML, the model says of each value whether it is a string or JSON."""
    if is_string is None:
        return Untyped(text)
    return text if is_string == "true" else strictjson.loads(text)


def _tagged_form(
    *, opening: str, any_opening: str, key: str, end_of_value: str, closing: str, has_padded_values: bool = False
) -> CallForm:
    """Make a form in which each value stands between tags, with no quotes and no escapes.

    The first group of `opening` is the tool's name, and that of `key` is an argument's. A padded value has one
    line break at each end, which is no part of it.
    """
    opens_call, opens_value, closes_call = (re.compile(pattern) for pattern in (opening, key, rf"\s*{closing}"))
    # A value may itself hold its closing tag, so the tag counts only where the call can go on after it.
    closes_value = re.compile(rf"{end_of_value}\s*(?={key}|{closing})")

    def read_call(text: str, start: int) -> tuple[ToolCall, int] | None:
        if not (named := opens_call.match(text, start)):
            return None
        arguments: dict[str, object] = {}
        position = named.end()
        while argument := opens_value.match(text, position):
            end = closes_value.search(text, argument.end())
            if end is None or argument[1] in arguments:
                return None
            value = text[argument.end() : end.start()]
            if opens_value.search(value):  # its own closing tag is missing
                return None
            if has_padded_values:
                value = value.removeprefix("\n").removesuffix("\n")
            try:
                arguments[argument[1]] = _with_stated_type(value, *argument.groups()[1:])
            except ValueError:
                return None
            position = end.end()
        closed = closes_call.match(text, position)
        return closed and (ToolCall(named[1], arguments), closed.end())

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
    openings = {form: found.start() for form in FORMS.values() if (found := form.typical_opening.search(text))}
    return min(openings, key=openings.__getitem__, default=None)


def form_of_template(sample: str) -> CallForm | None:
    """Like `form_of`, for a chat template's own calls. A form that would call those broken is only a look-alike."""
    form = form_of(sample)
    return form if form and not form.read(sample).broken else None
