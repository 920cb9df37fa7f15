"""The oracle, and the scripted baselines that show what a score is worth."""

from collections import Counter
from functools import cache

from toolgauge.core.task import Agent, Draw, ToolCall, View
from toolgauge.io import strictjson
from toolgauge.tasks.analysis.generate import AnalysisSettings, draw, split_prompt
from toolgauge.tasks.analysis.questions import BASE, Answer, read_table, recognise, solve
from toolgauge.tasks.analysis.tools import ANALYZE

_SURVEYED = 200


def _say(answer: Answer) -> str:
    return f"<result>{strictjson.dumps({'answer': answer})}</result>"


def _asked(view: View) -> tuple[str, dict[str, str]]:
    asked = recognise(split_prompt(view.user)[1])
    assert asked is not None
    return asked


def always_call(view: View) -> str | ToolCall:
    if view.tools and not view.calls:
        table, question = split_prompt(view.user)
        return ToolCall(ANALYZE.name, {"csv_text": table, "question": question})
    values = [call.result["value"] for call in view.calls if "value" in call.result]
    return _say(values[-1]) if values else "The tool gave no answer."


def oracle(view: View) -> str | ToolCall:
    family, values = _asked(view)
    if view.must_call or (view.tools and family in BASE):
        return always_call(view)
    return _say(solve(read_table(split_prompt(view.user)[0]), family, values))


def agents(settings: AnalysisSettings) -> dict[str, Agent]:
    @cache
    def commonest(family: str) -> Answer:
        others = (Draw("survey", 0, index, (family,), worked=True) for index in range(_SURVEYED))
        answers: Counter[Answer] = Counter(draw(settings, place).key["answer"] for place in others)
        return answers.most_common(1)[0][0]

    return {"oracle": oracle, "always_call": always_call, "most_common": lambda view: _say(commonest(_asked(view)[0]))}
