"""The replies of a recorded conversation that could be keys, and the hashes by which other records know them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class Reply:
    position: int  # of the reply among the conversation's messages
    request: str  # a hash of all that the model was given
    calls: list[Message] | dict[str, bool] | None  # or ANY for any call, or None if nothing was recorded
    reply_hash: str = ""  # by which it is known again in the history of a later request. A label has none


@by_identity
def schemas_of(tools: Tools) -> dict[str, Any]:
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}


def _calls_of(message: Message) -> list[Message]:
    functions = (call["function"] for call in message.get("tool_calls", ()))
    return [{"name": call["name"], "arguments": msgspec.json.decode(call["arguments"])} for call in functions]


def _request_hashes(recorded: Recorded) -> list[str]:
    """One for the conversation up to each message, and one for all of it. The ids of calls do not count."""
    running = hashlib.sha256(digest(recorded.system, tools_hash(recorded.tools)).encode())
    if recorded.must_call:
        running.update(b"required")
    hashes = [running.hexdigest()[:16]]
    for message in recorded.messages:
        functions = [call["function"] for call in message.get("tool_calls", ())]
        running.update(msgspec.json.encode([message["role"], message["content"], functions]))
        hashes.append(running.hexdigest()[:16])
    return hashes


def _substance(message: Message) -> bytes:
    """What is left of a message once an app has sent it back, which may drop the text beside calls or reorder keys."""
    return msgspec.json.encode(_calls_of(message) or message["content"].strip(), order="sorted")


def reply_hashes(messages: list[Message]) -> dict[int, str]:
    """By position. An app may change its tools and its system prompt, or drop old turns, so those do not count."""
    hashes = {}
    asked = ""
    for at, message in enumerate(messages):
        if message["role"] == "user":
            asked = digest(message["content"])
        elif message["role"] == "assistant":
            hashes[at] = digest(asked, _substance(message).decode())
    return hashes


def threads_of(messages: list[Message]) -> list[str]:
    """A hash of the conversation up to each of its replies, which a later request of that conversation repeats."""
    running = hashlib.sha256()
    hashes = []
    for message in messages:
        running.update(message["role"].encode() + _substance(message))
        if message["role"] == "assistant":
            hashes.append(running.hexdigest()[:16])
    return hashes or [running.hexdigest()[:16]]


def calls_hash(message: Message) -> str:
    """Of a reply's calls with their ids, which stay the same even if the app rewrites the messages before them."""
    return digest([call["id"] for call in message.get("tool_calls", ())], _substance(message).decode())


def _fault(calls: list[Message], text: str, recorded: Recorded) -> tuple[str, str] | None:
    """Why a reply is no sound one, as a reason and a detail."""
    schemas = schemas_of(recorded.tools)
    if len(calls) > MAX_CALLS_AT_ONCE:
        return f"the recorded reply has over {MAX_CALLS_AT_ONCE} calls", ""
    for call in calls:
        name = call["name"]
        if name not in schemas:
            return "the recorded call is to a tool that is not on offer", excerpt(name)
        if violation := next(violations(schemas[name], call["arguments"]), None):
            return "the recorded call breaks its schema", excerpt(
                f"{name}{violation.path[1:]}: {violation.message}", 120
            )
        if slip := misnamed_argument(schemas[name], call["arguments"]):
            return "the recorded call has an argument that its tool lacks", excerpt(f"{name}.{slip[0]}")
    if not calls and not text.strip():
        return "the recorded reply is empty", ""
    if not calls and text.lstrip().startswith("<think>"):
        return "the recorded reply ends inside its thinking", ""
    if not calls and recorded.must_call:
        return "the reply is in words, though the request required a call", ""
    return None


def _reply_by_label(recorded: Recorded, request: str, skip: Skip) -> Iterator[Reply]:
    """For a conversation that stops before the reply, and may say whether a call is due."""
    position = len(recorded.messages)
    if recorded.should_call is None:
        yield Reply(position, request, None)
    elif position in recorded.doubts:
        skip(recorded.doubts[position], recorded.place, "")
    elif recorded.should_call:
        yield Reply(position, request, ANY)
    elif fault := _fault([], "words", recorded):
        skip(fault[0], recorded.place, fault[1])
    else:
        yield Reply(position, request, [])


def replies_of(recorded: Recorded, skip: Skip) -> Iterator[Reply]:
    """A reply that the record itself doubts is among them, since that doubt also counts against its duplicates."""
    messages = recorded.messages
    place = recorded.place
    if not recorded.tools:
        fix = "" if recorded.is_exact and not recorded.trace else ", which --tools can give it"
        skip(f"the conversation has no tools{fix}", place, recorded.unread or "")
        return
    requests = _request_hashes(recorded)
    hashes = reply_hashes(messages)
    first_request = next((at for at, message in enumerate(messages) if message["role"] == "user"), len(messages))
    first_key = recorded.first_reply if recorded.is_exact or recorded.has_own_key else 0
    positions = [position for position in hashes if position >= max(first_request, first_key)]
    last_role = messages[-1]["role"] if first_request < len(messages) and not recorded.unread else None
    has_a_label = recorded.should_call is not None and last_role in ("user", "tool")
    if has_a_label or (last_role == "user" and not positions):
        yield from _reply_by_label(recorded, requests[-1], skip)
        return
    for position in positions:
        calls = _calls_of(messages[position])
        if position not in recorded.doubts:
            if messages[position - 1]["role"] == "system":
                skip("the reply follows a system message", place, "")
                continue
            if fault := _fault(calls, messages[position]["content"], recorded):
                skip(fault[0], place, fault[1])
                continue
        yield Reply(position, requests[position], calls, hashes[position])
    if recorded.unread or not positions:
        skip("the rest of the conversation cannot be used", place, recorded.unread or "it has no request and reply")
