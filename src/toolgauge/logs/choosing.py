"""The first pass over a log: choose the requests that become cases, given all that the log says of each."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from toolgauge.errors import InputError, suggest
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import digest
from toolgauge.logs import retold
from toolgauge.logs.containers import Skip
from toolgauge.logs.expectation import Expectation, TextChoices, expectation_of, is_composed
from toolgauge.logs.forms.dialects import CALL_FAILED
from toolgauge.logs.records import CALL_AS_TEXT, Recorded
from toolgauge.logs.replies import LoggedReply, calls_hash, replies_of, reply_hashes, thread_hashes

# Reads the logs from their start each time that it is called.
LogSource = Callable[[Skip], Iterable[Recorded]]

_COMPOSED = "an argument holds text that the model composed"
_DUPLICATE = "it is a duplicate"


@dataclass
class ImportReport:
    """The counts that `toolgauge import` prints. Both passes over the log add to them.

    Attributes:
        records: How many records of the log were read.
        available: How many cases the log gives before any sample is taken.
        kinds: How many cases expect "calls", expect "words", or are "unjudged".
        clusters: The clusters of the cases.
        checked: How many argument values must match.
        freed: How many argument values may be anything.
        composed: A sample text for each argument that the user must decide on.
        skipped: How many things were left out, by reason.
        places: The place and the detail of the first few things that were left out, by reason.
    """

    PLACES_KEPT: ClassVar[int] = 20

    records: int = 0
    available: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    clusters: set[str] = field(default_factory=set)
    checked: int = 0
    freed: int = 0
    composed: dict[str, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    places: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))

    def skip(self, reason: str, place: str, detail: str) -> None:
        """Count one thing that is left out, and keep its place if it is among the first for this reason."""
        self.skipped[reason] += 1
        places = self.places[reason]
        if len(places) < self.PLACES_KEPT and (place, detail) not in places:
            places.append((place, detail))


@dataclass(frozen=True)
class Chosen:
    """What the first pass hands to the second.

    Attributes:
        requests: The hash of each request that becomes a case, with the hash of its reply.
        threads: The thread hash at which each record ends. The records that go on from there share its cluster.
        retold_openings: The opening hashes of the conversations whose requests are linked only by their text.
    """

    requests: dict[str, str]
    threads: set[str]
    retold_openings: set[str]


class _Occurrence(NamedTuple):
    """One place at which the log has a reply to a request."""

    reply_hash: str
    expect_hash: str
    place: str
    is_history: bool  # The reply stands in a request's history, and is not the record's response.
    skip_reason: str | None
    undecided_arguments: tuple[str, ...]  # Those that hold a text which the model did not copy.
    links: tuple[str, ...]  # The hashes by which a later record can say that the reply's calls failed.


class _RetoldFailure(NamedTuple):
    """An error that an app has written into a request as text."""

    possible_requests: list[str]  # The text hash of each request that may have led to it, the likeliest first.
    opening: str


class _LogIndex:
    """What the first pass keeps of a log: mostly hashes, which take far less memory than the records."""

    def __init__(self, choices: TextChoices, report: ImportReport) -> None:
        self._choices = choices
        self._report = report
        self.occurrences_by_request: dict[str, list[_Occurrence]] = defaultdict(list)
        self.threads: set[str] = set()
        self.retold_openings: set[str] = set()
        self._arguments: set[str] = set()
        self._composed_samples: dict[str, str] = {}  # By argument.
        self._response_hashes: set[str] = set()  # Of the replies that some record has as its response.
        self._failed_links: set[str] = set()
        self._retold_failures: list[_RetoldFailure] = []

    def _note_failures(self, recorded: Recorded, hash_by_position: dict[int, str]) -> None:
        """Note the calls that this record shows to have failed, which other records may hold too."""
        for position, reason in recorded.skip_reasons.items():
            if reason == CALL_FAILED and position in hash_by_position:
                self._failed_links.add(hash_by_position[position])
                self._failed_links.add(calls_hash(recorded.messages[position]))
        if possible_requests := retold.requests_that_may_have_failed(recorded):
            self._retold_failures.append(_RetoldFailure(possible_requests, retold.opening_hash(recorded)))
        if CALL_AS_TEXT in recorded.skip_reasons.values():
            self.retold_openings.add(retold.opening_hash(recorded))

    def _note_arguments(self, expectation: Expectation) -> None:
        self._arguments |= expectation.arguments
        for argument, text in expectation.undecided_texts.items():
            if is_composed(text):
                self._composed_samples.setdefault(argument, excerpt(text, 70))

    def _add_reply(self, recorded: Recorded, reply: LoggedReply) -> None:
        skip_reason = recorded.skip_reasons.get(reply.position) if reply.reply_hash else None
        expectation = Expectation() if skip_reason else expectation_of(recorded, reply, self._choices)
        self._note_arguments(expectation)
        links = [reply.reply_hash]
        is_last_message = reply.position == len(recorded.messages) - 1
        if reply.calls and is_last_message:  # Only a later record has the results of these calls.
            links.append(calls_hash(recorded.messages[-1]))
            links.append(retold.text_hash(recorded.messages[:-1]))
        occurrence = _Occurrence(
            reply_hash=reply.reply_hash,
            expect_hash=digest(expectation.expect),
            place=recorded.place,
            is_history=reply.position < recorded.first_reply,
            skip_reason=skip_reason,
            undecided_arguments=tuple(expectation.undecided_texts),
            links=tuple(links),
        )
        self.occurrences_by_request[reply.request_hash].append(occurrence)

    def add(self, recorded: Recorded) -> None:
        """Index the replies of one conversation."""
        hash_by_position = reply_hashes(recorded.messages)
        for position, reply_hash in hash_by_position.items():
            if position >= recorded.first_reply:
                self._response_hashes.add(reply_hash)
        self._note_failures(recorded, hash_by_position)
        if hash_by_position:
            self.threads.add(thread_hashes(recorded.messages)[-1])
        for reply in replies_of(recorded, self._report.skip):
            self._add_reply(recorded, reply)

    def link_retold_failures(self) -> None:
        """For each error that was retold as text, mark as failed the likeliest request that the log has."""
        if not self._retold_failures:
            return
        known_links: set[str] = set()
        for occurrences in self.occurrences_by_request.values():
            for occurrence in occurrences:
                known_links.update(occurrence.links)
        for failure in self._retold_failures:
            logged_requests = [request for request in failure.possible_requests if request in known_links]
            if logged_requests:
                self._failed_links.add(logged_requests[0])
                self.retold_openings.add(failure.opening)

    def check_choices_name_arguments(self) -> None:
        """Raise InputError if --free or --keep names an argument that no usable call has."""
        for name in (*self._choices.free, *self._choices.keep):
            if name not in self._arguments:
                hint = excerpt(suggest(name, sorted(self._arguments)), 300)
                raise InputError(f"No usable call has the argument {excerpt(name)}. Write TOOL.ARGUMENT. {hint}")

    def _reason_to_skip(self, occurrence: _Occurrence) -> str | None:
        # Only a reply's own record shows how it was asked for, and how it ended.
        if occurrence.is_history and occurrence.reply_hash in self._response_hashes:
            return _DUPLICATE
        if occurrence.skip_reason:
            return occurrence.skip_reason
        if not self._failed_links.isdisjoint(occurrence.links):
            return CALL_FAILED
        return None

    def _usable_occurrences(self, request: str) -> list[_Occurrence]:
        """Return the replies to a request that could be its expected answer, and report each of the others."""
        usable = []
        for occurrence in self.occurrences_by_request[request]:
            if reason := self._reason_to_skip(occurrence):
                self._report.skip(reason, occurrence.place, "")
                continue
            # An argument that holds a sentence in one call is free text in the others too, however short it is there.
            composed = [argument for argument in occurrence.undecided_arguments if argument in self._composed_samples]
            if composed:
                self._report.composed |= {argument: self._composed_samples[argument] for argument in composed}
                self._report.skip(_COMPOSED, occurrence.place, excerpt(", ".join(composed), 120))
                continue
            usable.append(occurrence)
        return usable

    def agreed_reply(self, request: str) -> str | None:
        """Return the hash of the reply to a request, or None if no reply is usable or the usable ones disagree."""
        usable = self._usable_occurrences(request)
        if not usable:
            return None
        if len({occurrence.expect_hash for occurrence in usable}) > 1:
            for occurrence in usable:
                self._report.skip("the same request was answered with other calls", occurrence.place, "")
            return None
        first, *duplicates = usable
        for duplicate in duplicates:
            self._report.skip(_DUPLICATE, duplicate.place, "")
        return first.reply_hash


def choose_requests(
    source: LogSource, choices: TextChoices, report: ImportReport, sample: int | None, seed: int
) -> Chosen:
    """Read the log once, and choose the requests that become cases. What is left out is counted in `report`.

    At most `sample` requests are chosen. With the same seed, a larger sample keeps all of a smaller one.
    """
    index = _LogIndex(choices, report)
    for recorded in source(report.skip):
        report.records += 1
        index.add(recorded)
    index.check_choices_name_arguments()
    index.link_retold_failures()

    reply_by_request = {}
    for request in index.occurrences_by_request:
        reply_hash = index.agreed_reply(request)
        if reply_hash is not None:
            reply_by_request[request] = reply_hash
    report.available = len(reply_by_request)

    if sample is not None:
        sampled = heapq.nsmallest(sample, reply_by_request, key=lambda request: digest(seed, request))
        reply_by_request = {request: reply_by_request[request] for request in sampled}
    return Chosen(reply_by_request, index.threads, index.retold_openings)
