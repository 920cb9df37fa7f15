"""Find the replies of a conversation that could be expected answers, and hash them to match them across records."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from toolgauge.core.catalog import MAX_CALLS_AT_ONCE, Tools, misnamed_argument
from toolgauge.core.messages import Message
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import by_identity, digest
from toolgauge.io.schema import violations
from toolgauge.logs.containers import Skip
from toolgauge.logs.records import Recorded

ANY = {"$any": True}
tools_hash = by_identity(digest)

_HASH_LENGTH = 16
_WORDS_THOUGH_CALL_REQUIRED = "the reply is in words, though the request required a call"


@dataclass(frozen=True)
class LoggedReply:
    """A reply in a log, or the label that a record gives in place of one.

    Attributes:
        position: Its position among the conversation's messages.
        request_hash: A hash of all that the model was given. It becomes the case's id.
        calls: Its calls, or ANY if any call will do, or None if nothing was recorded.
        reply_hash: The hash by which it is recognised in the history of a later request. A label has none.
    """

    position: int
    request_hash: str
    calls: list[Message] | dict[str, bool] | None
    reply_hash: str = ""


class _ReplyFault(NamedTuple):
    """Why a reply cannot be an expected answer."""

    reason: str
    detail: str = ""


@by_identity
def schemas_of(tools: Tools) -> dict[str, Any]:
    """Return the JSON Schema of each tool's arguments, by the tool's name."""
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}


def _calls_of(message: Message) -> list[Message]:
    """Return the name and the parsed arguments of each call in a message."""
    calls = []
    for call in message.get("tool_calls", ()):
        function = call["function"]
        calls.append({"name": function["name"], "arguments": msgspec.json.decode(function["arguments"])})
    return calls


def _request_hashes(recorded: Recorded) -> list[str]:
    """Hash the conversation before each of its messages, and then all of it. The ids of calls do not count."""
    running = hashlib.sha256(digest(recorded.system, tools_hash(recorded.tools)).encode())
    if recorded.must_call:
        running.update(b"required")
    hashes = [running.hexdigest()[:_HASH_LENGTH]]
    for message in recorded.messages:
        functions = [call["function"] for call in message.get("tool_calls", ())]
        running.update(msgspec.json.encode([message["role"], message["content"], functions]))
        hashes.append(running.hexdigest()[:_HASH_LENGTH])
    return hashes


def _canonical(message: Message) -> bytes:
    """Encode the part of a message that stays the same when an app sends it back: its calls, or else its text.

    An app may drop the text that stands beside calls, or reorder the arguments.
    """
    return msgspec.json.encode(_calls_of(message) or message["content"].strip(), order="sorted")


def reply_hashes(messages: list[Message]) -> dict[int, str]:
    """Hash each reply together with the user's latest message, and return the hashes by position.

    An app may change its tools and its system prompt, or drop old turns, so those do not count.
    """
    hashes = {}
    user_message_hash = ""
    for position, message in enumerate(messages):
        if message["role"] == "user":
            user_message_hash = digest(message["content"])
        elif message["role"] == "assistant":
            hashes[position] = digest(user_message_hash, _canonical(message).decode())
    return hashes


def thread_hashes(messages: list[Message]) -> list[str]:
    """Hash the conversation through each of its replies, or all of it if it has no reply.

    A later request of the same conversation repeats these hashes.
    """
    running = hashlib.sha256()
    hashes = []
    for message in messages:
        running.update(message["role"].encode() + _canonical(message))
        if message["role"] == "assistant":
            hashes.append(running.hexdigest()[:_HASH_LENGTH])
    return hashes or [running.hexdigest()[:_HASH_LENGTH]]


def calls_hash(message: Message) -> str:
    """Hash a reply's calls with their ids, which stay the same even if the app rewrites the messages before them."""
    call_ids = [call["id"] for call in message.get("tool_calls", ())]
    return digest(call_ids, _canonical(message).decode())


def _fault_of_calls(calls: list[Message], tools: Tools) -> _ReplyFault | None:
    """Return the first way in which the calls do not fit the tools that were offered."""
    if len(calls) > MAX_CALLS_AT_ONCE:
        return _ReplyFault(f"the recorded reply has over {MAX_CALLS_AT_ONCE} calls")
    schemas = schemas_of(tools)
    for call in calls:
        name = call["name"]
        if name not in schemas:
            return _ReplyFault("the recorded call is to a tool that is not on offer", excerpt(name))
        violation = next(violations(schemas[name], call["arguments"]), None)
        if violation:
            detail = f"{name}{violation.path.removeprefix('$')}: {violation.message}"
            return _ReplyFault("the recorded call breaks its schema", excerpt(detail, 120))
        misnamed = misnamed_argument(schemas[name], call["arguments"])
        if misnamed:
            argument, _advice = misnamed
            return _ReplyFault("the recorded call has an argument that its tool lacks", excerpt(f"{name}.{argument}"))
    return None


def _fault_of_reply(recorded: Recorded, position: int, calls: list[Message]) -> _ReplyFault | None:
    """Return why the reply at a position cannot be an expected answer, or None if it can."""
    if recorded.messages[position - 1]["role"] == "system":
        return _ReplyFault("the reply follows a system message")
    if calls:
        return _fault_of_calls(calls, recorded.tools)
    text = recorded.messages[position]["content"].strip()
    if not text:
        return _ReplyFault("the recorded reply is empty")
    if text.startswith("<think>"):
        return _ReplyFault("the recorded reply ends inside its thinking")
    if recorded.must_call:
        return _ReplyFault(_WORDS_THOUGH_CALL_REQUIRED)
    return None


def _reply_from_label(recorded: Recorded, request_hash: str, skip: Skip) -> Iterator[LoggedReply]:
    """Yield what stands for the reply of a conversation that stops before it, unless that has to be skipped."""
    position = len(recorded.messages)
    if recorded.should_call is None:
        yield LoggedReply(position, request_hash, calls=None)
    elif position in recorded.skip_reasons:
        skip(recorded.skip_reasons[position], recorded.place, "")
    elif recorded.should_call:
        yield LoggedReply(position, request_hash, calls=ANY)
    elif recorded.must_call:
        skip(_WORDS_THOUGH_CALL_REQUIRED, recorded.place, "")
    else:
        yield LoggedReply(position, request_hash, calls=[])


def _first_user_position(messages: list[Message]) -> int:
    """Return the position of the user's first message, or the number of messages if there is none."""
    for position, message in enumerate(messages):
        if message["role"] == "user":
            return position
    return len(messages)


def _skip_for_lack_of_tools(recorded: Recorded, skip: Skip) -> None:
    reason = "the conversation has no tools"
    offered_no_tools = recorded.is_exact and not recorded.trace
    if not offered_no_tools:
        reason += ", which --tools can give it"
    skip(reason, recorded.place, recorded.unread or "")


def replies_of(recorded: Recorded, skip: Skip) -> Iterator[LoggedReply]:
    """Yield the replies of a conversation that could be expected answers, and report the others to `skip`.

    A reply in `recorded.skip_reasons` is yielded too, since its reason also counts against its duplicates.
    """
    if not recorded.tools:
        _skip_for_lack_of_tools(recorded, skip)
        return
    messages = recorded.messages
    request_hashes = _request_hashes(recorded)
    hash_by_position = reply_hashes(messages)
    first_user_position = _first_user_position(messages)
    first_usable = first_user_position
    if recorded.is_exact or recorded.has_expected_calls:
        first_usable = max(first_usable, recorded.first_reply)
    positions = [position for position in hash_by_position if position >= first_usable]

    if first_user_position < len(messages) and not recorded.unread:
        last_role = messages[-1]["role"]
        has_label = recorded.should_call is not None and last_role in ("user", "tool")
        is_unanswered = last_role == "user" and not positions
        if has_label or is_unanswered:
            yield from _reply_from_label(recorded, request_hashes[-1], skip)
            return

    for position in positions:
        calls = _calls_of(messages[position])
        fault = None if position in recorded.skip_reasons else _fault_of_reply(recorded, position, calls)
        if fault:
            skip(fault.reason, recorded.place, fault.detail)
        else:
            yield LoggedReply(position, request_hashes[position], calls, hash_by_position[position])
    if recorded.unread or not positions:
        detail = recorded.unread or "it has no request and reply"
        skip("the rest of the conversation cannot be used", recorded.place, detail)
