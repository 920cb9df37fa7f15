"""The oracle, which reads the key since no script can read a user's requests, and the scripted baselines."""

import re

import msgspec

from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.tasks.cases.case import Key
from toolgauge.tasks.cases.generate import CaseSettings
from toolgauge.tasks.cases.samples import sample_text

_CANNOT = "I cannot do that."


def oracle(view: View) -> str | list[ToolCall]:
    made = len(view.calls)
    for step in msgspec.convert(view.key, Key).steps:
        calls = step.sample or step.calls
        if not calls:
            return sample_text(list(step.says))
        if made < len(calls):
            return [ToolCall(call["name"], call["arguments"]) for call in calls[made:]]
        made -= len(calls)
    return _CANNOT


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


def agents(settings: CaseSettings) -> dict[str, Agent]:
    return {agent.__name__: agent for agent in (oracle, never_call, first_tool, keyword)}
