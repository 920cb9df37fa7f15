"""A run's stored results, gathered for its summary and its tables."""

from collections import defaultdict
from dataclasses import dataclass

from toolgauge.core.records import ALL_FAMILIES
from toolgauge.metrics.cost import Costs, concurrencies, run_costs
from toolgauge.metrics.leaderboard import Standing, standings
from toolgauge.router.audit_result import AuditResult
from toolgauge.store.metadata import Baselines, BaselineScore, Breakdowns, RunMetadata, SummaryRow, ToolEffects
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
    summary = list(run.summary())
    groups: dict[tuple[str, str, str], Figures] = defaultdict(dict)
    for row in summary:
        if row.seed is None:
            groups[row.task, row.tool_mode, row.family][row.metric] = row
    return Overview(
        metadata=run.metadata,
        groups=dict(groups),
        baselines=run.result(BASELINES, Baselines) or {},
        audit=run.result(AUDIT, AuditResult),
        effects=run.result(EFFECTS, ToolEffects) or {},
        costs=run_costs(run),
        concurrencies=concurrencies(run),
        breakdowns=run.result(BREAKDOWNS, Breakdowns) or {},
        standings=standings(summary, run.metadata),
    )


def title_of(run: StoredRun) -> str:
    early = run.has(RUN) and run.record.stopped_early
    return run.metadata.subject + (", stopped early by the gate" if early else "")


def failure_share(figures: Figures, step: str) -> float:
    """An older run does not know every step."""
    row = figures.get(f"failed_at.{step}")
    return (row.mean or 0) if row else 0
