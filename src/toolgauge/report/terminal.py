"""Print tables and transcripts. Everything goes through `Text`, so nothing is read as markup."""

import shlex
import sys
from collections.abc import Iterable

import pyarrow.compute as pc
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from toolgauge.errors import InputError
from toolgauge.io.console import discard_output, printable
from toolgauge.metrics.comparison import Comparison
from toolgauge.report.comparison import detail_tables, example_tables, notes, summary
from toolgauge.report.overview import load_overview, run_tables, title_of
from toolgauge.report.tables import Cell, Table, cells
from toolgauge.report.transcripts import load_transcripts
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import EXAMPLES, OUTCOMES


class _Console(Console):
    def on_broken_pipe(self) -> None:
        discard_output(sys.stdout)  # rich would exit 1, which means a failed gate


def _console() -> Console:
    return _Console(width=None if sys.stdout.isatty() else 160, highlight=False)


def _text(cell: Cell) -> Text:
    return Text.assemble(printable(cell.text), (printable(f" {cell.detail}" if cell.detail else ""), "dim"))


def print_line(line: str, style: str = "") -> None:
    _console().print(Text(printable(line), style), soft_wrap=True)


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in table.header:
            grid.add_column(Text(printable(name)), overflow="fold")
        for row in table.rows:
            grid.add_row(*map(_text, row))
        print_line(f"\n{table.title}", "bold")
        _console().print(grid)
        if table.note:
            print_line(table.note, "dim")


def print_comparison(result: Comparison) -> None:
    print_line(result.cause, "bold")
    for line in summary(result):
        print_line(line)
    for note in notes(result):
        print_line(f"Note: {note}", "yellow")
    for table in example_tables(result):
        print_line(f"\n{table.title}", "bold")
        for label, cell in [cells(*table.header), *table.rows]:
            _console().print(Text.assemble(f"{label.text:>10}  ", _text(cell)), soft_wrap=True)
    print_tables(detail_tables(result))


def _some_failure(run: StoredRun) -> str | None:
    for batch in run.file(OUTCOMES).batches(["example_id", "success", "control"]):
        if failed := batch.filter(pc.and_not(pc.invert(batch["success"]), batch["control"])):
            return str(failed["example_id"][0])
    return None


def print_run(run: StoredRun) -> None:
    view = load_overview(run)
    print_line(title_of(run), "bold")
    print_tables(reversed(run_tables(view)))  # the headline last, where the eye is when a long run ends
    if run.has(EXAMPLES) and (example := _some_failure(run)):
        print_line(f"Read a failure: toolgauge show {shlex.quote(run.name)} {example}", "dim")


def print_example(run: StoredRun, start: str) -> None:
    column = run.file(EXAMPLES).table(["example_id"])["example_id"]
    ids = column.filter(pc.starts_with(column, start))
    if len(ids) != 1:
        raise InputError(
            f"{len(ids)} examples of {run.name} have an id that starts with {start!r}. "
            "Take one from the report, or from the example_id column of data/scores.parquet."
        )
    print_line(run.metadata.subject, "bold")
    for episode in load_transcripts(run, ids.to_pylist()):
        title = "\n{example_id}  {task} / {family}  seed {seed}  tool_mode {tool_mode}  repeat {repeat}"
        print_line(title.format(**episode), "bold")
        lines = [line for turn in episode["turns"] for line in turn["lines"]]
        for role, text in [("system", episode["system"]), *lines, ("key", episode["key"])]:
            # Indented, so that a reply cannot pass for one of our own lines.
            print_line(f"{role:>10}  " + text.replace("\n", "\n" + " " * 12), "bold" if role == "score" else "")
