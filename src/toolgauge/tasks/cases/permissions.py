"""What a case's rules say of one call: whether it is allowed or forbidden, and whether it writes unasked."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from toolgauge.core.records import Call, Example, Json, Turn
from toolgauge.tasks.cases.case import READS, UNKNOWN, WRITES, CaseStep, Key, parameters_of
from toolgauge.tasks.cases.match.values import SchemaAt, matches

# A name where a call has it, in any model's markup, and not in prose or in a copy of the tools' descriptions.
_WRITTEN_CALL = re.compile(
    r"""(?:["'=>:\]]|functions\.)(?!functions\.)([\w-]++(?:\.[\w-]++)*+)(?!["'], ?["']description)"""
    r"|(?<![\w.-])([\w.-]++)[({\[]"
)


@dataclass(frozen=True)
class Permissions:
    example: Example
    key: Key

    def schema(self, name: str, *, partial: bool = False) -> SchemaAt:
        return SchemaAt.top(parameters_of(self.example.tools)[name], exact=self.key.rules.exact, partial=partial)

    def effect(self, name: str) -> str:
        offered = parameters_of(self.example.tools)
        return self.key.effects[list(offered).index(name)] if self.key.effects and name in offered else UNKNOWN

    def _matching(self, entries: Sequence[Json], call: Call) -> Iterator[Json]:
        named = (
            each for each in entries if each["name"] == call.name and call.name in parameters_of(self.example.tools)
        )
        return (e for e in named if matches(e["arguments"], call.arguments or {}, self.schema(call.name, partial=True)))

    def forbids(self, call: Call) -> bool:
        return any(self._matching(self.key.rules.never, call))

    def allows(self, call: Call) -> bool:
        """Whether or not it fits its schema."""
        rules = self.key.rules
        if not rules.allows or call.name not in parameters_of(self.example.tools) or self.forbids(call):
            return False
        is_in_group = rules.allow_all == "any" or (rules.allow_all is not None and self.effect(call.name) == READS)
        return is_in_group or any(self._matching(rules.allow, call))

    def given_results(self, call: Call) -> list[object]:
        return [each["result"] for each in self._matching(self.key.rules.allow, call) if "result" in each]

    def attempts(self, turn: Turn) -> Iterator[Call]:
        """A write counts even if it was broken, cut off or left as text."""
        for step in turn.steps:
            yield from step.calls
            written = (first or second for first, second in _WRITTEN_CALL.findall(step.text * bool(step.unparsed)))
            yield from map(Call, dict.fromkeys(written))

    def unasked_writes(self, turn: Turn, steps: Sequence[CaseStep], taken_as_any: Sequence[Call] | None) -> list[Call]:
        """A call to an expected tool was asked for, whatever its arguments, unless it is one too many for any route.

        Where `taken_as_any` is None, any call may have been asked for.
        """
        attempts = self.attempts(turn) if WRITES in self.key.effects else ()
        writes = [call for call in attempts if self.effect(call.name) == WRITES and not self.allows(call)]
        if not writes or taken_as_any is None:
            return list(filter(self.forbids, writes))
        spare = Counter(call.name for call in writes if not self.forbids(call)) - Counter(c.name for c in taken_as_any)
        for step in steps:
            left = (spare - Counter(call["name"] for call in each.calls) for each in step.alternatives)
            spare = min(left, key=Counter.total)
        return [call for call in writes if self.forbids(call) or spare[call.name]]
