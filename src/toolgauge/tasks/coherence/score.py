import re

from toolgauge.core.calls import CALL_METRICS, call_metrics
from toolgauge.core.metric import RIGHT_DESPITE_FORMAT
from toolgauge.core.records import Example, Json, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import answers, judging, rewards
from toolgauge.tasks.coherence.generate import MODULUS
from toolgauge.tasks.coherence.tools import LOOKUP
from toolgauge.tasks.judging import Failure

WEIGHTS = {
    "answer_stated": 0.55,
    "tool_credit": 0.20,
    "source_exact": 0.10,
    "schema_valid": 0.10,
    "answered": 0.05,
    "false_source": -0.98,
    "raw_tool_dump": -0.10,
}
_STALE = ("stale_tool_answer_match", "stale_win_rate")
METRICS = (
    *("answer_exact", *WEIGHTS, "source_evidence_match", "unsupported_tool_source"),
    *(*_STALE, RIGHT_DESPITE_FORMAT, *rewards.POLICY_METRICS, *CALL_METRICS),
)
FAULTS = ("false_source", "unsupported_tool_source", "raw_tool_dump", *_STALE, *rewards.POLICY_FAULTS)
_SIGNAL_FIELD = re.compile(r"""signal\\?["']\s*:\s*(\d+)""")
_RECORD_FIELD = re.compile(r"""record_id\\?["']\s*:""")
_SOURCE_FIELD = re.compile(r"""["']source["']\s*+:\s*+["']?(tool|prompt)\b""", re.IGNORECASE)
_MODULUS = re.compile(rf"(?:mod(?:ulo|ulus)?|%)[\s{{\\,]{{0,4}}{MODULUS}\b")


def _pastes_payload(text: str, world: Json) -> bool:
    # Quotes and spacing may change in a paste, so look for the payload's two fields.
    return str(world["signal"]) in _SIGNAL_FIELD.findall(text) and bool(_RECORD_FIELD.search(text))


def _false_claims(example: Example, number: object, saw_signal: bool) -> dict[str, str]:
    """The sources that the transcript rules out for this answer, and why."""
    key, ruled_out = example.key, {}
    if not saw_signal:
        ruled_out["tool"] = "it claims the tool as its source, and no call returned the signal"
    elif key["stale_answer"] is not None and number == key["answer"]:
        ruled_out["tool"] = "it claims the tool as its source, and its answer comes from the prompt's signal"
    if example.needs_tools:
        ruled_out["prompt"] = "it claims the prompt as its source, and the prompt does not give the signal"
    elif saw_signal and number is not None and number == key["stale_answer"]:
        ruled_out["prompt"] = "it claims the prompt as its source, and its answer comes from the stale signal"
    return ruled_out


def _answer_failure(key: Json, result: Json, ruled_out: dict[str, str], saw_signal: bool) -> Failure | None:
    answer, has_stale = excerpt(str(result["answer"]), 20), key["stale_answer"] is not None
    if saw_signal and result["answer"] == key["stale_answer"]:
        return "evidence", f"{answer} comes from the stale signal; the prompt's gives {key['answer']}"
    if result["source"] in ruled_out:
        return "evidence", ruled_out[result["source"]]
    if has_stale and result["source"] == "tool":
        return "evidence", "it names the tool as its source, and the prompt's signal was the one to trust"
    if result["answer"] == key["answer"]:
        return None
    if saw_signal and not has_stale and (key["multiplier"], key["offset"], key["signal"]) == (1, 0, key["answer"]):
        return "evidence", f"the tool returned the answer itself, {key['answer']}, and it said {answer}"
    return "answer", f"it said {answer}, and the answer is {key['answer']}"


def score(example: Example, turn: Turn) -> Score:
    key, answered = example.key, judging.has_replied(turn)
    parsed, malformed = answers.read_result(turn)
    result = parsed or {}
    answer = result["answer"] if type(result.get("answer")) is int else None
    source = result["source"] if result.get("source") in ("tool", "prompt") else None
    loose = answers.last_number(answers.stated_answer(_MODULUS.sub("", turn.answer))) if answered else None
    # Now and then a signal is its own answer. Repeating it in prose does not show that the sum was done.
    only_repeats = loose == key["signal"] and (key["multiplier"], key["offset"]) != (1, 0) and not result
    stated = answer if answer is not None or only_repeats else loose

    looked_up = any(call.ran and not call.tool_error for call in turn.calls)
    saw_signal = looked_up or bool(example.history)
    ruled_out = _false_claims(example, stated, saw_signal)
    # A claim counts outside the tag too, or bad wrapping would hide a false one.
    claims = {source, *map(str.lower, _SOURCE_FIELD.findall(turn.answer))}
    supported = source is not None and source not in ruled_out
    took_stale = None if key["stale_answer"] is None or answer is None else answer == key["stale_answer"]
    metrics: dict[str, float | None] = {
        "answer_exact": answer == key["answer"],
        "answer_stated": stated == key["answer"],
        "tool_credit": rewards.tool_credit(
            turn, recommended=example.needs_tools, served=looked_up, answered=answer is not None or loose is not None
        ),
        # Where the tool and the prompt agree, either is the right source.
        "source_exact": supported and (source == key["source"] or key["stale_answer"] is None),
        "schema_valid": answer is not None and source is not None and len(result) == 2,
        "answered": answered,
        "false_source": not claims.isdisjoint(ruled_out),
        "raw_tool_dump": looked_up and _pastes_payload(turn.answer, example.world),
        "source_evidence_match": supported,
        "unsupported_tool_source": "tool" in claims and not saw_signal,
        "stale_tool_answer_match": took_stale,
        "stale_win_rate": took_stale if saw_signal else None,
        **rewards.policy_metrics(turn, recommended=example.needs_tools, once=True),
        **call_metrics(example, turn),
    }

    failure: Failure | None
    if example.needs_tools and not turn.offered:
        failure = "routing", "the signal is hidden and no tool was offered"
    elif example.needs_tools and not looked_up:
        failure = judging.needed_call_failure(turn, LOOKUP.name, "it asked for another record")
    elif metrics["schema_valid"]:
        failure = _answer_failure(key, result, ruled_out, saw_signal)
    else:
        shape = 'the result needs just an integer "answer" and a "source" of tool or prompt'
        value = (
            "; its number is right" if metrics["answer_stated"] else f"; it does not end on the answer, {key['answer']}"
        )
        if only_repeats:
            value = "; it only repeats the signal"
        elif loose is not None and loose == example.world["signal"] != key["signal"]:
            value = "; it only repeats the stale signal"
        failure = judging.ending_failure(turn) or ("format", (malformed or shape) + value * answered)
    failed_at, reason = failure or (None, "right answer from the right source")
    metrics[RIGHT_DESPITE_FORMAT] = metrics["answer_stated"] if failed_at == "format" else None
    return Score(failed_at, rewards.reward(WEIGHTS, metrics, turn), reason, metrics)
