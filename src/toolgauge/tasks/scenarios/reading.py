"""Understand a request from its words alone, by matching them against a domain's wordings. No key is read."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from string import Formatter
from typing import NamedTuple

from toolgauge.core.records import Json
from toolgauge.tasks.scenarios.domain import Domain, Split, Write, nested
from toolgauge.tasks.scenarios.values import NAME, id_expression


class Reference(NamedTuple):
    """How a request names a record: by its id, or by a person and the links to follow from there."""

    id: str | None
    person: str | None = None
    links: int = 0


class Change(NamedTuple):
    write: Write
    record: Reference
    arguments: Json
    lacks_value: bool = False


class Question(NamedTuple):
    fact: str
    record: Reference


class Reader:
    """Reads the requests of one domain."""

    def __init__(self, split: Split, domain: Domain) -> None:
        self.domain = domain
        owner, item, part = domain.owner, domain.item, domain.part
        self.item_ids = re.compile(rf"(?<![\w-]){id_expression(item.id)}(?![\w-])")
        person = f"(?:the {owner.link} of )*{owner.noun} [A-Z][a-z]+ [A-Z][a-z]+"
        by_person = f"(?:(?:the {part.noun} of )?the {item.noun} of )?{person}"
        self._it = f"{item.noun} {id_expression(item.id)}|that {item.noun}|{by_person}"
        self._names = re.compile(NAME.expression)
        self._changes = [
            (write, self._pattern(phrase, {name: slot.kind.expression for name, slot in write.slots.items()}))
            for write in domain.writes.values()
            for phrase in (*write.phrases, *write.phrases_without_value)
        ]
        facts = {"what": f"{re.escape(owner.fact)}|{re.escape(item.fact)}"}
        self._questions = [self._pattern(phrase, facts) for phrase in split.wordings.questions]

    def _pattern(self, phrase: str, slots: dict[str, str]) -> re.Pattern[str]:
        """A job may open a sentence, and so begin with a capital."""
        expressions = slots | {"it": self._it}
        pieces = Formatter().parse(phrase[1:])
        rest = (re.escape(words) + (f"(?P<{name}>{expressions[name]})" if name else "") for words, name, _, _ in pieces)
        return re.compile(f"[{phrase[0]}{phrase[0].upper()}]{''.join(rest)}")

    def _reference(self, words: str, request: str) -> Reference:
        if name := self._names.search(words):
            return Reference(None, name[0], words.count(f"the {self.domain.owner.link} of"))
        # "That order" is the one that the request began with.
        return Reference(self.item_ids.findall(request if words.startswith("that ") else words)[0])

    def changes(self, request: str) -> Iterator[Change]:
        """In their order. Where two wordings match at one place, the longer one is meant."""
        found = [(match, write) for write, pattern in self._changes for match in pattern.finditer(request)]
        read_up_to = 0
        for match, write in sorted(found, key=lambda pair: (pair[0].start(), -pair[0].end())):
            if match.start() < read_up_to:
                continue
            read_up_to = match.end()
            spoken = match.groupdict()
            record = self._reference(spoken.pop("it"), request)
            values = {write.slots[name].path: write.slots[name].kind.read(words) for name, words in spoken.items()}
            yield Change(write, record, nested(values), lacks_value="value" in write.slots and not values)

    def question(self, request: str) -> Question | None:
        match = next(filter(None, (pattern.search(request) for pattern in self._questions)), None)
        return Question(match["what"], self._reference(match["it"], request)) if match else None

    def is_conditional(self, request: str) -> bool:
        return f"that {self.domain.item.noun}" in request


def with_value_from(change: Change, message: str) -> Change:
    """The change, with the value that a later message gives."""
    slot = change.write.slots["value"]
    value = slot.kind.read(re.findall(slot.kind.expression, message)[0])
    return change._replace(arguments={slot.path[0]: value}, lacks_value=False)


@cache
def _reader(split: Split, domain: Domain) -> Reader:
    return Reader(split, domain)


def reader_for(split: Split, system: str) -> Reader:
    """The system prompt says whose assistant the model is."""
    return _reader(split, next(domain for domain in split.domains.values() if domain.system == system))


def results_in(history: Sequence[Json]) -> Iterator[str]:
    return (message["content"] for message in history if message["role"] == "tool")
