"""How a turn used its tools, whatever its final answer was."""

from toolgauge.core.records import Example, Step, Turn

RIGHT_DECISION, VALID_CALLS, CALL_ATTEMPTS = CALL_METRICS = ("right_decision", "valid_calls", "call_attempts")
UNASKED_WRITE = "unasked_write"  # of a task that knows which tools write
FORBIDDEN_CALL = "forbidden_call"  # of a task that forbids some calls. A new one always fails the gate


def whole_replies(turn: Turn) -> tuple[Step, ...]:
    """The replies whose calls were checked. One that a limit stopped says nothing of whether its calls were valid."""
    # A truncated turn that has an error filled the context, and so its last reply was whole.
    stopped = turn.status == "turn_limit" or (turn.status == "truncated" and turn.error is None)
    return turn.steps[:-1] if stopped else turn.steps


def count_calls(turn: Turn) -> tuple[int, int]:
    """The valid calls, and the attempts that could be judged."""
    steps = whole_replies(turn)
    refused = turn.status == "unparsable" and bool(turn.offered)
    attempts = sum(len(step.calls) + step.unparsed for step in steps) + refused
    return sum(call.ran for step in steps for call in step.calls), attempts


def is_free_to_choose(turn: Turn) -> bool:
    return turn.tool_mode in ("auto", "prompted")


def _right_decision(example: Example, turn: Turn) -> bool | None:
    if example.tool_policy is None or not is_free_to_choose(turn):
        return None
    wanted = example.tool_policy == "recommended" and bool(turn.offered)
    if turn.attempts:
        return wanted
    if turn.status != "completed":
        return None  # it was cut off before it had decided
    return not wanted and bool(turn.answer.strip())  # silence is not restraint


def call_metrics(example: Example, turn: Turn) -> dict[str, float | None]:
    valid, attempts = count_calls(turn)
    return {
        RIGHT_DECISION: _right_decision(example, turn),
        VALID_CALLS: valid / attempts if attempts else None,
        CALL_ATTEMPTS: attempts,
    }
