"""The second pass over a log: turn the chosen requests into cases.

A log is read twice, so that it is never held in memory.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from toolgauge.core.records import Json
from toolgauge.io.hashing import digest
from toolgauge.logs.choosing import Chosen, ImportReport, LogSource
from toolgauge.logs.containers import ignore_skip
from toolgauge.logs.expectation import Expectation, TextChoices, expectation_of
from toolgauge.logs.records import Recorded
from toolgauge.logs.replies import LoggedReply, replies_of, thread_hashes, tools_hash
from toolgauge.logs.retold import opening_hash

# Anything smaller is repeated in each case, so that a case can be read and deleted alone.
_MIN_SHARED_BYTES = 1000


def _is_large(value: object) -> bool:
    return len(msgspec.json.encode(value)) >= _MIN_SHARED_BYTES


class _SharedValues:
    """The large system prompts and catalogs that have been written. Later cases name the case that has one."""

    def __init__(self) -> None:
        self._case_id_by_hash: dict[str, str] = {}

    def value_or_reference(self, value: Any, value_hash: str, case_id: str) -> Any:
        """Return what the case `case_id` holds for a value: a reference to an earlier case, or the value itself."""
        if value_hash in self._case_id_by_hash:
            return {"same_as": self._case_id_by_hash[value_hash]}
        if _is_large(value):
            self._case_id_by_hash[value_hash] = case_id
        return value


def _cluster_of(recorded: Recorded, chosen: Chosen) -> str:
    """Return the id of a record's cluster, which all the records of one conversation share."""
    if recorded.cluster:
        return recorded.cluster
    if chosen.retold_openings:
        opening = opening_hash(recorded)
        if opening in chosen.retold_openings:
            return opening
    threads = thread_hashes(recorded.messages)
    for thread in threads:
        if thread in chosen.threads:
            return thread
    return threads[-1]


def _request_fields(recorded: Recorded, reply: LoggedReply, shared: _SharedValues) -> Json:
    """Return the system prompt, the tools and the messages of a case that continues no other."""
    fields: Json = {}
    case_id = reply.request_hash
    messages = recorded.messages[: reply.position]
    if recorded.system and len(recorded.system.split()) == 1:
        # Under `system`, a single word could pass for a path.
        messages = [{"role": "system", "content": recorded.system}, *messages]
    elif recorded.system:
        fields["system"] = shared.value_or_reference(recorded.system, digest(recorded.system), case_id)
    fields["tools"] = shared.value_or_reference(list(recorded.tools), tools_hash(recorded.tools), case_id)
    if len(messages) == 1:
        fields["user"] = messages[0]["content"]
    else:
        fields["messages"] = messages
    return fields


def _count_case(report: ImportReport, expectation: Expectation, cluster: str) -> None:
    report.checked += expectation.checked
    report.freed += expectation.freed
    report.clusters.add(cluster)
    if expectation.expect is None:
        report.kinds["unjudged"] += 1
    elif expectation.expect:
        report.kinds["calls"] += 1
    else:
        report.kinds["words"] += 1


def _take_chosen_replies(recorded: Recorded, unwritten: dict[str, str]) -> Iterator[LoggedReply]:
    """Yield the replies of a record that become cases, and remove their requests from `unwritten`."""
    for reply in replies_of(recorded, ignore_skip):
        has_skip_reason = bool(reply.reply_hash) and reply.position in recorded.skip_reasons
        if unwritten.get(reply.request_hash) == reply.reply_hash and not has_skip_reason:
            del unwritten[reply.request_hash]
            yield reply


def cases_of(source: LogSource, chosen: Chosen, choices: TextChoices, report: ImportReport) -> Iterator[Json]:
    """Yield one case for each chosen request, in the order of the log, and count it in `report`."""
    unwritten = dict(chosen.requests)
    shared = _SharedValues()
    cluster_by_trace: dict[str, str] = {}
    for recorded in source(ignore_skip):
        cluster = _cluster_of(recorded, chosen)
        if recorded.trace:
            cluster = cluster_by_trace.setdefault(recorded.trace, cluster)

        previous: LoggedReply | None = None
        has_long_history = False
        for reply in _take_chosen_replies(recorded, unwritten):
            case: Json = {"id": reply.request_hash, "cluster": cluster}
            if previous and not has_long_history:
                has_long_history = _is_large(recorded.messages[: previous.position])
            if previous and has_long_history:
                # The case continues the previous one, so that the history is written only once.
                case["after"] = previous.request_hash
                case["messages"] = recorded.messages[previous.position : reply.position]
            else:
                case |= _request_fields(recorded, reply, shared)
            if recorded.must_call:
                case["tool_choice"] = "required"
            expectation = expectation_of(recorded, reply, choices)
            if expectation.expect is not None:
                case["expect"] = expectation.expect
            _count_case(report, expectation, cluster)
            previous = reply
            yield case
