"""A run, its failures, or one of its examples, in the terminal."""

import shlex
from collections.abc import Iterator

import msgspec
import pyarrow.compute as pc
from rich.text import Text

from toolgauge.core.metric import counted
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, printable
from toolgauge.report.render.tables import TOO_FEW, has_too_few
from toolgauge.report.render.terminal import Form, console, print_json, print_line, print_summary, print_tables
from toolgauge.report.render.transcripts import ScoredTurn, Transcript, load_transcripts
from toolgauge.report.run.details import run_tables
from toolgauge.report.run.failures import FEW, Failures, Group, failures_of, headline
from toolgauge.report.run.leaderboard import has_starred_figure, in_brief
from toolgauge.report.run.overview import load_overview
from toolgauge.report.run.summary import summarise_run
from toolgauge.report.run.summary_tables import family_table, overall_line, summary_table
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import EXAMPLES, RUN


def print_run(run: StoredRun, form: Form) -> None:
    view = load_overview(run)
    summary = summarise_run(run, view)
    notes = [*summary.notes, *map(in_brief, summary.leaderboards)]
    if form == "json":
        print_json(summary)
    elif form == "summary":
        table = summary_table(summary)
        families = family_table(summary)
        explains_stars = has_too_few(filter(None, [families, table]))
        if any(map(has_starred_figure, summary.leaderboards)) and not explains_stars:
            notes.append(TOO_FEW)
        print_summary(view.title, table, notes, summary.next_command, result=overall_line(summary), opening=families)
    else:
        tables = [summary_table(summary, is_wide=True), *run_tables(view)]
        print_line(view.title, "bold")
        if overall := overall_line(summary):
            print_line(overall, "bold")
        print_tables(tables)
        if has_too_few(tables):
            print_line(TOO_FEW)
        for note in notes:
            print_line(note)


def _failure_lines(failures: Failures, group: Group) -> Iterator[tuple[str, str]]:
    part = f" in {group.task}/{group.tool_mode}" * failures.has_several_parts
    yield f"\n{group.title}: {counted(group.turns, 'turn')}{part}", "bold"
    if group.about:
        yield f"  In: {group.named}", ""
    yield f"  Try: {group.advice}", ""
    for each in group.examples:
        yield (
            f"  - {excerpt(each.name or '', 60) or each.example_id}: {excerpt(each.request or '(no transcript)', 72)}",
            "",
        )
        if each.reason:
            yield f"    {excerpt(each.reason, 200)}", "dim"


def print_failures(run: StoredRun, form: Form) -> None:
    failures = failures_of(run, FEW if form == "summary" else None)
    if form == "json":
        print_json(failures)
        return
    print_line(f"{run.metadata.subject}: {headline(failures)}", "bold")
    if run.has(RUN) and run.record.stopped_early:
        print_line("The gate stopped this run early, so these are not a fair sample.")
    for group in failures.causes:
        for line, style in _failure_lines(failures, group):
            print_line(line, style)
    if failures.failed:
        print_line(f"\n`toolgauge show {shlex.quote(run.name)} ID` prints a transcript, and --all lists every failure.")


def _labelled(label: str, text: str, style: str = "") -> Text:
    # Indented, so that a reply cannot pass for one of our own lines.
    indented = printable(text).replace("\n", "\n" + " " * 12)
    return Text.assemble((f"{label:>10}  ", style or "dim"), (indented, style))


def _result_lines(turn: ScoredTurn, form: Form) -> Iterator[Text]:
    yield _labelled("expected", turn.expected)
    yield _labelled("actual", turn.actual)
    for wrong in turn.wrong_values:
        line = _labelled("differs", f"{wrong.argument}: ")
        line.append(printable(wrong.actual), "reverse")
        line.append(", in place of ")
        line.append(printable(wrong.expected), "reverse")
        yield line
    reward = "" if turn.reward is None else f", reward {turn.reward:.2f}"
    yield _labelled("score", f"{turn.verdict} ({turn.status}{reward}): {turn.reason}", "bold")
    if form == "all":
        yield _labelled("metrics", ", ".join(f"{name}={value:g}" for name, value in turn.metrics.items()))


def _transcript_lines(each: Transcript, form: Form) -> Iterator[Text]:
    where = f"{each.task} / {each.family}  seed {each.seed}  tool_mode {each.tool_mode}  repeat {each.repeat}"
    yield Text(printable(f"{excerpt(each.name or '') or each.example_id}  {where}"), "bold")
    yield from (_labelled(role, text) for role, text in each.opening)
    for number, turn in enumerate(each.turns, 1):
        if len(each.turns) > 1:
            yield Text(f"Turn {number} of {len(each.turns)}", "bold")
        yield from (_labelled(role, text) for role, text in turn.lines)
        yield from _result_lines(turn, form)


def transcript_text(transcript: Transcript) -> str:
    return "\n".join(line.plain for line in _transcript_lines(transcript, "summary"))


def _example_ids(run: StoredRun, name: str) -> list[str]:
    """Every example that was made from the case of this name, or else the one whose id starts with it."""
    file = run.file(EXAMPLES)
    is_of_case = pc.starts_with(pc.field("key"), f'{{"case":{msgspec.json.encode(name).decode()}')
    batches = (batch.filter(is_of_case) for batch in file.batches(["example_id", "key"]))
    named = [each for each, own in run.example_names().items() if printable(own.strip()) == name]
    # The key holds the name of a case of BFCL, and of any case in an earlier release.
    if of_case := named or [each for batch in batches for each in batch["example_id"].to_pylist()]:
        return of_case
    ids = file.table(["example_id"]).filter(pc.starts_with(pc.field("example_id"), name))["example_id"]
    if len(ids) != 1:
        raise InputError(
            f"{len(ids)} examples of {run.name} have an id that starts with {name!r}. "
            "Take one from the report, or from the example_id column of data/scores.parquet."
        )
    return [ids[0].as_py()]


def print_example(run: StoredRun, name: str, form: Form) -> None:
    transcripts = list(load_transcripts(run, _example_ids(run, printable(name.strip()))))
    if form == "json":
        print_json(transcripts)
        return
    print_line(run.metadata.subject, "bold")
    for each in transcripts:
        print_line("")
        for line in _transcript_lines(each, form):
            console().print(line, soft_wrap=True)
