"""Stop before the model is asked if not even a task's oracle can pass it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import BoundTask, grade
from toolgauge.core.records import SCORED, ToolMode
from toolgauge.core.toolbox import ToolKind
from toolgauge.errors import InputError

# A few examples are tried first, and more only if most of those fail.
_FIRST_LOOK = 6
_SECOND_LOOK = 60


def _causes(bound: BoundTask, seed: int, mode: ToolMode, count: int) -> Iterator[str | None]:
    """Yield why the oracle fails each turn of the first examples, or None where it passes."""
    for index in range(min(count, bound.size)):
        example = bound.example(seed, index)
        if example.is_control(mode) or not example.judged:
            continue
        for turn in play(bound, example, mode, "oracle").turns:
            if turn.status not in SCORED:
                continue
            score = grade(bound, example, turn)
            if score.failed_at in (None, "routing"):  # which measures the router, and not the model
                yield None
            elif turn.status == "turn_limit":
                setting = f"task.{bound.name}.max_tool_turns"
                yield f"It needs more than {bound.settings.max_tool_turns} rounds of calls. Raise {setting}."
            else:
                yield f"It fails at the {score.failed_at} step: {score.reason}. Mend the task's oracle or its scorer."


def _commonest_cause(bound: BoundTask, seed: int, mode: ToolMode, count: int) -> str | None:
    """Return why the oracle fails most often, or None unless it fails most turns."""
    causes = list(_causes(bound, seed, mode, count))
    failures = Counter(filter(None, causes))
    return failures.most_common(1)[0][0] if 2 * failures.total() > len(causes) else None


def check_oracle(bound: BoundTask, seed: int, modes: Sequence[ToolMode]) -> None:
    """Refuse a task whose oracle fails most turns in one of these tool modes."""
    if bound.tool_kind is ToolKind.LIVE:
        return  # each route is rehearsed, which is the same check
    selected = bound.modes(modes)
    # Beside another mode, `none` is there to show what fails without tools.
    for mode in [mode for mode in selected if mode != "none"] or selected:
        if not _commonest_cause(bound, seed, mode, _FIRST_LOOK):
            continue
        if cause := _commonest_cause(bound, seed, mode, _SECOND_LOOK):
            raise InputError(f"The oracle fails most of {bound.name}/{mode}, so no model could pass. {cause}")
