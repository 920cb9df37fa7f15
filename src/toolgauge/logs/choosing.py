"""The first pass over a log: which of its requests become cases, given all that the log says of each."""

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
from toolgauge.logs.forms.dialects import FAILED
from toolgauge.logs.records import CALL_AS_TEXT, Recorded
from toolgauge.logs.replies import Reply, calls_hash, replies_of, reply_hashes, threads_of

Source = Callable[[Skip], Iterable[Recorded]]
COMPOSED = "an argument holds text that the model composed"
_DUPLICATE = "it is a duplicate"


@dataclass
class ImportReport:
    PLACES_KEPT: ClassVar[int] = 20

    conversations: int = 0
    available: int = 0  # before any sample
    kinds: Counter[str] = field(default_factory=Counter)
    clusters: set[str] = field(default_factory=set)
    checked: int = 0
    freed: int = 0
    composed: dict[str, str] = field(default_factory=dict)  # a sample of each argument that the user must decide on
    skipped: Counter[str] = field(default_factory=Counter)
    places: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))  # the first, by reason

    def skip(self, reason: str, place: str, detail: str) -> None:
        self.skipped[reason] += 1
        if len(self.places[reason]) < self.PLACES_KEPT and (place, detail) not in self.places[reason]:
            self.places[reason].append((place, detail))


class _Candidate(NamedTuple):
    """One recorded reply to a request."""

    reply_hash: str
    expect_hash: str
    place: str
    is_history: bool
    skip_reason: str | None
    own_texts: tuple[str, ...]  # the arguments that hold any
    links: tuple[str, ...]  # the hashes by which a later record can say that its calls failed


@dataclass(frozen=True)
class Chosen:
    requests: dict[str, str]  # those that become cases, each with the hash of its reply
    threads: set[str]  # where a record's conversation ends, which makes it the start of those that go on from it
    retold_openings: set[str]  # the first messages of conversations whose requests are linked only by their text


class _Log:
    """What is kept of each record, which is far less than the record."""

    def __init__(self, choices: TextChoices, report: ImportReport) -> None:
        self._choices = choices
        self._report = report
        self.candidates: dict[str, list[_Candidate]] = defaultdict(list)  # by request
        self.threads: set[str] = set()
        self.retold_openings: set[str] = set()
        self._arguments: set[str] = set()
        self._composed: dict[str, str] = {}
        self._own_replies: set[str] = set()  # those that a record has as its response, and not only in its history
        self._failed: set[str] = set()
        self._retold_failures: list[tuple[list[str], str]] = []

    def _note_failures(self, recorded: Recorded, hashes: dict[int, str]) -> None:
        for position, doubt in recorded.doubts.items():
            if doubt == FAILED and position in hashes:
                self._failed |= {hashes[position], calls_hash(recorded.messages[position])}
        if requests := retold.request_that_failed(recorded):
            self._retold_failures.append((requests, retold.opening_hash(recorded)))
        if CALL_AS_TEXT in recorded.doubts.values():
            self.retold_openings.add(retold.opening_hash(recorded))

    def _candidate(self, recorded: Recorded, reply: Reply) -> _Candidate:
        doubt = recorded.doubts.get(reply.position) if reply.reply_hash else None
        expectation = Expectation() if doubt else expectation_of(recorded, reply, self._choices)
        self._arguments |= expectation.arguments
        for argument, text in expectation.own_texts.items():
            if is_composed(text):
                self._composed.setdefault(argument, excerpt(text, 70))
        links = [reply.reply_hash]
        if reply.calls and reply.position == len(recorded.messages) - 1:  # only a later record has their results
            links += [calls_hash(recorded.messages[-1]), retold.text_hash(recorded.messages[:-1])]
        return _Candidate(
            reply_hash=reply.reply_hash,
            expect_hash=digest(expectation.expect),
            place=recorded.place,
            is_history=reply.position < recorded.first_reply,
            skip_reason=doubt,
            own_texts=tuple(expectation.own_texts),
            links=tuple(links),
        )

    def add(self, recorded: Recorded) -> None:
        hashes = reply_hashes(recorded.messages)
        self._own_replies.update(hashes[position] for position in hashes if position >= recorded.first_reply)
        self._note_failures(recorded, hashes)
        if hashes:
            self.threads.add(threads_of(recorded.messages)[-1])
        for reply in replies_of(recorded, self._report.skip):
            self.candidates[reply.request].append(self._candidate(recorded, reply))

    def link_retold_failures(self) -> None:
        if not self._retold_failures:
            return
        known = {link for found in self.candidates.values() for candidate in found for link in candidate.links}
        for requests, opening in self._retold_failures:
            if request := next((request for request in requests if request in known), None):
                self._failed.add(request)
                self.retold_openings.add(opening)

    def check_choices_name_arguments(self) -> None:
        for name in (*self._choices.free, *self._choices.keep):
            if name not in self._arguments:
                hint = excerpt(suggest(name, sorted(self._arguments)), 300)
                raise InputError(f"No usable call has the argument {excerpt(name)}. Write TOOL.ARGUMENT. {hint}")

    def _is_sound(self, candidate: _Candidate) -> bool:
        """If it is not, this reports why."""
        detail = ""
        # Only a reply's own record shows how it was asked for, and how it ended.
        if candidate.is_history and candidate.reply_hash in self._own_replies:
            reason = _DUPLICATE
        elif candidate.skip_reason:
            reason = candidate.skip_reason
        elif not self._failed.isdisjoint(candidate.links):
            reason = FAILED
        # An argument that holds a sentence in one call is free text in the others too, however short it is there.
        elif composed := [argument for argument in candidate.own_texts if argument in self._composed]:
            self._report.composed |= {argument: self._composed[argument] for argument in composed}
            reason = COMPOSED
            detail = excerpt(", ".join(composed), 120)
        else:
            return True
        self._report.skip(reason, candidate.place, detail)
        return False

    def agreed_reply(self, request: str) -> str | None:
        """The hash of the reply to a request, if the log has a sound one and none that contradicts it."""
        sound = list(filter(self._is_sound, self.candidates[request]))
        if len({candidate.expect_hash for candidate in sound}) > 1:
            for candidate in sound:
                self._report.skip("the same request was answered with other calls", candidate.place, "")
            return None
        for duplicate in sound[1:]:
            self._report.skip(_DUPLICATE, duplicate.place, "")
        return sound[0].reply_hash if sound else None


def choose_requests(
    source: Source, choices: TextChoices, report: ImportReport, sample: int | None, seed: int
) -> Chosen:
    """A larger sample keeps all of a smaller one."""
    log = _Log(choices, report)
    for recorded in source(report.skip):
        report.conversations += 1
        log.add(recorded)
    log.check_choices_name_arguments()
    log.link_retold_failures()
    replies = {request: log.agreed_reply(request) for request in log.candidates}
    usable = {request: reply for request, reply in replies.items() if reply is not None}
    report.available = len(usable)
    kept = usable if sample is None else heapq.nsmallest(sample, usable, key=lambda request: digest(seed, request))
    return Chosen({request: usable[request] for request in kept}, log.threads, log.retold_openings)
