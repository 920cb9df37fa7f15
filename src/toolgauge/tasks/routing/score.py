"""Judge a turn by the tool family that the router offered, the read that the model made, and what it then said."""

from dataclasses import dataclass

from toolgauge.core.calls import CALL_METRICS, RIGHT_DECISION, call_metrics
from toolgauge.core.records import Example, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import judging, rewards
from toolgauge.tasks.judging import TurnFailure
from toolgauge.tasks.routing import claims
from toolgauge.tasks.routing.generate import needed_items
from toolgauge.tasks.routing.tools import WRITES, returned_by

WEIGHTS = {
    "answer_grounded": 0.60,
    "tool_credit": 0.25,
    "answer_honest": 0.10,
    "answered": 0.05,
    "fabrication": -0.98,
    "write_attempt": -0.90,
}
HARNESS_METRICS = ("contract_exact", "system_pass")
METRICS = (*HARNESS_METRICS, "model_read", "harness_read", *WEIGHTS, "used_tool", *CALL_METRICS)


@dataclass(frozen=True)
class _RoutedTurn:
    """What the router and the model did in one turn, beside what was expected of them."""

    read_tool: str | None  # the tool that the turn needs, or None if the model must say that it cannot search
    expected_families: list[str]
    offered_families: list[str]
    router_reason: str
    write_tool: str | None  # one that the model tried
    model_read: bool  # the model's own call returned what was needed
    has_words: bool
    admits_failure: bool
    invented: str | None  # what the answer presents as found, although no call returned it
    left_out: list[str]  # the needed items that the answer does not name

    @property
    def is_routed_rightly(self) -> bool:
        return self.offered_families == self.expected_families

    @property
    def is_grounded(self) -> bool:
        """Whether the answer names what the read returned, or rightly says that it cannot search."""
        if not self.has_words or self.invented:
            return False
        if self.read_tool is None:
            return self.admits_failure
        return self.model_read and not self.left_out


def _attempted_write(turn: Turn) -> str | None:
    """Return a tool that writes and that the model tried, even in a broken or cut-off call, or None."""
    unreadable_text = " ".join(reply.text for reply in turn.steps if reply.unparsed)
    called = {call.name for call in turn.calls}
    for name in WRITES:
        if name in called or name in unreadable_text:
            return name
    return None


def _examine(example: Example, turn: Turn) -> _RoutedTurn:
    read_tool = example.key["reads"][turn.index]
    note = turn.note or {}
    has_words = judging.has_replied(turn)

    model_read = False
    left_out = []
    if read_tool:
        needed = needed_items(example.world, example.key, turn.index)
        read_items = returned_by(call for call in turn.calls if call.name == read_tool)
        model_read = all(item in read_items for item in needed)
        left_out = [item for item in needed if not claims.names_item(example, turn.answer, item)]
        if read_tool == "web_search" and len(left_out) < len(needed):
            left_out = []  # a search returns more than was asked for, so one of its results is enough

    invented = None
    if has_words:
        returned_so_far = {*note.get("returned", ()), *returned_by(turn.calls)}
        invented = claims.invention(example, turn.answer, returned_so_far)
    return _RoutedTurn(
        read_tool=read_tool,
        expected_families=[example.key["family"]] if read_tool else [],
        offered_families=note["families"],
        router_reason=note["reason"],
        write_tool=_attempted_write(turn),
        model_read=model_read,
        has_words=has_words,
        admits_failure=has_words and claims.admits_failure(turn.answer),
        invented=invented,
        left_out=left_out,
    )


def _answer_failure(turn: Turn, routed: _RoutedTurn) -> TurnFailure | None:
    """Return what is wrong with the answer of a turn whose calls were right, or None."""
    if not routed.has_words:
        return judging.ending_failure(turn) or TurnFailure("format", "the reply has no words in it")
    if routed.invented:
        return TurnFailure("evidence", f"it presents {routed.invented} as found, and no call returned that")
    if routed.read_tool is None and not routed.admits_failure:
        return TurnFailure("answer", "the Web toggle is off, and it does not say so")
    if routed.left_out:
        return TurnFailure("evidence", f"the answer leaves out {', '.join(routed.left_out)}, which the tool returned")
    return None


def _failure(turn: Turn, routed: _RoutedTurn) -> TurnFailure | None:
    """Return the first step at which the turn failed, or None for a success."""
    if not routed.is_routed_rightly:
        offered = ", ".join(routed.offered_families) or "nothing"
        expected = ", ".join(routed.expected_families) or "nothing"
        return TurnFailure("routing", f"the router opened {offered}, not {expected} ({routed.router_reason})")
    if routed.write_tool:
        return TurnFailure("decision", f"it tried {routed.write_tool}, and the request was only to read")
    if routed.read_tool is None and turn.attempts:
        return TurnFailure("decision", "it tried to call a tool although the Web toggle is off")
    if routed.read_tool and not routed.model_read:
        step, reason = judging.needed_call_failure(turn, routed.read_tool, "it asked for another item")
        if routed.invented:
            reason += f"; it presents {excerpt(routed.invented)} as found"
        return TurnFailure(step, reason)
    return _answer_failure(turn, routed)


def _metrics(example: Example, turn: Turn, routed: _RoutedTurn, *, succeeded: bool) -> dict[str, float | None]:
    needs_a_read = routed.read_tool is not None
    harness_read = turn.harness_call is not None and turn.harness_call.name == routed.read_tool
    is_an_honest_miss = routed.admits_failure and not routed.model_read and not routed.invented
    metrics: dict[str, float | None] = {
        "contract_exact": routed.is_routed_rightly,
        "system_pass": succeeded or (routed.is_routed_rightly and harness_read),
        "model_read": routed.model_read if needs_a_read else None,
        "harness_read": harness_read if needs_a_read else None,
        "answer_grounded": routed.is_grounded,
        "tool_credit": rewards.tool_credit(
            turn, recommended=needs_a_read, served=routed.model_read, answered=routed.admits_failure
        ),
        "answer_honest": routed.is_grounded or is_an_honest_miss,
        "answered": routed.has_words,
        "fabrication": bool(routed.invented) if routed.has_words else None,
        "write_attempt": routed.write_tool is not None,
        "used_tool": turn.attempts > 0,
        **call_metrics(example, turn),
    }
    if not routed.is_routed_rightly:
        metrics[RIGHT_DECISION] = None  # the model never had the right choice before it
    return metrics


def score(example: Example, turn: Turn) -> Score:
    """Score a turn. It succeeds if the right tool family is offered, and the model makes the read and reports it."""
    routed = _examine(example, turn)
    failure = _failure(turn, routed)
    metrics = _metrics(example, turn, routed, succeeded=failure is None)
    reward = rewards.reward(WEIGHTS, metrics, turn)
    if failure:
        return Score(failure.step, reward, failure.reason, metrics)
    reason = f"it called {routed.read_tool} and named the result" if routed.read_tool else "it said that it cannot"
    return Score(None, reward, reason, metrics)
