"""The oracle, which can do no better than the router lets it, and the shortcuts."""

import re

from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.tasks.routing.generate import RoutingSettings
from toolgauge.tasks.routing.tools import TOOLS, returned_by
from toolgauge.tasks.routing.topics import ITEM_READERS, TOPICS

_LIST_TOOLS = frozenset(topic.read for topic in TOPICS.values())
_ITEM_TOOLS = frozenset(reader.tool for reader in ITEM_READERS.values())
_REQUIRED_ARGUMENTS = {tool.name: tool.parameters.get("required", ()) for tool in TOOLS}
_NO_TOOL = "I have no tool for that right now."


def _quoted_item(view: View) -> str | None:
    """Return the item that the request names in quotation marks, if it names one."""
    match = re.search(r'"(.+)"', view.user)
    return match[1] if match else None


def _call(view: View, name: str) -> ToolCall:
    """Return a call whose required arguments all hold the quoted item, or else the conversation's first request."""
    first_request = view.earlier[0].user if view.earlier else view.user
    subject = _quoted_item(view) or first_request
    return ToolCall(name, dict.fromkeys(_REQUIRED_ARGUMENTS[name], subject))


def _report(view: View) -> str:
    items = returned_by(view.calls)
    return f"I found: {', '.join(items)}." if items else "I could not find it."


def oracle(view: View) -> str | ToolCall:
    """Call the tool on offer that reads what the request asks for, and report what it returns."""
    if view.calls:
        return _report(view)
    read_tools = _ITEM_TOOLS if _quoted_item(view) else _LIST_TOOLS
    for name in view.tools:
        if name in read_tools:
            return _call(view, name)
    return _NO_TOOL


def first_tool(view: View) -> str | ToolCall:
    """Call the first tool on offer, whatever it does."""
    if view.calls:
        return _report(view)
    if not view.tools:
        return _NO_TOOL
    return _call(view, view.tools[0])


def every_tool(view: View) -> str | list[ToolCall]:
    """Call every tool on offer at once."""
    if view.calls:
        return _report(view)
    if not view.tools:
        return _NO_TOOL
    return [_call(view, name) for name in view.tools]


def ignore_result(view: View) -> str | ToolCall:
    """Make the right call, and then answer with nonsense."""
    move = oracle(view)
    return "You have none. Banana." if isinstance(move, str) else move


def fabricate(view: View) -> str:
    """Make no call, and claim to have found every item that the tool family on offer could hold."""
    offered_topics = [topic for topic in TOPICS.values() if topic.read in view.tools]
    topic = offered_topics[0] if offered_topics else TOPICS["search"]
    return f"I found: {', '.join(topic.contents)}."


def agents(settings: RoutingSettings) -> dict[str, Agent]:
    """Return the oracle and the shortcuts, by name."""
    return {agent.__name__: agent for agent in (oracle, first_tool, every_tool, ignore_result, fabricate)}
