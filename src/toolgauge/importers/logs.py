"""Find the conversation in a log's record, whichever program recorded it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from toolgauge.importers.catalog import Tools, read_tools
from toolgauge.importers.messages import Message, ends_with, is_message, read_messages, split_tags, text_of
from toolgauge.io import strictjson
from toolgauge.io.json_records import json_records, records_in

_MESSAGE_KEYS = ("messages", "conversations", "conversation", "input")
_HERMES_TAG = re.compile(r"</?(?:tools|tool_call|tool_response)>")
Skip = Callable[[str, str, str], None]  # takes a reason, a place and a detail


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """One conversation."""

    place: str
    system: str | None
    tools: Tools
    messages: list[Message]
    unread: str | None = None  # why the messages stop short
    should_call: bool | None = None  # a label in place of a reply
    first_reply: int = 0  # the replies before this position were given to the model, not written by it
    cluster: str | None = None


def _body(value: Any) -> Any:
    """Of an HTTP exchange, which may have been saved as text."""
    value = value.get("body", value) if isinstance(value, dict) else value
    return (strictjson.load_object(value) or value) if isinstance(value, str) else value


def _find_items(request: Message, key: str | None) -> Any:
    if key:
        found: Any = request
        for name in [key] if key in request else key.split("."):
            found = found.get(name) if isinstance(found, dict) else None
        return found
    if known := next((name for name in _MESSAGE_KEYS if request.get(name)), None):
        return request[known]
    lists = [value for value in request.values() if isinstance(value, list) and value and is_message(value[0])]
    return lists[0] if len(lists) == 1 else None


def _as_items(found: Any) -> list[Any]:
    if isinstance(found, str):
        saved_as_text = (strictjson.load_object(f'{{"list": {found}}}') or {}).get("list")
        return saved_as_text if isinstance(saved_as_text, list) else [{"role": "user", "content": found}]
    if not isinstance(found, list):
        raise ValueError("it has no messages; name their key with --messages-key")
    return found


def _response_items(response: Any) -> tuple[list[Any], str | None]:
    """The reply's items, or why there are none."""
    match response:
        case {"status_code": int(code)} | {"status": int(code)} if code >= 300:
            return [], f"the request failed with HTTP {code}"
        case {"body": str(text)} if strictjson.load_object(text) is None:
            return [], "the response's body is not a JSON object"
    match response := _body(response):
        case (
            {"choices": [{"finish_reason": "length" | "content_filter" | "error"}, *_]}
            | {"stop_reason": "max_tokens"}
            | {"status": "incomplete" | "failed" | "cancelled"}
        ):
            return [], "the recorded reply was cut off"
        case str() if response.lstrip().startswith(("data:", "event:")):
            return [], "the response is an event stream; log the reply once it is put together"
        case {"choices": [{"message": dict(message)}, *_]} | {"message": dict(message)}:
            return [{"role": "assistant", **message}], None
        case {"output": list(items)} | list(items):
            return items, None
        case {"role": "assistant"}:
            return [response], None
        case str():
            return [{"role": "assistant", "content": response}], None
    return [], None if response is None else "the response holds no reply"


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


def _recorded(record: Any, place: str, key: str | None, fallback: Tools) -> Recorded:
    record = {"messages": record} if isinstance(record, list) else record
    if not isinstance(record, dict):
        raise ValueError("it is not an object or a list of messages")
    request = _body(record.get("request") or record.get("responses_create_params") or record)
    request = request if isinstance(request, dict) else record
    if request.get("previous_response_id"):
        raise ValueError("its earlier messages are with the provider (previous_response_id)")
    items = _as_items(_find_items(request, key) or _find_items(record, key))
    response = record if record.keys() & {"choices", "output"} else record.get("response")
    reply, unread = _response_items(response)

    messages: list[Message] = []
    try:
        messages.extend(read_messages(items if ends_with(items, reply) else [*items, *reply]))
    except ValueError as error:
        unread = str(error)
    prompts = [text_of(request.get("system") or request.get("instructions"))]
    while messages and messages[0]["role"] == "system":
        prompts.append(messages.pop(0)["content"])
    system = "\n\n".join(filter(None, prompts))
    tools = read_tools(request.get("tools") or request.get("functions") or record.get("tools") or [])
    if "<tools>" in system:
        system, listed = _hermes_tools(system)
        tools = tools or listed
    label = record.get("should_call_tool")
    return Recorded(
        place=place,
        system=system or None,
        tools=tools or fallback,
        messages=messages,
        unread=unread,
        should_call=label if isinstance(label, bool) else None,
    )


def read_log(path: Path, key: str | None, fallback: Tools, skip: Skip) -> Iterator[Recorded]:
    """`fallback` is the catalog for a conversation that names no tools."""
    records = json_records(path, lambda line, problem: skip("the record is broken", f"{path}, line {line}", problem))
    first = next(records, None)
    if first and is_message(first[1]) and _find_items(first[1], key) is None:  # the whole file is one conversation
        first = first[0], [first[1], *(record for _, record in records)]
    for line, record in chain([first] if first else [], records):
        try:
            yield _recorded(record, f"{path}, line {line}", key, fallback)
        except ValueError as error:
            skip("the record cannot be read", f"{path}, line {line}", str(error))
