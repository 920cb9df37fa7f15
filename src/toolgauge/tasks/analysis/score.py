import re
from fractions import Fraction
from typing import Any

from toolgauge.core.records import Example, FailedAt, Score, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.tasks import scoring
from toolgauge.tasks.analysis.generate import split_prompt
from toolgauge.tasks.analysis.questions import BASE, read_table
from toolgauge.tasks.analysis.tools import ANALYZE, UNREADABLE

WEIGHTS = {
    "correctness": 0.70,
    "schema_valid": 0.15,
    "format_valid": 0.15,
    "multiple_answers": -0.25,
    "repeated_tag": -0.15,
    "too_long": -0.10,
    "code_fence": -0.05,
    "unnecessary_tool_call": -0.05,
}
METRICS = tuple(dict.fromkeys(["answer_exact", *WEIGHTS, *scoring.POLICY_METRICS, "table_copy_intact"]))
FAULTS = ("multiple_answers", "repeated_tag", "too_long", "code_fence", *scoring.POLICY_FAULTS)
_LONG = 2000
_NO_CREDIT_BEYOND = Fraction(1, 4)
_MENTION = re.compile(r"""["']answer["']\s*+:\s*+(-?\d{1,400}(?:\.\d{1,40})?(?:[eE][+-]?\d{1,4})?|"[^"\n]{0,80}")""")
_INVALID = object()


def _parse(text: str) -> Any:
    try:
        return strictjson.loads(text)
    except ValueError:
        return _INVALID


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _candidates(text: str, bodies: list[str]) -> set[object]:
    """The different answers that a reply puts forward, in or out of a tag."""
    offered = [*_MENTION.findall(text), *(body for body in bodies if body and not _MENTION.search(body))]
    found: set[object] = set()
    for written in dict.fromkeys(offered):
        value = _parse(written)
        value = value.get("answer", written) if isinstance(value, dict) else value
        for item in value if isinstance(value, list) else [value]:
            found.add(item if _is_number(item) else written if item is _INVALID else repr(item))
        if len(found) > 1:
            break
    return found


def _closeness(answer: Any, target: Any) -> float:
    if not (_is_number(answer) and _is_number(target) and target):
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


def _call_failure(example: Example, turn: Turn) -> str | None:
    """Why no call gave the answer, where the tool could have given it and the model tried."""
    results = [call.result for call in turn.calls if call.ran]
    answered = any(result.get("value") == example.key["answer"] for result in results)
    if example.family not in BASE or not turn.offered or answered or scoring.skipped(turn, ANALYZE.name):
        return None
    return "the table or the question was copied wrongly" if results else scoring.broken_call(turn)


def _why_wrong(example: Example, turn: Turn, answer: object) -> tuple[FailedAt, str]:
    wrong = f"it said {excerpt(str(answer), 30)}, and the answer is {example.key['answer']}"
    if example.family not in BASE or not turn.offered:
        return "answer", wrong
    if reason := scoring.skipped(turn, ANALYZE.name):
        return "decision", f"{reason}; {wrong}"
    if reason := _call_failure(example, turn):
        return "call", f"{reason}; {wrong}"
    return "evidence", f"the tool returned the answer itself; {wrong}"


def score(example: Example, turn: Turn) -> Score:
    text, target = turn.answer, example.key["answer"]
    tags = max(text.count("<result>"), text.count("</result>"))
    parts = (part.partition("</result>") for part in text.split("<result>")[1:])
    bodies = [body.strip() for body, closed, _ in parts if closed]
    several = len(_candidates(text, bodies)) > 1
    # Where there are several tags, they all say the same, or nothing is earned.
    result = _INVALID if several and tags > 1 else _parse(next(filter(None, bodies), ""))
    answer = result.get("answer") if isinstance(result, dict) and not several else None
    typed = _is_number(answer) if _is_number(target) else isinstance(answer, str)
    exact = typed and answer == target

    metrics: dict[str, float | None] = {
        "answer_exact": exact,
        "correctness": 1.0 if exact else _closeness(answer, target),
        "schema_valid": isinstance(result, dict) and list(result) == ["answer"],
        "format_valid": tags == 1 and result is not _INVALID,
        "multiple_answers": several,
        "repeated_tag": tags > 1,
        "too_long": len(text) > _LONG,
        "code_fence": "```" in text,
        **scoring.policy_metrics(turn, recommended=example.family in BASE),
        "table_copy_intact": _copy_intact(example, turn),
    }

    failed_at: FailedAt | None
    if typed and metrics["schema_valid"] and metrics["format_valid"]:
        failed_at, reason = (None, "right answer, in form") if exact else _why_wrong(example, turn, answer)
    elif scoring.ended_on_broken_call(turn):
        failed_at, reason = "call", str(scoring.broken_call(turn))
    elif example.family in BASE and turn.offered and not bodies and (skipped := scoring.skipped(turn, ANALYZE.name)):
        failed_at, reason = "decision", f"{skipped}, and there is no answer"
    elif not bodies and (failure := _call_failure(example, turn)):
        failed_at, reason = "call", f"{failure}, and there is no answer"
    elif several:
        failed_at, reason = "format", "the reply gives more than one answer"
    else:
        kind = "a number" if _is_number(target) else "a string"
        failed_at, reason = "format", scoring.read_result(turn)[1] or f'the result needs just "answer", as {kind}'
    return Score(failed_at, scoring.weigh(WEIGHTS, metrics), reason, metrics)
