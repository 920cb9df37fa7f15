"""An example's expected answer: what the scorer knows of a case, and how that is stored in `Example.key`.

The types here are named after that field. They hold all that the toolbox, the oracle and the scorer need, so a stored
run can be scored without its case file.

Runs store the field, and an example's id is a hash of a part of it. So the stored form must not change.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolgauge.core.records import Example, Json
from toolgauge.io.hashing import digest
from toolgauge.tasks.cases.case import (
    NO_EXPECTATION,
    Alternative,
    CallPattern,
    Case,
    Check,
    ExpectedStep,
    Route,
    RouteCall,
    RouteCase,
    Rules,
    Steps,
    schemas_by_name,
)
from toolgauge.toolboxes.live.state import Outcome


class Effect(StrEnum):
    """Whether a tool reads or writes.

    The stored form has one such letter for each tool, which is far shorter than the tools' names.
    """

    READS = "r"
    WRITES = "w"
    UNKNOWN = "?"


class BaseKey(Struct, frozen=True, kw_only=True):
    """What the expected answers of both kinds of case have in common."""

    tags: tuple[str, ...]
    rules: Rules
    effects: dict[str, Effect]  # by tool. It is empty where unasked writes are not judged
    real_names: dict[str, str]  # in the family `renamed`, each tool's own name by the one that it is offered under


class StepsKey(BaseKey, frozen=True, kw_only=True):
    """The expected answer of a `StepsCase`."""

    turns: tuple[Steps, ...]
    removed_tools: tuple[str, ...]  # in the family `tool_removed`
    is_live: bool  # whether live tools give the results that the case lacks


class RouteKey(BaseKey, frozen=True, kw_only=True):
    """The expected answer of a `RouteCase`."""

    routes: tuple[Route, ...]
    outcomes: tuple[Outcome, ...]  # the state that each turn's route leaves


Key = StepsKey | RouteKey


class _StoredStep(Struct, frozen=True, omit_defaults=True):
    """An expected step with its first alternative, or a route. The steps of all turns are stored in one list."""

    calls: tuple[Any, ...] = ()
    any_call: bool = False
    results: tuple[Any, ...] = ()
    says: tuple[Any, ...] = ()
    sample: tuple[CallPattern, ...] = ()
    says_not: tuple[Any, ...] = ()
    others: tuple["_StoredStep", ...] = ()  # the further alternatives
    user: str | None = None  # a follow-up, which opens a new turn with this step
    by_outcome: bool = False  # it is a route
    checks: tuple[Check, ...] = ()


class _StoredKey(Struct, frozen=True, omit_defaults=True):
    """The stored form of either kind of expected answer. Its field names are a file format."""

    case: str
    steps: tuple[_StoredStep, ...] = ()
    tags: tuple[str, ...] = ()
    real_names: dict[str, str] = {}
    removed: tuple[str, ...] = ()
    rules: Rules = Rules()
    effects: str = ""
    is_live: bool = False
    outcomes: tuple[Outcome, ...] = ()


# Writing


def _stored_alternative(alternative: Alternative) -> _StoredStep:
    return _StoredStep(
        calls=alternative.calls,
        any_call=alternative.any_call,
        results=alternative.results,
        says=alternative.says,
        sample=alternative.sample,
        says_not=alternative.says_not,
    )


def _stored_steps(case: Case) -> Iterator[_StoredStep]:
    """Yield the case's routes or expected steps in their stored form, for all turns in a row."""
    follow_ups = (None, *case.follow_ups)
    if isinstance(case, RouteCase):
        for route, user in zip(case.routes, follow_ups, strict=True):
            yield _StoredStep(
                route.calls, says=route.says, says_not=route.says_not, user=user, by_outcome=True, checks=route.checks
            )
        return
    for steps, user in zip(case.turns, follow_ups, strict=True):
        for position, step in enumerate(steps):
            first, *others = map(_stored_alternative, step.alternatives)
            opens_the_turn = position == 0
            yield replace(first, others=tuple(others), user=user if opens_the_turn else None)


def write_key(
    case: Case,
    *,
    effects: Iterable[Effect],
    real_names: dict[str, str],
    removed_tools: tuple[str, ...],
    is_live: bool,
    outcomes: tuple[Outcome, ...],
) -> Json:
    """Return the case's expected answer as plain JSON, for `Example.key`.

    `effects` has one entry for each of the case's tools, in their order, or else is empty.
    """
    stored = _StoredKey(
        case=case.name,
        steps=tuple(_stored_steps(case)),
        tags=case.tags,
        real_names=real_names,
        removed=removed_tools,
        rules=case.rules,
        effects="".join(effects),
        is_live=is_live,
        outcomes=outcomes,
    )
    return dict(msgspec.json.decode(msgspec.json.encode(stored)))


def _identity_of_step(step: _StoredStep) -> list[object]:
    """Return the parts of a stored step that go into the case's id.

    An optional part is included only if the step uses one, so that a new feature changes no other case's id.
    """
    optional: Json = {
        "says_not": step.says_not,
        "others": [_identity_of_step(other) for other in step.others],
        "user": step.user is not None,
    }
    if step.by_outcome:
        optional |= {"checks": step.checks, "by_outcome": True}
    always: list[object] = [step.calls, step.any_call, step.says]
    return [*always, optional] if any(optional.values()) else always


def _without_order_or_results(calls: Sequence[CallPattern]) -> tuple[CallPattern, ...]:
    return tuple(sorted((CallPattern(call.name, call.arguments) for call in calls), key=digest))


def identity_of(case: Case) -> str:
    """A hash of the case's name and of what it expects, allows and forbids.

    The prompt, the tools, which of them only read, and the results are left out, so runs pair across a change of any.
    A case with no `id` is named by a hash of its messages, so an edit of those does give it a new identity.
    """
    steps = [_identity_of_step(step) for step in _stored_steps(case)]
    rules = case.rules_in_identity
    if rules == Rules():
        return digest(case.name, steps)
    rules = replace(
        rules,
        allow=_without_order_or_results(rules.allow),
        never=_without_order_or_results(rules.never),
        read_only=None if rules.read_only is None else (),
    )
    return digest(case.name, steps, msgspec.to_builtins(rules))


# Reading

_EFFECT_OF_LETTER = {effect.value: effect for effect in Effect}


def _alternative(step: _StoredStep) -> Alternative:
    calls = tuple(CallPattern(**call) for call in step.calls)
    return Alternative(
        calls=calls,
        any_call=step.any_call,
        results=step.results,
        says=step.says,
        sample=step.sample,
        says_not=step.says_not,
    )


def _turns(steps: Sequence[_StoredStep]) -> tuple[Steps, ...]:
    """Split the stored list of expected steps into turns. A follow-up opens a new one."""
    turns: list[list[ExpectedStep]] = []
    for step in steps:
        if not turns or step.user is not None:
            turns.append([])
        alternatives = tuple(_alternative(stored) for stored in (step, *step.others))
        turns[-1].append(ExpectedStep(alternatives))
    return tuple(map(tuple, turns)) or NO_EXPECTATION


def _route(step: _StoredStep) -> Route:
    calls = tuple(RouteCall(**call) for call in step.calls)
    return Route(calls, step.checks, step.says, step.says_not)


def read_key(written: Json, tool_names: Iterable[str]) -> Key:
    """Read what `write_key` stored. `tool_names` are the example's tools, in their order."""
    stored = msgspec.convert(written, _StoredKey)
    effects = {tool: _EFFECT_OF_LETTER[letter] for tool, letter in zip(tool_names, stored.effects, strict=False)}
    common_fields: Json = {
        "tags": stored.tags,
        "rules": stored.rules,
        "effects": effects,
        "real_names": stored.real_names,
    }
    if stored.outcomes:
        return RouteKey(routes=tuple(map(_route, stored.steps)), outcomes=stored.outcomes, **common_fields)
    return StepsKey(turns=_turns(stored.steps), removed_tools=stored.removed, is_live=stored.is_live, **common_fields)


def key_of(example: Example) -> Key:
    """Read the expected answer that an example stores."""
    return read_key(example.key, schemas_by_name(example.tools))


def must_call(example: Example) -> bool:
    """Whether the case has `tool_choice: required`.

    This is asked for each turn, so it reads only that one field of `Example.key`.
    """
    return bool(example.key.get("rules", {}).get("must_call"))
