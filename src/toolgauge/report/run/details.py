"""The tables that follow a run's summary, under `--all` and on its page."""

from collections.abc import Iterator

from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.core.metric import Unit, percent
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import ALL_FAMILIES, TOOL_MODES
from toolgauge.report.render.tables import (
    Cell,
    Table,
    absent,
    cells,
    cost_table,
    is_too_wide,
    linked,
    mean_cell,
    useful_change_cell,
    without_absent_columns,
)
from toolgauge.report.run.audit import router_table
from toolgauge.report.run.breakdowns import TOOL, breakdown_tables
from toolgauge.report.run.leaderboard import leaderboard_tables
from toolgauge.report.run.overview import ORACLE, Overview, failure_share
from toolgauge.report.run.summary_tables import HEADER_MEANINGS, SUCCESS, WHEN_TO_CALL, why_no_decision
from toolgauge.stats.figure import Figure
from toolgauge.store.metadata import BaselineScore, SummaryRow, ToolEffect

__all__ = ["TOOL", "run_tables"]

_REWARD = "reward [95% CI]"
_ALL_CUT_OFF = "all cut off"
_VALUE = "value [95% CI]"
_MEANINGS = HEADER_MEANINGS | {
    _REWARD: "Partial credit from 0 to 1, for training. A success always earns more than a failure.",
    _ALL_CUT_OFF: "Every turn that reached a limit on tokens, including those that had failed at an earlier step.",
}


def _reward_cell(reward: Figure | None) -> Cell:
    if reward is None:
        return absent("not scored")
    if is_too_wide(reward):
        return Cell(f"{reward.mean:.2f}*", too_few=True)
    return Cell(f"{reward.mean:.2f}", f"[{reward.low:.2f}, {reward.high:.2f}]")


def _scores_table(view: Overview) -> Table:
    rows = []
    for task, mode, figures in view.by_task:
        success = figures["success"]
        rows.append(
            cells(
                task,
                mode,
                success.n or absent("none"),
                success.errors or absent("none"),
                linked(mean_cell(success), task=task, mode=mode),
                linked(_reward_cell(figures["reward"].figure), task=task, mode=mode),
            )
        )
    return Table("Scores", ("task", "mode", "turns", "errors", SUCCESS, _REWARD), rows, labels=2, terms=_MEANINGS)


def _share_of_turns_cell(row: SummaryRow | None, if_none: Cell) -> Cell:
    if row is None or not row.n:
        return if_none
    return Cell(percent(row.mean), f"of {row.n:,} turns" if row.n > 1 else "of 1 turn")


def _calls_table(view: Overview) -> Table:
    rows = []
    for task, mode, figures in view.by_task:
        decisions = _share_of_turns_cell(figures.get(RIGHT_DECISION), why_no_decision(mode))
        valid = _share_of_turns_cell(figures.get(VALID_CALLS), absent("no calls"))
        if not (decisions.is_absent and valid.is_absent):
            rows.append(cells(task, mode, linked(decisions, task=task, mode=mode), linked(valid, task=task, mode=mode)))
    return Table("Calls", ("task", "mode", WHEN_TO_CALL, "valid calls"), rows, labels=2)


def _shaded_cell(share: float | None, **filters: str) -> Cell:
    if not share:
        return absent("none")
    return linked(Cell(percent(share), heat=share), **filters)


def _failure_steps_table(view: Overview) -> Table:
    """Tabulate the share of turns that failed at each step, for the tasks in which any did."""
    rows = []
    for task, mode, figures in view.by_task:
        row = [_shaded_cell(failure_share(figures, step), task=task, mode=mode, outcome=step) for step in FAILURE_STEPS]
        row.append(_shaded_cell(figures["status.truncated"].mean, task=task, mode=mode, outcome="truncated"))
        if not all(cell.is_absent for cell in row):
            rows.append(cells(task, mode, *row))
    note = "Each figure is the share of turns that first went wrong at that step."
    if any(figures["status.truncated"].mean for _, _, figures in view.by_task):
        note += " The last column has every turn that reached max_tokens or the end of the context, at any step."
    return Table("Where turns fail", ("task", "mode", *FAILURE_STEPS, _ALL_CUT_OFF), rows, note, labels=2)


def _family_cell(view: Overview, task: str, mode: str, family: str) -> Cell:
    figures = view.groups.get((task, mode, family))
    if figures is None:
        return absent("not run")
    success = figures["success"]
    cell = Cell("control") if success.control else mean_cell(success, count=True)
    return linked(cell, task=task, mode=mode, family=family)


def _families_table(view: Overview) -> Table:
    families = dict.fromkeys((task, family) for task, _, family in view.groups if family != ALL_FAMILIES)
    rows = [
        cells(task, family, *(_family_cell(view, task, mode, family) for mode in TOOL_MODES))
        for task, family in families
    ]
    return Table("Success [95% CI] by family and tool mode", ("task", "family", *TOOL_MODES), rows, labels=2)


def _other_figures_table(view: Overview) -> Table:
    """Tabulate the metrics that each task highlights, and pass@k, for whole tasks and for controls."""
    rows = []
    for (task, mode, family), figures in view.groups.items():
        metadata = view.metadata.tasks[task]
        # A benchmark's own verdict has a table by category, which never shows restraint alone.
        highlights = [name for name in metadata.highlights if name != metadata.own_verdict]
        pass_rates = [name for name in figures if name.startswith(("pass@", "pass^"))]
        for name in (*highlights, *pass_rates):
            row = figures.get(name)
            if row and row.n and (family == ALL_FAMILIES or row.control):
                where = mode if family == ALL_FAMILIES else f"{mode}, control {family}"
                value = mean_cell(row, metadata.metric(name).unit, count=True)
                rows.append(cells(task, where, name, linked(value, task=task, mode=mode)))
    note = ""
    if any(figures["success"].control for figures in view.groups.values()):
        note = "A control is an example that needs its tool and is asked without it. No other figure includes it."
    return Table("Other figures", ("task", "mode", "metric", _VALUE), rows, note, labels=3)


def _harness_table(view: Overview) -> Table:
    rows = []
    for task, mode, figures in view.by_task:
        metadata = view.metadata.tasks[task]
        for name in metadata.harness_metrics:
            rows.append(cells(task, mode, name, mean_cell(figures[name], metadata.metric(name).unit, count=True)))
    note = "These measure the program around the model. They can be 100% for a model that writes nonsense."
    return Table("The harness, not the model", ("task", "mode", "metric", _VALUE), rows, note, labels=3)


def _effect_cell(effect: ToolEffect | None, unit: Unit) -> Cell:
    if effect is None:
        return absent("no pairs")
    return useful_change_cell(effect.change, effect.low, effect.high, unit)


def _tool_effects_table(view: Overview, task: str) -> Table:
    """Tabulate how a task's figures change when tools are offered."""
    metadata = view.metadata.tasks[task]
    metrics = ("success", *metadata.contrasts)
    rows = []
    for mode, families in view.effects.get(task, {}).items():
        for family, effects in families.items():
            filters = {"task": task} if family == ALL_FAMILIES else {"task": task, "family": family}
            changes = [
                linked(_effect_cell(effects.get(name), metadata.metric(name).unit), **filters) for name in metrics
            ]
            name_cell = Cell(family, "control" if effects["success"].control else "")
            rows.append(cells(mode, name_cell, effects["success"].n, *changes))
    title = f"What tools change in {task}, in points [95% CI] against the same examples without tools"
    return Table(title, ("mode", "family", "pairs", *metrics), rows, labels=2)


def _script_cell(view: Overview, task: str, name: str, score: BaselineScore) -> Cell:
    if name == ORACLE:
        return Cell(name, "(reads the expected answer)" if score.uses_key else "")
    return Cell(name, "(solves these examples)" if view.solves(task, score) else "")


def _oracle_first(scripts: dict[str, BaselineScore]) -> list[str]:
    """Order the scripts' names: the oracle, and then the others from best to worst."""
    return sorted(scripts, key=lambda name: (name != ORACLE, -scripts[name].success, -scripts[name].reward))


def _scripts_table(view: Overview) -> Table:
    rows = []
    for task, mode, _ in view.by_task:
        scripts = view.scripts(task, mode)
        for name in _oracle_first(scripts):
            score = scripts[name]
            script = _script_cell(view, task, name, score)
            rows.append(cells(task, mode, script, percent(score.success), f"{score.reward:.2f}"))
    note = "The oracle solves the task. A shortcut takes a cheap way through it, and a useful model must score higher."
    header = ("task", "mode", "script", "success", "reward")
    return Table("Scripts on the same examples, without a model", header, rows, note, labels=3)


def _prompt_table(view: Overview) -> Table:
    check = view.record.prompt if view.record else None
    rows = [cells(part, fate) for part, fate in check.fates.items()] if check else []
    note = f"This was checked on a fixed conversation, using {check.seen_by}." if check else ""
    return Table("What reaches the model", ("part of a request", "what happens to it"), rows, note)


def _traffic_table(view: Overview) -> Table:
    """Count the requests that the run made, and what it reused. A count of zero has no row."""
    rows = []
    if view.record:
        traffic = view.record.traffic
        counts = {
            "requests sent": traffic.requests,
            "retries": traffic.retries,
            "replies reused from an earlier run": traffic.replies_from_journal,
        }
        rows = [cells(name, f"{count:,}") for name, count in counts.items() if count]
        if traffic.cached_prompt_tokens:
            share = percent(traffic.cached_prompt_tokens / traffic.counted_prompt_tokens)
            rows.append(cells("prompt tokens in the server's cache", f"{share} of {traffic.counted_prompt_tokens:,}"))
    return Table("Requests to the server", ("what", "count"), rows)


def _all_tables(view: Overview) -> Iterator[Table]:
    yield from leaderboard_tables(view)
    yield _scores_table(view)
    yield _calls_table(view)
    yield _failure_steps_table(view)
    yield _families_table(view)
    yield from breakdown_tables(view.breakdowns)
    for task in view.metadata.tasks:
        yield _tool_effects_table(view, task)
    yield _other_figures_table(view)
    yield cost_table(view.costs, view.concurrencies)
    yield _traffic_table(view)
    yield _scripts_table(view)
    yield _harness_table(view)
    yield _prompt_table(view)
    if view.audit:
        yield router_table(view.audit, "blind")


def run_tables(view: Overview) -> list[Table]:
    """Return every table of a run that has rows, without empty columns. A run that stopped early has none."""
    if view.stopped_early:
        return []
    return [without_absent_columns(table) for table in _all_tables(view) if table.rows]
