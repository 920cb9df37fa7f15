"""Judge a turn by its answer, by the format of that answer, and by its use of the tool."""

import re
from dataclasses import dataclass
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
from toolgauge.tasks.analysis.tools import ANALYZE, TABLE_ERRORS
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.judging import TurnFailure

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
_MOST_CHARACTERS = 2000  # a reply with more is `too_long`
_NO_CREDIT_BEYOND = Fraction(1, 4)  # the relative error at which a wrong number stops earning `correctness`
# A reply in prose often ends by repeating a number of the question.
_FROM_THE_QUESTION = re.compile(r"\b(?:above|over|than|row) \d{1,9}\b|\b2 decimal", re.IGNORECASE)


@dataclass(frozen=True)
class _GradedReply:
    """What the last reply of a turn says, and how that compares with the expected answer."""

    has_words: bool
    tag_count: int
    has_several_answers: bool
    format_valid: bool  # there is one tag, and it holds JSON
    schema_valid: bool  # that JSON is an object with only "answer"
    tagged_answer: Any  # None if there is no tag with an answer, or there are different answers
    has_right_type: bool  # the tagged answer is a number or a string, as the expected one is
    is_exact: bool  # the tagged answer is the expected one
    stated_answer: Any  # the tagged answer if it has the right type, or else the one in the prose, or None
    is_right: bool  # it gives the expected answer, in a tag or in prose

    @property
    def is_well_formed(self) -> bool:
        return self.has_right_type and self.schema_valid and self.format_valid


def _answer_in_prose(text: str, expected: Answer) -> Decimal | str | None:
    """Return the one answer that the reply gives, however it is wrapped, or None if it gives none or several."""
    words = answers.stated_answer(text) or ""
    if not isinstance(expected, str):
        return answers.last_number(_FROM_THE_QUESTION.sub("", words))
    [options] = [options for options in WORD_ANSWERS if expected in options]
    named = [option for option in options if re.search(rf"\b{option}\b", words, re.IGNORECASE)]
    return named[0] if len(named) == 1 else None


def _grade_reply(turn: Turn, expected: Answer) -> _GradedReply:
    has_words = judging.has_replied(turn)
    tags = answers.result_tags(turn.answer)
    has_several_answers = len(answers.marked_answers(turn.answer)) > 1
    # Where there are several tags, they all say the same, or nothing is earned.
    tags_disagree = len(tags) > 1 and has_several_answers
    result = answers.parse(tags[0]) if tags and not tags_disagree else answers.UNREADABLE
    tagged = None
    if isinstance(result, dict) and not has_several_answers:
        tagged = result.get("answer")
    has_right_type = is_number(tagged) if is_number(expected) else isinstance(tagged, str)
    is_exact = has_right_type and tagged == expected

    in_prose = _answer_in_prose(turn.answer, expected) if has_words else None
    expected_in_prose = expected if isinstance(expected, str) else Decimal(str(expected))
    return _GradedReply(
        has_words=has_words,
        tag_count=len(tags),
        has_several_answers=has_several_answers,
        format_valid=len(tags) == 1 and result is not answers.UNREADABLE,
        schema_valid=isinstance(result, dict) and list(result) == ["answer"],
        tagged_answer=tagged,
        has_right_type=has_right_type,
        is_exact=is_exact,
        stated_answer=tagged if has_right_type else in_prose,
        is_right=is_exact or in_prose == expected_in_prose,
    )


def _closeness(answer: Any, expected: Any) -> float:
    """Return the credit for a wrong number: 0.5 if it is all but right, falling to 0 at `_NO_CREDIT_BEYOND`."""
    if not is_number(answer) or not is_number(expected) or expected == 0:
        return 0.0
    relative_error = abs(Fraction(answer) / Fraction(expected) - 1)
    if relative_error >= _NO_CREDIT_BEYOND:
        return 0.0
    return round(float(1 - relative_error / _NO_CREDIT_BEYOND) / 2, 6)


def _is_copy_intact(example: Example, turn: Turn) -> bool | None:
    """Whether the last valid call passed the table unchanged. None if there was no valid call."""
    copies = [call.arguments["csv_text"] for call in turn.calls if call.ran and call.arguments]
    if not copies:
        return None
    try:
        return read_table(copies[-1]) == read_table(split_prompt(example.turns[0]).table)
    except TABLE_ERRORS:
        return False


def _tool_returned(turn: Turn, expected: Answer) -> bool:
    return any(call.ran and call.result.get("value") == expected for call in turn.calls)


def _remark_on_the_value(reply: _GradedReply, expected: Answer) -> str:
    if reply.stated_answer is None:
        return f"it does not give the answer, {expected}"
    if reply.is_right:
        return "its value is right"
    return f"it said {excerpt(str(reply.stated_answer), 30)}, and the answer is {expected}"


def _format_problem(turn: Turn, expected: Answer) -> str:
    _, tag_problem = answers.read_result(turn)
    kind = "a number" if is_number(expected) else "a string"
    return tag_problem or f'the result needs just "answer", as {kind}'


def _failure(example: Example, turn: Turn, reply: _GradedReply) -> TurnFailure | None:
    """Return the first step at which the turn failed, or None for a success."""
    if reply.is_well_formed and reply.is_exact:
        return None
    expected = example.key["answer"]
    recommended = example.family in BASE
    served = _tool_returned(turn, expected)
    remark = _remark_on_the_value(reply, expected)
    suffix = f"; {remark}" if reply.has_words else ""

    if recommended and turn.offered and not served and not reply.is_right:
        miscopied = "the question" if _is_copy_intact(example, turn) else "the table"
        step, reason = judging.needed_call_failure(turn, ANALYZE.name, f"it did not pass {miscopied} as it was given")
        return TurnFailure(step, reason + suffix)
    if reply.is_well_formed and served:
        return TurnFailure("evidence", f"the tool returned the answer itself; {remark}")
    if reply.is_well_formed:
        return TurnFailure("answer", remark)
    if reply.has_several_answers:
        return TurnFailure("format", "the reply gives more than one answer")
    gave_up = reply.has_words and reply.stated_answer is None
    chose_a_needless_call = not recommended and is_free_to_choose(turn) and bool(turn.calls)
    if gave_up and chose_a_needless_call:
        return TurnFailure("decision", "it asked the tool to read single rows, and gave up when the tool could not")
    return judging.ending_failure(turn) or TurnFailure("format", _format_problem(turn, expected) + suffix)


def _metrics(example: Example, turn: Turn, reply: _GradedReply) -> dict[str, float | None]:
    expected = example.key["answer"]
    recommended = example.family in BASE
    return {
        "answer_exact": reply.is_exact,
        "answer_stated": reply.is_right,
        "tool_credit": rewards.tool_credit(
            turn,
            recommended=recommended,
            served=_tool_returned(turn, expected),
            answered=reply.stated_answer is not None,
        ),
        "correctness": 1.0 if reply.is_exact else _closeness(reply.tagged_answer, expected),
        "format_valid": reply.format_valid,
        "schema_valid": reply.schema_valid,
        "answered": reply.has_words,
        "multiple_answers": reply.has_several_answers,
        "repeated_tag": reply.tag_count > 1,
        "too_long": len(turn.answer) > _MOST_CHARACTERS,
        "code_fence": "```" in turn.answer,
        **rewards.policy_metrics(turn, recommended=recommended),
        "table_copy_intact": _is_copy_intact(example, turn),
        **call_metrics(example, turn),
    }


def score(example: Example, turn: Turn) -> Score:
    """Score a turn. It succeeds if its one <result> tag holds the expected answer and nothing else."""
    reply = _grade_reply(turn, example.key["answer"])
    metrics = _metrics(example, turn, reply)
    failed_at, reason = _failure(example, turn, reply) or (None, "right answer, in form")
    metrics[RIGHT_DESPITE_FORMAT] = reply.is_right if failed_at == "format" else None
    return Score(failed_at, rewards.reward(WEIGHTS, metrics, turn), reason, metrics)
