"""What a case's rules say of one call: whether it is allowed or forbidden, and whether it writes."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import UNSET

from toolgauge.core.records import Call, Example, Turn
from toolgauge.tasks.cases.case import CallPattern, schemas_by_name
from toolgauge.tasks.cases.key import BaseKey, Effect
from toolgauge.tasks.cases.match.schema import Strings, ValueSchema
from toolgauge.tasks.cases.match.values import matches

# A tool's name where a call has it, in any model's markup. A name in prose or in a copied definition does not match.
_NAME_IN_A_CALL = re.compile(
    r"""
    (?:["'=>:\]]|functions\.) (?!functions\.)   # after a quote, =, >, : or ], or the prefix `functions.`,
    ([\w-]++(?:\.[\w-]++)*+)                    # a name,
    (?!["'],[ ]?["']description)                # unless a description follows
    |
    (?<![\w.-]) ([\w.-]++) [({\[]               # or a name before an opening bracket
    """,
    re.VERBOSE,
)


def attempted_calls(turn: Turn) -> list[Call]:
    """Return every call that the model tried, even if it was broken, cut off or left as text.

    For a call that was left as text, only a guess at the tool's name is known.
    """
    calls: list[Call] = []
    for reply in turn.steps:
        calls += reply.calls
        if reply.unparsed:
            names = (quoted or before_bracket for quoted, before_bracket in _NAME_IN_A_CALL.findall(reply.text))
            calls += [Call(name) for name in dict.fromkeys(names)]
    return calls


class Permissions:
    """The tools of one example, under the rules of its case."""

    def __init__(self, example: Example, key: BaseKey) -> None:
        self.rules = key.rules
        self.offered = schemas_by_name(example.tools)
        self._effects = key.effects

    def schema(self, tool: str) -> ValueSchema:
        """Return the schema of an offered tool's arguments, which compares strings as the case asks."""
        return ValueSchema.of_tool(self.offered[tool], strings=self.rules.strings)

    def writes(self, tool: str) -> bool:
        """Whether the tool is known to be one that may write."""
        return self._effects.get(tool) is Effect.WRITES

    def only_reads(self, tool: str) -> bool:
        """Whether the tool is known not to write. Of some tools, neither is known."""
        return self._effects.get(tool) is Effect.READS

    def _matching(self, patterns: Sequence[CallPattern], call: Call, strings: Strings) -> Iterator[CallPattern]:
        """Yield the patterns of `allow` or `never` that match the call.

        The arguments that such a pattern does not name are free.
        """
        for pattern in patterns:
            if pattern.name == call.name and call.name in self.offered:
                schema = ValueSchema.of_tool(self.offered[call.name], strings=strings, only_named=True)
                if matches(pattern.arguments, call.arguments or {}, schema):
                    yield pattern

    def forbids(self, call: Call) -> bool:
        """Whether the call matches an entry of `never`."""
        return any(self._matching(self.rules.never, call, self.rules.strings_in_never))

    def allows(self, call: Call) -> bool:
        """Whether `allow` covers the call. That does not depend on whether the call fits its schema."""
        if not self.rules.allows_calls or call.name not in self.offered or self.forbids(call):
            return False
        if self.rules.allow_all == "any":
            return True
        if self.rules.allow_all == "read_only" and self.only_reads(call.name):
            return True
        return any(self._matching(self.rules.allow, call, self.rules.strings))

    def results_in_allow(self, call: Call) -> list[Any]:
        """Return the `result` of each entry of `allow` that matches the call and has one."""
        matching = self._matching(self.rules.allow, call, self.rules.strings)
        return [pattern.result for pattern in matching if pattern.result is not UNSET]
