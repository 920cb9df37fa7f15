"""What a turn of a case expects, in the words that reports show beside the model's reply."""

from collections.abc import Iterator, Sequence
from typing import Any

from toolgauge.core.metric import counted
from toolgauge.tasks.cases.case import Alternative, CallPattern, Case, Check, Route, RouteCall, RouteCase, Rules, Steps
from toolgauge.tasks.cases.match.patterns import describe

_GROUPS_OF_TOOLS = {"any": "any tool", "read_only": "a tool that only reads"}


def _call(call: CallPattern | RouteCall | Check) -> str:
    arguments = describe(call.arguments).removeprefix("{").removesuffix("}")
    return f"{call.name}({arguments})"


def _reply(says: Sequence[Any], says_not: Sequence[Any]) -> str:
    conditions = []
    if says:
        conditions.append(f"says {' and '.join(map(describe, says))}")
    if says_not:
        conditions.append(f"does not say {' or '.join(map(describe, says_not))}")
    return f"a reply in words that {' and '.join(conditions)}" if conditions else "a reply in words"


def _alternative(alternative: Alternative) -> str:
    if alternative.calls:
        return " and ".join(map(_call, alternative.calls))
    if alternative.any_call:
        return "a call to any tool"
    return _reply(alternative.says, alternative.says_not)


def _steps(steps: Steps) -> str:
    if not steps:
        return "no broken call"
    return ", then ".join(", or else ".join(map(_alternative, step.alternatives)) for step in steps)


def _route(route: Route) -> str:
    calls = [f"{_call(call)}, which fails" if call.fails else _call(call) for call in route.calls]
    parts = [f"the outcome of {', then '.join(calls)}" if calls else "no change"]
    parts += [f"{_call(check)} returns {describe(check.returns)}" for check in route.checks]
    if route.says or route.says_not or not calls:
        parts.append(_reply(route.says, route.says_not))
    return ", and ".join(parts)


def _sentences_on(rules: Rules) -> Iterator[str]:
    def named(calls: Sequence[CallPattern]) -> list[str]:
        return [_call(call).removesuffix("()") for call in calls]

    if rules.allows_calls:
        group = [_GROUPS_OF_TOOLS[rules.allow_all]] if rules.allow_all else []
        yield f"Up to {counted(rules.max_allowed, 'further call')} may go to {' or '.join(group + named(rules.allow))}"
    if rules.never:
        yield f"It must never call {' or '.join(named(rules.never))}"
    if rules.says_not:
        yield f"It must not say {' or '.join(map(describe, rules.says_not))}"


def expectations_of(case: Case, removed_tools: Sequence[str]) -> tuple[str, ...]:
    """One text for each turn."""
    if removed_tools:
        removed = " or ".join(removed_tools)
        return (f"no call to {removed}, which is not on offer, and none to a tool that does not exist",)
    turns = map(_route, case.routes) if isinstance(case, RouteCase) else map(_steps, case.turns)
    return tuple(". ".join([turn, *_sentences_on(case.rules)]) for turn in turns)
