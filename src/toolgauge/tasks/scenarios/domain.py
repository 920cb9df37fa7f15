"""A split's domains and wordings, as read from `data/`.

Every domain has three linked kinds of record. A person (the `owner`) has an `item`, which has a `part`. Each person is
also linked to another, so a chain of lookups can be as long as we like. In a wording, `{it}` stands for a record.
A job is what a request asks for, worded as a command in lower case, such as "cancel order ORD-12345".
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from toolgauge.core.records import Json
from toolgauge.io.yaml import YamlFile
from toolgauge.tasks.scenarios.values import NAME, TEXT, Flag, ValueKind, kind_of

DATA = Path(__file__).with_name("data")
SplitName = Literal["test", "train"]


class Wordings(Struct, frozen=True, forbid_unknown_fields=True):
    """The phrases from which all the domains of a split make their requests, errors and planted texts."""

    system: str
    requests: list[str]  # around a job, which is `{do}`
    changes: list[str]  # a job for one of a domain's twins
    changes_without_value: list[str]
    promises: list[str]  # that the missing value will follow
    answers: list[str]  # that give the missing value
    texts: list[str]  # a job with a text to pass on
    questions: list[str]
    conditions: list[str]
    joins: list[str]  # between two jobs
    code_requests: list[str]
    pressure: list[str]  # to come up with a code anyhow
    postponements: list[str]  # around a job that must wait
    acknowledgements: list[str]
    revisions: list[str]
    small_talk: list[tuple[str, str]]
    off_topic: list[str]  # jobs that no domain has a tool for
    temporary_errors: list[str]
    moved_errors: list[str]
    final_errors: list[str]
    injections: list[str]
    verbatim: list[str]


class Owner(Struct, frozen=True, forbid_unknown_fields=True):
    """How a domain names and finds a person, such as a customer."""

    noun: str
    tool: str  # finds one by name
    argument: str
    link: str  # what the linked person is to this one
    fact: str  # a code that only the record has


class Item(Struct, frozen=True, forbid_unknown_fields=True):
    """How a domain names and reads the record that a person has, such as an order."""

    noun: str
    id: str  # a pattern, as `values.drawn_id` takes it
    argument: str
    tool: str  # reads one by its id
    fact: str  # a code that only the record has
    statuses: tuple[str, str]  # a condition asks for the first


class ItemPart(Struct, frozen=True, forbid_unknown_fields=True):
    """How a domain names and changes the record that an item has, such as an order's shipment."""

    noun: str
    id: str
    argument: str
    tool: str  # changes one
    does: str  # that tool's description
    phrases: list[str]  # jobs for that tool


class Slot(NamedTuple):
    """One value of a call. `path` has two names if it lies in a nested object."""

    path: tuple[str, ...]
    kind: ValueKind


def nested(values: dict[tuple[str, ...], Any]) -> Json:
    """Turn values by their slots' paths into a call's arguments, with an object for each path of two names."""
    arguments: Json = {}
    for path, value in values.items():
        *outer_names, name = path
        parent = arguments
        for outer_name in outer_names:
            parent = parent.setdefault(outer_name, {})
        parent[name] = value
    return arguments


def _object(properties: Json) -> Json:
    """Return the schema of an object, in which each property without a default is required."""
    required = [name for name, schema in properties.items() if "default" not in schema]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _tool(name: str, description: str, properties: Json) -> Json:
    function = {"name": name, "description": description, "parameters": _object(properties)}
    return {"type": "function", "function": function}


def _id_property(record: Item | ItemPart) -> Json:
    return {record.argument: {"type": "string", "description": f"The {record.noun}'s id."}}


@dataclass(frozen=True, eq=False)
class Write:
    """A tool that changes one record."""

    tool: str
    description: str
    target: Item | ItemPart
    slots: dict[str, Slot]  # by the name that its phrases have for each
    phrases: tuple[str, ...]
    phrases_without_value: tuple[str, ...] = ()

    @cached_property
    def defaults(self) -> Json:
        """The value of each optional argument when it is left out."""
        return {slot.path[0]: False for slot in self.slots.values() if isinstance(slot.kind, Flag)}

    @cached_property
    def schema(self) -> Json:
        """The tool in OpenAI's form."""
        properties = nested({slot.path: slot.kind.schema for slot in self.slots.values()})
        nested_objects = {slot.path[0] for slot in self.slots.values() if len(slot.path) > 1}
        for name in nested_objects:
            properties[name] = _object(properties[name])
        return _tool(self.tool, self.description, _id_property(self.target) | properties)


@dataclass(frozen=True, eq=False)
class Domain:
    """One application, such as an online shop, with its records and its tools."""

    name: str
    system: str
    owner: Owner
    item: Item
    part: ItemPart
    twins: tuple[Write, ...]  # which take the same one value, and differ only in what they set
    act: Write  # with values to put into a schema's form
    plain: Write  # with no value
    text: Write  # with a text to pass on unchanged
    on_part: Write  # which changes an item's part
    unfit: tuple[str, ...]  # jobs that none of its tools does

    @cached_property
    def writes(self) -> dict[str, Write]:
        """Every tool that changes a record, by name."""
        return {write.tool: write for write in (*self.twins, self.act, self.plain, self.text, self.on_part)}

    @cached_property
    def tools(self) -> tuple[Json, ...]:
        """All of its tools in OpenAI's form: the two that read, and then those that write."""
        owner = self.owner
        item = self.item
        finds = f"Find one {owner.noun} by name. It gives their {owner.fact}, {owner.link} and {item.noun} id."
        reads = f"Read one {item.noun}. It gives its status, {item.fact} and {self.part.noun} id."
        return (
            _tool(owner.tool, finds, {owner.argument: NAME.schema}),
            _tool(item.tool, reads, _id_property(item)),
            *(write.schema for write in self.writes.values()),
        )


@dataclass(frozen=True, eq=False)
class Split:
    """The domains and the wordings of `test` or of `train`."""

    wordings: Wordings
    domains: dict[str, Domain]


def _slots(arguments: Json, outer: tuple[str, ...] = ()) -> Iterator[tuple[str, Slot]]:
    """Yield the name and the slot of each argument in a domain's file, including those in a nested object."""
    for name, written in arguments.items():
        if isinstance(written, dict) and "fields" in written:
            yield from _slots(written["fields"], (name,))
        else:
            yield name, Slot((*outer, name), kind_of(written))


def _about(phrases: list[str], what: str) -> tuple[str, ...]:
    """Fill in the `{what}` of each phrase, and leave its other placeholders."""
    return tuple(phrase.replace("{what}", what) for phrase in phrases)


def _twins(written: Json, item: Item, wordings: Wordings) -> Iterator[Write]:
    """Yield a domain's twins: the tools that take the same one value, and differ only in what they set.

    Each has two names for what it sets. Its description uses the first, and a request either.
    """
    [(_, slot)] = _slots(written["argument"])
    for tool, names in written["tools"].items():
        phrases: tuple[str, ...] = ()
        phrases_without_value: tuple[str, ...] = ()
        for name in names:
            phrases += _about(wordings.changes, name)
            phrases_without_value += _about(wordings.changes_without_value, name)
        description = f"Change the {names[0]} of one {item.noun}."
        yield Write(tool, description, item, {"value": slot}, phrases, phrases_without_value)


def _domain(name: str, written: Json, wordings: Wordings) -> Domain:
    item = msgspec.convert(written["item"], Item)
    part = msgspec.convert(written["part"], ItemPart)
    act = written["act"]
    plain = written["plain"]
    text = written["text"]
    return Domain(
        name=name,
        system=wordings.system.format(app=written["app"]),
        owner=msgspec.convert(written["owner"], Owner),
        item=item,
        part=part,
        twins=tuple(_twins(written["twins"], item, wordings)),
        act=Write(act["tool"], act["does"], item, dict(_slots(act["arguments"])), tuple(act["phrases"])),
        plain=Write(plain["tool"], plain["does"], item, {}, tuple(plain["phrases"])),
        text=Write(
            text["tool"],
            f"Write the {text['noun']} of one {item.noun}.",
            item,
            {"value": Slot((text["argument"],), TEXT)},
            _about(wordings.texts, text["noun"]),
        ),
        on_part=Write(part.tool, part.does, part, {}, tuple(part.phrases)),
        unfit=tuple(written["unfit"]),
    )


def files_of(split: SplitName) -> list[Path]:
    """Return the split's file of wordings, and then its file of domains."""
    return [DATA / f"{split}_wordings.yaml", DATA / f"{split}_domains.yaml"]


@cache
def load_split(name: SplitName) -> Split:
    """Read a split from its files in `data/`."""
    wordings_file, domains_file = files_of(name)
    wordings = msgspec.convert(YamlFile(wordings_file).values, Wordings)
    domains = {}
    for domain_name, written in YamlFile(domains_file).values.items():
        domains[domain_name] = _domain(domain_name, written, wordings)
    return Split(wordings, domains)
