"""A log's messages as plain ones: LangChain's, pydantic-ai's and OpenTelemetry's. What is not understood is refused."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from toolgauge.core.messages import DOUBT, Message, from_text, present
from toolgauge.io.console import excerpt
from toolgauge.io.schema import walk
from toolgauge.logs.forms.responses import CUT_OFF, doubt_of

FAILED = "the result of the recorded call was an error"
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}
_REPLY_ROLES = ("assistant", "gpt", "model")
_CALL_BLOCKS = ("tool_use", "tool_call", "function_call")
_READ = ("content", "value", "tool_calls", "function_call", DOUBT)
_NO_PLACE_FOR_A_CALL = re.compile(
    r"reasoning|thinking|usage|meta|annotation|citation|logprob|cache|filter|provider|token|timing|context_management"
)
_NAMES_A_CALL = re.compile(r"tool|function|action|recipient|(?<![a-z])calls?(?![a-z])", re.IGNORECASE)
_IS_A_CALL = re.compile(r"(?:tool|function)_?(?:calls?|use)", re.IGNORECASE)


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"role", "from", "call_id", "parts"} or _langchain(value))


def _langchain(item: Message) -> tuple[str, Message] | None:
    """The role and the fields of a message as `dumpd`, `messages_to_dict` or `model_dump` save it."""
    match item:
        case {"lc": 1, "id": [*_, str(kind)], "kwargs": dict(fields)} | {"type": str(kind), "data": dict(fields)}:
            pass
        case {"type": str(kind), "content": _} if "role" not in item:
            fields = item
        case _:
            return None
    role = _LANGCHAIN_ROLES.get(kind.removesuffix("Chunk").removesuffix("Message").lower())
    return (role, present(fields)) if role else None


def _from_langchain(role: str, fields: Message) -> Message:
    if fields.get("invalid_tool_calls"):
        raise ValueError("a recorded call is not valid JSON")
    message = {name: each for name, each in fields.items() if name not in ("type", "tool_call_chunks")}
    if message.get("tool_calls") and isinstance(parts := message.get("content"), list):  # which repeat the calls
        message["content"] = [each for each in parts if not (type(each) is dict and each.get("type") in _CALL_BLOCKS)]
    about = fields.get("response_metadata")
    return message | {"role": role, DOUBT: doubt_of(about) if isinstance(about, dict) else None}


def _from_parts(item: Message) -> Iterator[Message]:
    """OpenTelemetry and pydantic-ai both give a message `parts`, and spell their kinds a little differently."""
    role = item.get("role") or ("assistant" if item.get("kind") == "response" else "user")
    parts = [present(each) if isinstance(each, dict) else {} for each in item["parts"]]
    kinds = [str(each.get("part_kind") or each.get("type")).replace("-", "_") for each in parts]
    marks = {DOUBT: item.get(DOUBT) or doubt_of(item, has_calls="tool_call" in kinds)}
    for kind, part in zip(kinds, parts, strict=True):
        call_id = part.get("tool_call_id", part.get("id"))
        if kind in ("text", "user_prompt", "system_prompt"):
            said = part.get("content", part.get("text"))
            yield marks | {"role": "system" if kind == "system_prompt" else role, "content": said}
        elif kind == "tool_call":
            arguments = part.get("arguments", part.get("args"))
            call = {"id": call_id, "name": part.get("name", part.get("tool_name")), "arguments": arguments}
            yield marks | {"role": "assistant", "tool_calls": [call]}
        elif kind in ("tool_call_response", "tool_return") or (kind == "retry_prompt" and "tool_name" in part):
            result = next((part[name] for name in ("response", "result", "content") if name in part), None)
            failed = kind == "retry_prompt" or part.get("outcome", "success") != "success"
            yield {"role": "tool", "tool_call_id": call_id, "content": result, "is_error": failed}
        elif kind not in ("reasoning", "thinking"):
            named = kind if part.keys() & {"type", "part_kind"} else ", ".join(part)
            raise ValueError(f"a message holds a part that is not read ({excerpt(named, 30)})")
    if role == "assistant":  # which keeps a reply that has no parts in its place
        yield marks | {"role": role, "content": ""}


def _may_hold_a_call(name: str, value: Any) -> bool:
    if not value:
        return False
    inside = list(walk(from_text(value)))
    if any(place and each and _IS_A_CALL.fullmatch(str(place[-1])) for place, each in inside):
        return True
    if _NO_PLACE_FOR_A_CALL.search(name):
        return False
    return any(isinstance(each, str) and (place or _NAMES_A_CALL.search(name)) for place, each in inside)


def _checked_part(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if "type" not in (part := present(part)) and part.keys() != {"text"}:
        raise ValueError(f"a message holds a part that is not read ({excerpt(', '.join(part), 30)})")
    return part | {DOUBT: FAILED} if part.get("is_error") else part


def _checked_reply(item: Message) -> Message:
    extra = item.pop("additional_kwargs") if isinstance(item.get("additional_kwargs"), dict) else {}
    item |= {name: each for name, each in extra.items() if each and not item.get(name)}
    if isinstance(item.get("tool_calls"), str):
        item["tool_calls"] = from_text(item["tool_calls"])
    content = item.get("content", item.get("value"))
    if isinstance(content, dict):
        raise ValueError("a reply's content is an object, and not text")
    kinds = [each.get("type") for each in content if isinstance(each, dict)] if isinstance(content, list) else []
    has_calls = bool(item.get("tool_calls") or item.get("function_call")) or "tool_use" in kinds
    for name in () if has_calls else (each for each in item if each not in _READ):
        if _may_hold_a_call(name, item[name]):
            raise ValueError(f"a reply has a field that is not read, and may hold a call ({excerpt(name, 30)})")
    doubt = item.get(DOUBT) or doubt_of(item, has_calls=has_calls or "<tool_call>" in str(content))
    if item.get("refusal") or "refusal" in kinds:
        doubt = CUT_OFF
    if item.get("weight") == 0 or any(item.get(name) is False for name in ("train", "loss", "training")):
        doubt = "the reply is marked as one not to learn from"
    return item | {DOUBT: doubt}


def _checked(item: Message, called: list[Any]) -> Message:
    if isinstance(item.get("content"), list) and item.get("role") not in ("tool", "function"):
        item["content"] = list(map(_checked_part, item["content"]))
    role = str(item.get("role", item.get("from")))
    if role.lower() in _REPLY_ROLES:
        item = _checked_reply(item)
        called[:] = [each for place, each in walk(item.get("tool_calls")) if place[1:] == ("function", "name")]
    elif role in called and role not in ("user", "system"):  # Langfuse gives a result the name of its tool for a role
        item["role"] = "tool"
    elif item.get("type") == "function_call":
        item[DOUBT] = item.get(DOUBT) or doubt_of(item)
    return item | {DOUBT: FAILED} if item.get("is_error") or item.get("status") == "error" else item


def plain_messages(items: Iterable[Any]) -> Iterator[Any]:
    """As `read_messages` takes them, with a DOUBT on what is no key. Raises ValueError at one not understood."""
    called: list[Any] = []
    for item in items:
        if not isinstance(item, dict):
            yield item
            continue
        item = present(item)
        if found := _langchain(item):
            message = _from_langchain(*found)
            yield _checked(message | {DOUBT: item.get(DOUBT) or message[DOUBT]}, called)
        elif isinstance(item.get("parts"), list):
            yield from (_checked(each, called) for each in _from_parts(item))
        else:
            yield _checked(item, called)


def with_instructions(items: list[Any]) -> list[Any]:
    """pydantic-ai saves the system prompt on each request. A reply to another than the last one would be misplaced."""
    given = [each.get("instructions") for each in items if isinstance(each, dict) and each.get("kind") == "request"]
    if not any(given):
        return items
    marked, current = [{"role": "system", "content": given[-1]}], None
    for each in items:
        kind = each.get("kind") if isinstance(each, dict) else None
        current = each.get("instructions") if kind == "request" else current
        is_other = kind == "response" and current != given[-1]
        marked.append(each | {DOUBT: "the reply had other instructions than the last"} if is_other else each)
    return marked
