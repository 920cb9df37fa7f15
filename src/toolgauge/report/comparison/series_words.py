"""What a series of runs says: which to ship, where a task first got worse, and how to confirm the choice."""

from toolgauge.comparison.series import SIZE, Series
from toolgauge.comparison.several import Entry
from toolgauge.io.console import listed
from toolgauge.report.comparison.advice import command_lines, gate_flags
from toolgauge.report.comparison.tables import interval_cell, label_of

_LOSSES_NAMED = 4  # at each run


def _change_text(entry: Entry) -> str:
    assert entry.result
    return f"{interval_cell(entry.result.overall).text} points"


def choice_sentence(series: Series) -> str:
    """Name the run to ship. If there is none, name the nearest undecided run, or else the baseline."""
    is_by_size = series.axis == SIZE
    chosen = series.choice
    if chosen:
        superlative = "smallest" if is_by_size else "best"
        return f"Ship {chosen.name}: it is the {superlative} run that passes the gate, at {_change_text(chosen)}."
    requirement = "passes the gate" if is_by_size else "both gains and passes the gate"
    promising = series.most_promising
    if promising is None:
        return f"Keep the baseline, {series.baseline.name}: no candidate {requirement}."
    return f"No candidate {requirement} yet. The nearest is {promising.name}, undecided at {_change_text(promising)}."


def break_sentences(series: Series) -> list[str]:
    """Name each run at which a task or a family is worse for the first time, with those tasks and families."""
    sentences = []
    for entry, losses in series.breaks:
        names = [label_of(loss).replace(", ", " in ") for loss in losses[:_LOSSES_NAMED]]
        if len(losses) > _LOSSES_NAMED:
            names.append(f"{len(losses) - _LOSSES_NAMED} more")
        sentences.append(f"First worse at {entry.name}: {listed(names)}.")
    return sentences


def confirmation_sentence(series: Series) -> str | None:
    """Say how to confirm the run to ship on examples that played no part in choosing it. None if there is none."""
    chosen = series.choice
    if chosen is None or chosen.result is None:
        return None
    advice = "The best of several runs could have been lucky, so confirm it"
    if all(task.finite for task in chosen.side.metadata.tasks.values()):
        return f"{advice} on cases that played no part in this choice."
    seed = int(max(entry.side.turns["seed"].max() for _, entry in series.points)) + 1
    if len(chosen.group.runs) > 1:
        names = f"{series.baseline.name} and {chosen.name}"
        return f"{advice} on a fresh seed: run the sweep again with seed={seed}, for {names} alone."
    baseline_out = f"runs/confirm-{seed}/baseline"
    candidate_out = f"runs/confirm-{seed}/candidate"
    commands = [
        ["toolgauge", "run", "--like", series.baseline.group.runs[0].name, f"seed={seed}", f"out={baseline_out}"],
        ["toolgauge", "run", "--like", chosen.group.runs[0].name, f"seed={seed}", f"out={candidate_out}"],
        ["toolgauge", "compare", baseline_out, candidate_out, *gate_flags(chosen.result)],
    ]
    return f"{advice} on a fresh seed:\n{command_lines(commands)}"


def series_sentences(series: Series) -> list[str]:
    """List what follows `choice_sentence`: where each task first got worse, and how to confirm the choice."""
    sentences = break_sentences(series)
    confirmation = confirmation_sentence(series)
    if confirmation:
        sentences.append(confirmation)
    return sentences
