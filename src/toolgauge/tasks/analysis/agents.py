"""The oracle, and the shortcuts that show what a score is worth."""

from collections import Counter
from functools import cache

from toolgauge.core.task import Agent, Draw, ToolCall, View
from toolgauge.io import strictjson
from toolgauge.tasks.analysis.generate import AnalysisSettings, draw, split_prompt
from toolgauge.tasks.analysis.questions import BASE, Answer, RecognisedQuestion, read_table, recognise, solve
from toolgauge.tasks.analysis.tools import ANALYZE

_SURVEYED = 200  # how many examples of a family `most_common` draws to learn its answers


def _final_reply(answer: Answer) -> str:
    return f"<result>{strictjson.dumps({'answer': answer})}</result>"


def _question_in(view: View) -> RecognisedQuestion:
    question = recognise(split_prompt(view.user).question)
    assert question is not None
    return question


def always_call(view: View) -> str | ToolCall:
    """Pass every question to the tool, and repeat what it returns."""
    if view.tools and not view.calls:
        table, question = split_prompt(view.user)
        return ToolCall(ANALYZE.name, {"csv_text": table, "question": question})
    values = [call.result["value"] for call in view.calls if "value" in call.result]
    return _final_reply(values[-1]) if values else "The tool gave no answer."


def oracle(view: View) -> str | ToolCall:
    """Use the tool where it can answer, and otherwise work the answer out from the table."""
    question = _question_in(view)
    if view.must_call or (view.tools and question.family in BASE):
        return always_call(view)
    rows = read_table(split_prompt(view.user).table)
    return _final_reply(solve(rows, question.family, question.values))


def agents(settings: AnalysisSettings) -> dict[str, Agent]:
    """Return the oracle and the shortcuts, by name."""

    @cache
    def commonest_answer(family: str) -> Answer:
        counts: Counter[Answer] = Counter()
        for index in range(_SURVEYED):
            problem = draw(settings, Draw("survey", 0, index, (family,), worked=True))
            counts[problem.key["answer"]] += 1
        [(answer, _)] = counts.most_common(1)
        return answer

    def most_common(view: View) -> str:
        """Give the answer that is most often right in the question's family, without reading the table."""
        return _final_reply(commonest_answer(_question_in(view).family))

    return {"oracle": oracle, "always_call": always_call, "most_common": most_common}
