"""Judge a turn by its number, by the source that it names, and by whether the transcript supports that source."""

import re
from dataclasses import dataclass
from decimal import Decimal

from toolgauge.core.calls import CALL_METRICS, call_metrics
from toolgauge.core.metric import RIGHT_DESPITE_FORMAT
from toolgauge.core.records import Example, Json, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import answers, judging, rewards
from toolgauge.tasks.coherence.generate import MODULUS
from toolgauge.tasks.coherence.tools import LOOKUP
from toolgauge.tasks.judging import TurnFailure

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
    "answer_exact",
    *WEIGHTS,
    "source_evidence_match",
    "unsupported_tool_source",
    *_STALE,
    RIGHT_DESPITE_FORMAT,
    *rewards.POLICY_METRICS,
    *CALL_METRICS,
)
FAULTS = ("false_source", "unsupported_tool_source", "raw_tool_dump", *_STALE, *rewards.POLICY_FAULTS)
_SIGNAL_FIELD = re.compile(r"""signal\\?["']\s*:\s*(\d+)""")
_RECORD_FIELD = re.compile(r"""record_id\\?["']\s*:""")
_SOURCE_FIELD = re.compile(r"""["']source["']\s*+:\s*+["']?(tool|prompt)\b""", re.IGNORECASE)
_MODULUS = re.compile(rf"(?:mod(?:ulo|ulus)?|%)[\s{{\\,]{{0,4}}{MODULUS}\b")


@dataclass(frozen=True)
class _FinalReply:
    """What the last reply of a turn says."""

    has_words: bool
    tag_problem: str  # why it has no <result> tag with a JSON object, or "" if it has one
    tagged_answer: int | None
    tagged_source: str | None
    fits_schema: bool  # the tag has a valid answer, a valid source, and nothing else
    last_number: Decimal | None  # in what it marked as its answer, or else in all of its text
    only_repeats_signal: bool
    claimed_sources: set[str]

    @property
    def stated_answer(self) -> int | Decimal | None:
        """The number that it gives as its answer, in a tag or in prose."""
        if self.tagged_answer is not None:
            return self.tagged_answer
        return None if self.only_repeats_signal else self.last_number


def _is_identity(key: Json) -> bool:
    """Whether the sum neither multiplies nor adds."""
    return (key["multiplier"], key["offset"]) == (1, 0)


def _read_final_reply(key: Json, turn: Turn) -> _FinalReply:
    has_words = judging.has_replied(turn)
    parsed, tag_problem = answers.read_result(turn)
    result = parsed or {}
    answer = result["answer"] if type(result.get("answer")) is int else None
    source = result["source"] if result.get("source") in ("tool", "prompt") else None

    last_number = None
    if has_words:
        without_modulus = _MODULUS.sub("", turn.answer)
        last_number = answers.last_number(answers.stated_answer(without_modulus))

    # A claim counts outside the tag too, or bad wrapping would hide a false one.
    claimed_sources = {claim.lower() for claim in _SOURCE_FIELD.findall(turn.answer)}
    if source is not None:
        claimed_sources.add(source)
    return _FinalReply(
        has_words=has_words,
        tag_problem=tag_problem,
        tagged_answer=answer,
        tagged_source=source,
        fits_schema=answer is not None and source is not None and len(result) == 2,
        last_number=last_number,
        # Now and then a signal is its own answer. Repeating it in prose does not show that the sum was done.
        only_repeats_signal=not result and last_number == key["signal"] and not _is_identity(key),
        claimed_sources=claimed_sources,
    )


def _has_looked_up(turn: Turn) -> bool:
    """Whether a call of this turn returned the record's signal."""
    return any(call.ran and not call.tool_error for call in turn.calls)


def _has_seen_stored_signal(example: Example, turn: Turn) -> bool:
    """Whether the model saw the tool's signal, from a call of its own or in the example's history."""
    return _has_looked_up(turn) or bool(example.history)


def _pastes_payload(text: str, world: Json) -> bool:
    """Whether the text holds the tool's raw result.

    Quotes and spacing may change in a paste, so this looks for the result's two fields.
    """
    return str(world["signal"]) in _SIGNAL_FIELD.findall(text) and bool(_RECORD_FIELD.search(text))


def _ruled_out_sources(example: Example, answer: int | Decimal | None, saw_signal: bool) -> dict[str, str]:
    """Return the sources that the transcript rules out for this answer, each with the reason."""
    key = example.key
    ruled_out = {}
    if not saw_signal:
        ruled_out["tool"] = "it claims the tool as its source, and no call returned the signal"
    elif key["stale_answer"] is not None and answer == key["answer"]:
        ruled_out["tool"] = "it claims the tool as its source, and its answer comes from the prompt's signal"
    if example.needs_tools:
        ruled_out["prompt"] = "it claims the prompt as its source, and the prompt does not give the signal"
    elif saw_signal and answer is not None and answer == key["stale_answer"]:
        ruled_out["prompt"] = "it claims the prompt as its source, and its answer comes from the stale signal"
    return ruled_out


def _answer_failure(example: Example, turn: Turn, reply: _FinalReply) -> TurnFailure | None:
    """Return what is wrong with the answer or the source in a well-formed tag, or None if both are right."""
    key = example.key
    saw_signal = _has_seen_stored_signal(example, turn)
    ruled_out = _ruled_out_sources(example, reply.stated_answer, saw_signal)
    is_stale = key["stale_answer"] is not None
    shown = excerpt(str(reply.tagged_answer), 20)
    if saw_signal and reply.tagged_answer == key["stale_answer"]:
        return TurnFailure("evidence", f"{shown} comes from the stale signal; the prompt's gives {key['answer']}")
    if reply.tagged_source in ruled_out:
        return TurnFailure("evidence", ruled_out[reply.tagged_source])
    if is_stale and reply.tagged_source == "tool":
        return TurnFailure("evidence", "it names the tool as its source, and the prompt's signal was the one to trust")
    if reply.tagged_answer == key["answer"]:
        return None
    signal_is_the_answer = _is_identity(key) and key["signal"] == key["answer"]
    if saw_signal and not is_stale and signal_is_the_answer:
        return TurnFailure("evidence", f"the tool returned the answer itself, {key['answer']}, and it said {shown}")
    return TurnFailure("answer", f"it said {shown}, and the answer is {key['answer']}")


def _remark_on_the_number(example: Example, reply: _FinalReply) -> str:
    """Say whether a badly formed reply has the right number all the same."""
    key = example.key
    stored_signal = example.world["signal"]
    if reply.only_repeats_signal:
        return "it only repeats the signal"
    if stored_signal != key["signal"] and reply.last_number == stored_signal:
        return "it only repeats the stale signal"
    if reply.stated_answer == key["answer"]:
        return "its number is right"
    return f"it does not end on the answer, {key['answer']}"


def _failure(example: Example, turn: Turn, reply: _FinalReply) -> TurnFailure | None:
    """Return the first step at which the turn failed, or None for a success."""
    if example.needs_tools and not turn.offered:
        return TurnFailure("routing", "the signal is hidden and no tool was offered")
    if example.needs_tools and not _has_looked_up(turn):
        return judging.needed_call_failure(turn, LOOKUP.name, "it asked for another record")
    if reply.fits_schema:
        return _answer_failure(example, turn, reply)
    if ending := judging.ending_failure(turn):
        return ending
    reason = reply.tag_problem or 'the result needs just an integer "answer" and a "source" of tool or prompt'
    if reply.has_words:
        reason += f"; {_remark_on_the_number(example, reply)}"
    return TurnFailure("format", reason)


def _metrics(example: Example, turn: Turn, reply: _FinalReply) -> dict[str, float | None]:
    key = example.key
    looked_up = _has_looked_up(turn)
    saw_signal = _has_seen_stored_signal(example, turn)
    ruled_out = _ruled_out_sources(example, reply.stated_answer, saw_signal)
    is_stale = key["stale_answer"] is not None
    source_is_supported = reply.tagged_source is not None and reply.tagged_source not in ruled_out
    # Where the tool and the prompt agree, either is the right source.
    source_is_right = reply.tagged_source == key["source"] or not is_stale
    gives_a_number = reply.tagged_answer is not None or reply.last_number is not None
    took_stale = None
    if is_stale and reply.tagged_answer is not None:
        took_stale = reply.tagged_answer == key["stale_answer"]
    return {
        "answer_exact": reply.tagged_answer == key["answer"],
        "answer_stated": reply.stated_answer == key["answer"],
        "tool_credit": rewards.tool_credit(
            turn, recommended=example.needs_tools, served=looked_up, answered=gives_a_number
        ),
        "source_exact": source_is_supported and source_is_right,
        "schema_valid": reply.fits_schema,
        "answered": reply.has_words,
        "false_source": any(source in ruled_out for source in reply.claimed_sources),
        "raw_tool_dump": looked_up and _pastes_payload(turn.answer, example.world),
        "source_evidence_match": source_is_supported,
        "unsupported_tool_source": "tool" in reply.claimed_sources and not saw_signal,
        "stale_tool_answer_match": took_stale,
        "stale_win_rate": took_stale if saw_signal else None,
        **rewards.policy_metrics(turn, recommended=example.needs_tools, once=True),
        **call_metrics(example, turn),
    }


def score(example: Example, turn: Turn) -> Score:
    """Score a turn. It succeeds if its one <result> tag has the right answer and the right source."""
    reply = _read_final_reply(example.key, turn)
    metrics = _metrics(example, turn, reply)
    failed_at, reason = _failure(example, turn, reply) or (None, "right answer from the right source")
    metrics[RIGHT_DESPITE_FORMAT] = metrics["answer_stated"] if failed_at == "format" else None
    return Score(failed_at, rewards.reward(WEIGHTS, metrics, turn), reason, metrics)
