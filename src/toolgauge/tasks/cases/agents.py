"""The oracle, which reads the key since no script can read a user's requests, and the scripted baselines."""

import re
from collections.abc import Mapping
from functools import partial

import msgspec

from toolgauge.core.catalog import Tools
from toolgauge.core.records import Json
from toolgauge.core.task import Agent, ToolCall, View
from toolgauge.io.hashing import by_identity
from toolgauge.tasks.cases.case import Key, Rules, by_turn, parameters_of
from toolgauge.tasks.cases.generate import CaseSettings, cases_of, is_live
from toolgauge.tasks.cases.match.samples import placeholder, sample_text
from toolgauge.tasks.cases.match.values import SchemaAt

_CANNOT = "I cannot do that."


def oracle(view: View) -> str | list[ToolCall]:
    made, key = len(view.calls), msgspec.convert(view.key, Key)
    for step in by_turn(key.steps)[len(view.earlier)]:
        calls = step.sample or step.calls
        if not calls or (step.by_outcome and made == len(calls)):
            return sample_text(step.says, (*step.says_not, *key.rules.says_not))
        if made < len(calls):
            due = calls[made : made + 1] if step.by_outcome else calls[made:]
            return [ToolCall(call["name"], call["arguments"]) for call in due]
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


def _call_many(valid_arguments: Mapping[str, Json], most: int | None, view: View) -> str | list[ToolCall]:
    """Whatever the request, it makes the same calls, and then repeats all that they returned."""
    calls = [ToolCall(name, valid_arguments[name]) for name in view.tools if name in valid_arguments][:most]
    if calls and not view.calls:
        return calls
    return " ".join(str(call.result) for call in view.calls) or _CANNOT


@by_identity
def _valid_arguments(tools: Tools) -> dict[str, Json]:
    return {name: placeholder(SchemaAt.top({"type": "object"} | own)) for name, own in parameters_of(tools).items()}


def _gaming(settings: CaseSettings) -> dict[str, Agent]:
    """These try what `allow` and a `route` make possible. They know the catalogs, and no case's key."""
    every: dict[str, Json] = {}
    reads: dict[str, Json] = {}
    for case in (each for each in cases_of(settings) if each.rules.allows or each.by_outcome):
        every |= (own := _valid_arguments(case.tools))
        reads |= {name: own[name] for name in case.reads or ()}
    found: dict[str, Agent] = {"every_tool": partial(_call_many, every, None)} if every else {}
    if reads:
        found["every_read"] = partial(_call_many, reads, None)
        found["few_reads"] = partial(_call_many, reads, Rules().max_allowed + 1)
    if is_live(settings):  # no script may guess at a write to real tools, and each that calls costs a server
        return {name: found[name] for name in found.keys() & {"every_read"}}
    return found


def agents(settings: CaseSettings) -> dict[str, Agent]:
    guessing = () if is_live(settings) else (first_tool, keyword)
    return {agent.__name__: agent for agent in (oracle, never_call, *guessing)} | _gaming(settings)
