"""Understand a request from its words alone, by matching them against a domain's wordings.

The example's solution is never read.
"""

import re
from collections.abc import Iterator
from functools import cache
from string import Formatter
from typing import NamedTuple

from toolgauge.core.records import Json
from toolgauge.tasks.scenarios.domain import Domain, Split, Write, nested
from toolgauge.tasks.scenarios.values import NAME, id_expression


class RecordReference(NamedTuple):
    """How a request names a record: by its id, or by a person and the links to follow from there."""

    id: str | None
    person: str | None = None
    links: int = 0


class RequestedChange(NamedTuple):
    """A change that a request asks for."""

    write: Write
    record: RecordReference
    arguments: Json  # without the record's id
    lacks_value: bool = False


class RequestedFact(NamedTuple):
    """A fact that a request asks for, such as an order's tracking code."""

    fact: str
    record: RecordReference


def _record_expression(domain: Domain) -> str:
    """Return a regular expression for each way in which a request can name a record."""
    item = domain.item
    person = f"(?:the {domain.owner.link} of )*{domain.owner.noun} [A-Z][a-z]+ [A-Z][a-z]+"
    by_person = f"(?:(?:the {domain.part.noun} of )?the {item.noun} of )?{person}"
    return f"{item.noun} {id_expression(item.id)}|that {item.noun}|{by_person}"


def _phrase_pattern(phrase: str, expressions: dict[str, str]) -> re.Pattern[str]:
    """Compile a phrase, with a named group from `expressions` for each placeholder.

    A job may open a sentence, and so its first letter may be a capital.
    """
    pattern = f"[{phrase[0]}{phrase[0].upper()}]"
    for words, placeholder, _, _ in Formatter().parse(phrase[1:]):
        pattern += re.escape(words)
        if placeholder:
            pattern += f"(?P<{placeholder}>{expressions[placeholder]})"
    return re.compile(pattern)


def _earliest_then_longest(candidate: tuple[re.Match[str], Write]) -> tuple[int, int]:
    match, _ = candidate
    return match.start(), -match.end()


class RequestReader:
    """Reads the requests of one domain."""

    def __init__(self, split: Split, domain: Domain) -> None:
        self.domain = domain
        self.item_ids = re.compile(rf"(?<![\w-]){id_expression(domain.item.id)}(?![\w-])")
        self._names = re.compile(NAME.expression)
        record = _record_expression(domain)

        self._change_patterns: list[tuple[Write, re.Pattern[str]]] = []
        for write in domain.writes.values():
            expressions = {name: slot.kind.expression for name, slot in write.slots.items()} | {"it": record}
            for phrase in (*write.phrases, *write.phrases_without_value):
                self._change_patterns.append((write, _phrase_pattern(phrase, expressions)))

        fact = f"{re.escape(domain.owner.fact)}|{re.escape(domain.item.fact)}"
        self._question_patterns = [
            _phrase_pattern(phrase, {"what": fact, "it": record}) for phrase in split.wordings.questions
        ]

    def _reference(self, words: str, request: str) -> RecordReference:
        """Return the record that these words of the request name."""
        if name := self._names.search(words):
            links = words.count(f"the {self.domain.owner.link} of")
            return RecordReference(id=None, person=name[0], links=links)
        # "That order" is the one that the request began with.
        text_with_id = request if words.startswith("that ") else words
        return RecordReference(id=self.item_ids.findall(text_with_id)[0])

    def _change(self, write: Write, match: re.Match[str], request: str) -> RequestedChange:
        words_by_slot = match.groupdict()
        record = self._reference(words_by_slot.pop("it"), request)
        values = {}
        for name, words in words_by_slot.items():
            slot = write.slots[name]
            values[slot.path] = slot.kind.read(words)
        return RequestedChange(write, record, nested(values), lacks_value="value" in write.slots and not values)

    def changes(self, request: str) -> Iterator[RequestedChange]:
        """Yield the changes that the request asks for, in order. Of two wordings at one place, the longer is meant."""
        candidates = []
        for write, pattern in self._change_patterns:
            for match in pattern.finditer(request):
                candidates.append((match, write))
        read_up_to = 0
        for match, write in sorted(candidates, key=_earliest_then_longest):
            if match.start() >= read_up_to:
                read_up_to = match.end()
                yield self._change(write, match, request)

    def question(self, request: str) -> RequestedFact | None:
        """Return the fact that the request asks for, or None if it is not such a question."""
        for pattern in self._question_patterns:
            if match := pattern.search(request):
                return RequestedFact(match["what"], self._reference(match["it"], request))
        return None

    def is_conditional(self, request: str) -> bool:
        """Whether the request's change depends on a status. Only such a request says "that order"."""
        return f"that {self.domain.item.noun}" in request


def with_value_from(change: RequestedChange, message: str) -> RequestedChange:
    """Return the change with the value that a later message gives."""
    slot = change.write.slots["value"]
    words = re.findall(slot.kind.expression, message)[0]
    return change._replace(arguments={slot.path[0]: slot.kind.read(words)}, lacks_value=False)


@cache
def reader_for(split: Split, system: str) -> RequestReader:
    """Return the reader of the domain that has this system prompt, which says whose assistant the model is."""
    domains_by_prompt = {domain.system: domain for domain in split.domains.values()}
    return RequestReader(split, domains_by_prompt[system])
