"""The tables that describe one run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from toolgauge import store
from toolgauge.folder import AUDIT, BASELINES, EFFECTS, METRICS_TABLE, OUTCOMES, Folder
from toolgauge.metrics.summary import ALL
from toolgauge.records import LINKS, TOOL_MODES, Json
from toolgauge.report.audit import router_table
from toolgauge.report.tables import Cell, Table, cells, change_cell, percent, share

SCORE_HEADER = ("task", "mode", "n", "errors", "success", "reward")


@dataclass(frozen=True)
class Overview:
    about: Json
    groups: dict[tuple[str, str, str], Json]  # (task, mode, family) -> metric -> a row of the summary
    baselines: Json
    audit: Json
    effects: Json

    @property
    def headlines(self) -> list[tuple[str, str, Json]]:
        return [(task, mode, figures) for (task, mode, family), figures in self.groups.items() if family == ALL]


def load_overview(folder: Folder) -> Overview:
    about = store.read_about(folder / OUTCOMES)
    groups: dict[tuple[str, str, str], Json] = defaultdict(dict)
    for row in store.read_rows(folder / METRICS_TABLE):
        if row["seed"] is None:
            groups[row["task"], row["tool_mode"], row["family"]][row["metric"]] = row
    others = (
        store.read_plain(folder / name, about) if (folder / name).exists() else {}
        for name in (BASELINES, AUDIT, EFFECTS)
    )
    return Overview(about, dict(groups), *others)


def score_cells(task: str, mode: str, figures: Json) -> tuple[Cell, ...]:
    success, reward = figures["success"], figures["reward"]
    shaped = Cell("-")
    if reward["n"]:
        shaped = Cell(f"{reward['mean']:.2f}", f"[{reward['low']:.2f}, {reward['high']:.2f}]")
    return cells(task, mode, success["n"], success["errors"], share(success), shaped)


def _scores(view: Overview) -> Table:
    rows = []
    for task, mode, figures in view.headlines:
        agents = dict(view.baselines.get(task, {}).get(mode, {}))
        oracle = agents.pop("oracle", {})
        ceiling = Cell(percent(oracle.get("success")), "uses the key" if oracle.get("uses_key") else "")
        best = max(agents, key=lambda name: (agents[name]["success"], agents[name]["reward"]), default=None)
        floor = Cell(percent(agents[best]["success"]), best) if best else Cell("-")
        rows.append((*score_cells(task, mode, figures), ceiling, floor))
    note = "Brackets are 95% intervals; n counts scored turns. The oracle and the tricks are scripts, not models."
    return Table("Scores", (*SCORE_HEADER, "oracle", "best trick"), rows, note, labels=2)


def _failures(view: Overview) -> Table:
    def shaded(value: float | None) -> Cell:
        return Cell(percent(value) if value else "-", heat=value)

    names = [*(f"failed_at.{link}" for link in LINKS), "status.truncated"]
    rows = [
        cells(task, mode, *(shaded(figures[name]["mean"]) for name in names)) for task, mode, figures in view.headlines
    ]
    note = "The first link that failed, as a share of scored turns."
    if any(figures["status.truncated"]["mean"] for *_, figures in view.headlines):
        note += " Truncated turns are among those; they hit task.NAME.max_tokens, sampling.max_tokens or the context."
    return Table("Where turns fail", ("task", "mode", *LINKS, "(truncated)"), rows, note, labels=2)


def _families(view: Overview) -> Table:
    modes = [mode for mode in TOOL_MODES if any(key[1] == mode for key in view.groups)]

    def cell(figures: Json | None) -> Cell:
        if figures is None:
            return Cell("")
        return Cell("control") if figures["success"]["control"] else share(figures["success"], count=True)

    families = dict.fromkeys((task, family) for task, _, family in view.groups if family != ALL)
    rows = [
        cells(task, family, *(cell(view.groups.get((task, m, family))) for m in modes)) for task, family in families
    ]
    return Table("Success by family and tool mode", ("task", "family", *modes), rows, labels=2)


def _highlights(view: Overview) -> Table:
    rows = [
        cells(
            task,
            mode if family == ALL else f"{mode}, control {family}",
            name,
            share(figures[name], count=True),
        )
        for (task, mode, family), figures in view.groups.items()
        for name in (
            *view.about["tasks"][task]["highlights"],
            *(name for name in figures if name[:5] in ("pass@", "pass^")),
        )
        if (family == ALL or figures[name]["control"]) and figures[name]["n"]
    ]
    controls = any(figures["success"]["control"] for figures in view.groups.values())
    note = "A control cannot be answered without its tool, so it is in no other figure." if controls else ""
    return Table("Other figures", ("task", "mode", "metric", "value"), rows, note, labels=3)


def _effects(view: Overview) -> Iterator[Table]:
    for task, about in view.about["tasks"].items():
        metrics = ("success", *about["contrasts"])
        rows = [
            cells(
                mode,
                Cell(family, "control" if figures["success"]["control"] else ""),
                figures["success"]["n"],
                *(change_cell(figures[name]) if name in figures else "-" for name in metrics),
            )
            for mode, families in view.effects.get(task, {}).items()
            for family, figures in families.items()
        ]
        note = "Paired with the same examples under none; in points, with 95% intervals."
        yield Table(f"What tools change in {task}", ("mode", "family", "pairs", *metrics), rows, note, labels=2)


def _baselines(view: Overview) -> Table:
    def listed(agents: Json) -> list[Cell]:
        ranked = sorted(agents.items(), key=lambda pair: (pair[0] != "oracle", -pair[1]["reward"]))
        return [Cell(name, f"{percent(figures['success'])}, {figures['reward']:.2f}") for name, figures in ranked]

    lines = [
        (task, mode, listed(agents))
        for task, mode, _ in view.headlines
        if (agents := view.baselines.get(task, {}).get(mode))
    ]
    width = max((len(agents) for *_, agents in lines), default=1)
    rows = [cells(task, mode, *agents, *[""] * (width - len(agents))) for task, mode, agents in lines]
    header = ("task", "mode", "ceiling", "floor", *[""] * (width - 2))
    return Table("Without a model", header, rows, "Success and reward of scripts, on the same examples.", labels=2)


def run_tables(view: Overview) -> list[Table]:
    tables = [_scores(view), _failures(view), _families(view), *_effects(view), _highlights(view), _baselines(view)]
    if view.audit:
        tables.append(router_table(view.audit, "blind"))
    return [table for table in tables if table.rows]
