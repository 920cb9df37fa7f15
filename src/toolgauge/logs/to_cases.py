"""The second pass over a log: the chosen requests as cases. A log is read twice, so that it is not held in memory."""

from collections.abc import Iterator
from typing import Any

import msgspec

from toolgauge.core.records import Json
from toolgauge.io.hashing import digest
from toolgauge.logs.choosing import Chosen, ImportReport, Source
from toolgauge.logs.expectation import Expectation, TextChoices, expectation_of
from toolgauge.logs.records import Recorded
from toolgauge.logs.replies import Reply, replies_of, threads_of, tools_hash
from toolgauge.logs.retold import opening_hash

_WORTH_SHARING = 1000  # bytes; less than this is repeated, so that a case can be read and deleted alone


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


def _cluster_of(recorded: Recorded, chosen: Chosen) -> str:
    if recorded.cluster:
        return recorded.cluster
    if chosen.retold_openings and (opening := opening_hash(recorded)) in chosen.retold_openings:
        return opening
    threads = threads_of(recorded.messages)
    return next((thread for thread in threads if thread in chosen.threads), threads[-1])


def _whole_request(recorded: Recorded, reply: Reply, shared: _Shared) -> Json:
    """The keys of a case that continues no other."""
    keys: Json = {}
    messages = recorded.messages[: reply.position]
    if recorded.system and len(recorded.system.split()) == 1:  # under `system`, it could pass for a path
        messages = [{"role": "system", "content": recorded.system}, *messages]
    elif recorded.system:
        keys["system"] = shared.written(recorded.system, digest(recorded.system), reply.request)
    keys["tools"] = shared.written(list(recorded.tools), tools_hash(recorded.tools), reply.request)
    return keys | ({"user": messages[0]["content"]} if len(messages) == 1 else {"messages": messages})


def _count(report: ImportReport, expectation: Expectation, cluster: str) -> None:
    report.checked += expectation.checked
    report.freed += expectation.freed
    report.clusters.add(cluster)
    if expectation.expect is None:
        report.kinds["unjudged"] += 1
    else:
        report.kinds["calls" if expectation.expect else "words"] += 1


def cases_of(source: Source, chosen: Chosen, choices: TextChoices, report: ImportReport) -> Iterator[Json]:
    wanted = dict(chosen.requests)
    shared = _Shared()
    cluster_of_trace: dict[str, str] = {}
    for recorded in source(lambda *_: None):
        cluster = _cluster_of(recorded, chosen)
        if recorded.trace:
            cluster = cluster_of_trace.setdefault(recorded.trace, cluster)
        previous: Reply | None = None
        is_long = False
        for reply in replies_of(recorded, lambda *_: None):
            is_doubted = reply.reply_hash and reply.position in recorded.doubts
            if wanted.get(reply.request) != reply.reply_hash or is_doubted:
                continue
            del wanted[reply.request]
            case: Json = {"id": reply.request, "cluster": cluster}
            if previous and (is_long or _is_large(recorded.messages[: previous.position])):
                is_long = True
                case |= {"after": previous.request, "messages": recorded.messages[previous.position : reply.position]}
            else:
                case |= _whole_request(recorded, reply, shared)
            if recorded.must_call:
                case["tool_choice"] = "required"
            expectation = expectation_of(recorded, reply, choices)
            if expectation.expect is not None:
                case["expect"] = expectation.expect
            _count(report, expectation, cluster)
            previous = reply
            yield case
