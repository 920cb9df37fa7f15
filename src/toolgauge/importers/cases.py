"""From recorded conversations to the cases of a case file. They are read twice, so that none is held in memory."""

import hashlib
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import msgspec

from toolgauge.importers.catalog import Tools, misnamed_argument
from toolgauge.importers.logs import Recorded, Skip
from toolgauge.importers.messages import Message
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import by_identity, digest
from toolgauge.io.schema import violations

ANY = {"$any": True}
_WORD = re.compile(r"(?<!\S)[^\W\d_]+(?:['\u2019-][^\W\d_]+)?[.,;:!?]?(?!\S)")
_WITHOUT_SPACES = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_PROSE_WORDS, _PROSE_CHARACTERS = 5, 12

tools_hash = by_identity(digest)
Source = Callable[[Skip], Iterable[Recorded]]
_WORTH_SHARING = 1000  # bytes; less than this is repeated, so that a case can be read and deleted alone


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


@dataclass
class ImportReport:
    PLACES_KEPT: ClassVar[int] = 20

    conversations: int = 0
    available: int = 0  # before any sample
    kinds: Counter[str] = field(default_factory=Counter)
    clusters: set[str] = field(default_factory=set)
    checked: int = 0
    unchecked: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    places: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))  # the first, by reason

    def skip(self, reason: str, place: str, detail: str) -> None:
        self.skipped[reason] += 1
        if len(self.places[reason]) < self.PLACES_KEPT and (place, detail) not in self.places[reason]:
            self.places[reason].append((place, detail))


def choose_requests(source: Source, report: ImportReport, sample: int | None, seed: int) -> set[str]:
    """The requests that become cases. A larger sample keeps all of a smaller one."""
    first: dict[str, tuple[str, str]] = {}  # by request: a hash of what it expects, and where
    disputed = set()
    for recorded in source(report.skip):
        report.conversations += 1
        for reply in replies_of(recorded, prefix_hashes(recorded), report.skip):
            expects = digest(expectation(recorded, reply)[0])
            if reply.request not in first:
                first[reply.request] = expects, recorded.place
            elif first[reply.request][0] == expects:
                report.skip("it is a duplicate", recorded.place, "")
            else:
                reason = "the same request was answered with other calls"
                if reply.request not in disputed:
                    report.skip(reason, first[reply.request][1], "")
                report.skip(reason, recorded.place, "")
                disputed.add(reply.request)
    usable = first.keys() - disputed
    report.available = len(usable)
    return usable if sample is None else set(heapq.nsmallest(sample, usable, key=lambda each: digest(seed, each)))


def _is_large(value: object) -> bool:
    return len(msgspec.json.encode(value)) >= _WORTH_SHARING


class _Shared:
    """A large system prompt or catalog is written once, and later cases name the case that has it."""

    def __init__(self) -> None:
        self._holders: dict[str, str] = {}

    def written(self, value: Any, key: str, case_id: str) -> Any:
        if key in self._holders:
            return {"same_as": self._holders[key]}
        if _is_large(value):
            self._holders[key] = case_id
        return value


def cases_of(source: Source, wanted: set[str], report: ImportReport) -> Iterator[dict[str, Any]]:
    wanted, shared = set(wanted), _Shared()
    clusters: dict[str, str] = {}  # by the hash of a whole conversation, which a later record may continue
    for recorded in source(lambda *_: None):
        hashes = prefix_hashes(recorded)
        continued = next((clusters[each] for each in reversed(hashes) if each in clusters), None)
        cluster = recorded.cluster or continued or hashes[-1]
        if any(message["role"] == "assistant" for message in recorded.messages):
            clusters[hashes[-1]] = cluster
        previous, start = None, 0
        for reply in replies_of(recorded, hashes, lambda *_: None):
            if reply.request not in wanted:
                continue
            wanted.remove(reply.request)
            case: dict[str, Any] = {"id": reply.request, "cluster": cluster}
            if previous and (start or _is_large(recorded.messages[: previous.position])):
                case["after"], start = previous.request, previous.position
            else:
                if recorded.system:
                    case["system"] = shared.written(recorded.system, digest(recorded.system), reply.request)
                case["tools"] = shared.written(list(recorded.tools), tools_hash(recorded.tools), reply.request)
            messages = recorded.messages[start : reply.position]
            case |= {"user": messages[0]["content"]} if reply.position == 1 else {"messages": messages}
            expect, checked, unchecked = expectation(recorded, reply)
            report.checked += checked
            report.unchecked += unchecked
            report.kinds["unjudged" if expect is None else "calls" if expect else "words"] += 1
            report.clusters.add(cluster)
            previous = reply
            yield case if expect is None else case | {"expect": expect}
