"""What a reader needs first of a run, and what to try next. `toolgauge show --json` prints these field names."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

import pyarrow.compute as pc
from msgspec import Struct

from toolgauge.core.calls import RIGHT_DECISION, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.metric import LATENCY
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import ALL_FAMILIES
from toolgauge.metrics.leaderboard import Standing
from toolgauge.metrics.score_table import overall_success
from toolgauge.report.render.tables import is_too_wide
from toolgauge.report.run.notes import notes_of
from toolgauge.report.run.overview import ORACLE, Figures, Overview, Shortcut, failure_share, figure_of
from toolgauge.stats.figure import Figure, rounded
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import EPISODES, OUTCOMES

_LONGEST_NAME = 60  # of a case, in a suggested command
Beats = Literal["yes", "no", "unclear"]


class FamilySummary(Struct, frozen=True, kw_only=True):
    """The success rate of one family, and where its turns fail."""

    family: str
    success: Figure
    failed_at: dict[str, float]
    fails_most_at: str | None


class TaskSummary(Struct, frozen=True, kw_only=True):
    """The main figures of one task in one tool mode. A figure that does not apply is None."""

    task: str
    tool_mode: str
    success: Figure | None
    too_few_examples: bool
    errors: int
    right_decisions: Figure | None
    valid_calls: Figure | None
    unasked_writes: Figure | None
    best_baseline: Shortcut | None
    beats_baseline: Beats | None  # whether it beats that shortcut script
    failed_at: dict[str, float]  # the share of turns, for each step at which any failed
    fails_most_at: str | None
    prompt_tokens: float | None  # these three are medians of a turn
    completion_tokens: float | None
    latency_s: float | None
    families: tuple[FamilySummary, ...]  # without the controls


class RunSummary(Struct, frozen=True, kw_only=True):
    """A run's overall success rate, its tasks, its notes, and the command to try next."""

    subject: str
    stopped_early: bool
    success: Figure | None  # over all tasks and tool modes
    tasks: tuple[TaskSummary, ...]
    leaderboards: tuple[Standing, ...]
    notes: tuple[str, ...]
    next_command: str


def is_of_own_tools(view: Overview) -> bool:
    """True if every task of the run reads its tools from a case file, so that the user can act on its failures."""
    return all(task.recorded_results and not task.leaderboard for task in view.metadata.tasks.values())


def _beats(view: Overview, success: Figure | None, shortcut: Shortcut | None) -> Beats | None:
    """Say whether a success rate is above a shortcut's. It is unclear if the confidence interval is not above it."""
    if success is None or shortcut is None:
        return None
    if rounded(success.mean) <= shortcut.success:
        return "no"
    # The oracle would pass any other sample too, so few examples leave no doubt about it.
    if success.low > shortcut.success or view.metadata.agent == ORACLE:
        return "yes"
    return "unclear"


def _failure_shares(figures: Figures) -> dict[str, float]:
    """Return the share of turns that failed at each step, without the steps at which none did."""
    shares = {step: failure_share(figures, step) for step in FAILURE_STEPS}
    return {step: share for step, share in shares.items() if share}


def _commonest(failed_at: dict[str, float]) -> str | None:
    return max(failed_at, key=lambda step: failed_at[step], default=None)


def _family_summaries(view: Overview, task: str, mode: str) -> Iterator[FamilySummary]:
    for (group_task, group_mode, family), figures in view.groups.items():
        if group_task != task or group_mode != mode or family == ALL_FAMILIES:
            continue
        success = figures["success"]
        if success.figure and not success.control:
            failed_at = _failure_shares(figures)
            yield FamilySummary(
                family=family, success=success.figure, failed_at=failed_at, fails_most_at=_commonest(failed_at)
            )


def _task_summary(view: Overview, task: str, mode: str, figures: Figures) -> TaskSummary:
    success = figures["success"].figure
    shortcut = view.best_shortcut(task, mode)
    failed_at = _failure_shares(figures)
    medians = {name: spread.median for name, spread in view.costs.get((task, mode), {}).items()}
    return TaskSummary(
        task=task,
        tool_mode=mode,
        success=success,
        too_few_examples=success is not None and is_too_wide(success),
        errors=figures["success"].errors,
        right_decisions=figure_of(figures, RIGHT_DECISION),
        valid_calls=figure_of(figures, VALID_CALLS),
        unasked_writes=figure_of(figures, UNASKED_WRITE),
        best_baseline=shortcut,
        beats_baseline=_beats(view, success, shortcut),
        failed_at=failed_at,
        fails_most_at=_commonest(failed_at),
        prompt_tokens=medians.get("prompt_tokens"),
        completion_tokens=medians.get("completion_tokens"),
        latency_s=medians.get(LATENCY),
        families=tuple(_family_summaries(view, task, mode)),
    )


def _most_instructive(tasks: Sequence[TaskSummary]) -> TaskSummary | None:
    """Choose the task whose transcripts teach most: one that offers tools, where most turns fail in one way."""
    failing = [task for task in tasks if task.fails_most_at]
    return max(failing, key=lambda task: (task.tool_mode != "none", max(task.failed_at.values())), default=None)


def _first_failed_example(run: StoredRun, task: TaskSummary | None) -> str | None:
    """Return the id of the first example with the task's commonest failure, or with any failure if there is no task."""
    wanted = ~pc.field("success") & ~pc.field("control")
    if task:
        wanted &= pc.field("task") == task.task
        wanted &= pc.field("tool_mode") == task.tool_mode
        wanted &= pc.field("failed_at") == task.fails_most_at
    for batch in run.file(OUTCOMES).batches(["example_id", "success", "control", "task", "tool_mode", "failed_at"]):
        if ids := batch.filter(wanted)["example_id"].to_pylist():
            return str(ids[0])
    return None


def _is_easy_to_type(name: str) -> bool:
    """True if a case's name can stand in a command in place of its example's id."""
    if not name or len(name) > _LONGEST_NAME or name.startswith("-"):
        return False
    return name.isprintable() and name == name.strip()


def _next_command(run: StoredRun, view: Overview, tasks: Sequence[TaskSummary]) -> str:
    """Suggest a command: the causes of the user's own failures, a failed transcript, or else every table."""
    show = f"toolgauge show {shlex.quote(run.name)}"
    task = _most_instructive(tasks)
    if task and is_of_own_tools(view):
        return f"{show} --failures"
    example_id = _first_failed_example(run, task) if run.has(EPISODES) else None
    if example_id is None:
        return f"{show} --all"
    name = run.example_names().get(example_id, "")
    return f"{show} {shlex.quote(name) if _is_easy_to_type(name) else example_id}"


def summarise_run(run: StoredRun, view: Overview) -> RunSummary:
    """Make the summary that the screen, the page and `--json` all show."""
    tasks = tuple(_task_summary(view, task, mode, figures) for task, mode, figures in view.by_task)
    return RunSummary(
        subject=view.metadata.subject,
        stopped_early=view.stopped_early,
        success=None if view.stopped_early else overall_success(run),
        tasks=tasks,
        leaderboards=tuple(view.standings),
        notes=tuple(notes_of(view)),
        next_command=_next_command(run, view, tasks),
    )
