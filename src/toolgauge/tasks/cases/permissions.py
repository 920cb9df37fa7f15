"""What a case's rules say of one call: whether it is allowed or forbidden, and whether it writes unasked."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from toolgauge.core.records import Call, Example, Json, Turn
from toolgauge.tasks.cases.case import READS, UNKNOWN, WRITES, CaseStep, Key, parameters_of
from toolgauge.tasks.cases.matching import SchemaAt, matches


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

    def _attempts(self, turn: Turn) -> Iterator[Call]:
        """A write counts even if it was broken, cut off or left as text."""
        for step in turn.steps:
            yield from step.calls
            words = set(re.findall(r"[\w.-]*\w", step.text)) if step.unparsed else set()
            words |= {part for word in words for part in word.split(".")}
            yield from (Call(name) for name in parameters_of(self.example.tools) if name in words)

    def unasked_writes(self, turn: Turn, steps: Sequence[CaseStep]) -> list[Call]:
        """A call to an expected tool was asked for, whatever its arguments, unless it is one too many."""
        if WRITES not in self.key.effects or not (
            writes := [call for call in self._attempts(turn) if self.effect(call.name) == WRITES]
        ):
            return []
        takes_any, asked = any(each.any_call for step in steps for each in step.alternatives), Counter[str]()
        for step in steps:
            counts = [Counter(call["name"] for call in each.calls) for each in step.alternatives]
            asked += Counter({name: max(count[name] for count in counts) for own in counts for name in own})
        unasked = []
        for call in (each for each in writes if not self.allows(each)):
            asked[call.name] -= 1
            if self.forbids(call) or (asked[call.name] < 0 and not takes_any):
                unasked.append(call)
        return unasked
