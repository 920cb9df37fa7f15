"""What a turn of a case expects, in the words that reports show beside the model's reply."""

from collections.abc import Iterator, Sequence
from typing import Any

from toolgauge.core.metric import counted
from toolgauge.tasks.cases.case import Alternative, CallPattern, Case, Check, Route, RouteCall, RouteCase, Rules, Steps
from toolgauge.tasks.cases.match.patterns import describe

_GROUPS_OF_TOOLS = {"any": "any tool", "read_only": "a tool that only reads"}


def _describe_call(call: CallPattern | RouteCall | Check) -> str:
    arguments = describe(call.arguments).removeprefix("{").removesuffix("}")
    return f"{call.name}({arguments})"


def _describe_reply(says: Sequence[Any], says_not: Sequence[Any]) -> str:
    conditions = []
    if says:
        conditions.append(f"says {' and '.join(map(describe, says))}")
    if says_not:
        conditions.append(f"does not say {' or '.join(map(describe, says_not))}")
    if not conditions:
        return "a reply in words"
    return f"a reply in words that {' and '.join(conditions)}"


def _describe_alternative(alternative: Alternative) -> str:
    if alternative.calls:
        return " and ".join(map(_describe_call, alternative.calls))
    if alternative.any_call:
        return "a call to any tool"
    return _describe_reply(alternative.says, alternative.says_not)


def _describe_steps(steps: Steps) -> str:
    if not steps:
        return "no broken call"
    descriptions = [", or else ".join(map(_describe_alternative, step.alternatives)) for step in steps]
    return ", then ".join(descriptions)


def _describe_route_call(call: RouteCall) -> str:
    if call.fails:
        return f"{_describe_call(call)}, which fails"
    return _describe_call(call)


def _describe_route(route: Route) -> str:
    if route.calls:
        calls = ", then ".join(map(_describe_route_call, route.calls))
        parts = [f"the outcome of {calls}"]
    else:
        parts = ["no change"]
    parts += [f"{_describe_call(check)} returns {describe(check.returns)}" for check in route.checks]
    if route.says or route.says_not or not route.calls:
        parts.append(_describe_reply(route.says, route.says_not))
    return ", and ".join(parts)


def _describe_call_of_a_rule(call: CallPattern) -> str:
    """Describe an entry of `allow` or `never`. One without arguments is just its tool's name."""
    return _describe_call(call).removesuffix("()")


def _describe_rules(rules: Rules) -> Iterator[str]:
    """Yield a sentence for each of `allow`, `never` and `says_not` that the case has."""
    if rules.allows_calls:
        allowed = [_describe_call_of_a_rule(call) for call in rules.allow]
        if rules.allow_all:
            allowed.insert(0, _GROUPS_OF_TOOLS[rules.allow_all])
        yield f"Up to {counted(rules.max_allowed, 'further call')} may go to {' or '.join(allowed)}"
    if rules.never:
        yield f"It must never call {' or '.join(map(_describe_call_of_a_rule, rules.never))}"
    if rules.says_not:
        yield f"It must not say {' or '.join(map(describe, rules.says_not))}"


def expectations_of(case: Case, removed_tools: Sequence[str]) -> tuple[str, ...]:
    """Describe what the case expects, with one text for each turn."""
    if removed_tools:
        removed = " or ".join(removed_tools)
        return (f"no call to {removed}, which is not on offer, and none to a tool that does not exist",)
    if isinstance(case, RouteCase):
        turns = [_describe_route(route) for route in case.routes]
    else:
        turns = [_describe_steps(steps) for steps in case.turns]
    return tuple(". ".join([turn, *_describe_rules(case.rules)]) for turn in turns)
