"""The sentences below a run's summary: what else the reader should know before trusting its figures."""

import math
from collections.abc import Iterator

from toolgauge.core.calls import UNASKED_WRITE
from toolgauge.core.metric import RIGHT_DESPITE_FORMAT, counted
from toolgauge.io.console import listed
from toolgauge.report.run.overview import Overview, figure_of
from toolgauge.store.metadata import RunRecord

_OFTEN_CUT_OFF = 0.1  # of a task's turns
_PARSER_CHANGES_SHOWN = 3
_STOPPED_EARLY = (
    "The run has no score of its own, since the turns that it got through are not a fair sample. "
    "`toolgauge compare` pairs them with the baseline's, and `toolgauge run` finishes the run."
)
_COUNTED_METRICS = {
    UNASKED_WRITE: "Turns with an unasked write, which is a call that would change something",
    RIGHT_DESPITE_FORMAT: "Replies in the wrong format that held the right answer",
}


def _count_notes(view: Overview) -> Iterator[str]:
    """Count the turns of each noteworthy kind, in the tasks that have any."""
    for metric, description in _COUNTED_METRICS.items():
        counts = []
        for task, mode, figures in view.by_task:
            figure = figure_of(figures, metric)
            if figure and figure.mean:
                counts.append(f"{round(figure.mean * figure.n):,} of {figure.n:,} in {task}/{mode}")
        if counts:
            yield f"{description}: {listed(counts)}."


def _too_easy_notes(view: Overview) -> Iterator[str]:
    """Warn of cases that a shortcut script passes in full. A leaderboard has a warning of its own."""
    for task, mode, _ in view.by_task:
        shortcut = view.best_shortcut(task, mode)
        if shortcut and shortcut.success == 1 and not view.metadata.tasks[task].leaderboard:
            yield (
                f"The shortcut script {shortcut.agent} passes every turn of {task}/{mode}, so no model can beat it. "
                "Add cases that it would fail."
            )


def examples_in_notes(view: Overview) -> list[str]:
    """Return the ids of the examples that the notes name."""
    if view.record is None:
        return []
    return [change.example_id for change in view.record.parser_faults.first_changes[:_PARSER_CHANGES_SHOWN]]


def _parser_notes(record: RunRecord) -> Iterator[str]:
    """Say where the server's parser returned something other than what the model wrote."""
    faults = record.parser_faults
    if faults.hid_a_broken_call:
        yield (
            f"The server's parser dropped or mended a broken call in {counted(faults.hid_a_broken_call, 'turn')}. "
            "Those count as broken calls, as the model wrote them."
        )
    if faults.changed_a_sound_call:
        is_endpoint = record.engine["name"] == "endpoint"
        scored = "what the server returned, which an app would get" if is_endpoint else "what the model wrote"
        yield (
            f"The server's parser changed a well-formed call in {counted(faults.changed_a_sound_call, 'turn')}. "
            f"That is not the model's doing. The scores are of {scored}."
        )
        for change in faults.first_changes[:_PARSER_CHANGES_SHOWN]:
            yield f"Changed by the parser in example {change.example_id}: {change.change or 'see its transcript'}."


def _server_notes(record: RunRecord) -> Iterator[str]:
    """Repeat the run's warnings, the checks that could not be made, and how requests were rewritten."""
    yield from record.warnings
    yield from _parser_notes(record)
    for check in record.unchecked:
        yield f"Could not check {check}."
    if rewrites := record.traffic.history_rewrites:
        yield f"Requests were rewritten for this server: {', '.join(rewrites)}."


def _token_limit_setting(record: RunRecord, task: str) -> str:
    """Name the setting that limits the length of this task's replies."""
    task_limit = record.config["task"].get(task, {}).get("max_tokens")
    general_limit = record.config["sampling"]["max_tokens"] or math.inf
    if task_limit and task_limit < general_limit:
        return f"task.{task}.max_tokens"
    return "sampling.max_tokens"


def _token_limit_notes(view: Overview, record: RunRecord) -> Iterator[str]:
    """Name the token limit, if many replies reached it."""
    tasks = []
    for task, _, figures in view.by_task:
        cut_off = figures["status.truncated"].mean or 0
        if cut_off >= _OFTEN_CUT_OFF and task not in tasks:
            tasks.append(task)
    if tasks:
        settings = " and ".join(dict.fromkeys(_token_limit_setting(record, task) for task in tasks))
        advice = f"Read one, and if it was making progress, raise {settings}."
        yield f"Many replies in {listed(tasks)} were cut off. {advice}"


def notes_of(view: Overview) -> Iterator[str]:
    """Yield every note on a run. One in which nothing stands out has none."""
    if view.stopped_early:
        yield _STOPPED_EARLY
    if errors := sum(figures["success"].errors for _, _, figures in view.by_task):
        yield f"{counted(errors, 'turn')} failed through no fault of the model, and no figure counts them."
    yield from _count_notes(view)
    yield from _too_easy_notes(view)
    if view.record:
        yield from _server_notes(view.record)
        yield from _token_limit_notes(view, view.record)
