"""The oracle, which gives the key's own values, and the baselines of `cases`."""

from collections.abc import Iterator
from typing import Any

from toolgauge.core.records import Json
from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.core.toolbox import Source
from toolgauge.tasks.bfcl.checker import OMITTED, ExpectedCall, Parameter, broken_rule
from toolgauge.tasks.bfcl.multi_turn.key import MOST_REPLIES
from toolgauge.tasks.cases.agents import first_tool, keyword, never_call


def _first_choices(option: Any) -> Any:
    if isinstance(option, list):
        return list(map(_first_choices, option))
    if isinstance(option, dict):
        members = {}
        for name, accepted in option.items():
            if isinstance(accepted, list) and accepted and OMITTED not in accepted:
                members[name] = accepted[0]
        return members
    return option


def _passing_values(parameter: Parameter) -> Iterator[Any]:
    given = [value for value in parameter.accepted if value != OMITTED]
    candidates: list[Any] = [*map(_first_choices, given), *given, OMITTED, []]
    for value in candidates:
        if parameter.type and broken_rule(parameter, value) is None:
            yield value


def passing_arguments(call: ExpectedCall) -> Json:
    """Return the fewest arguments that pass. If no call can pass, return those arguments that can."""
    arguments = {}
    for name, parameter in call.parameters.items():
        is_needed = name in call.required or OMITTED not in parameter.accepted
        if is_needed and (values := list(_passing_values(parameter))):
            arguments[name] = values[0]
    return arguments


def _next_of_the_key(view: View, calls: list[Json]) -> str | list[ToolCall]:
    """Make the expected calls one at a time, unless BFCL would give up before the last."""
    due = calls[len(view.calls) :]
    if not due:
        return "Done." if calls else never_call(view)
    return [ToolCall(**call) for call in (due[:1] if len(calls) < MOST_REPLIES else due)]


def oracle(view: View) -> str | list[ToolCall]:
    """Make the expected calls, or reply in words if none is expected."""
    key = view.key or {}
    if "turns" in key:
        return _next_of_the_key(view, key["turns"][len(view.earlier)].get("calls", []))
    return [ToolCall(**call) for call in key.get("sample", ())] or never_call(view)


def every_tool(view: View) -> str | list[ToolCall]:
    """Call every tool. Extra calls are free in the multi-turn cases, and many of their tools need no argument."""
    return "Done." if view.calls or not view.tools else [ToolCall(name, {}) for name in view.tools]


def agents(source: Source) -> dict[str, Agent]:
    """Return the oracle and the shortcut scripts, by name."""
    found: dict[str, Agent] = {"oracle": oracle, "never_call": never_call, "first_tool": first_tool, "keyword": keyword}
    if "multi_turn" in str(source.settings.task_families):
        found["every_tool"] = every_tool
    return found
