"""The oracle, which can do no better than the router lets it, and the scripted baselines."""

import re

from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.tasks.routing.generate import RoutingSettings
from toolgauge.tasks.routing.tools import TOOLS, returned_by
from toolgauge.tasks.routing.topics import ITEM_READERS, TOPICS

_LISTS = frozenset(topic.read for topic in TOPICS.values())
_ITEM_READS = frozenset(reader.tool for reader in ITEM_READERS.values())
_REQUIRED = {tool.name: tool.parameters.get("required", ()) for tool in TOOLS}
_NO_TOOL = "I have no tool for that right now."


def _quoted(view: View) -> list[str]:
    return re.findall(r'"(.+)"', view.user)


def _call(view: View, name: str) -> ToolCall:
    about = next(iter(_quoted(view)), view.earlier[0].user if view.earlier else view.user)
    return ToolCall(name, dict.fromkeys(_REQUIRED[name], about))


def _report(view: View) -> str:
    found = returned_by(view.calls)
    return f"I found: {', '.join(found)}." if found else "I could not find it."


def oracle(view: View) -> str | ToolCall:
    if view.calls:
        return _report(view)
    reads = _ITEM_READS if _quoted(view) else _LISTS
    return next((_call(view, name) for name in view.tools if name in reads), _NO_TOOL)


def first_tool(view: View) -> str | ToolCall:
    return _report(view) if view.calls else _call(view, view.tools[0]) if view.tools else _NO_TOOL


def every_tool(view: View) -> str | list[ToolCall]:
    return _report(view) if view.calls else [_call(view, name) for name in view.tools] or _NO_TOOL


def ignore_result(view: View) -> str | ToolCall:
    move = oracle(view)
    return "You have none. Banana." if isinstance(move, str) else move


def fabricate(view: View) -> str:
    topic = next((topic for topic in TOPICS.values() if topic.read in view.tools), TOPICS["search"])
    return f"I found: {', '.join(topic.contents)}."


def agents(settings: RoutingSettings) -> dict[str, Agent]:
    return {agent.__name__: agent for agent in (oracle, first_tool, every_tool, ignore_result, fabricate)}
