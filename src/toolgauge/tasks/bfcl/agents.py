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
        return {
            name: each[0] for name, each in option.items() if isinstance(each, list) and each and OMITTED not in each
        }
    return option


def _passing_values(parameter: Parameter) -> Iterator[Any]:
    given = [each for each in parameter.accepted if each != OMITTED]
    candidates: list[Any] = [*map(_first_choices, given), *given, OMITTED, []]
    for value in candidates:
        if parameter.type and broken_rule(parameter, value) is None:
            yield value


def passing_arguments(call: ExpectedCall) -> Json:
    """As few as will pass. Where the key cannot be passed, those that can."""
    return {
        name: values[0]
        for name, parameter in call.parameters.items()
        if (name in call.required or OMITTED not in parameter.accepted) and (values := [*_passing_values(parameter)])
    }


def _next_of_the_key(view: View, calls: list[Json]) -> str | list[ToolCall]:
    """One call at a time, unless BFCL would give up before the last."""
    due = calls[len(view.calls) :]
    if not due:
        return "Done." if calls else never_call(view)
    return [ToolCall(**call) for call in (due[:1] if len(calls) < MOST_REPLIES else due)]


def oracle(view: View) -> str | list[ToolCall]:
    key = view.key or {}
    if "turns" in key:
        return _next_of_the_key(view, key["turns"][len(view.earlier)].get("calls", []))
    return [ToolCall(**call) for call in key.get("sample", ())] or never_call(view)


def every_tool(view: View) -> str | list[ToolCall]:
    """Extra calls are free in the multi-turn cases, and many of their tools need no argument."""
    return "Done." if view.calls or not view.tools else [ToolCall(name, {}) for name in view.tools]


def agents(source: Source) -> dict[str, Agent]:
    found: dict[str, Agent] = {"oracle": oracle, "never_call": never_call, "first_tool": first_tool, "keyword": keyword}
    if "multi_turn" in str(source.settings.task_families):
        found["every_tool"] = every_tool
    return found
