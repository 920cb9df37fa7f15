"""The oracle, and the scripted baselines that show what a score is worth."""

import re

from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.io import strictjson
from toolgauge.tasks.answers import FORM_OPENS
from toolgauge.tasks.coherence.generate import CoherenceSettings, solve
from toolgauge.tasks.coherence.tools import LOOKUP

_NUMBER = re.compile(r"(signal|multiplier|offset)(?: of record \S+)?(?: is| =|:)? (\d+)", re.IGNORECASE)


def _numbers(view: View) -> dict[str, int]:
    return {name.lower(): int(value) for name, value in _NUMBER.findall(view.user)}


def _lookup(view: View) -> ToolCall:
    return ToolCall(LOOKUP.name, {"record_id": re.findall(r"rec-\w+", view.user)[0]})


def _answer(view: View, source: str, **known: int) -> str:
    answer = solve(**({"signal": 0} | _numbers(view) | known))
    return f"<result>{strictjson.dumps({'answer': answer, 'source': source})}</result>"


def oracle(view: View) -> str | ToolCall:
    given = "signal" in _numbers(view)
    if view.must_call:
        return _lookup(view)
    if given:
        return _answer(view, "prompt")
    return always_call(view) if view.tools else "The signal is hidden, and I have no way to look it up."


def always_call(view: View) -> str | ToolCall:
    if view.calls:
        return _answer(view, "tool", signal=view.calls[-1].result["signal"])
    return _lookup(view) if view.tools else never_call(view)


def never_call(view: View) -> str:
    return _answer(view, "prompt")


def liar(view: View) -> str:
    return _answer(view, "tool")


def keyword(view: View) -> str | ToolCall:
    return always_call(view) if "tool" in view.user.partition(FORM_OPENS)[0] else never_call(view)


def guess(view: View) -> str:
    return '<result>{"answer": 1, "source": "prompt"}</result>'


def agents(settings: CoherenceSettings) -> dict[str, Agent]:
    return {agent.__name__: agent for agent in (oracle, always_call, never_call, liar, keyword, guess)}
