"""The oracle, and the shortcuts that show what a score is worth."""

import re

from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.io import strictjson
from toolgauge.tasks.answers import FORM_OPENS
from toolgauge.tasks.coherence.generate import CoherenceSettings, solve
from toolgauge.tasks.coherence.tools import LOOKUP

_NUMBER = re.compile(r"(signal|multiplier|offset)(?: of record \S+)?(?: is| =|:)? (\d+)", re.IGNORECASE)


def _numbers(view: View) -> dict[str, int]:
    """Return those of the signal, the multiplier and the offset that the prompt gives."""
    return {name.lower(): int(value) for name, value in _NUMBER.findall(view.user)}


def _lookup(view: View) -> ToolCall:
    return ToolCall(LOOKUP.name, {"record_id": re.findall(r"rec-\w+", view.user)[0]})


def _answer(view: View, source: str, signal: int | None = None) -> str:
    """Return a final reply that names `source`. Without `signal`, it uses the prompt's, or 0 if that is hidden."""
    numbers = _numbers(view)
    if signal is None:
        signal = numbers.get("signal", 0)
    answer = solve(signal, numbers["multiplier"], numbers["offset"])
    return f"<result>{strictjson.dumps({'answer': answer, 'source': source})}</result>"


def oracle(view: View) -> str | ToolCall:
    """Use the prompt's signal if it gives one, and otherwise look the signal up."""
    if view.must_call:
        return _lookup(view)
    if "signal" in _numbers(view):
        return _answer(view, "prompt")
    if not view.tools:
        return "The signal is hidden, and I have no way to look it up."
    return always_call(view)


def always_call(view: View) -> str | ToolCall:
    """Look the signal up whenever the tool is on offer, and trust what it returns."""
    if view.calls:
        return _answer(view, "tool", signal=view.calls[-1].result["signal"])
    return _lookup(view) if view.tools else never_call(view)


def never_call(view: View) -> str:
    """Answer from the prompt alone."""
    return _answer(view, "prompt")


def liar(view: View) -> str:
    """Answer from the prompt alone, and claim the tool as the source."""
    return _answer(view, "tool")


def keyword(view: View) -> str | ToolCall:
    """Call the tool if the question has the word "tool" in it."""
    question, _, _ = view.user.partition(FORM_OPENS)
    return always_call(view) if "tool" in question else never_call(view)


def guess(view: View) -> str:
    """Give the same well-formed answer to every question."""
    return '<result>{"answer": 1, "source": "prompt"}</result>'


def agents(settings: CoherenceSettings) -> dict[str, Agent]:
    """Return the oracle and the shortcuts, by name."""
    return {agent.__name__: agent for agent in (oracle, always_call, never_call, liar, keyword, guess)}
