"""From recorded conversations to the cases of a case file. They are read twice, so that none is held in memory."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import msgspec

from toolgauge.importers.logs import Recorded, Skip
from toolgauge.importers.replies import expectation, prefix_hashes, replies_of, tools_hash
from toolgauge.io.hashing import digest

Source = Callable[[Skip], Iterable[Recorded]]
_WORTH_SHARING = 1000  # bytes; less than this is repeated, so that a case can be read and deleted alone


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
