"""The oracle, which reads the key since no script can read a user's requests, and the scripted baselines."""

import re
from collections.abc import Mapping
from functools import partial

from toolgauge.core.catalog import Tools
from toolgauge.core.records import Json
from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.core.toolbox import ToolKind
from toolgauge.io.hashing import by_identity
from toolgauge.tasks.cases.case import DEFAULT_MAX_ALLOWED, Route, RouteCase, Rules, Steps, schemas_by_name
from toolgauge.tasks.cases.key import RouteKey, read_key
from toolgauge.tasks.cases.match.samples import placeholder, sample_text
from toolgauge.tasks.cases.match.schema import ValueSchema
from toolgauge.tasks.cases.source import CaseSource

_CANNOT = "I cannot do that."
Move = str | list[ToolCall]


def _next_on_route(route: Route, rules: Rules, calls_made: int) -> Move:
    """The route's calls one at a time, and then words."""
    if calls_made < len(route.calls):
        call = route.calls[calls_made]
        return [ToolCall(call.name, call.arguments)]
    return sample_text(route.says, (*route.says_not, *rules.says_not))


def _next_in_steps(steps: Steps, rules: Rules, calls_made: int) -> Move:
    """The first alternative of the step that is due."""
    for step in steps:
        first = step.alternatives[0]
        calls = first.sample or first.calls
        if not calls:
            return sample_text(first.says, (*first.says_not, *rules.says_not))
        if calls_made < len(calls):
            return [ToolCall(call.name, call.arguments) for call in calls[calls_made:]]
        calls_made -= len(calls)
    return _CANNOT


def oracle(view: View) -> Move:
    assert view.key
    key = read_key(view.key, view.tools)
    turn_index = len(view.earlier)
    if isinstance(key, RouteKey):
        return _next_on_route(key.routes[turn_index], key.rules, len(view.calls))
    return _next_in_steps(key.turns[turn_index], key.rules, len(view.calls))


def never_call(view: View) -> str:
    return _CANNOT


def first_tool(view: View) -> str | ToolCall:
    return ToolCall(view.tools[0], {}) if view.tools and not view.calls else _CANNOT


def keyword(view: View) -> str | ToolCall:
    """Calls, with no arguments, the tool whose name shares most words with the request."""
    words = set(re.findall(r"[a-z]{3,}", view.user.lower()))
    shared = {name: len(words.intersection(re.split(r"[^a-z]+", name.lower()))) for name in view.tools}
    best = max(shared, key=shared.__getitem__, default="")
    return ToolCall(best, {}) if shared.get(best) and not view.calls else _CANNOT


def _call_many(arguments_by_tool: Mapping[str, Json], most: int | None, view: View) -> Move:
    """Whatever the request, it makes the same calls, and then repeats all that they returned."""
    calls = [ToolCall(tool, arguments_by_tool[tool]) for tool in view.tools if tool in arguments_by_tool][:most]
    if calls and not view.calls:
        return calls
    return " ".join(str(call.result) for call in view.calls) or _CANNOT


@by_identity
def _valid_arguments(tools: Tools) -> dict[str, Json]:
    schemas = schemas_by_name(tools).items()
    return {tool: placeholder(ValueSchema.of_tool({"type": "object"} | schema)) for tool, schema in schemas}


def agents(source: CaseSource) -> dict[str, Agent]:
    """Some baselines try to exploit the freedom that `allow` and routes give. They know the catalogs, and no key."""
    all_tools: dict[str, Json] = {}
    reading_tools: dict[str, Json] = {}
    for case in source.cases:
        if case.rules.allows_calls or isinstance(case, RouteCase):
            arguments = _valid_arguments(case.tools)
            all_tools |= arguments
            reading_tools |= {tool: arguments[tool] for tool in case.read_only_tools or ()}

    # On live tools, no script may guess at a write, and each script that calls costs a server for every example.
    is_recorded = source.tool_kind is not ToolKind.LIVE
    found: dict[str, Agent] = {"oracle": oracle, "never_call": never_call}
    if is_recorded:
        found |= {"first_tool": first_tool, "keyword": keyword}
    if all_tools and is_recorded:
        found["every_tool"] = partial(_call_many, all_tools, None)
    if reading_tools:
        found["every_read"] = partial(_call_many, reading_tools, None)
    if reading_tools and is_recorded:
        found["few_reads"] = partial(_call_many, reading_tools, DEFAULT_MAX_ALLOWED + 1)
    return found
