"""The tables that describe one run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from toolgauge.core.amounts import percent
from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.core.metric import Unit
from toolgauge.core.records import ALL_FAMILIES, FAILURE_STEPS, TOOL_MODES
from toolgauge.metrics.cost import concurrencies, run_costs
from toolgauge.report.audit import router_table
from toolgauge.report.breakdowns import breakdown_tables
from toolgauge.report.cost import cost_table
from toolgauge.report.tables import Cell, Table, cells, change_cell, mean_cell
from toolgauge.router.audit_result import AuditResult
from toolgauge.store.metadata import (
    Baselines,
    BaselineScore,
    Breakdowns,
    RunMetadata,
    SummaryRow,
    ToolEffect,
    ToolEffects,
)
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import AUDIT, BASELINES, BREAKDOWNS, EFFECTS, RUN

SCORE_HEADER = ("task", "mode", "n", "errors", "success", "right decisions", "valid calls", "reward")
Figures = dict[str, SummaryRow]  # by metric


@dataclass(frozen=True)
class Overview:
    metadata: RunMetadata
    groups: dict[tuple[str, str, str], Figures]  # by task, tool mode and family
    baselines: Baselines
    audit: AuditResult | None
    effects: ToolEffects
    costs: Table
    breakdowns: Breakdowns

    @property
    def headlines(self) -> list[tuple[str, str, Figures]]:
        return [
            (task, mode, figures) for (task, mode, family), figures in self.groups.items() if family == ALL_FAMILIES
        ]


def load_overview(run: StoredRun) -> Overview:
    groups: dict[tuple[str, str, str], Figures] = defaultdict(dict)
    for row in run.summary():
        if row.seed is None:
            groups[row.task, row.tool_mode, row.family][row.metric] = row
    baselines, effects = run.result(BASELINES, Baselines) or {}, run.result(EFFECTS, ToolEffects) or {}
    breakdowns = run.result(BREAKDOWNS, Breakdowns) or {}
    costs = cost_table(run_costs(run), concurrencies(run))
    return Overview(run.metadata, dict(groups), baselines, run.result(AUDIT, AuditResult), effects, costs, breakdowns)


def title_of(run: StoredRun) -> str:
    early = run.has(RUN) and run.record.stopped_early
    return run.metadata.subject + (", stopped early by the gate" if early else "")


def _count_cell(row: SummaryRow | None) -> Cell:
    return Cell(percent(row.mean), f"of {row.n}") if row and row.n else Cell("-")


def failure_share(figures: Figures, step: str) -> float:
    """An older run does not know every step."""
    row = figures.get(f"failed_at.{step}")
    return (row.mean or 0) if row else 0


def score_cells(task: str, mode: str, figures: Figures) -> tuple[Cell, ...]:
    success, reward = figures["success"], figures["reward"]
    shaped = Cell(f"{reward.mean:.2f}", f"[{reward.low:.2f}, {reward.high:.2f}]") if reward.n else Cell("-")
    of_calls = (_count_cell(figures.get(name)) for name in (RIGHT_DECISION, VALID_CALLS))
    return cells(task, mode, success.n, success.errors, mean_cell(success), *of_calls, shaped)


def _scores(view: Overview) -> Table:
    rows = []
    for task, mode, figures in view.headlines:
        agents = {name: score for name, score in view.baselines.get(task, {}).get(mode, {}).items() if not score.solver}
        oracle = agents.pop("oracle", None)
        ceiling = Cell(percent(oracle.success), "uses the key" if oracle.uses_key else "") if oracle else Cell("-")
        best = max(agents, key=lambda name: (agents[name].success, agents[name].reward), default=None)
        floor = Cell(percent(agents[best].success), best) if best else Cell("-")
        rows.append((*score_cells(task, mode, figures), ceiling, floor))
    note = (
        "Brackets are 95% intervals, and n counts scored turns. Right decisions are turns that rightly called or "
        "did not, and valid calls are out of all attempts. The oracle and the baselines are scripts, not models."
    )
    return Table("Scores", (*SCORE_HEADER, "oracle", "best baseline"), rows, note, labels=2)


def _failures(view: Overview) -> Table:
    def shaded(value: float | None) -> Cell:
        return Cell(percent(value) if value else "-", heat=value)

    rows = [
        cells(task, mode, *(shaded(failure_share(figures, step)) for step in FAILURE_STEPS), shaded(cut_off))
        for task, mode, figures in view.headlines
        for cut_off in [figures["status.truncated"].mean]
    ]
    note = "Each failure counts at the first step that failed, as a share of scored turns."
    if any(figures["status.truncated"].mean for *_, figures in view.headlines):
        note += " The last column has every turn that reached max_tokens or the end of the context, at any step."
    return Table("Where turns fail", ("task", "mode", *FAILURE_STEPS, "(all cut off)"), rows, note, labels=2)


def _families(view: Overview) -> Table:
    modes = [mode for mode in TOOL_MODES if any(key[1] == mode for key in view.groups)]

    def cell(figures: Figures | None) -> Cell:
        if figures is None:
            return Cell("")
        return Cell("control") if figures["success"].control else mean_cell(figures["success"], count=True)

    families = dict.fromkeys((task, family) for task, _, family in view.groups if family != ALL_FAMILIES)
    rows = [
        cells(task, family, *(cell(view.groups.get((task, m, family))) for m in modes)) for task, family in families
    ]
    return Table("Success by family and tool mode", ("task", "family", *modes), rows, labels=2)


def _highlights(view: Overview) -> Table:
    rows = []
    for (task, mode, family), figures in view.groups.items():
        described = view.metadata.tasks[task]
        pass_rates = [name for name in figures if name.startswith(("pass@", "pass^"))]
        for name in (*described.highlights, *pass_rates):
            if (row := figures.get(name)) and row.n and (family == ALL_FAMILIES or row.control):
                where = mode if family == ALL_FAMILIES else f"{mode}, control {family}"
                rows.append(cells(task, where, name, mean_cell(row, described.metric(name).unit, count=True)))
    controls = any(figures["success"].control for figures in view.groups.values())
    note = "A control cannot be answered without its tool, so no other figure includes it." if controls else ""
    return Table("Other figures", ("task", "mode", "metric", "value"), rows, note, labels=3)


def _harness(view: Overview) -> Table:
    rows = [
        cells(task, mode, name, mean_cell(figures[name], view.metadata.tasks[task].metric(name).unit, count=True))
        for task, mode, figures in view.headlines
        for name in view.metadata.tasks[task].harness_metrics
    ]
    note = "These measure the program around the model. They can be 100% for a model that writes nonsense."
    return Table("The harness, not the model", ("task", "mode", "metric", "value"), rows, note, labels=3)


def _effect_cell(effect: ToolEffect | None, unit: Unit) -> Cell:
    return change_cell(effect.change, effect.low, effect.high, unit) if effect else Cell("-")


def _effects(view: Overview) -> Iterator[Table]:
    for task, described in view.metadata.tasks.items():
        metrics = ("success", *described.contrasts)
        rows = [
            cells(
                mode,
                Cell(family, "control" if effects["success"].control else ""),
                effects["success"].n,
                *(_effect_cell(effects.get(name), described.metric(name).unit) for name in metrics),
            )
            for mode, families in view.effects.get(task, {}).items()
            for family, effects in families.items()
        ]
        note = "Each is the change from the same examples without tools, in percentage points, with its 95% interval."
        yield Table(f"What tools change in {task}", ("mode", "family", "pairs", *metrics), rows, note, labels=2)


def _baselines(view: Overview) -> Table:
    def listed(agents: dict[str, BaselineScore]) -> list[Cell]:
        ranked = sorted(agents.items(), key=lambda pair: (pair[0] != "oracle", -pair[1].reward))
        return [
            Cell(name, f"{percent(score.success)}, {score.reward:.2f}") for name, score in ranked if not score.solver
        ]

    lines = [
        (task, mode, listed(agents))
        for task, mode, _ in view.headlines
        if (agents := view.baselines.get(task, {}).get(mode))
    ]
    width = max((len(agents) for *_, agents in lines), default=1)
    rows = [cells(task, mode, *agents, *[""] * (width - len(agents))) for task, mode, agents in lines]
    header = ("task", "mode", "oracle", "baselines", *[""] * (width - 2))
    return Table("Without a model", header, rows, "The success and reward of scripts, on the same examples.", labels=2)


def run_tables(view: Overview) -> list[Table]:
    tables = [_scores(view), _failures(view), _families(view), *breakdown_tables(view.breakdowns), *_effects(view)]
    tables += [_highlights(view), view.costs, _baselines(view), _harness(view)]
    if view.audit:
        tables.append(router_table(view.audit, "blind"))
    return [table for table in tables if table.rows]
