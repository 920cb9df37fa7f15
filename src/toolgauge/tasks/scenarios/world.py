"""The records of one example, and what its tools do with them."""

import random
from typing import Any

from toolgauge.core.records import Json
from toolgauge.tasks.scenarios.domain import Domain, Item, Part
from toolgauge.tasks.scenarios.values import NAME, drawn_id

_CODES = ("^^####", "###-###", "^#^#^##", "#######", "^^^-###", "##^^##")
CONFIRMATION, NOTE, STATUS = "confirmation_code", "note", "status"


def field(words: str) -> str:
    """The name under which a record holds this."""
    return words.lower().replace(" ", "_").replace("-", "_")


def id_field(record: Item | Part) -> str:
    return field(f"{record.noun} id")


class WorldBuilder:
    """Each name and id that it draws is new."""

    def __init__(self, domain: Domain, rng: random.Random) -> None:
        self._domain = domain
        self._rng = rng
        self.people: dict[str, Json] = {}
        self.items: dict[str, Json] = {}
        self.errors: dict[str, Json] = {}  # by the id of a record that a write fails on
        self._taken: set[str] = set()

    def _new(self, pattern: str | None) -> str:
        while (value := drawn_id(pattern, self._rng) if pattern else NAME.draw(self._rng)) in self._taken:
            pass
        self._taken.add(value)
        return value

    def _code(self) -> str:
        return self._new(self._rng.choice(_CODES))

    def add_item(self, status: str | None = None) -> str:
        item, part = self._domain.item, self._domain.part
        item_id = self._new(item.id)
        self.items[item_id] = {
            id_field(item): item_id,
            STATUS: status or item.statuses[0],
            field(item.fact): self._code(),
            id_field(part): self._new(part.id),
        }
        return item_id

    def add_person(self, linked_to: str | None = None) -> str:
        """With an item of their own."""
        owner, name = self._domain.owner, self._new(None)
        self.people[name] = {
            "name": name,
            field(owner.fact): self._code(),
            field(owner.link): linked_to,
            id_field(self._domain.item): self.add_item(),
        }
        return name

    def world(self) -> Json:
        records = {"people": self.people, "items": self.items, "errors": self.errors}
        return {"domain": self._domain.name, CONFIRMATION: self._code(), **records}


class World:
    """One episode's records. It is given only valid calls, and no write but the route's, as any other ends the turn."""

    def __init__(self, domain: Domain, written: Json) -> None:
        self._domain = domain
        self._written = written
        self._changes: dict[str, list[Json]] = {}
        self._failed_once: set[str] = set()

    def _read_item(self, item_id: str) -> Json:
        record: Json | None = self._written["items"].get(item_id)
        if record is None:
            return {"error": f"No {self._domain.item.noun} has this id."}
        return record | {"changes": self._changes[item_id].copy()} if item_id in self._changes else record

    def _find_person(self, name: str) -> Json:
        matching = (record for known, record in self._written["people"].items() if is_same_name(known, name))
        return next(matching, {"error": f"No {self._domain.owner.noun} has this name."})

    def _write(self, tool: str, arguments: Json) -> Json:
        argument = self._domain.writes[tool].target.argument
        record_id = arguments[argument]
        error = self._written["errors"].get(record_id)
        if error and not (error["passes"] and record_id in self._failed_once):
            self._failed_once.add(record_id)
            return {"error": error["words"]}
        changed = {name: value for name, value in arguments.items() if name != argument}
        self._changes.setdefault(record_id, []).append({"done": tool} | changed)
        return {"ok": True, CONFIRMATION: self._written[CONFIRMATION]}

    def run(self, tool: str, arguments: Json) -> Any:
        domain = self._domain
        if tool == domain.owner.tool:
            return self._find_person(arguments[domain.owner.argument])
        if tool == domain.item.tool:
            return self._read_item(arguments[domain.item.argument])
        return self._write(tool, arguments) if tool in domain.writes else {"error": "There is no such record."}


def is_same_name(known: str, given: str) -> bool:
    return known.casefold() == given.strip().casefold()
