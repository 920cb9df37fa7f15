"""What a series of runs says: which to ship, where a skill broke, and how to confirm the choice."""

import shlex

from toolgauge.comparison.series import SIZE, Series
from toolgauge.comparison.several import Entry
from toolgauge.io.console import listed
from toolgauge.report.comparison.tables import interval_cell, label_of
from toolgauge.report.comparison.words import cause, gate_flags

_BREAKS_NAMED = 4  # at each run


def _change_text(entry: Entry) -> str:
    assert entry.result
    cell = interval_cell(entry.result.overall)
    return f"{cell.text} points {cell.detail}"


def choice_sentence(series: Series) -> str:
    if chosen := series.choice:
        why = "the smallest run" if series.axis == SIZE else "the best run"
        return f"Ship {chosen.name}: it is {why} that passes the gate, at {_change_text(chosen)}."
    wanted = "passes the gate" if series.axis == SIZE else "both gains and passes the gate"
    promising = series.most_promising
    if promising is None:
        return f"Keep {series.baseline.name}: no other run {wanted}."
    assert promising.result
    nearest = f"The nearest is {promising.name}, at {_change_text(promising)}"
    return f"No run {wanted} yet. {nearest}. It is {cause(promising.result).text}"


def break_sentences(series: Series) -> list[str]:
    sentences = []
    for entry, losses in series.breaks:
        names = [label_of(loss) for loss in losses[:_BREAKS_NAMED]]
        if len(losses) > _BREAKS_NAMED:
            names.append(f"{len(losses) - _BREAKS_NAMED} more")
        sentences.append(f"First worse at {entry.name}: {listed([name.replace(', ', ' in ') for name in names])}.")
    return sentences


def confirmation_sentence(series: Series) -> str | None:
    """The best of many flatters itself, so the choice needs examples that played no part in it."""
    chosen = series.choice
    if chosen is None or chosen.result is None:
        return None
    if all(task.finite for task in chosen.side.metadata.tasks.values()):
        return "The best of several runs flatters itself. Confirm it on cases that played no part in this choice."
    seed = int(max(entry.side.turns["seed"].max() for _, entry in series.points)) + 1
    advice = "The best of several runs flatters itself, so confirm it on a fresh seed"
    if len(chosen.group.runs) > 1:
        return f"{advice}: run the sweep again with seed={seed}, for {series.baseline.name} and {chosen.name} alone."
    before, after = f"runs/confirm-{seed}/baseline", f"runs/confirm-{seed}/choice"
    commands = [
        ["toolgauge", "run", "--like", series.baseline.group.runs[0].name, f"seed={seed}", f"out={before}"],
        ["toolgauge", "run", "--like", chosen.group.runs[0].name, f"seed={seed}", f"out={after}"],
        ["toolgauge", "compare", before, after, *gate_flags(chosen.result)],
    ]
    return f"{advice}: {' && '.join(map(shlex.join, commands))}"


def series_sentences(series: Series) -> list[str]:
    """All but `choice_sentence`."""
    confirmation = confirmation_sentence(series)
    return [*break_sentences(series), *([confirmation] if confirmation else [])]
