"""What a reader needs first of a run, and what to try next. `toolgauge show --json` prints it with these keys."""

import math
import shlex
from collections.abc import Iterator
from typing import Literal

import pyarrow.compute as pc
from msgspec import Struct

from toolgauge.core.calls import RIGHT_DECISION, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.metric import LATENCY, RIGHT_DESPITE_FORMAT, counted
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import ALL_FAMILIES
from toolgauge.io.console import listed
from toolgauge.metrics.leaderboard import Standing
from toolgauge.metrics.score_table import overall_success
from toolgauge.report.render.tables import is_too_wide
from toolgauge.report.run.overview import Figures, Overview, failure_share
from toolgauge.stats.figure import Figure, rounded
from toolgauge.store.metadata import RunRecord
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import EPISODES, OUTCOMES, RUN

_OFTEN_CUT_OFF = 0.1  # of a task's turns
_LONGEST_NAME = 60
_PARSER_CHANGES_SHOWN = 3
_STOPPED_EARLY = (
    "It has no figures of its own, since the turns that it was asked are not a fair sample. "
    "`toolgauge compare` pairs them with the baseline's, and `toolgauge run` finishes it."
)
_COUNTED = {
    UNASKED_WRITE: "Turns in which it tried to write unasked",
    RIGHT_DESPITE_FORMAT: "Right answers among the turns that fail at format",
}


def _first_failed_example(run: StoredRun, **values: str) -> str | None:
    """The id of the first example that has a failed turn with these values."""
    wanted = ~pc.field("success") & ~pc.field("control")
    for column, value in values.items():
        wanted &= pc.field(column) == value
    batches = run.file(OUTCOMES).batches(["example_id", "success", "control", *values])
    return next((each for batch in batches for each in batch.filter(wanted)["example_id"].to_pylist()), None)


def _limit_key(run: StoredRun, task: str) -> str:
    config = run.record.config
    own = config["task"].get(task, {}).get("max_tokens")
    return (
        f"task.{task}.max_tokens"
        if own and own < (config["sampling"]["max_tokens"] or math.inf)
        else "sampling.max_tokens"
    )


def _token_limit_notes(run: StoredRun, view: Overview) -> list[str]:
    """A note that names the limit, where many replies reached it."""
    shares = ((task, figures["status.truncated"].mean or 0) for task, _, figures in view.headlines)
    tasks = list(dict.fromkeys(task for task, share in shares if share >= _OFTEN_CUT_OFF))
    if not tasks or not run.has(RUN):
        return []
    settings = " and ".join(dict.fromkeys(_limit_key(run, task) for task in tasks))
    return [f"Many replies in {listed(tasks)} were cut off. Read one, and if it was making progress, raise {settings}."]


def _counted_notes(view: Overview) -> Iterator[str]:
    for metric, words in _COUNTED.items():
        shown = ((f"{task}/{mode}", _figure(figures, metric)) for task, mode, figures in view.headlines)
        if counts := [f"{round(each.mean * each.n):,} of {each.n:,} in {name}" for name, each in shown if each]:
            yield f"{words}: {listed(counts)}."


def _parser_notes(record: RunRecord) -> Iterator[str]:
    faults = record.parser_faults
    if faults.hid_a_broken_call:
        yield (
            f"The server's parser dropped or mended a broken call in {counted(faults.hid_a_broken_call, 'turn')}. "
            "Those count as broken calls, as the model wrote them."
        )
    if faults.changed_a_sound_call:
        is_endpoint = record.engine["name"] == "endpoint"
        scored = "what the server returned, which an app would get" if is_endpoint else "what the model wrote"
        yield (
            f"The server's parser changed a well-formed call in {counted(faults.changed_a_sound_call, 'turn')}. "
            f"That is not the model's doing. The scores are of {scored}."
        )
        for change in faults.first_changes[:_PARSER_CHANGES_SHOWN]:
            yield f"Changed by the parser in example {change.example_id}: {change.change or 'see its transcript'}."


def _server_notes(view: Overview) -> Iterator[str]:
    if (record := view.record) is None:
        return
    yield from record.warnings
    yield from _parser_notes(record)
    if record.unchecked:
        yield f"Left unchecked on this server: {'; '.join(record.unchecked)}."
    if rewrites := record.traffic.history_rewrites:
        yield f"Requests were rewritten for this server: {', '.join(rewrites)}."


def is_of_own_tools(view: Overview) -> bool:
    """If so, the user can act on the causes of its failures."""
    return all(task.recorded_results and not task.leaderboard for task in view.metadata.tasks.values())


def _next_command(run: StoredRun, view: Overview, worst: "TaskSummary | None") -> str:
    """It shows the causes of failures, a transcript of the commonest failure, or else any."""
    name = shlex.quote(run.name)
    if worst and is_of_own_tools(view):
        return f"toolgauge show {name} --failures"
    kind = {"task": worst.task, "tool_mode": worst.tool_mode, "failed_at": str(worst.fails_most_at)} if worst else {}
    example_id = _first_failed_example(run, **kind) if run.has(EPISODES) else None
    if example_id is None:
        return f"toolgauge show {name} --all"
    own = run.example_names().get(example_id, "")
    is_plain = own and own.isprintable() and own == own.strip() and len(own) <= _LONGEST_NAME and own[0] != "-"
    return f"toolgauge show {name} {shlex.quote(own) if is_plain else example_id}"


class Baseline(Struct, frozen=True):
    agent: str
    success: float


class FamilySummary(Struct, frozen=True, kw_only=True):
    family: str
    success: Figure
    failed_at: dict[str, float]
    fails_most_at: str | None


class TaskSummary(Struct, frozen=True, kw_only=True):
    task: str
    tool_mode: str
    success: Figure | None
    too_few_examples: bool
    errors: int
    right_decisions: Figure | None
    valid_calls: Figure | None
    unasked_writes: Figure | None
    best_baseline: Baseline | None
    beats_baseline: Literal["yes", "no", "unclear"] | None
    failed_at: dict[str, float]  # the share of turns, for each step at which any failed
    fails_most_at: str | None
    prompt_tokens: float | None  # these three are medians of a turn
    completion_tokens: float | None
    latency_s: float | None
    families: tuple[FamilySummary, ...]  # without the controls


class RunSummary(Struct, frozen=True, kw_only=True):
    subject: str
    stopped_early: bool
    success: Figure | None  # over all tasks and tool modes
    tasks: tuple[TaskSummary, ...]
    leaderboards: tuple[Standing, ...]
    notes: tuple[str, ...]
    next_command: str


def _beats(success: Figure, floor: float) -> Literal["yes", "no", "unclear"]:
    return "no" if rounded(success.mean) <= floor else "yes" if success.low > floor else "unclear"


def _figure(figures: Figures, metric: str) -> Figure | None:
    return figures[metric].figure if metric in figures else None


def _failure_shares(figures: Figures) -> dict[str, float]:
    return {step: share for step in FAILURE_STEPS if (share := failure_share(figures, step))}


def _commonest(failed_at: dict[str, float]) -> str | None:
    return max(failed_at, key=failed_at.__getitem__, default=None)


def _family_summaries(view: Overview, task: str, mode: str) -> Iterator[FamilySummary]:
    for (its_task, its_mode, family), figures in view.groups.items():
        row = figures["success"]
        if (its_task, its_mode) == (task, mode) and family != ALL_FAMILIES and row.figure and not row.control:
            failed_at = _failure_shares(figures)
            yield FamilySummary(
                family=family, success=row.figure, failed_at=failed_at, fails_most_at=_commonest(failed_at)
            )


def _task_summary(view: Overview, task: str, mode: str, figures: Figures) -> TaskSummary:
    success, best = figures["success"].figure, view.best_baseline(task, mode)
    failed_at = _failure_shares(figures)
    medians = {name: spread.median for name, spread in view.costs.get((task, mode), {}).items()}
    return TaskSummary(
        task=task,
        tool_mode=mode,
        success=success,
        too_few_examples=success is not None and is_too_wide(success),
        errors=figures["success"].errors,
        right_decisions=_figure(figures, RIGHT_DECISION),
        valid_calls=_figure(figures, VALID_CALLS),
        unasked_writes=_figure(figures, UNASKED_WRITE),
        best_baseline=Baseline(best[0], best[1].success) if best else None,
        beats_baseline=_beats(success, best[1].success) if success and best else None,
        failed_at=failed_at,
        fails_most_at=_commonest(failed_at),
        prompt_tokens=medians.get("prompt_tokens"),
        completion_tokens=medians.get("completion_tokens"),
        latency_s=medians.get(LATENCY),
        families=tuple(_family_summaries(view, task, mode)),
    )


def summarise_run(run: StoredRun, view: Overview) -> RunSummary:
    tasks = tuple(_task_summary(view, *headline) for headline in view.headlines)
    errors = sum(each.errors for each in tasks)
    notes = [_STOPPED_EARLY] if view.stopped_early else []
    if errors:
        notes.append(f"{counted(errors, 'turn')} failed through no fault of the model, and no figure counts them.")
    # Where tools are on offer and most turns fail in one way, a transcript teaches most.
    failing = [each for each in tasks if each.fails_most_at]
    worst = max(failing, key=lambda each: (each.tool_mode != "none", max(each.failed_at.values())), default=None)
    return RunSummary(
        subject=view.metadata.subject,
        stopped_early=view.stopped_early,
        success=None if view.stopped_early else overall_success(run),
        tasks=tasks,
        leaderboards=tuple(view.standings),
        notes=(*notes, *_counted_notes(view), *_server_notes(view), *_token_limit_notes(run, view)),
        next_command=_next_command(run, view, worst),
    )
