"""From recorded conversations to the cases of a case file. They are read twice, so that none is held in memory."""

import hashlib
import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import msgspec

from toolgauge.core.catalog import MAX_CALLS_AT_ONCE, Tools, misnamed_argument
from toolgauge.core.messages import Message
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import by_identity, digest
from toolgauge.io.schema import violations
from toolgauge.logs.containers import Skip
from toolgauge.logs.forms.dialects import FAILED
from toolgauge.logs.records import Recorded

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
    gist: str = ""  # by which it is known again in the history of a later request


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


def _substance(message: Message) -> bytes:
    """What is left of a message once an app has sent it back, which may drop the text beside calls or reorder keys."""
    return msgspec.json.encode(_calls_of(message) or message["content"].strip(), order="sorted")


def _gists(messages: list[Message]) -> dict[int, str]:
    """Of each reply. An app may change its tools and its system prompt, or drop old turns, so those do not count."""
    gists, asked = {}, ""
    for at, message in enumerate(messages):
        if message["role"] == "user":
            asked = digest(message["content"])
        elif message["role"] == "assistant":
            gists[at] = digest(asked, _substance(message).decode())
    return gists


def _threads(messages: list[Message]) -> list[str]:
    """A hash of the conversation up to each of its replies, which a later request of that conversation repeats."""
    running, hashes = hashlib.sha256(), []
    for message in messages:
        running.update(message["role"].encode() + _substance(message))
        if message["role"] == "assistant":
            hashes.append(running.hexdigest()[:16])
    return hashes or [running.hexdigest()[:16]]


def _fault(calls: list[Message], text: str, tools: Tools) -> tuple[str, str] | None:
    if len(calls) > MAX_CALLS_AT_ONCE:
        return f"the recorded reply has over {MAX_CALLS_AT_ONCE} calls", ""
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
        fix = "" if recorded.is_exact and not recorded.trace else ", which --tools can give it"
        skip(f"the conversation has no tools{fix}", place, recorded.unread or "")
        return
    asked = next((at for at, message in enumerate(messages) if message["role"] == "user"), len(messages))
    gists = _gists(messages)
    positions = [at for at in gists if at >= max(asked, recorded.first_reply * recorded.is_exact)]
    is_open = not recorded.unread and asked < len(messages) and messages[-1]["role"] == "user"
    if is_open and (recorded.should_call is not None or not positions):
        labels: dict[bool | None, Any] = {True: ANY, False: [], None: None}
        yield Reply(len(messages), hashes[-1], labels[recorded.should_call])
        return
    for at in positions:
        calls = _calls_of(messages[at])
        if at in recorded.doubts:
            yield Reply(at, hashes[at], calls, gists[at])
        elif messages[at - 1]["role"] == "system":
            skip("the reply follows a system message", place, "")
        elif fault := _fault(calls, messages[at]["content"], recorded.tools):
            skip(fault[0], place, fault[1])
        else:
            yield Reply(at, hashes[at], calls, gists[at])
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
    for call in expect:  # a null may be padding, or the way in which a strict model leaves an argument out
        declared = _parameters(recorded.tools)[call["name"]].get("properties", {})
        for name in (name for name, value in call["arguments"].items() if value is None):
            if isinstance(declared.get(name), dict) and "default" not in declared[name]:
                call["arguments"][name] = {"$optional": None}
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


class _Found(NamedTuple):
    gist: str
    expects: str  # a hash
    place: str
    is_history: bool
    doubt: str | None


@dataclass(frozen=True)
class Chosen:
    requests: dict[str, str]  # those that become cases, each with the gist of its reply
    threads: set[str]  # where a record's conversation ends, which makes it the start of those that go on from it


def _agreed(found: list[_Found], own: set[str], failed: set[str], report: ImportReport) -> _Found | None:
    """The reply to one request, if the log has a sound one and none that contradicts it."""
    sound = []
    for each in found:
        if each.is_history and each.gist in own:  # only its own record shows how it was asked for, and how it ended
            report.skip("it is a duplicate", each.place, "")
        elif doubt := each.doubt or (FAILED if each.gist in failed else None):
            report.skip(doubt, each.place, "")
        else:
            sound.append(each)
    is_disputed = len({each.expects for each in sound}) > 1
    for each in sound[not is_disputed :]:
        report.skip(
            "the same request was answered with other calls" if is_disputed else "it is a duplicate", each.place, ""
        )
    return sound[0] if sound and not is_disputed else None


def choose_requests(source: Source, report: ImportReport, sample: int | None, seed: int) -> Chosen:
    """A larger sample keeps all of a smaller one."""
    found: dict[str, list[_Found]] = defaultdict(list)
    own, failed, threads = set[str](), set[str](), set[str]()
    for recorded in source(report.skip):
        report.conversations += 1
        gists = _gists(recorded.messages)
        own.update(gist for at, gist in gists.items() if at >= recorded.first_reply)
        failed.update(gists[at] for at, doubt in recorded.doubts.items() if doubt == FAILED and at in gists)
        threads.update(_threads(recorded.messages)[-1:] if gists else ())
        for reply in replies_of(recorded, prefix_hashes(recorded), report.skip):
            doubt = recorded.doubts.get(reply.position) if reply.gist else None
            expects = "" if doubt else digest(expectation(recorded, reply)[0])
            is_history = reply.position < recorded.first_reply
            found[reply.request].append(_Found(reply.gist, expects, recorded.place, is_history, doubt))
    usable = {request: each.gist for request in found if (each := _agreed(found[request], own, failed, report))}
    report.available = len(usable)
    kept = usable if sample is None else heapq.nsmallest(sample, usable, key=lambda each: digest(seed, each))
    return Chosen({request: usable[request] for request in kept}, threads)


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


def cases_of(source: Source, chosen: Chosen, report: ImportReport) -> Iterator[dict[str, Any]]:
    wanted, shared = dict(chosen.requests), _Shared()
    of_traces: dict[str, str] = {}
    for recorded in source(lambda *_: None):
        hashes, threads = prefix_hashes(recorded), _threads(recorded.messages)
        cluster = recorded.cluster or next((each for each in threads if each in chosen.threads), threads[-1])
        if recorded.trace:
            cluster = of_traces.setdefault(recorded.trace, cluster)
        previous, start = None, 0
        for reply in replies_of(recorded, hashes, lambda *_: None):
            if wanted.get(reply.request) != reply.gist or (reply.gist and reply.position in recorded.doubts):
                continue
            del wanted[reply.request]
            prompt = []
            case: dict[str, Any] = {"id": reply.request, "cluster": cluster}
            if previous and (start or _is_large(recorded.messages[: previous.position])):
                case["after"], start = previous.request, previous.position
            else:
                if recorded.system and len(recorded.system.split()) == 1:  # under `system`, it could pass for a path
                    prompt = [{"role": "system", "content": recorded.system}]
                elif recorded.system:
                    case["system"] = shared.written(recorded.system, digest(recorded.system), reply.request)
                case["tools"] = shared.written(list(recorded.tools), tools_hash(recorded.tools), reply.request)
            messages = prompt + recorded.messages[start : reply.position]
            case |= {"user": messages[0]["content"]} if reply.position == 1 and not prompt else {"messages": messages}
            expect, checked, unchecked = expectation(recorded, reply)
            report.checked += checked
            report.unchecked += unchecked
            report.kinds["unjudged" if expect is None else "calls" if expect else "words"] += 1
            report.clusters.add(cluster)
            previous = reply
            yield case if expect is None else case | {"expect": expect}
