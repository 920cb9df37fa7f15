"""The tables that follow a run's summary."""

from collections import Counter
from collections.abc import Iterator

from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.core.metric import Unit, percent
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import ALL_FAMILIES, TOOL_MODES
from toolgauge.report.render.tables import (
    Cell,
    Table,
    cells,
    cost_table,
    linked,
    mean_cell,
    share_cell,
    useful_change_cell,
)
from toolgauge.report.render.transcripts import label_filter
from toolgauge.report.run.audit import router_table
from toolgauge.report.run.leaderboard import leaderboard_tables
from toolgauge.report.run.overview import Figures, Overview, failure_share
from toolgauge.stats.figure import Figure
from toolgauge.store.metadata import BaselineScore, Breakdown, Breakdowns, SummaryRow, ToolEffect

_ROWS = 15
_REST = "reports/breakdowns.json has the rest."
_OWN_CALL = "Each counts the turns in which a call to it was due, and asks only whether that call was right."
TOOL = "tool"  # the label that a page shows first
SCORE_HEADER = ("task", "mode", "n", "errors", "success", "when to call", "valid calls", "reward")


def _variants(task: str, mode: str, breakdown: Breakdown) -> Table:
    rows = [
        cells(
            family,
            each.base,
            each.n,
            f"{percent(each.a)} → {percent(each.b)}",
            linked(useful_change_cell(each.change, each.low, each.high, "share"), task=task, mode=mode, family=family),
        )
        for family, each in breakdown.variants.items()
    ]
    note = "Each is paired with the same cases, and the change is in percentage points, with its 95% interval."
    header = ("family", "against", "pairs", "success", "change")
    return Table(f"What each family changes in {task}/{mode}", header, rows, note)


def _tables(task: str, mode: str, breakdown: Breakdown) -> Iterator[Table]:
    def link(cell: Cell, kind: str, value: str) -> Cell:
        return linked(cell, task=task, mode=mode, **{label_filter(kind): value}) if value else cell

    yield _variants(task, mode, breakdown)
    for label, values in sorted(breakdown.success_by.items(), reverse=True):
        lowest = sorted(values.items(), key=lambda pair: (pair[1].success, -pair[1].n))
        rows = [
            cells(value, each.n, link(share_cell(Figure(each.success, each.low, each.high, each.n)), label, value))
            for value, each in lowest[:_ROWS]
        ]
        notes = [_OWN_CALL] * (label == TOOL) + [_REST] * (len(values) > _ROWS)
        yield Table(f"Success by {label} in {task}/{mode}", (label, "n", "success"), rows, " ".join(notes))
    for kind, counts in breakdown.mistakes.items():
        rows = [
            cells(value, link(Cell(str(count)), kind, value)) for value, count in Counter(counts).most_common(_ROWS)
        ]
        yield Table(f"The commonest {kind} in {task}/{mode}", (kind, "turns"), rows, _REST * (len(counts) > _ROWS))


def breakdown_tables(breakdowns: Breakdowns) -> list[Table]:
    cells_of_run = ((task, mode, each) for task, modes in breakdowns.items() for mode, each in modes.items())
    return [table for cell in cells_of_run for table in _tables(*cell)]


def _count_cell(row: SummaryRow | None) -> Cell:
    return Cell(percent(row.mean), f"of {row.n}") if row and row.n else Cell("-")


def score_cells(task: str, mode: str, figures: Figures) -> tuple[Cell, ...]:
    success, reward = figures["success"], figures["reward"]
    shaped = Cell("-")
    if reward.n:
        too_few = mean_cell(reward).too_few
        interval = "" if too_few else f"[{reward.low:.2f}, {reward.high:.2f}]"
        shaped = Cell(f"{reward.mean:.2f}{'*' * too_few}", interval, too_few=too_few)
    of_calls = (_count_cell(figures.get(name)) for name in (RIGHT_DECISION, VALID_CALLS))
    return cells(task, mode, success.n, success.errors, mean_cell(success), *of_calls, shaped)


def _scores(view: Overview) -> Table:
    rows = []
    for task, mode, figures in view.headlines:
        oracle, best = view.baselines.get(task, {}).get(mode, {}).get("oracle"), view.best_baseline(task, mode)
        ceiling = Cell(percent(oracle.success), "uses the key" if oracle.uses_key else "") if oracle else Cell("-")
        floor = Cell(percent(best[1].success), best[0]) if best else Cell("-")
        own = score_cells(task, mode, figures)
        rows.append((*own[:4], *(linked(cell, task=task, mode=mode) for cell in own[4:]), ceiling, floor))
    note = (
        "Brackets are 95% intervals, and n counts scored turns. When to call is the share that rightly called or "
        "did not, and valid calls are out of all attempts. The oracle and the baselines are scripts, not models."
    )
    return Table("Scores", (*SCORE_HEADER, "oracle", "best baseline"), rows, note, labels=2)


def _failures(view: Overview) -> Table:
    def shaded(value: float | None, **filters: str) -> Cell:
        return linked(Cell(percent(value) if value else "-", heat=value), **filters)

    rows = [
        cells(
            task,
            mode,
            *(shaded(failure_share(figures, step), task=task, mode=mode, outcome=step) for step in FAILURE_STEPS),
            shaded(figures["status.truncated"].mean, task=task, mode=mode, outcome="truncated"),
        )
        for task, mode, figures in view.headlines
    ]
    note = "Each failure counts at the first step that failed, as a share of scored turns."
    if any(figures["status.truncated"].mean for *_, figures in view.headlines):
        note += " The last column has every turn that reached max_tokens or the end of the context, at any step."
    return Table("Where turns fail", ("task", "mode", *FAILURE_STEPS, "(all cut off)"), rows, note, labels=2)


def _families(view: Overview) -> Table:
    modes = [mode for mode in TOOL_MODES if any(key[1] == mode for key in view.groups)]

    def cell(task: str, mode: str, family: str) -> Cell:
        if (figures := view.groups.get((task, mode, family))) is None:
            return Cell("")
        shown = Cell("control") if figures["success"].control else mean_cell(figures["success"], count=True)
        return linked(shown, task=task, mode=mode, family=family)

    families = dict.fromkeys((task, family) for task, _, family in view.groups if family != ALL_FAMILIES)
    rows = [cells(task, family, *(cell(task, mode, family) for mode in modes)) for task, family in families]
    return Table("Success by family and tool mode", ("task", "family", *modes), rows, labels=2)


def _highlights(view: Overview) -> Table:
    rows = []
    for (task, mode, family), figures in view.groups.items():
        described = view.metadata.tasks[task]
        # A benchmark's own verdict has a table by category, which never shows restraint alone.
        own = [name for name in described.highlights if name != described.own_verdict]
        pass_rates = [name for name in figures if name.startswith(("pass@", "pass^"))]
        for name in (*own, *pass_rates):
            if (row := figures.get(name)) and row.n and (family == ALL_FAMILIES or row.control):
                where = mode if family == ALL_FAMILIES else f"{mode}, control {family}"
                value = mean_cell(row, described.metric(name).unit, count=True)
                rows.append(cells(task, where, name, linked(value, task=task, mode=mode)))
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
    return useful_change_cell(effect.change, effect.low, effect.high, unit) if effect else Cell("-")


def _effects(view: Overview) -> Iterator[Table]:
    for task, described in view.metadata.tasks.items():
        metrics = ("success", *described.contrasts)
        rows = [
            cells(
                mode,
                Cell(family, "control" if effects["success"].control else ""),
                effects["success"].n,
                *(linked(_effect_cell(effects.get(name), described.metric(name).unit), **where) for name in metrics),
            )
            for mode, families in view.effects.get(task, {}).items()
            for family, effects in families.items()
            for where in [{"task": task} | ({} if family == ALL_FAMILIES else {"family": family})]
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


def _prompt(view: Overview) -> Table:
    check = view.record.prompt if view.record else None
    rows = [cells(part, fate) for part, fate in check.fates.items()] if check else []
    note = f"A fixed conversation was checked by {check.seen_by}." if check else ""
    return Table("What reaches the model", ("part of a request", "it"), rows, note)


def run_tables(view: Overview) -> list[Table]:
    if view.stopped_early:
        return []
    tables = [*leaderboard_tables(view), _scores(view), _failures(view), _families(view)]
    tables += [*breakdown_tables(view.breakdowns), *_effects(view), _highlights(view)]
    tables += [cost_table(view.costs, view.concurrencies), _baselines(view), _harness(view), _prompt(view)]
    if view.audit:
        tables.append(router_table(view.audit, "blind"))
    return [table for table in tables if table.rows]
