"""Each recorded reply as what a case expects."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from toolgauge.importers.catalog import Tools, misnamed_argument
from toolgauge.importers.logs import Recorded, Skip
from toolgauge.importers.messages import Message
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import digest
from toolgauge.io.identity import by_identity
from toolgauge.io.schema import violations

ANY = {"$any": True}
_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?:['\u2019-][^\W\d_]+)?[.,;:!?]?(?!\S)")
_WITHOUT_SPACES = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_PROSE_WORDS, _PROSE_CHARACTERS = 5, 12

tools_hash = by_identity(digest)


@dataclass(frozen=True)
class Reply:
    position: int  # of the reply among the conversation's messages
    request: str  # a hash of all that the model was given
    calls: list[Message] | dict[str, bool] | None  # or ANY for any call, or None if nothing was recorded


@by_identity
def _parameters(tools: Tools) -> dict[str, Any]:
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}


def _calls_of(message: Message) -> list[Message]:
    functions = (call["function"] for call in message.get("tool_calls", ()))
    return [{"name": each["name"], "arguments": msgspec.json.decode(each["arguments"])} for each in functions]


def prefix_hashes(recorded: Recorded) -> list[str]:
    """One for the conversation up to each message, and one for all of it. The ids of calls do not count."""
    running = hashlib.sha256(digest(recorded.system, tools_hash(recorded.tools)).encode())
    hashes = [running.hexdigest()[:16]]
    for message in recorded.messages:
        functions = [call["function"] for call in message.get("tool_calls", ())]
        running.update(msgspec.json.encode([message["role"], message["content"], functions]))
        hashes.append(running.hexdigest()[:16])
    return hashes


def _fault(calls: list[Message], text: str, tools: Tools) -> tuple[str, str] | None:
    for call in calls:
        if call["name"] not in _parameters(tools):
            return "the recorded call is to a tool that is not on offer", excerpt(call["name"])
        if found := next(violations(_parameters(tools)[call["name"]], call["arguments"]), None):
            return "the recorded call breaks its schema", excerpt(
                f"{call['name']}{found.path[1:]}: {found.message}", 120
            )
        if slip := misnamed_argument(_parameters(tools)[call["name"]], call["arguments"]):
            return "the recorded call has an argument that its tool lacks", excerpt(f"{call['name']}.{slip[0]}")
    return None if calls or text.strip() else ("the recorded reply is empty", "")


def replies_of(recorded: Recorded, hashes: list[str], skip: Skip) -> Iterator[Reply]:
    messages, place = recorded.messages, recorded.place
    if not recorded.tools:
        skip("the conversation has no tools, which --tools can give it", place, "")
        return
    asked = next((at for at, message in enumerate(messages) if message["role"] == "user"), len(messages))
    positions = [
        at for at in range(max(asked, recorded.first_reply), len(messages)) if messages[at]["role"] == "assistant"
    ]
    is_open = not recorded.unread and asked < len(messages) and messages[-1]["role"] == "user"
    if is_open and (recorded.should_call is not None or not positions):
        labels: dict[bool | None, Any] = {True: ANY, False: [], None: None}
        yield Reply(len(messages), hashes[-1], labels[recorded.should_call])
        return
    for at in positions:
        calls = _calls_of(messages[at])
        if messages[at - 1]["role"] == "system":
            skip("the reply follows a system message", place, "")
        elif fault := _fault(calls, messages[at]["content"], recorded.tools):
            skip(fault[0], place, fault[1])
        else:
            yield Reply(at, hashes[at], calls)
    if recorded.unread or not positions:
        skip("the rest of the conversation cannot be used", place, recorded.unread or "it has no request and reply")


def _is_prose(text: str) -> bool:
    return len(_WORD.findall(text[:2000])) >= _PROSE_WORDS or len(_WITHOUT_SPACES.findall(text)) >= _PROSE_CHARACTERS


def _was_given(text: str, recorded: Recorded, position: int, tool: str) -> bool:
    """Whether it stands word for word in the conversation so far, or in the tool's schema."""
    earlier = recorded.messages[:position]
    calls = [call["function"]["arguments"] for message in earlier for call in message.get("tool_calls", ())]
    sources = [
        recorded.system or "",
        *(each["content"] for each in earlier),
        *calls,
        str(_parameters(recorded.tools)[tool]),
    ]
    return any(text.strip().casefold() in source.casefold() for source in sources)


def expectation(recorded: Recorded, reply: Reply) -> tuple[Any, int, int]:
    """The case's `expect`, and how many of its values are checked and are not."""
    counts = [0, 0]

    def pattern(value: Any, tool: str) -> Any:
        if isinstance(value, dict):
            return {"$" * name.startswith("$") + name: pattern(each, tool) for name, each in value.items()}
        if isinstance(value, list):
            return [pattern(each, tool) for each in value]
        composed = isinstance(value, str) and _is_prose(value) and not _was_given(value, recorded, reply.position, tool)
        counts[composed] += 1
        return ANY if composed else value

    if not isinstance(reply.calls, list):
        return reply.calls, 0, 0
    expect = [{"name": call["name"], "arguments": pattern(call["arguments"], call["name"])} for call in reply.calls]
    return expect, counts[0], counts[1]
