"""The oracle, which can do no better than the router lets it."""

from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.tasks.routing.generate import TOPICS, RoutingSettings

_READS = frozenset(topic.read for topic in TOPICS.values())


def oracle(view: View) -> str | ToolCall:
    if view.calls:
        return f"I found: {', '.join(view.calls[-1].result['items'])}."
    read = next((name for name in view.tools if name in _READS), None)
    if read is None:
        return "I have no tool for that right now."
    request = view.earlier[0].user if view.earlier else view.user
    return ToolCall(read, {"query": request} if read == "web_search" else {})


def agents(settings: RoutingSettings) -> dict[str, Agent]:
    return {"oracle": oracle}
