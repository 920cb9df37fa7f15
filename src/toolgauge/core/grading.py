"""Apply a task's scorer, and hold it to its contract."""

import math

from msgspec.structs import replace

from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import FAILURE_STEPS, Example, Score, Turn
from toolgauge.errors import InputError, located


def grade(bound: BoundTask, example: Example, turn: Turn) -> Score:
    try:
        score = bound.task.score(example, replace(turn, world=example.world) if turn.world is None else turn)
    except Exception as error:
        raise InputError(
            f"The scorer of task {bound.name} raised {located(error)} on example {example.example_id}. "
            "A scorer must accept any reply. Fix it and run again."
        ) from error
    if not isinstance(score, Score) or score.failed_at not in (None, *FAILURE_STEPS):
        raise InputError(
            f"The scorer of task {bound.name} must return a Score whose failed_at is None or one of {FAILURE_STEPS}."
        )
    for name, value in (("reward", score.reward), *score.metrics.items()):
        if name != "reward" and name not in bound.task.metrics:
            raise InputError(f"Task {bound.name} scores {name}, which is not among its `metrics`. Add it there.")
        if value is None or (isinstance(value, int | float) and 0 <= value <= 1):
            continue
        if bound.units.get(name, "share") == "share":
            raise InputError(f"Task {bound.name} gave {name} the value {value!r}. A share must lie in [0, 1].")
        if not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise InputError(f"Task {bound.name} gave {name} the value {value!r}. It must be a number, zero or more.")
    return score
