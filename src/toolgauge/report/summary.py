"""What a reader needs first of a run. `toolgauge show --json` prints it with these keys."""

from typing import Literal

from msgspec import Struct

from toolgauge.core.amounts import amount, counted, percent
from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.core.metric import LATENCY
from toolgauge.core.records import FAILURE_STEPS
from toolgauge.metrics.leaderboard import Figure, Standing, figure_of
from toolgauge.report.advice import next_command, token_limit_advice
from toolgauge.report.overview import Figures, Overview, failure_share
from toolgauge.report.tables import Cell, Table, cells, is_too_wide, linked, share_cell
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import RUN

HEADER = (
    *("task/mode", "turns", "success", "right decisions", "valid calls"),
    *("beats baseline", "fails most at", "tokens", "seconds"),
)


class Baseline(Struct, frozen=True):
    agent: str
    success: float


class TaskSummary(Struct, frozen=True, kw_only=True):
    task: str
    tool_mode: str
    success: Figure | None
    too_few_examples: bool
    errors: int
    right_decisions: Figure | None
    valid_calls: Figure | None
    best_baseline: Baseline | None
    beats_baseline: Literal["yes", "no", "unclear"] | None
    failed_at: dict[str, float]  # the share of turns, for each step at which any failed
    fails_most_at: str | None
    prompt_tokens: float | None  # these three are medians of a turn
    completion_tokens: float | None
    latency_s: float | None


class RunSummary(Struct, frozen=True, kw_only=True):
    subject: str
    stopped_early: bool
    tasks: tuple[TaskSummary, ...]
    leaderboards: tuple[Standing, ...]
    notes: tuple[str, ...]
    next_command: str


def _beats(success: Figure, floor: float) -> Literal["yes", "no", "unclear"]:
    # A baseline's success is stored to four places.
    return "no" if round(success.mean, 4) <= floor else "yes" if success.low > floor else "unclear"


def _task_summary(view: Overview, task: str, mode: str, figures: Figures) -> TaskSummary:
    success, best = figure_of(figures["success"]), view.best_baseline(task, mode)
    failed_at: dict[str, float] = {step: share for step in FAILURE_STEPS if (share := failure_share(figures, step))}
    medians = {name: spread.median for name, spread in view.costs.get((task, mode), {}).items()}
    return TaskSummary(
        task=task,
        tool_mode=mode,
        success=success,
        too_few_examples=success is not None and is_too_wide(success),
        errors=figures["success"].errors,
        right_decisions=figure_of(figures.get(RIGHT_DECISION)),
        valid_calls=figure_of(figures.get(VALID_CALLS)),
        best_baseline=Baseline(best[0], best[1].success) if best else None,
        beats_baseline=_beats(success, best[1].success) if success and best else None,
        failed_at=failed_at,
        fails_most_at=max(failed_at, key=failed_at.__getitem__, default=None),
        prompt_tokens=medians.get("prompt_tokens"),
        completion_tokens=medians.get("completion_tokens"),
        latency_s=medians.get(LATENCY),
    )


def summarise_run(run: StoredRun, view: Overview) -> RunSummary:
    tasks = tuple(_task_summary(view, *headline) for headline in view.headlines)
    errors = sum(each.errors for each in tasks)
    notes = [f"{counted(errors, 'turn')} failed through no fault of the model, and no figure counts them."] * bool(
        errors
    )
    # Where tools are on offer and most turns fail in one way, a transcript teaches most.
    failing = [each for each in tasks if each.fails_most_at]
    worst = max(failing, key=lambda each: (each.tool_mode != "none", max(each.failed_at.values())), default=None)
    return RunSummary(
        subject=view.metadata.subject,
        stopped_early=run.has(RUN) and run.record.stopped_early,
        tasks=tasks,
        leaderboards=tuple(view.standings),
        notes=(*notes, *token_limit_advice(run, view)),
        next_command=next_command(run, (worst.task, worst.tool_mode, str(worst.fails_most_at)) if worst else None),
    )


def whole_percent(share: float) -> str:
    return f"{share:.0%}" if share in (0, 1) or 0.005 < share < 0.995 else "<1%" if share < 0.5 else ">99%"


def _row(each: TaskSummary, *, with_baseline: bool) -> tuple[Cell, ...]:
    where = {"task": each.task, "mode": each.tool_mode}

    def of_calls(figure: Figure | None, outcome: str) -> Cell:
        only = {"outcome": outcome} if figure and figure.mean < 1 else {}
        return linked(Cell(whole_percent(figure.mean) if figure else "-"), **where, **only)

    floor, step = each.best_baseline, each.fails_most_at
    baseline = f"({floor.agent}: {percent(floor.success)})" if floor and with_baseline else ""
    return cells(
        f"{each.task}/{each.tool_mode}",
        f"{each.success.n if each.success else 0:,}",
        linked(share_cell(each.success), **where),
        of_calls(each.right_decisions, "wrong decision"),
        of_calls(each.valid_calls, "broken call"),
        Cell(each.beats_baseline or "-", baseline),
        linked(Cell(step, whole_percent(each.failed_at[step])), **where, outcome=step) if step else "-",
        "-" if each.completion_tokens is None else f"{each.completion_tokens:,.0f}",
        "-" if each.latency_s is None else amount(each.latency_s, "seconds"),
    )


def summary_table(summary: RunSummary, *, with_baseline: bool = False) -> Table:
    note = "Brackets are 95% intervals. Tokens (written) and seconds are medians of a turn."
    return Table("Summary", HEADER, [_row(each, with_baseline=with_baseline) for each in summary.tasks], note)
