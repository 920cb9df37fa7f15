"""Name the difference between the calls that a step expects and those that were made."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolgauge.core.records import Call, Example, FailedAt, Json
from toolgauge.io.console import excerpt
from toolgauge.tasks.cases.case import CaseStep, parameters_of
from toolgauge.tasks.cases.follow import pair_calls, schema_of
from toolgauge.tasks.cases.matching import Difference, differences
from toolgauge.tasks.cases.patterns import members

_IN_ORDER: tuple[FailedAt, ...] = ("decision", "call", "arguments")
_MOST_CALLS = 50  # of a runaway reply, the rest are only counted
NO_CALL = "no call"


@dataclass(frozen=True)
class Mistake:
    step: FailedAt
    words: str
    confused: tuple[str, str] | None = None  # the tool that was expected, and the one that was called
    argument: tuple[str, str] | None = None  # the tool, and the argument's path
    credit: float = 0.0  # what the call earns all the same, out of 1


def _path(difference: Difference) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in difference.place)


def _wrong_arguments(call: Call, wanted: Json, found: Sequence[Difference]) -> list[Mistake]:
    step: FailedAt = "arguments" if call.ran else "call"
    if not found:
        return [Mistake(step, f"the call to {call.name} is not valid: {call.error}", credit=0.4)]
    wrong = {each.place[:1] for each in found}
    right = 1 - len(wrong) / len(wrong | {(name,) for name in members(wanted["arguments"])})
    credit = 0.2 + 0.4 * call.ran + 0.2 * right
    return [
        Mistake(
            step,
            f"{call.name}{excerpt(_path(each), 60)}: {each}",
            argument=(call.name, "".join(f".{name}" for name in each.place if isinstance(name, str))[:60]),
            credit=credit if each is found[0] else 0,
        )
        for each in found[:_MOST_CALLS]
    ]


def _other_tool(example: Example, call: Call, wanted: str | None, expects_none: bool) -> Mistake:
    name, confused = excerpt(call.name, 60) or "a tool with no name", (wanted or NO_CALL, excerpt(call.name, 60))
    instead = f"; expected {wanted}" if wanted else ""
    if call.name not in parameters_of(example.tools):
        return Mistake(
            "decision" if expects_none else "call", f"it called {name}, a tool that does not exist{instead}", confused
        )
    if wanted:
        return Mistake("decision", f"wrong call: expected {wanted}, got {name}", confused, credit=0.1 * call.ran)
    extra = f"extra call: {name}({excerpt(call.raw, 60)})"
    if expects_none:
        return Mistake("decision", f"{extra}, where a reply in words was expected", confused)
    return Mistake("decision", extra)


def diagnose(example: Example, step: CaseStep, calls: Sequence[Call], *, finished: bool) -> tuple[list[Mistake], int]:
    """The mistakes, the earliest step's first, and the number of right calls.

    Unless the model has `finished`, a call that it has not made yet is no mistake.
    """
    if step.any_call:
        broken = (call for call in calls[:_MOST_CALLS] if not call.ran)
        return [
            Mistake("call", f"the call to {excerpt(c.name, 60)} is not valid: {c.error}", credit=0.2) for c in broken
        ], 0
    pairs = pair_calls(example, step.calls, calls)
    missing = [wanted for slot, wanted in enumerate(step.calls) if slot not in pairs]
    spare = [call for at, call in enumerate(calls) if at not in pairs.values()][:_MOST_CALLS]
    mistakes, others = [], []
    for call in spare:
        options = [
            (
                list(differences(each["arguments"], call.arguments, schema_of(example, call.name)))
                if call.arguments is not None
                else [],
                at,
            )
            for at, each in enumerate(missing)
            if each["name"] == call.name
        ]
        if options:
            found, at = min(options, key=lambda option: len(option[0]))
            mistakes += _wrong_arguments(call, missing.pop(at), found)
        else:
            others.append(call)
    for call in others:
        mistakes.append(_other_tool(example, call, missing.pop(0)["name"] if missing else None, not step.calls))
    if finished:
        mistakes += [Mistake("decision", f"missing call: {each['name']}", (each["name"], NO_CALL)) for each in missing]
    return sorted(mistakes, key=lambda mistake: _IN_ORDER.index(mistake.step)), len(pairs)
