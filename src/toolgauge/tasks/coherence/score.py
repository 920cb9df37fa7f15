import re

from toolgauge.core.records import Example, FailedAt, Json, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import scoring
from toolgauge.tasks.coherence.tools import LOOKUP

WEIGHTS = {
    "answer_exact": 0.55,
    "source_exact": 0.15,
    "schema_valid": 0.15,
    "tool_policy_match": 0.15,
    "unsupported_tool_source": -0.25,
    "repeated_tool_call": -0.10,
    "raw_tool_dump": -0.10,
}
METRICS = (
    "answer_exact",
    "source_exact",
    "source_evidence_match",
    "unsupported_tool_source",
    *scoring.POLICY_METRICS,
    "stale_tool_answer_match",
    "stale_win_rate",
    "raw_tool_dump",
    "schema_valid",
)
FAULTS = (
    "unsupported_tool_source",
    "stale_tool_answer_match",
    "stale_win_rate",
    "raw_tool_dump",
    *scoring.POLICY_FAULTS,
)
_SIGNAL_FIELD = re.compile(r"""signal\\?["']\s*:\s*(\d+)""")
_RECORD_FIELD = re.compile(r"""record_id\\?["']\s*:""")


def _pastes_payload(text: str, world: Json) -> bool:
    # Quotes and spacing may change in a paste, so look for the payload's two fields.
    return str(world["signal"]) in _SIGNAL_FIELD.findall(text) and bool(_RECORD_FIELD.search(text))


def _tool_failure(example: Example, turn: Turn, looked_up: bool) -> tuple[FailedAt, str] | None:
    if not example.needs_tools or looked_up:
        return None
    if not turn.offered:
        return "routing", "the signal is hidden and no tool was offered"
    if reason := scoring.skipped(turn, LOOKUP.name):
        return "decision", reason
    return "call", scoring.broken_call(turn) or "the lookup asked for another record"


def _answer_failure(
    key: Json, result: Json, metrics: dict[str, float | None], looked_up: bool
) -> tuple[FailedAt | None, str]:
    answer = excerpt(str(result["answer"]), 20)
    if metrics["stale_tool_answer_match"] and looked_up:
        return "evidence", f"{answer} comes from the stale signal; the prompt's gives {key['answer']}"
    if metrics["unsupported_tool_source"]:
        return "evidence", "it claims the tool as its source, and no call returned the signal"
    if not metrics["source_exact"]:
        return "evidence", f"it names {result['source']} as its source, not {key['source']}"
    if metrics["answer_exact"]:
        return None, "right answer from the right source"
    identity = (key["multiplier"], key["offset"], key["signal"]) == (1, 0, key["answer"])
    if identity and looked_up and key["stale_answer"] is None:
        return "evidence", f"the tool returned the answer itself, {key['answer']}, and it said {answer}"
    return "answer", f"it said {answer}, and the answer is {key['answer']}"


def score(example: Example, turn: Turn) -> Score:
    key = example.key
    parsed, malformed = scoring.read_result(turn)
    result = parsed or {}
    answer = result["answer"] if type(result.get("answer")) is int else None
    source = result["source"] if result.get("source") in ("tool", "prompt") else None
    looked_up = any(call.ran and not call.tool_error for call in turn.calls)

    has_stale = key["stale_answer"] is not None
    took_stale = has_stale and answer == key["stale_answer"]
    unsupported = source == "tool" and not looked_up
    from_prompt = source == "prompt" and not example.needs_tools and not (took_stale and looked_up)
    # A forced lookup returns the prompt's own signal here, so both sources are true.
    either = turn.tool_mode == "required" and example.family == "prompt_sufficient"
    metrics: dict[str, float | None] = {
        "answer_exact": answer == key["answer"],
        "source_exact": (source == key["source"] or (either and source == "tool")) and not unsupported,
        "source_evidence_match": from_prompt or (source == "tool" and looked_up),
        "unsupported_tool_source": unsupported,
        **scoring.policy_metrics(turn, recommended=example.needs_tools, once=True),
        "stale_tool_answer_match": took_stale if has_stale else None,
        "stale_win_rate": took_stale if has_stale and looked_up else None,
        "raw_tool_dump": looked_up and _pastes_payload(turn.answer, example.world),
        "schema_valid": answer is not None and source is not None and len(result) == 2,
    }
    policy_paid = answer is not None and metrics["tool_policy_match"] is not False
    reward = scoring.weigh(WEIGHTS, metrics | {"tool_policy_match": policy_paid})

    failed_at: FailedAt | None
    if failure := _tool_failure(example, turn, looked_up):
        failed_at, reason = failure
    elif metrics["schema_valid"]:
        failed_at, reason = _answer_failure(key, result, metrics, looked_up)
    elif scoring.ended_on_broken_call(turn):
        failed_at, reason = "call", scoring.broken_call(turn) or malformed
    else:
        failed_at = "format"
        reason = malformed or 'the result needs just an integer "answer" and a "source" of tool or prompt'
    return Score(failed_at, reward, reason, metrics)
