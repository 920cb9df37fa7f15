"""The records of one example, and what its tools do with them."""

import random
from collections.abc import Callable
from typing import Any

from toolgauge.core.records import Json
from toolgauge.tasks.scenarios.domain import Domain, Item, ItemPart
from toolgauge.tasks.scenarios.values import NAME, drawn_id

_CODE_PATTERNS = ("^^####", "###-###", "^#^#^##", "#######", "^^^-###", "##^^##")  # as `drawn_id` takes them
# The fields that have the same name in every domain.
CONFIRMATION = "confirmation_code"
NOTE = "note"
STATUS = "status"


def field_name(words: str) -> str:
    """Return the name of the field that holds this, such as `tracking_code` for "tracking code"."""
    return words.lower().replace(" ", "_").replace("-", "_")


def id_field(record: Item | ItemPart) -> str:
    """Return the name of the field that holds the id of this kind of record, such as `order_id`."""
    return field_name(f"{record.noun} id")


class WorldBuilder:
    """Draws the records of one example. Each name, id and code that it draws is new."""

    def __init__(self, domain: Domain, rng: random.Random) -> None:
        self._domain = domain
        self._rng = rng
        self.people: dict[str, Json] = {}  # by name
        self.items: dict[str, Json] = {}  # by id
        self._errors: dict[str, Json] = {}  # by the id of a record that a write fails on
        self._taken: set[str] = set()

    def _unused(self, draw: Callable[[random.Random], str]) -> str:
        value = draw(self._rng)
        while value in self._taken:
            value = draw(self._rng)
        self._taken.add(value)
        return value

    def _new_id(self, pattern: str) -> str:
        return self._unused(lambda rng: drawn_id(pattern, rng))

    def _new_code(self) -> str:
        return self._new_id(self._rng.choice(_CODE_PATTERNS))

    def add_item(self, status: str | None = None) -> str:
        """Add an item, which has the domain's first status unless another is given, and return its id."""
        item = self._domain.item
        part = self._domain.part
        item_id = self._new_id(item.id)
        self.items[item_id] = {
            id_field(item): item_id,
            STATUS: status or item.statuses[0],
            field_name(item.fact): self._new_code(),
            id_field(part): self._new_id(part.id),
        }
        return item_id

    def add_person(self, linked_to: str | None = None) -> str:
        """Add a person with an item of their own, and return their name."""
        owner = self._domain.owner
        name = self._unused(NAME.draw)
        self.people[name] = {
            "name": name,
            field_name(owner.fact): self._new_code(),
            field_name(owner.link): linked_to,
            id_field(self._domain.item): self.add_item(),
        }
        return name

    def add_error(self, record_id: str, words: str, *, is_temporary: bool) -> None:
        """Make a write on this record fail with these words: once if the error is temporary, or else every time."""
        self._errors[record_id] = {"words": words, "passes": is_temporary}

    def world(self) -> Json:
        """Return the example's `world`: its records, and the code with which a write is confirmed."""
        records = {"people": self.people, "items": self.items, "errors": self._errors}
        return {"domain": self._domain.name, CONFIRMATION: self._new_code(), **records}


class ScenarioWorld:
    """One episode's records, on which its calls run.

    It is given only valid calls, and no write but the solution's, as any other ends the turn.
    """

    def __init__(self, domain: Domain, world: Json) -> None:
        self._domain = domain
        self._world = world  # the example's own, which is never changed
        self._changes: dict[str, list[Json]] = {}  # by the record's id
        self._failed_once: set[str] = set()

    def _read_item(self, item_id: str) -> Json:
        record: Json | None = self._world["items"].get(item_id)
        if record is None:
            return {"error": f"No {self._domain.item.noun} has this id."}
        if item_id in self._changes:
            return record | {"changes": self._changes[item_id].copy()}
        return record

    def _find_person(self, name: str) -> Json:
        people: dict[str, Json] = self._world["people"]
        for known_name, record in people.items():
            if is_same_name(known_name, name):
                return record
        return {"error": f"No {self._domain.owner.noun} has this name."}

    def _write(self, tool: str, arguments: Json) -> Json:
        id_argument = self._domain.writes[tool].target.argument
        record_id = arguments[id_argument]
        error = self._world["errors"].get(record_id)
        if error:
            has_passed = error["passes"] and record_id in self._failed_once
            if not has_passed:
                self._failed_once.add(record_id)
                return {"error": error["words"]}
        new_values = {name: value for name, value in arguments.items() if name != id_argument}
        self._changes.setdefault(record_id, []).append({"done": tool} | new_values)
        return {"ok": True, CONFIRMATION: self._world[CONFIRMATION]}

    def run(self, tool: str, arguments: Json) -> Any:
        """Return the result of a call. A tool of another domain finds no record."""
        domain = self._domain
        if tool == domain.owner.tool:
            return self._find_person(arguments[domain.owner.argument])
        if tool == domain.item.tool:
            return self._read_item(arguments[domain.item.argument])
        if tool in domain.writes:
            return self._write(tool, arguments)
        return {"error": "There is no such record."}


def is_same_name(known: str, given: str) -> bool:
    """Whether a search for `given` finds this name. Case and surrounding spaces do not matter."""
    return known.casefold() == given.strip().casefold()
