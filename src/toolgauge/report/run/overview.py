"""A run's stored results, gathered for its summary and its tables."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from toolgauge.core.records import ALL_FAMILIES
from toolgauge.metrics.leaderboard import Standing, standings
from toolgauge.metrics.score_table import Costs, concurrencies, run_costs
from toolgauge.router.audit_result import AuditResult
from toolgauge.stats.figure import Figure
from toolgauge.store.metadata import (
    Baselines,
    BaselineScore,
    Breakdowns,
    RunMetadata,
    RunRecord,
    SummaryRow,
    ToolEffects,
)
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import AUDIT, BASELINES, BREAKDOWNS, EFFECTS, RUN

Figures = dict[str, SummaryRow]  # by metric
ORACLE = "oracle"


class TaskFigures(NamedTuple):
    """The figures of one task in one tool mode, over all its families."""

    task: str
    mode: str
    figures: Figures


class Shortcut(Struct, frozen=True):
    """A shortcut script, with its success rate on the run's examples."""

    agent: str
    success: float


@dataclass(frozen=True)
class Overview:
    """All that a run's summary and tables are made from."""

    metadata: RunMetadata
    groups: dict[tuple[str, str, str], Figures]  # by task, tool mode and family
    baselines: Baselines  # what the oracle and the shortcut scripts score
    audit: AuditResult | None
    effects: ToolEffects
    costs: dict[tuple[str, str], Costs]
    concurrencies: tuple[int, ...]
    breakdowns: Breakdowns
    standings: list[Standing]
    record: RunRecord | None
    stopped_early: bool  # if so, it has no figures, since what it was asked is not a fair sample

    @property
    def title(self) -> str:
        """Who was measured, and whether the gate stopped the run."""
        if self.stopped_early:
            return f"{self.metadata.subject}, stopped early by the gate"
        return self.metadata.subject

    @property
    def by_task(self) -> list[TaskFigures]:
        """The figures of each task and tool mode."""
        return [
            TaskFigures(task, mode, figures)
            for (task, mode, family), figures in self.groups.items()
            if family == ALL_FAMILIES
        ]

    def scripts(self, task: str, mode: str) -> dict[str, BaselineScore]:
        """Return the scores of the oracle and the other scripts by name. It is empty if none was run."""
        return self.baselines.get(task, {}).get(mode, {})

    def solves(self, task: str, score: BaselineScore) -> bool:
        """True if a script does just what the task asks of these examples, so that it is no shortcut.

        Where every question needs the tool, always calling it is the solution, and even the oracle could not beat it.
        A script that passes every one of a file's cases stays a shortcut, since it shows that those are too easy.
        """
        has_generated_examples = not self.metadata.tasks[task].recorded_results
        return score.solver or (has_generated_examples and score.success == 1)

    def best_shortcut(self, task: str, mode: str) -> Shortcut | None:
        """Return the shortcut script with the highest success rate, and then reward. None if none was run."""
        scripts = self.scripts(task, mode)
        names = [name for name, score in scripts.items() if name != ORACLE and not self.solves(task, score)]
        if not names:
            return None
        best = max(names, key=lambda name: (scripts[name].success, scripts[name].reward))
        return Shortcut(best, scripts[best].success)


def load_overview(run: StoredRun) -> Overview:
    """Read a run's results. One that the gate stopped early gets no means, costs or scores of scripts."""
    record = run.record if run.has(RUN) else None
    stopped_early = record is not None and record.stopped_early
    rows = list(run.summary())
    if stopped_early:
        rows = [replace(row, mean=None, low=None, high=None) for row in rows]
    groups: dict[tuple[str, str, str], Figures] = defaultdict(dict)
    for row in rows:
        if row.seed is None:
            groups[row.task, row.tool_mode, row.family][row.metric] = row
    baselines = None if stopped_early else run.result(BASELINES, Baselines)
    return Overview(
        metadata=run.metadata,
        groups=dict(groups),
        baselines=baselines or {},
        audit=run.result(AUDIT, AuditResult),
        effects=run.result(EFFECTS, ToolEffects) or {},
        costs={} if stopped_early else run_costs(run),
        concurrencies=concurrencies(run),
        breakdowns=run.result(BREAKDOWNS, Breakdowns) or {},
        standings=[] if stopped_early else standings(rows, run.metadata),
        record=record,
        stopped_early=stopped_early,
    )


def figure_of(figures: Figures, metric: str) -> Figure | None:
    """Return a metric's mean with its interval, or None if the task has no such metric or no turn has a value."""
    row = figures.get(metric)
    return row.figure if row else None


def failure_share(figures: Figures, step: str) -> float:
    """Return the share of turns that failed at this step. It is 0 in an older run that did not know the step."""
    row = figures.get(f"failed_at.{step}")
    if row is None or row.mean is None:
        return 0
    return row.mean
