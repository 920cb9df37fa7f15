"""A sweep's result: a row for each thing that it compares, in the terminal, as files and as a page."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from toolgauge.comparison.records import EXIT_CODES
from toolgauge.comparison.result import ComparisonResult
from toolgauge.comparison.series import series_of
from toolgauge.comparison.several import Entry, against_first_that_pairs, results_of
from toolgauge.core.metric import counted
from toolgauge.io.console import excerpt, listed
from toolgauge.io.csv_text import csv_text
from toolgauge.io.files import write_json, write_text
from toolgauge.report.comparison.by_part import parts_table, sweep_rows
from toolgauge.report.comparison.page import link_to, write_comparison_page
from toolgauge.report.comparison.ranking import COLUMNS_ON_A_SCREEN, Ranked, ranked, ranking_table
from toolgauge.report.comparison.series_words import choice_sentence, series_sentences
from toolgauge.report.comparison.words import cause
from toolgauge.report.render.tables import TOO_FEW, Cell, Table, cells, has_too_few, share_cell
from toolgauge.report.render.terminal import Form, print_json, print_line, print_summary, print_tables
from toolgauge.store.formats import SUMMARY_SCHEMA, extend, format_version
from toolgauge.store.metadata import SweepJob, SweepRecord
from toolgauge.store.reader import open_run
from toolgauge.store.run_dir import SWEEP, SWEEP_CSV, SWEEP_REPORT, SWEEP_TABLE, RunDir
from toolgauge.store.run_group import compared_values, group_name_of, groups_of, jobs_of
from toolgauge.store.stored_file import write_rows

_MOST_ROWS_ON_A_SCREEN = 60


@dataclass(frozen=True)
class Sweep:
    folder: RunDir
    jobs: Sequence[SweepJob]

    @property
    def compared_keys(self) -> list[str]:
        return list(compared_values(self.jobs[0]))

    @property
    def title(self) -> str:
        compared = self.compared_keys
        pooled = [key for key in self.jobs[0].swept if key not in compared]
        title = f"Sweep of {counted(len(self.jobs), 'job')}"
        if compared:
            title += f", comparing {listed(compared)}"
        if pooled:
            title += f", over {listed(pooled)}"
        return title

    @cached_property
    def entries(self) -> list[Entry]:
        return list(against_first_that_pairs([group for group in groups_of(self.folder, self.jobs) if group.runs]))

    @cached_property
    def ranking(self) -> list[Ranked]:
        results = {result.b.name: result for result in results_of(self.entries)}
        return ranked([entry.run for entry in self.entries], results)

    @property
    def worst(self) -> ComparisonResult | None:
        """Of the results that the gate likes least, the one with the lowest rank."""
        results = [run.result for run in reversed(self.ranking) if run.result]
        return min(results, key=lambda result: list(EXIT_CODES).index(result.gate), default=None)

    @property
    def jobs_with_results(self) -> tuple[SweepJob, ...]:
        """Each job that finished, with the gate's result for its group."""
        results = {result.b.name: result for result in results_of(self.entries)}
        jobs = []
        for job in self.jobs:
            if not job.error and (result := results.get(group_name_of(job))):
                jobs.append(structs.replace(job, baseline=result.a.name, gate=result.gate, cause=cause(result).text))
            else:
                jobs.append(structs.replace(job, baseline=None, gate=None, cause=None))
        return tuple(jobs)


def read_sweep(folder: RunDir) -> Sweep:
    return Sweep(folder, jobs_of(folder))


def _job_tables(sweep: Sweep, home: Path) -> list[Table]:
    failed = [cells(job.folder, job.error.splitlines()[0]) for job in sweep.jobs if job.error]
    done = [
        cells(Cell(Path(run.name).name, link=link_to(run, home)), entry.name)
        for entry in sweep.entries
        for run in entry.group.runs
    ]
    tables = [Table("Failed jobs", ("job", "error"), failed), Table("Each job", ("job", "part of"), done)]
    return [table for table in tables if table.rows]


def _failure_notes(sweep: Sweep) -> list[str]:
    failed = [job for job in sweep.jobs if job.error]
    if not failed:
        return []
    notes = [f"{counted(len(failed), 'job')} failed, such as {failed[0].folder}: {excerpt(str(failed[0].error), 200)}"]
    if incomplete := [entry.name for entry in sweep.entries if entry.group.failed_jobs]:
        notes.append(f"The figures of {excerpt(listed(incomplete), 200)} lack those jobs.")
    return notes


def _next_command(sweep: Sweep) -> str:
    """It explains the run to ship, or else the worst result."""
    series = series_of(sweep.entries)
    result = series.choice.result if series and series.choice else sweep.worst
    if result is None or any(job.error for job in sweep.jobs):
        return shlex.join(["toolgauge", "show", str(sweep.folder.root), "--all"])
    return shlex.join(["toolgauge", "compare", str(sweep.folder / result.a.name), str(sweep.folder / result.b.name)])


def _measured(sweep: Sweep) -> str:
    subjects = ", ".join(dict.fromkeys(entry.run.subject for entry in sweep.entries))
    return f"Measured: {excerpt(subjects, 200) or 'nothing'}."


def _print_briefly(sweep: Sweep) -> None:
    entries = sweep.entries
    notes = _failure_notes(sweep)
    sweeps_families = any(key.endswith(".task_families") for key in sweep.jobs[0].swept)
    table = replace(parts_table(entries, with_families=sweeps_families), note="Brackets are 95% intervals.")
    if len(table.rows) > _MOST_ROWS_ON_A_SCREEN:
        notes.append(
            f"These are {_MOST_ROWS_ON_A_SCREEN} of {len(table.rows):,} rows. --all and {SWEEP_CSV} have the rest."
        )
        table = replace(table, rows=table.rows[:_MOST_ROWS_ON_A_SCREEN])
    result = ""
    ranking = None
    if len(entries) > 1:
        ranking = ranking_table(sweep.ranking, {}, COLUMNS_ON_A_SCREEN)
        table = replace(table, note=ranking.note)
    elif entries:
        overall = share_cell(entries[0].run.success)
        result = f"Overall success: {overall.text} {overall.detail}"
    if series := series_of(entries):
        result = choice_sentence(series)
        notes += series_sentences(series)
    elif worst := sweep.worst:
        notes.append(f"For {excerpt(worst.b.name, 100)}, the result is {cause(worst).text}")
    print_summary(sweep.title, table, [*notes, _measured(sweep)], _next_command(sweep), result=result, opening=ranking)


def _print_all(sweep: Sweep) -> None:
    causes = []
    for result in results_of(sweep.entries):
        flips = f"{result.overall.turns_worse:,} / {result.overall.turns_better:,}"
        causes.append(cells(result.b.name, result.a.name, flips, cause(result).text))
    tables = [
        ranking_table(sweep.ranking, {}),
        parts_table(sweep.entries, with_families=True),
        Table("The gate on each", ("run", "against", "worse / better", "result"), causes),
        *_job_tables(sweep, sweep.folder.root),
    ]
    print_line(f"{sweep.title}. {_measured(sweep)}", "bold")
    print_tables(table for table in tables if table.rows)
    if has_too_few(tables):
        print_line(TOO_FEW)


def print_sweep(sweep: Sweep, form: Form) -> None:
    if form == "json":
        header, rows = sweep_rows(sweep.entries, sweep.compared_keys)
        ranking = [structs.asdict(run.run) | {"rank": run.rank} for run in sweep.ranking]
        named_rows = [dict(zip(header, row, strict=True)) for row in rows]
        print_json({"jobs": sweep.jobs_with_results, "ranking": ranking, "rows": named_rows})
    elif form == "all":
        _print_all(sweep)
    else:
        _print_briefly(sweep)


def write_sweep(sweep: Sweep, folder: RunDir) -> None:
    """Write its files into `folder`, a draft of the sweep's own."""
    write_json(folder / SWEEP, SweepRecord(format_version(SWEEP), sweep.jobs_with_results))
    columns = extend(SUMMARY_SCHEMA, {"job": str} | {f"swept.{key}": str for key in sweep.jobs[0].swept})
    rows = (
        structs.asdict(row) | {"job": job.folder} | {f"swept.{key}": value for key, value in job.swept.items()}
        for job in sweep.jobs
        if not job.error
        for row in open_run(str(sweep.folder / job.folder)).summary()
    )
    write_rows(folder / SWEEP_TABLE, columns, None, rows)
    write_text(folder / SWEEP_CSV, csv_text(*sweep_rows(sweep.entries, sweep.compared_keys)))
    home = sweep.folder.root
    write_comparison_page(folder / SWEEP_REPORT, home, sweep.title, sweep.entries, _job_tables(sweep, home))
