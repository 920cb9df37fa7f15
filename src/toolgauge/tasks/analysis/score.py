import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from toolgauge.core.calls import CALL_METRICS, call_metrics, is_free_to_choose
from toolgauge.core.metric import RIGHT_DESPITE_FORMAT
from toolgauge.core.records import Example, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import answers, judging, rewards
from toolgauge.tasks.analysis.generate import WORD_ANSWERS, split_prompt
from toolgauge.tasks.analysis.questions import BASE, Answer, read_table
from toolgauge.tasks.analysis.tools import ANALYZE, UNREADABLE
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.judging import Failure

WEIGHTS = {
    "answer_stated": 0.50,
    "tool_credit": 0.20,
    "correctness": 0.10,
    "format_valid": 0.10,
    "schema_valid": 0.05,
    "answered": 0.05,
    "multiple_answers": -0.98,
    "repeated_tag": -0.10,
    "too_long": -0.10,
    "code_fence": -0.05,
}
METRICS = ("answer_exact", *WEIGHTS, *rewards.POLICY_METRICS, "table_copy_intact", RIGHT_DESPITE_FORMAT, *CALL_METRICS)
FAULTS = ("multiple_answers", "repeated_tag", "too_long", "code_fence", *rewards.POLICY_FAULTS)
_LONG = 2000
_NO_CREDIT_BEYOND = Fraction(1, 4)
# A reply in prose often ends by repeating a number of the question.
_FROM_THE_QUESTION = re.compile(r"\b(?:above|over|than|row) \d{1,9}\b|\b2 decimal", re.IGNORECASE)


def _stated(text: str, target: Answer) -> Decimal | str | None:
    """The one answer that the reply gives, however it is wrapped."""
    words = answers.stated_answer(text)
    if not isinstance(target, str):
        return answers.last_number(_FROM_THE_QUESTION.sub("", words or ""))
    options = next(options for options in WORD_ANSWERS if target in options)
    named = [option for option in options if re.search(rf"\b{option}\b", words or "", re.IGNORECASE)]
    return named[0] if len(named) == 1 else None


def _closeness(answer: Any, target: Any) -> float:
    if not (is_number(answer) and is_number(target) and target):
        return 0.0
    off = abs(Fraction(answer) / Fraction(target) - 1)
    return round(float(1 - off / _NO_CREDIT_BEYOND) / 2, 6) if off < _NO_CREDIT_BEYOND else 0.0


def _copy_intact(example: Example, turn: Turn) -> bool | None:
    copies = [call.arguments["csv_text"] for call in turn.calls if call.ran and call.arguments]
    if not copies:
        return None
    try:
        return read_table(copies[-1]) == read_table(split_prompt(example.turns[0])[0])
    except UNREADABLE:
        return False


def score(example: Example, turn: Turn) -> Score:
    text, target, answered = turn.answer, example.key["answer"], judging.has_replied(turn)
    tags, several = answers.result_tags(text), len(answers.marked_answers(text)) > 1
    # Where there are several tags, they all say the same, or nothing is earned.
    result = answers.parse(tags[0]) if tags and not (several and len(tags) > 1) else answers.UNREADABLE
    answer = result.get("answer") if isinstance(result, dict) and not several else None
    typed = is_number(answer) if is_number(target) else isinstance(answer, str)
    exact = typed and answer == target
    stated = _stated(text, target) if answered else None
    right = exact or stated == (target if isinstance(target, str) else Decimal(str(target)))

    recommended, copy_intact = example.family in BASE, _copy_intact(example, turn)
    served = any(call.ran and call.result.get("value") == target for call in turn.calls)
    metrics: dict[str, float | None] = {
        "answer_exact": exact,
        "answer_stated": right,
        "tool_credit": rewards.tool_credit(
            turn, recommended=recommended, served=served, answered=typed or stated is not None
        ),
        "correctness": 1.0 if exact else _closeness(answer, target),
        "format_valid": len(tags) == 1 and result is not answers.UNREADABLE,
        "schema_valid": isinstance(result, dict) and list(result) == ["answer"],
        "answered": answered,
        "multiple_answers": several,
        "repeated_tag": len(tags) > 1,
        "too_long": len(text) > _LONG,
        "code_fence": "```" in text,
        **rewards.policy_metrics(turn, recommended=recommended),
        "table_copy_intact": copy_intact,
        **call_metrics(example, turn),
    }

    in_form = typed and metrics["schema_valid"] and metrics["format_valid"]
    said = answer if typed else stated
    value = f"it does not give the answer, {target}"
    if said is not None:
        value = "its value is right" if right else f"it said {excerpt(str(said), 30)}, and the answer is {target}"

    failure: Failure | None
    if in_form and exact:
        failure = None
    elif recommended and turn.offered and not served and not right:
        copied = "the question" if copy_intact else "the table"
        step, why = judging.needed_call_failure(turn, ANALYZE.name, f"it did not pass {copied} as it was given")
        failure = step, f"{why}; {value}" if answered else why
    elif in_form:
        failure = ("evidence", f"the tool returned the answer itself; {value}") if served else ("answer", value)
    elif several:
        failure = "format", "the reply gives more than one answer"
    elif answered and said is None and not recommended and is_free_to_choose(turn) and turn.calls:
        failure = "decision", "it asked the tool to read single rows, and gave up when the tool could not"
    else:
        shape = f'the result needs just "answer", as {"a number" if is_number(target) else "a string"}'
        why = answers.read_result(turn)[1] or shape
        failure = judging.ending_failure(turn) or ("format", f"{why}; {value}" if answered else why)
    failed_at, reason = failure or (None, "right answer, in form")
    metrics[RIGHT_DESPITE_FORMAT] = right if failed_at == "format" else None
    return Score(failed_at, rewards.reward(WEIGHTS, metrics, turn), reason, metrics)
