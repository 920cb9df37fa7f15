"""Find the conversation in a log's record, whichever program recorded it."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from toolgauge.conversation.markup import count_attempts
from toolgauge.core.catalog import Tools, read_tools
from toolgauge.core.messages import (
    DOUBT,
    Message,
    from_text,
    is_failure,
    joined_messages,
    present,
    read_messages,
    split_tags,
    text_of,
)
from toolgauge.errors import InputError
from toolgauge.io.json_records import records_in
from toolgauge.logs.containers import Placed, Skip, files_in, records_of
from toolgauge.logs.forms.datasets import drop_padding, failing_grade, logged_tools, unread_answer
from toolgauge.logs.forms.dialects import FAILED, is_message, plain_messages, with_instructions
from toolgauge.logs.forms.requests import check_has_its_history, constraints_of
from toolgauge.logs.forms.responses import check_succeeded, reply_in
from toolgauge.logs.forms.spans import Span, exchanges_of, spans_in, why_no_model_call
from toolgauge.logs.forms.table import Logged, find_messages, form_of, read_record

CALL_AS_TEXT = "a reply holds a call that is still text"
_HERMES_TAG = re.compile(r"</?(?:tools|tool_call|tool_response)>")
_REDACTED = re.compile(r"\A(?:__REDACTED__|redacted-by-litellm)\Z|\(litellm_truncated")


@dataclass(frozen=True)
class ReadOptions:
    messages_key: str | None = None
    tools: Tools = ()  # for a conversation that names none
    ignored_fields: Collection[str] = ()


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """One conversation."""

    place: str
    system: str | None
    tools: Tools
    messages: list[Message]
    unread: str | None = None  # why the messages stop short
    doubts: Mapping[int, str] = field(default_factory=dict)  # why the reply at a position cannot be a key
    should_call: bool | None = None  # a label in place of a reply
    first_reply: int = 0  # the replies before this position were given to the model, not written by it
    is_exact: bool = False  # the log has each request as it was sent, so those replies have records of their own
    has_own_key: bool = False  # the record says which reply is right, so those before it are only its history
    must_call: bool = False  # the request had `tool_choice: required`
    trace: str | None = None
    cluster: str | None = None


def _as_items(messages: Any) -> list[Any]:
    items = from_text(messages)
    if isinstance(items, list):
        return with_instructions(items)
    if not isinstance(items, str):
        raise ValueError("its messages are not a list; name their key with --messages-key")
    if re.match(r"""\s*\[\{['"]""", items):
        raise ValueError("its messages are a text that is not valid JSON")
    return [{"role": "user", "content": messages}]


def _hermes_tools(system: str) -> tuple[str, Tools]:
    """The tools that a system prompt lists, and the prompt without them and its advice on how to write a call."""
    listed = " ".join(body for body in split_tags(system, "tools")[1] if body[:1] in ("[", "{"))
    if not listed:
        return system, ()
    tools = read_tools([record for _, record in records_in([listed], "the <tools> of the system prompt")])
    for tag in ("tools", "tool_call"):
        system = re.sub(rf"<{tag}>\s*[{{\[][^<]*(?:<(?!/{tag}>)[^<]*)*+</{tag}>", "\n", system)
    sentences = re.split(r"(?<=[.:]) +|\n", system)
    return " ".join(" ".join(each for each in sentences if not _HERMES_TAG.search(each)).split()), tools


def _said(items: list[Any]) -> list[Any]:
    messages = joined_messages(plain_messages(items))
    return [(each["role"], each["content"], [c["function"] for c in each.get("tool_calls", ())]) for each in messages]


def _reply_of(logged: Logged, record: Message) -> list[Any]:
    check_succeeded(record)
    if logged.expected is None:
        return reply_in(logged.response)
    return [{"role": "assistant", "tool_calls": logged.expected}] if logged.expected else []


def _conversation(logged: Logged, record: Message) -> tuple[list[Message], int, str | None]:
    """The messages that can be read, how many of them are the response's, and why they stop short."""
    messages: list[Message] = []
    items = _as_items(logged.messages)
    own = 0
    unread = None
    try:
        reply = _reply_of(logged, record)
        said = _said(reply)
        if reply and _said(items[-len(reply) :]) == said:  # some loggers save the messages with the reply added
            items = items[: -len(reply)]
        if reply and [role for role, *_ in _said(items[-1:])][-1:] == ["assistant"]:
            raise ValueError("the request ends in a reply that the model had to continue")
        own = len(said)
    except (ValueError, TypeError) as error:
        reply, unread = [], _in_words(error)
    try:
        for message in read_messages(plain_messages([*items, *reply])):
            if _REDACTED.search(message["content"]):
                raise ValueError("the logger has left out or cut a message's text")
            if message["role"] == "user" and not message["content"].strip():
                raise ValueError("a user's message is empty")
            messages.append(message)
    except (ValueError, TypeError) as error:
        return messages, 0, unread or _in_words(error)
    if unread and messages and messages[-1]["role"] == "assistant":  # it may be the very reply that is in question
        messages.pop()
    return messages, own, unread


def _in_words(error: Exception) -> str:
    return str(error) if isinstance(error, ValueError) else "it holds a value that JSON lacks, such as a date"


def doubts_in(messages: list[Message]) -> dict[int, str]:
    """Takes the marks off the messages. That of a result goes to the reply that made the call."""
    doubts: dict[int, str] = {}
    reply = 0
    for at, message in enumerate(messages):
        reply = at if message["role"] == "assistant" else reply
        failed = message["role"] == "tool" and is_failure(message["content"])
        if doubt := message.pop(DOUBT, FAILED if failed else None):
            doubts.setdefault(reply, str(doubt))
    return doubts


def _system_and_tools(request: Message, record: Message, messages: list[Message]) -> tuple[str | None, Tools]:
    """This takes the opening system messages out of `messages`."""
    prompts = [text_of(request.get("system") or request.get("instructions"))]
    while messages and messages[0]["role"] == "system":
        prompts.append(messages.pop(0)["content"])
    system = "\n\n".join(filter(None, prompts))
    tools = logged_tools(request.get("tools") or request.get("functions") or record.get("tools"))
    if "<tools>" in system:
        system, listed = _hermes_tools(system)
        tools = tools or listed
    return system or None, tools


def _doubt_of_the_row(record: Message, ignored: Collection[str], *, has_response: bool) -> str | None:
    """What a dataset's own columns say against the replies of a row that has no expected calls."""
    columns = {name: value for name, value in record.items() if name not in ignored}
    if name := failing_grade(columns, ignored):
        return f"its {name} marks it as less than a full success (if it does not, add --ignore-field {name})"
    if not has_response and (name := unread_answer(columns)):
        return f"its right reply seems to be in {name}, which is not read (if it is not, add --ignore-field {name})"
    return None


def _label(record: Message, expected: list[Any] | None) -> bool | None:
    """Whether the record says that a call is due, in place of giving the reply."""
    if expected == []:
        return False
    return {"true": True, "false": False}.get(str(record.get("should_call_tool")).lower())


def _with_calls_left_as_text(recorded: Recorded) -> Recorded:
    """Such a reply would become a case in which every call is wrong. In a request's history, it is just sent again."""
    names = tuple(tool["function"]["name"] for tool in recorded.tools)
    doubts = dict(recorded.doubts)
    for position, message in enumerate(recorded.messages):
        is_in_words = position > 0 and message["role"] == "assistant" and "tool_calls" not in message
        if is_in_words and count_attempts(message["content"], names, has_called=True):
            if position >= recorded.first_reply:
                return replace(recorded, messages=recorded.messages[:position], doubts=doubts, unread=CALL_AS_TEXT)
            doubts[position] = CALL_AS_TEXT
    return replace(recorded, doubts=doubts)


def _recorded(record: Any, place: str, options: ReadOptions) -> Recorded:
    record = from_text(record)
    if isinstance(record, list):
        record = {"messages": record}
    if not isinstance(record, dict):
        raise ValueError("it is not an object or a list of messages")
    record = present(record)
    logged = read_record(record, options.messages_key)
    check_has_its_history(record)
    check_has_its_history(logged.request)
    messages, own_replies, unread = _conversation(logged, record)
    system, tools = _system_and_tools(logged.request, record, messages)
    if not logged.is_exact:  # a request that is known to have offered no tool gave the model no chance to call one
        tools = tools or options.tools
    drop_padding(messages, tools)

    label = _label(record, logged.expected)
    has_own_key = logged.expected is not None
    constraints = constraints_of(logged.settings, options.ignored_fields, len(tools))
    doubt = constraints.forced
    if not has_own_key:
        doubt = doubt or _doubt_of_the_row(record, options.ignored_fields, has_response=own_replies > 0)
    doubts = doubts_in(messages)
    if doubt:
        doubts |= dict.fromkeys(range(len(messages) + 1), doubt)
    elif constraints.one_call_only and not has_own_key:
        with_calls = (position for position, message in enumerate(messages) if "tool_calls" in message)
        doubts = dict.fromkeys(with_calls, constraints.one_call_only) | doubts
    recorded = Recorded(
        place=place,
        system=system,
        tools=tools,
        messages=messages,
        unread=unread,
        doubts=doubts,
        should_call=label,
        first_reply=max(len(messages) - own_replies, 0) if own_replies or logged.is_exact or has_own_key else 0,
        is_exact=logged.is_exact,
        has_own_key=has_own_key,
        must_call=constraints.must_call,
    )
    return _with_calls_left_as_text(recorded)


def _read(placed: Placed, options: ReadOptions, skip: Skip) -> Iterator[Recorded]:
    place, record = placed
    try:
        yield _recorded(record, place, options)
    except (ValueError, TypeError) as error:
        skip("the record cannot be read", place, _in_words(error))


def holds_conversations(record: Any, place: str) -> bool:
    """Whether a file that begins with this record is a log."""
    if isinstance(record, list) or is_message(record) or spans_in(record, place) is not None:
        return True
    return isinstance(record, dict) and form_of(record, None) is not None


def _read_traces(spans: list[Span], options: ReadOptions, skip: Skip) -> Iterator[Recorded]:
    for trace, exchanges in exchanges_of(spans, options.tools, skip):
        has_tools = any(exchange["request"]["tools"] for _, exchange in exchanges)
        of_trace = replace(options, messages_key=None, tools=() if has_tools else options.tools)
        for exchange in exchanges:
            for recorded in _read(exchange, of_trace, skip):
                first_reply = len(recorded.messages) if recorded.unread else recorded.first_reply
                yield replace(recorded, first_reply=first_reply, is_exact=True, trace=trace)


def _read_file(path: Path, options: ReadOptions, skip: Skip) -> Iterator[Recorded]:
    records = records_of(path, skip)
    first = next(records, None)
    if first is None:
        return
    place, record = first
    if is_message(record) and find_messages(record, options.messages_key) is None:  # the file is one conversation
        first = place, [record, *(message for _, message in records)]
    has_spans = False
    spans: list[Span] = []
    for place, record in chain([first], records):
        found = spans_in(record, place)
        if found is None:
            yield from _read((place, record), options, skip)
        else:
            has_spans = True
            spans += (span for span in found if span.kind or span.unread_form)
    if has_spans and all(span.kind != "model" for span in spans):
        skip("the trace cannot be read", str(path), why_no_model_call(spans))
    yield from _read_traces(spans, options, skip)


def read_log(path: Path, options: ReadOptions, skip: Skip) -> Iterator[Recorded]:
    """The conversations of a file, or of a folder of them."""
    if not path.is_dir():
        yield from _read_file(path, options, skip)
        return
    for file in files_in(path, skip):
        try:
            yield from _read_file(file, options, skip)
        except InputError as error:
            skip("the file cannot be read", str(file), str(error).removeprefix(str(file)).lstrip(", "))
