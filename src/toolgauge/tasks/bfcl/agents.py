"""The oracle, which gives the key's own values, and the baselines of `cases`."""

from collections.abc import Iterator
from typing import Any

from toolgauge.core.records import Json
from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.tasks.bfcl.checker import OMITTED, ExpectedCall, Parameter, broken_rule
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


def oracle(view: View) -> str | list[ToolCall]:
    return [ToolCall(**call) for call in (view.key or {}).get("sample", ())] or never_call(view)


def agents(settings: object) -> dict[str, Agent]:
    return {agent.__name__: agent for agent in (oracle, never_call, first_tool, keyword)}
