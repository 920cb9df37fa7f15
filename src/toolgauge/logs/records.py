"""Find the conversation in a log's record, whichever program recorded it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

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
from toolgauge.logs.forms.datasets import EXPECTED, drop_padding, expected_calls, logged_tools, question_of
from toolgauge.logs.forms.dialects import FAILED, is_message, plain_messages, with_instructions
from toolgauge.logs.forms.responses import NO_CHOICE, body_of, check_succeeded, leaves_no_choice, reply_in
from toolgauge.logs.forms.spans import Span, exchanges_of, spans_in

RECORD_MARK, RECORD_VERSION = "toolgauge_record", 1  # the first key of each line that `toolgauge record` writes
_MESSAGE_KEYS = ("messages", "conversations", "conversation", "input")
_HERMES_TAG = re.compile(r"</?(?:tools|tool_call|tool_response)>")
_REDACTED = re.compile(r"\A(?:__REDACTED__|redacted-by-litellm)\Z|\(litellm_truncated")
_OTHER_FORMS = {  # each by a key that gives it away
    **dict.fromkeys(("observations", "parentObservationId"), "a Langfuse trace"),
    **dict.fromkeys(("toolConfig", "inferenceConfig"), "a request to Bedrock's Converse or to Gemini"),
    **dict.fromkeys(("contents", "candidates"), "an exchange with Gemini"),
    **dict.fromkeys(("dotted_order", "run_type"), "a LangSmith run"),
    **dict.fromkeys(("expect", "cases"), "a case file already"),
    "interactions": "a cassette of HTTP exchanges",
    "resourceLogs": "OpenTelemetry's logs, and not its spans",
    "span_data": "a span in the Agents SDK's own form",
    "log": "an HTTP archive",
}
_WITH_MESSAGES = ("toolConfig", "inferenceConfig", "contents", "parentObservationId", "expect")  # so they seem readable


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
    trace: str | None = None
    cluster: str | None = None


def _find_items(request: Message, key: str | None) -> Any:
    if key:
        found: Any = request
        for name in [key] if key in request else key.split("."):
            found = from_text(found.get(name)) if isinstance(found, dict) else None
        return found
    if known := next((name for name in _MESSAGE_KEYS if request.get(name)), None):
        return request[known]
    lists = [value for value in request.values() if isinstance(value, list) and value and is_message(value[0])]
    return lists[0] if len(lists) == 1 else None


def _as_items(found: Any, record: Message) -> list[Any]:
    if isinstance(items := from_text(found), list):
        return with_instructions(items)
    if isinstance(items, str) and not re.match(r"""\s*\[\{['"]""", items):
        return [{"role": "user", "content": found}]
    if isinstance(items, str):
        raise ValueError("its messages are a text that is not valid JSON")
    _refuse_other_forms(record, _OTHER_FORMS)
    raise ValueError("it has no messages; name their key with --messages-key")


def _refuse_other_forms(fields: Message, names: Iterable[str]) -> None:
    if name := next((each for each in names if each in fields), None):
        raise ValueError(f"it seems to be {_OTHER_FORMS[name]}, which is not read")


def _check_is_whole(request: Message) -> None:
    prompt = request.get("prompt")
    kept = {
        "previous_response_id": request.get("previous_response_id"),
        "conversation": "input" in request and request.get("conversation"),
        "prompt": isinstance(prompt, dict) and prompt.get("id"),
    }
    if name := next(filter(kept.get, kept), None):
        raise ValueError(f"its earlier messages are with the provider ({name})")
    if str(version := request.get(RECORD_MARK, RECORD_VERSION)) != str(RECORD_VERSION):
        raise ValueError(
            "a newer toolgauge has recorded it" if type(version) is int else f"its {RECORD_MARK} is damaged"
        )
    _refuse_other_forms(request, _WITH_MESSAGES)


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


def _conversation(
    items: list[Any], record: Message, expected: list[Any] | None
) -> tuple[list[Message], int, str | None]:
    """The messages that can be read, how many of them are the response's, and why they stop short."""
    messages: list[Message] = []
    reply, own, unread = [], 0, None
    try:
        check_succeeded(record)
        if expected is not None:
            reply = [{"role": "assistant", "tool_calls": expected}] * bool(expected)
        else:
            reply = reply_in(record if record.keys() & {"choices", "output"} else record.get("response"))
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


def _recorded(record: Any, place: str, key: str | None) -> Recorded:
    record = {"messages": record} if isinstance(record := from_text(record), list) else record
    if not isinstance(record, dict):
        raise ValueError("it is not an object or a list of messages")
    record = present(record)
    request = body_of(record.get("request") or record.get("responses_create_params") or record)
    settings = from_text(record.get("model_parameters") or record.get("proxy_server_request"))  # LiteLLM's
    request = present(request) if isinstance(request, dict) else record
    request = present(body_of(settings)) | request if isinstance(body_of(settings), dict) else request
    for fields in (record, request):
        _check_is_whole(fields)
    expected = expected_calls(record)
    found = _find_items(request, key) or _find_items(record, key) or (expected is not None and question_of(record))
    messages, own, unread = _conversation(_as_items(found, request | record), record, expected)

    prompts = [text_of(request.get("system") or request.get("instructions"))]
    while messages and messages[0]["role"] == "system":
        prompts.append(messages.pop(0)["content"])
    system = "\n\n".join(filter(None, prompts))
    tools = logged_tools(request.get("tools") or request.get("functions") or record.get("tools"))
    if "<tools>" in system:
        system, listed = _hermes_tools(system)
        tools = tools or listed
    is_exact = RECORD_MARK in record or isinstance(settings, dict)
    first_reply = max(len(messages) - own, 0) if own or is_exact else 0
    doubts = doubts_in(messages)
    if leaves_no_choice(request):
        doubts |= dict.fromkeys(range(first_reply, len(messages) + 1), NO_CHOICE)
    label = False if expected == [] else {"true": True, "false": False}.get(str(record.get("should_call_tool")).lower())
    return Recorded(
        place=place,
        system=system or None,
        tools=tools,
        messages=messages,
        unread=unread,
        doubts=doubts,
        should_call=label,
        first_reply=first_reply,
        is_exact=is_exact,
    )


def _read(placed: Placed, key: str | None, fallback: Tools, skip: Skip) -> Iterator[Recorded]:
    place, record = placed
    try:
        recorded = _recorded(record, place, key)
    except (ValueError, TypeError) as error:
        skip("the record cannot be read", place, _in_words(error))
        return
    # A request that is known to have offered no tool gave the model no chance to call one.
    recorded = recorded if recorded.tools or recorded.is_exact else replace(recorded, tools=fallback)
    drop_padding(recorded.messages, recorded.tools)
    yield recorded


def holds_conversations(record: Any, place: str) -> bool:
    """Whether a file that begins with this record is a log."""
    if isinstance(record, list) or is_message(record) or spans_in(record, place) is not None:
        return True
    named = {"request", "responses_create_params", *_MESSAGE_KEYS, *EXPECTED}
    return isinstance(record, dict) and bool(record.keys() & named or _find_items(record, None))


def _read_traces(spans: list[Span], fallback: Tools, skip: Skip) -> Iterator[Recorded]:
    for trace, exchanges in exchanges_of(spans, skip):
        has_tools = any(each["request"]["tools"] for _, each in exchanges)
        for exchange in exchanges:
            for each in _read(exchange, None, () if has_tools else fallback, skip):
                first_reply = len(each.messages) if each.unread else each.first_reply
                yield replace(each, first_reply=first_reply, is_exact=True, trace=trace)


def _read_file(path: Path, key: str | None, fallback: Tools, skip: Skip) -> Iterator[Recorded]:
    records = records_of(path, skip)
    first = next(records, None)
    if first and is_message(first[1]) and _find_items(first[1], key) is None:  # the whole file is one conversation
        first = first[0], [first[1], *(record for _, record in records)]
    spans: list[Span] | None = None
    for place, record in chain([first] if first else [], records):
        if (found := spans_in(record, place)) is None:
            yield from _read((place, record), key, fallback, skip)
        else:
            spans = spans or []
            spans += (each for each in found if each.kind)
    if spans is not None and all(each.kind != "model" for each in spans):
        skip("no span is a call to a model, in GenAI's or OpenInference's attributes", str(path), "")
    yield from _read_traces(spans or [], fallback, skip)


def read_log(path: Path, key: str | None, fallback: Tools, skip: Skip) -> Iterator[Recorded]:
    """Of a file, or of a folder of them. `fallback` is the catalog for a conversation that names no tools."""
    if not path.is_dir():
        yield from _read_file(path, key, fallback, skip)
        return
    for file in files_in(path, skip):
        try:
            yield from _read_file(file, key, fallback, skip)
        except InputError as error:
            skip("the file cannot be read", str(file), str(error).removeprefix(str(file)).lstrip(", "))
