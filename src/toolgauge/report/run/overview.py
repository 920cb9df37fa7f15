"""A run's stored results, gathered for its summary and its tables."""

from collections import defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from toolgauge.core.records import ALL_FAMILIES
from toolgauge.metrics.leaderboard import Standing, standings
from toolgauge.metrics.score_table import Costs, concurrencies, run_costs
from toolgauge.router.audit_result import AuditResult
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


@dataclass(frozen=True)
class Overview:
    metadata: RunMetadata
    groups: dict[tuple[str, str, str], Figures]  # by task, tool mode and family
    baselines: Baselines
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
        return self.metadata.subject + (", stopped early by the gate" if self.stopped_early else "")

    @property
    def headlines(self) -> list[tuple[str, str, Figures]]:
        return [
            (task, mode, figures) for (task, mode, family), figures in self.groups.items() if family == ALL_FAMILIES
        ]

    def best_baseline(self, task: str, mode: str) -> tuple[str, BaselineScore] | None:
        agents = self.baselines.get(task, {}).get(mode, {}).items()
        floors = [(name, score) for name, score in agents if name != "oracle" and not score.solver]
        return max(floors, key=lambda pair: (pair[1].success, pair[1].reward), default=None)


def load_overview(run: StoredRun) -> Overview:
    summary, early = list(run.summary()), run.has(RUN) and run.record.stopped_early
    if early:
        summary = [replace(row, mean=None, low=None, high=None) for row in summary]
    groups: dict[tuple[str, str, str], Figures] = defaultdict(dict)
    for row in summary:
        if row.seed is None:
            groups[row.task, row.tool_mode, row.family][row.metric] = row
    return Overview(
        metadata=run.metadata,
        groups=dict(groups),
        baselines={} if early else run.result(BASELINES, Baselines) or {},
        audit=run.result(AUDIT, AuditResult),
        effects=run.result(EFFECTS, ToolEffects) or {},
        costs={} if early else run_costs(run),
        concurrencies=concurrencies(run),
        breakdowns=run.result(BREAKDOWNS, Breakdowns) or {},
        standings=[] if early else standings(summary, run.metadata),
        record=run.record if run.has(RUN) else None,
        stopped_early=early,
    )


def failure_share(figures: Figures, step: str) -> float:
    """An older run does not know every step."""
    row = figures.get(f"failed_at.{step}")
    return (row.mean or 0) if row else 0
