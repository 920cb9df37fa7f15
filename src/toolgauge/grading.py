"""Apply a task's scorer, and hold it to its contract."""

from toolgauge.errors import InputError, located
from toolgauge.plan import Plan
from toolgauge.records import LINKS, Example, Score, Turn


def grade(plan: Plan, example: Example, turn: Turn) -> Score:
    try:
        score = plan.task.score(example, turn)
    except Exception as error:
        raise InputError(
            f"The scorer of task {plan.name} raised {located(error)} on example {example.example_id}. "
            "A scorer must take any reply; mend it and run again."
        ) from error
    if not isinstance(score, Score) or score.failed_at not in (None, *LINKS):
        raise InputError(f"The scorer of task {plan.name} must return a Score, failed at None or one of {LINKS}.")
    for name, value in (("reward", score.reward), *score.metrics.items()):
        if name != "reward" and name not in plan.task.metrics:
            raise InputError(f"Task {plan.name} scores {name}, which is not among its `metrics`. Add it there.")
        if value is not None and not (isinstance(value, int | float) and 0 <= value <= 1):
            raise InputError(f"Task {plan.name} gave {name} the value {value!r}. It must lie in [0, 1].")
    return score
