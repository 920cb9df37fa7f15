"""The oracle and the shortcut scripts.

The oracle reads the expected calls, since no script can understand a user's requests.
"""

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
ScriptedReply = str | list[ToolCall]


def _next_on_route(route: Route, rules: Rules, calls_made: int) -> ScriptedReply:
    """Return the route's next call, or the answer in words once all of its calls are made."""
    if calls_made < len(route.calls):
        call = route.calls[calls_made]
        return [ToolCall(call.name, call.arguments)]
    return sample_text(route.says, (*route.says_not, *rules.says_not))


def _next_in_steps(steps: Steps, rules: Rules, calls_made: int) -> ScriptedReply:
    """Return what is left of the expected step that is due, following its first alternative."""
    for step in steps:
        first = step.alternatives[0]
        calls = first.sample or first.calls
        if not calls:
            return sample_text(first.says, (*first.says_not, *rules.says_not))
        if calls_made < len(calls):
            return [ToolCall(call.name, call.arguments) for call in calls[calls_made:]]
        calls_made -= len(calls)
    return _CANNOT


def oracle(view: View) -> ScriptedReply:
    """Make the expected calls, and then give an answer that says the expected phrases."""
    assert view.key
    key = read_key(view.key, view.tools)
    turn_index = len(view.earlier)
    if isinstance(key, RouteKey):
        return _next_on_route(key.routes[turn_index], key.rules, len(view.calls))
    return _next_in_steps(key.turns[turn_index], key.rules, len(view.calls))


def never_call(view: View) -> str:
    """Decline every request in words."""
    return _CANNOT


def first_tool(view: View) -> str | ToolCall:
    """Call the first tool on offer once, with no arguments, and then decline."""
    if view.tools and not view.calls:
        return ToolCall(view.tools[0], {})
    return _CANNOT


def keyword(view: View) -> str | ToolCall:
    """Call the tool whose name shares most words with the request, with no arguments, and then decline."""
    if view.calls or not view.tools:
        return _CANNOT
    request_words = set(re.findall(r"[a-z]{3,}", view.user.lower()))

    def count_shared_words(tool: str) -> int:
        return len(request_words.intersection(re.split(r"[^a-z]+", tool.lower())))

    best_tool = max(view.tools, key=count_shared_words)
    if count_shared_words(best_tool) == 0:
        return _CANNOT
    return ToolCall(best_tool, {})


def _call_many(arguments_by_tool: Mapping[str, Json], max_calls: int | None, view: View) -> ScriptedReply:
    """Call each of these tools that is on offer, whatever the request, and then repeat all that they returned."""
    calls = [ToolCall(tool, arguments_by_tool[tool]) for tool in view.tools if tool in arguments_by_tool]
    if calls and not view.calls:
        return calls[:max_calls]
    return " ".join(str(call.result) for call in view.calls) or _CANNOT


@by_identity
def _valid_arguments(tools: Tools) -> dict[str, Json]:
    """Make up arguments that fit the schema, for each tool."""
    schemas = schemas_by_name(tools).items()
    return {tool: placeholder(ValueSchema.of_tool({"type": "object"} | schema)) for tool, schema in schemas}


def agents(source: CaseSource) -> dict[str, Agent]:
    """Return the oracle and the shortcuts that apply to these cases, by name.

    Some shortcuts try to exploit the freedom that `allow` and routes give. They know the catalogs, but not the expected
    calls.
    """
    all_tools: dict[str, Json] = {}
    reading_tools: dict[str, Json] = {}
    for case in source.cases:
        if case.rules.allows_calls or isinstance(case, RouteCase):
            arguments = _valid_arguments(case.tools)
            all_tools |= arguments
            reading_tools |= {tool: arguments[tool] for tool in case.read_only_tools or ()}

    # On live tools, no script may guess at a write, and each script that calls costs a server for every example.
    is_recorded = source.tool_kind is not ToolKind.LIVE
    scripts: dict[str, Agent] = {"oracle": oracle, "never_call": never_call}
    if is_recorded:
        scripts |= {"first_tool": first_tool, "keyword": keyword}
    if all_tools and is_recorded:
        scripts["every_tool"] = partial(_call_many, all_tools, None)
    if reading_tools:
        scripts["every_read"] = partial(_call_many, reading_tools, None)
    if reading_tools and is_recorded:
        scripts["few_reads"] = partial(_call_many, reading_tools, DEFAULT_MAX_ALLOWED + 1)
    return scripts
