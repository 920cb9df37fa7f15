"""Metrics of how a turn used its tools, whatever its final answer was."""

from toolgauge.core.records import Example, Step, Turn

RIGHT_DECISION = "right_decision"
VALID_CALLS = "valid_calls"
CALL_ATTEMPTS = "call_attempts"
CALL_METRICS = (RIGHT_DECISION, VALID_CALLS, CALL_ATTEMPTS)
# A task that knows which tools write reports this metric.
UNASKED_WRITE = "unasked_write"
# A task that forbids some calls reports this metric. A new forbidden call always fails the gate.
FORBIDDEN_CALL = "forbidden_call"


def whole_replies(turn: Turn) -> tuple[Step, ...]:
    """Return the turn's replies, without a last one that a limit stopped.

    The calls of such a reply were never checked, so it does not show whether they were valid.
    """
    # A truncated turn with an error filled the context on the next request, so its last reply is complete.
    hit_token_limit = turn.status == "truncated" and turn.error is None
    if hit_token_limit or turn.status == "turn_limit":
        return turn.steps[:-1]
    return turn.steps


def count_calls(turn: Turn) -> tuple[int, int]:
    """Return the number of valid calls, and the number of attempts that could be judged."""
    valid = 0
    attempts = 0
    for reply in whole_replies(turn):
        attempts += len(reply.calls) + reply.unparsed
        for call in reply.calls:
            if call.ran:
                valid += 1
    if turn.status == "unparsable" and turn.offered:
        attempts += 1  # The server could not parse the model's call, and so returned no reply.
    return valid, attempts


def is_free_to_choose(turn: Turn) -> bool:
    """Whether the tool mode leaves it to the model to call a tool or not."""
    return turn.tool_mode in ("auto", "prompted")


def _right_decision(example: Example, turn: Turn) -> bool | None:
    """Whether the model was right to try a call, or right not to. None if that cannot be judged."""
    if example.tool_policy is None or not is_free_to_choose(turn):
        return None
    should_call = example.tool_policy == "recommended" and bool(turn.offered)
    if turn.attempts:
        return should_call
    if turn.status != "completed":
        return None  # The reply was cut off before the model had decided.
    has_answered = bool(turn.answer.strip())  # An empty reply earns no credit for making no call.
    return has_answered and not should_call


def call_metrics(example: Example, turn: Turn) -> dict[str, float | None]:
    """Return the turn's value for each of `CALL_METRICS`, or None for one that does not apply."""
    valid, attempts = count_calls(turn)
    return {
        RIGHT_DECISION: _right_decision(example, turn),
        VALID_CALLS: valid / attempts if attempts else None,
        CALL_ATTEMPTS: attempts,
    }
