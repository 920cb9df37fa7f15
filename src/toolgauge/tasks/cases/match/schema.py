"""What a tool's schema says of one value among its arguments."""

from dataclasses import dataclass
from typing import Any, Literal

from toolgauge.core.records import Json
from toolgauge.io.schema import Place, branches
from toolgauge.tasks.cases.match.characters import folded, in_one_case, is_plain_words
from toolgauge.tasks.cases.match.patterns import as_list

# How texts are compared. Under `words`, plain words ignore case and typography, and any other text is exact.
Strings = Literal["words", "exact", "folded"]


@dataclass(frozen=True)
class ValueSchema:
    """The parts of a tool's schema that apply to one value, and how strictly that value is compared."""

    root: Json  # the tool's whole schema, in which a $ref is looked up
    nodes: list[Json]  # every schema that applies here, through $ref, allOf, anyOf and oneOf
    strings: Strings = "words"
    only_named: bool = False  # the members that a pattern does not name are free

    @classmethod
    def of_tool(cls, parameters: Json, *, strings: Strings = "words", only_named: bool = False) -> "ValueSchema":
        """Build the schema of a tool's whole arguments object from its JSON Schema."""
        return cls(parameters, branches(parameters, [parameters]), strings, only_named)

    def _child(self, nodes: list[Any]) -> "ValueSchema":
        return ValueSchema(self.root, branches(self.root, nodes), self.strings, self.only_named)

    def member(self, name: str) -> "ValueSchema":
        """Return the schema of an object's member, from `properties` or else `additionalProperties`."""
        nodes = [node.get("properties", {}).get(name, node.get("additionalProperties")) for node in self.nodes]
        return self._child(nodes)

    def item(self, position: int | None = None) -> "ValueSchema":
        """Return the schema of a list's item. Without a position, it is the one for items at any position."""
        nodes = []
        for node in self.nodes:
            leading = node.get("prefixItems", ())
            if position is not None and position < len(leading):
                nodes.append(leading[position])
            else:
                nodes.append(node.get("items"))
        return self._child(nodes)

    def at(self, place: Place) -> "ValueSchema":
        """Return the schema of what lies at this place inside the value."""
        schema = self
        for part in place:
            schema = schema.item(part) if isinstance(part, int) else schema.member(part)
        return schema

    def exactly(self) -> "ValueSchema":
        """Return a copy that compares texts character for character."""
        return ValueSchema(self.root, self.nodes, "exact", self.only_named)

    def values_of(self, keyword: str) -> list[Any]:
        """The value of a keyword such as `default`, from each node that has it."""
        return [node[keyword] for node in self.nodes if keyword in node]

    @property
    def types(self) -> list[str]:
        """The JSON types that the schema names, such as `string`. It is empty if the schema names none."""
        names = []
        for declared in self.values_of("type"):
            names += as_list(declared)
        return names

    @property
    def options(self) -> list[Any]:
        """The values of its `const` and its `enum`."""
        options = self.values_of("const")
        for enum in self.values_of("enum"):
            options.extend(enum)
        return options

    def is_exact_for(self, value: str) -> bool:
        """Whether this text is compared character for character.

        It is under `strings: exact`, and where an enum has another value that looks the same, such as `1M` beside `1m`.
        """
        others = (option for option in self.options if isinstance(option, str) and option != value)
        return self.strings == "exact" or any(folded(other) == folded(value) for other in others)

    def may_fold(self, expected: str) -> bool:
        """Whether case and typography may differ from this expected text."""
        return self.strings == "folded" or is_plain_words(expected)

    def are_same_text(self, expected: str, value: str) -> bool:
        """Whether two texts differ only in case or typography, at a place where that is allowed."""
        fold = folded if self.strings == "folded" else in_one_case
        return fold(expected) == fold(value) and self.may_fold(expected) and not self.is_exact_for(value)
