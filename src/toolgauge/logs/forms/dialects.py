"""Turn the messages of LangChain, pydantic-ai and OpenTelemetry into plain ones. What is not understood is refused."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from toolgauge.core.messages import DOUBT, Message, from_text, present
from toolgauge.io.console import excerpt
from toolgauge.io.schema import walk
from toolgauge.logs.forms.responses import CUT_OFF, skip_reason_of_ending

CALL_FAILED = "the result of the recorded call was an error"

_MESSAGE_FIELDS = {"role", "from", "call_id", "parts"}
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}
_REPLY_ROLES = ("assistant", "gpt", "model")
_CALL_BLOCK_TYPES = ("tool_use", "tool_call", "function_call")
_FIELDS_THAT_ARE_READ = ("content", "value", "tool_calls", "function_call", DOUBT)
_NO_PLACE_FOR_A_CALL = re.compile(
    r"reasoning|thinking|usage|meta|annotation|citation|logprob|cache|filter|provider|token|timing|context_management"
)
_MAY_NAME_A_CALL = re.compile(r"tool|function|action|recipient|(?<![a-z])calls?(?![a-z])", re.IGNORECASE)
_SURELY_NAMES_A_CALL = re.compile(r"(?:tool|function)_?(?:calls?|use)", re.IGNORECASE)


class _LangChainMessage(NamedTuple):
    role: str  # As OpenAI names it.
    fields: Message


def is_message(value: Any) -> bool:
    """Return whether a value looks like one message, in any known form."""
    if not isinstance(value, dict):
        return False
    return not _MESSAGE_FIELDS.isdisjoint(value) or _as_langchain(value) is not None


# LangChain


def _as_langchain(item: Message) -> _LangChainMessage | None:
    """Recognise a message as LangChain's `dumpd`, `messages_to_dict` or `model_dump` save it."""
    match item:
        case {"lc": 1, "id": [*_, str(kind)], "kwargs": dict(fields)} | {"type": str(kind), "data": dict(fields)}:
            pass
        case {"type": str(kind), "content": _} if "role" not in item:
            fields = item
        case _:
            return None
    role = _LANGCHAIN_ROLES.get(kind.removesuffix("Chunk").removesuffix("Message").lower())
    if role is None:
        return None
    return _LangChainMessage(role, present(fields))


def _is_call_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in _CALL_BLOCK_TYPES


def _from_langchain(langchain: _LangChainMessage, skip_reason: str | None) -> Message:
    """Return a LangChain message as a plain one. `skip_reason` is any that it has been marked with already."""
    if langchain.fields.get("invalid_tool_calls"):
        raise ValueError("a recorded call is not valid JSON")
    message = {name: value for name, value in langchain.fields.items() if name not in ("type", "tool_call_chunks")}
    content = message.get("content")
    if message.get("tool_calls") and isinstance(content, list):
        # Such blocks only repeat the calls.
        message["content"] = [block for block in content if not _is_call_block(block)]
    response_metadata = langchain.fields.get("response_metadata")
    if not skip_reason and isinstance(response_metadata, dict):
        skip_reason = skip_reason_of_ending(response_metadata)
    return message | {"role": langchain.role, DOUBT: skip_reason}


# OpenTelemetry and pydantic-ai


def _role_of_parts(item: Message) -> Any:
    if item.get("role"):
        return item["role"]
    return "assistant" if item.get("kind") == "response" else "user"


def _call_id_of_part(part: Message) -> Any:
    return part.get("tool_call_id", part.get("id"))


def _call_of_part(part: Message) -> Message:
    return {
        "id": _call_id_of_part(part),
        "name": part.get("name", part.get("tool_name")),
        "arguments": part.get("arguments", part.get("args")),
    }


def _result_of_part(part: Message, kind: str) -> Message:
    result = None
    for name in ("response", "result", "content"):
        if name in part:
            result = part[name]
            break
    has_failed = kind == "retry_prompt" or part.get("outcome", "success") != "success"
    return {"role": "tool", "tool_call_id": _call_id_of_part(part), "content": result, "is_error": has_failed}


def _unknown_part(name: str) -> ValueError:
    return ValueError(f"a message holds a part that is not read ({excerpt(name, 30)})")


def _from_parts(item: Message) -> Iterator[Message]:
    """Yield a plain message for each of a message's `parts`, leaving out its reasoning.

    OpenTelemetry and pydantic-ai both use parts, and spell their kinds a little differently.
    """
    role = _role_of_parts(item)
    parts = [present(part) if isinstance(part, dict) else {} for part in item["parts"]]
    kinds = [str(part.get("part_kind") or part.get("type")).replace("-", "_") for part in parts]
    skip_reason = item.get(DOUBT) or skip_reason_of_ending(item, has_calls="tool_call" in kinds)
    for kind, part in zip(kinds, parts, strict=True):
        if kind in ("text", "user_prompt", "system_prompt"):
            part_role = "system" if kind == "system_prompt" else role
            yield {DOUBT: skip_reason, "role": part_role, "content": part.get("content", part.get("text"))}
        elif kind == "tool_call":
            yield {DOUBT: skip_reason, "role": "assistant", "tool_calls": [_call_of_part(part)]}
        elif kind in ("tool_call_response", "tool_return") or (kind == "retry_prompt" and "tool_name" in part):
            yield _result_of_part(part, kind)
        elif kind not in ("reasoning", "thinking"):
            states_its_kind = "type" in part or "part_kind" in part
            raise _unknown_part(kind if states_its_kind else ", ".join(part))
    if role == "assistant":  # This keeps a reply that has no parts in its place.
        yield {DOUBT: skip_reason, "role": role, "content": ""}


def with_instructions(items: list[Any]) -> list[Any]:
    """Put pydantic-ai's instructions, which it saves on each request, in front of the messages as a system prompt.

    The last request's instructions are used. A reply to other ones would be misplaced, so it is marked to be skipped.
    """
    requests = [item for item in items if isinstance(item, dict) and item.get("kind") == "request"]
    if not any(request.get("instructions") for request in requests):
        return items
    last_instructions = requests[-1].get("instructions")
    messages = [{"role": "system", "content": last_instructions}]
    current_instructions = None
    for item in items:
        kind = item.get("kind") if isinstance(item, dict) else None
        if kind == "request":
            current_instructions = item.get("instructions")
        if kind == "response" and current_instructions != last_instructions:
            messages.append(item | {DOUBT: "the reply had other instructions than the last"})
        else:
            messages.append(item)
    return messages


# Checks on the messages of every form


def _may_hold_a_call(name: str, value: Any) -> bool:
    """Return whether a reply's field, which is not read, could hold a call."""
    if not value:
        return False
    members = list(walk(from_text(value)))
    for place, member in members:
        if place and member and _SURELY_NAMES_A_CALL.fullmatch(str(place[-1])):
            return True
    if _NO_PLACE_FOR_A_CALL.search(name):
        return False
    for place, member in members:
        is_nested = bool(place)
        if isinstance(member, str) and (is_nested or _MAY_NAME_A_CALL.search(name)):
            return True
    return False


def _check_hides_no_call(reply: Message) -> None:
    """Raise ValueError if a reply that seems to be in words could hold a call in a field that is not read."""
    for name, value in reply.items():
        if name not in _FIELDS_THAT_ARE_READ and _may_hold_a_call(name, value):
            raise ValueError(f"a reply has a field that is not read, and may hold a call ({excerpt(name, 30)})")


def _checked_block(block: Any) -> Any:
    """Return one block of a message's content, marked if it is an error. Raises ValueError if it is of no type."""
    if not isinstance(block, dict):
        return block
    block = present(block)
    if "type" not in block and block.keys() != {"text"}:
        raise _unknown_part(", ".join(block))
    if block.get("is_error"):
        block[DOUBT] = CALL_FAILED
    return block


def _merge_additional_kwargs(reply: Message) -> None:
    """Move the provider's fields that LangChain keeps under `additional_kwargs` into the reply itself."""
    if not isinstance(reply.get("additional_kwargs"), dict):
        return
    for name, value in reply.pop("additional_kwargs").items():
        if value and not reply.get(name):
            reply[name] = value


def _is_excluded_from_training(reply: Message) -> bool:
    return reply.get("weight") == 0 or any(reply.get(name) is False for name in ("train", "loss", "training"))


def _check_reply(reply: Message) -> None:
    """Make a reply plain and set its DOUBT, in place. Raises ValueError if it is not understood."""
    _merge_additional_kwargs(reply)
    if isinstance(reply.get("tool_calls"), str):
        reply["tool_calls"] = from_text(reply["tool_calls"])
    content = reply.get("content", reply.get("value"))
    if isinstance(content, dict):
        raise ValueError("a reply's content is an object, and not text")
    block_types = []
    if isinstance(content, list):
        block_types = [block.get("type") for block in content if isinstance(block, dict)]
    has_calls = bool(reply.get("tool_calls") or reply.get("function_call")) or "tool_use" in block_types
    if not has_calls:
        _check_hides_no_call(reply)

    if _is_excluded_from_training(reply):
        reply[DOUBT] = "the reply is marked as one not to learn from"
    elif reply.get("refusal") or "refusal" in block_types:
        reply[DOUBT] = CUT_OFF
    elif not reply.get(DOUBT):
        reply[DOUBT] = skip_reason_of_ending(reply, has_calls=has_calls or "<tool_call>" in str(content))


def _called_tools(reply: Message) -> list[Any]:
    """Return the name of each call in a reply whose `tool_calls` are in OpenAI's form."""
    return [value for place, value in walk(reply.get("tool_calls")) if place[1:] == ("function", "name")]


def _from_any_framework(item: Message) -> Iterable[Message]:
    """Return the plain messages that one item of a log stands for. They are copies, which may be changed."""
    item = present(item)
    langchain = _as_langchain(item)
    if langchain:
        return [_from_langchain(langchain, item.get(DOUBT))]
    if isinstance(item.get("parts"), list):
        return _from_parts(item)
    return [item]


def plain_messages(items: Iterable[Any]) -> Iterator[Any]:
    """Yield a log's messages as `read_messages` takes them. Raises ValueError at one that is not understood.

    A reply that cannot be an expected answer, and the result of a call that failed, have the reason under DOUBT.
    """
    last_called_tools: list[Any] = []
    for item in items:
        if not isinstance(item, dict):
            yield item
            continue
        for message in _from_any_framework(item):
            if isinstance(message.get("content"), list) and message.get("role") not in ("tool", "function"):
                message["content"] = [_checked_block(block) for block in message["content"]]
            role = str(message.get("role", message.get("from")))
            if role.lower() in _REPLY_ROLES:
                _check_reply(message)
                last_called_tools = _called_tools(message)
            elif role in last_called_tools and role not in ("user", "system"):
                # Langfuse gives a result the name of its tool for a role.
                message["role"] = "tool"
            elif message.get("type") == "function_call":
                message[DOUBT] = message.get(DOUBT) or skip_reason_of_ending(message)
            if message.get("is_error") or message.get("status") == "error":
                message[DOUBT] = CALL_FAILED
            yield message
