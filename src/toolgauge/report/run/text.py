"""A run, its failures, or one of its examples, in the terminal."""

import shlex
from collections.abc import Iterator

import msgspec
import pyarrow.compute as pc
from rich.text import Text

from toolgauge.core.metric import counted
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, listed, printable
from toolgauge.report.render.tables import TOO_FEW, has_too_few
from toolgauge.report.render.terminal import Form, console, print_grid, print_json, print_line, print_tables
from toolgauge.report.render.transcripts import ScoredTurn, Transcript, load_transcripts
from toolgauge.report.run.details import run_tables
from toolgauge.report.run.failures import FEW, FailedTurn, Failures, Group, failures_of, headline, user_owns_prompts
from toolgauge.report.run.leaderboard import has_starred_figure, in_brief
from toolgauge.report.run.overview import Overview, load_overview
from toolgauge.report.run.summary import RunSummary, summarise_run
from toolgauge.report.run.summary_tables import (
    broken_calls_line,
    failure_phrase,
    family_table,
    overall_line,
    summary_table,
)
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import EXAMPLES, RUN

_LABEL_WIDTH = 10  # of the speaker or label before a line of a transcript
_SHORTEST_REQUEST = 40  # characters of a failed turn's request that are shown, even on a narrow screen
_UNFAILED_VERDICTS = {
    "success": "passed",
    "control": "a control, which no score counts",
    "unjudged": "not judged, as it has no expected answer",
    "error": "not scored, because of an error",
}


def _print_result(view: Overview, summary: RunSummary) -> None:
    print_line(overall_line(summary) or "This run has no success rate.", "bold")
    print_line(f"Measured: {' '.join(view.title.split())}")


def _print_notes(summary: RunSummary) -> None:
    for note in summary.notes:
        print_line(note)
    for standing in summary.leaderboards:
        print_line(in_brief(standing))


def _print_summary(view: Overview, summary: RunSummary) -> None:
    _print_result(view, summary)
    tables = [table for table in (family_table(summary), summary_table(summary)) if table]
    for table in tables:
        print_line("")
        print_grid(table)
    print_line("")
    if has_too_few(tables) or any(has_starred_figure(standing) for standing in summary.leaderboards):
        print_line(TOO_FEW, "dim")
    if broken_calls := broken_calls_line(summary):
        print_line(broken_calls)
    _print_notes(summary)
    print_line(f"Next: {summary.next_command}", "bold")


def _print_every_table(view: Overview, summary: RunSummary) -> None:
    _print_result(view, summary)
    tables = [summary_table(summary), *run_tables(view)]
    print_tables(tables)
    print_line("")
    if has_too_few(tables):
        print_line(TOO_FEW, "dim")
    _print_notes(summary)


def print_run(run: StoredRun, form: Form) -> None:
    """Print a run's summary, every one of its tables, or its JSON."""
    view = load_overview(run)
    summary = summarise_run(run, view)
    if form == "json":
        print_json(summary)
    elif form == "summary":
        _print_summary(view, summary)
    else:
        _print_every_table(view, summary)


def _print_failed_turn(turn: FailedTurn) -> None:
    """Print the turn's name and request on a line that fits the screen, and below that why it failed."""
    name = excerpt(turn.name or "", 60) or turn.example_id
    if turn.turn:
        name += f", turn {turn.turn + 1}"
    if turn.repeat:
        name += f", repeat {turn.repeat}"
    if turn.request:
        start = f"  - {name}: "
        room = max(_SHORTEST_REQUEST, console().width - len(start))
        print_line(start + excerpt(turn.request, room))
    else:
        print_line(f"  - {name}")
    if turn.reason:
        print_line(f"    {excerpt(turn.reason, 200)}", "dim")


def _print_group(failures: Failures, group: Group) -> None:
    where = f" in {group.task}/{group.tool_mode}" if failures.has_several_parts else ""
    print_line(f"\n{group.title}: {counted(group.turns, 'turn')}{where}", "bold")
    if group.about:
        print_line(f"  In: {group.named}")
    if group.advice:
        print_line(f"  Try: {group.advice}")
    for turn in group.examples:
        _print_failed_turn(turn)


def _print_what_comes_next(run: StoredRun, failures: Failures) -> None:
    print_line("")
    failing_tasks = dict.fromkeys(group.task for group in failures.causes)
    if built_in := [task for task in failing_tasks if not user_owns_prompts(run, task)]:
        print_line(f"The prompts and tools of {listed(built_in)} are built in, so try another model, or fine-tune.")
    print_line(f"To read a transcript: toolgauge show {shlex.quote(run.name)} ID")
    if any(len(group.examples) < group.turns for group in failures.causes):
        print_line("To list every failed turn, add --all.")


def print_failures(run: StoredRun, form: Form) -> None:
    """Print a run's failed turns by cause. The screen lists a turn once, and JSON under each of its causes."""
    if form == "json":
        print_json(failures_of(run, None))
        return
    failures = failures_of(run, FEW if form == "summary" else None, main_cause_only=True)
    print_line(headline(failures), "bold")
    print_line(f"Measured: {run.metadata.subject}")
    if run.has(RUN) and run.record.stopped_early:
        print_line("The gate stopped this run early, so these are not a fair sample.")
    for group in failures.causes:
        _print_group(failures, group)
    if failures.failed:
        _print_what_comes_next(run, failures)


def _labelled(label: str, text: str, style: str = "") -> Text:
    """Set a text beside its label. Its later lines are indented, so that a reply cannot pass for a line of ours."""
    margin = f"{label:>{_LABEL_WIDTH}}  "
    indented = printable(text).replace("\n", "\n" + " " * (_LABEL_WIDTH + 2))
    return Text.assemble((margin, style or "dim"), (indented, style))


def _verdict_in_words(turn: ScoredTurn) -> str:
    if turn.verdict in FAILURE_STEPS:
        return f"failed ({failure_phrase(turn.verdict)})"
    return _UNFAILED_VERDICTS.get(turn.verdict, turn.verdict)


def _episode_verdict(transcript: Transcript) -> str:
    """Return the verdict of the episode's first turn that did not pass, or "passed" if all did."""
    for turn in transcript.turns:
        if turn.verdict != "success":
            return _verdict_in_words(turn)
    return "passed"


def _result_lines(turn: ScoredTurn, form: Form) -> Iterator[Text]:
    """Yield what was expected of a turn, what the model did, and the reason for its score."""
    yield _labelled("expected", turn.expected)
    yield _labelled("actual", turn.actual)
    for wrong in turn.wrong_values:
        line = _labelled("differs", f"{wrong.argument}: ")
        line.append(printable(wrong.actual), "reverse")
        line.append(", in place of ")
        line.append(printable(wrong.expected), "reverse")
        yield line
    verdict = _verdict_in_words(turn)
    if turn.reward is not None:
        verdict += f", reward {turn.reward:.2f}"
    yield _labelled("score", f"{verdict}: {turn.reason}" if turn.reason else verdict, "bold")
    if turn.status and turn.status != "completed":
        yield _labelled("status", turn.status)
    if form == "all":
        yield _labelled("metrics", ", ".join(f"{name}={value:g}" for name, value in turn.metrics.items()))


def _transcript_lines(transcript: Transcript, form: Form) -> Iterator[Text]:
    name = excerpt(transcript.name or "") or transcript.example_id
    yield Text(printable(f"{name}: {_episode_verdict(transcript)}"), "bold")
    where = f"{transcript.task}/{transcript.tool_mode}, family {transcript.family}, seed {transcript.seed}"
    if transcript.repeat:
        where += f", repeat {transcript.repeat}"
    yield Text(printable(where))
    for role, text in transcript.opening:
        yield _labelled(role, text)
    for number, turn in enumerate(transcript.turns, 1):
        if len(transcript.turns) > 1:
            yield Text(f"Turn {number} of {len(transcript.turns)}", "bold")
        for role, text in turn.lines:
            yield _labelled(role, text)
        yield from _result_lines(turn, form)


def transcript_text(transcript: Transcript) -> str:
    """Return a transcript as `toolgauge show` prints it, without styles."""
    return "\n".join(line.plain for line in _transcript_lines(transcript, "summary"))


def _examples_of_case(run: StoredRun, name: str) -> list[str]:
    """Return the id of every example that was made from the case of this name."""
    names = run.example_names()
    if ids := [example_id for example_id, case in names.items() if printable(case.strip()) == name]:
        return ids
    # The column `key` holds the name of a case of BFCL, and of any case in an earlier release.
    is_of_case = pc.starts_with(pc.field("key"), f'{{"case":{msgspec.json.encode(name).decode()}')
    for batch in run.file(EXAMPLES).batches(["example_id", "key"]):
        ids += batch.filter(is_of_case)["example_id"].to_pylist()
    return ids


def _example_ids(run: StoredRun, name: str) -> list[str]:
    """Return the examples of the case of this name, or else the one example whose id starts with it."""
    if examples_of_case := _examples_of_case(run, name):
        return examples_of_case
    all_ids = run.file(EXAMPLES).table(["example_id"])
    ids: list[str] = all_ids.filter(pc.starts_with(pc.field("example_id"), name))["example_id"].to_pylist()
    if not ids:
        raise InputError(
            f"No example of {run.name} has an id that starts with {name!r}. "
            f"Take one from the run's page, or from `toolgauge show {shlex.quote(run.name)} --failures`."
        )
    if len(ids) > 1:
        raise InputError(
            f"{len(ids)} examples of {run.name} have an id that starts with {name!r}. Give more of the id."
        )
    return ids


def print_example(run: StoredRun, name: str, form: Form) -> None:
    """Print every episode of one example or case, each under its verdict."""
    transcripts = list(load_transcripts(run, _example_ids(run, printable(name.strip()))))
    if form == "json":
        print_json(transcripts)
        return
    for transcript in transcripts:
        for line in _transcript_lines(transcript, form):
            console().print(line, soft_wrap=True)
        print_line("")
    print_line(f"Measured: {run.metadata.subject}")
