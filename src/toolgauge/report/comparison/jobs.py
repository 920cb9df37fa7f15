"""A sweep's result: a row for each run that it compares, in the terminal, as files and as a page."""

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
from toolgauge.core.metric import counted, percent
from toolgauge.core.records import Json
from toolgauge.io.console import excerpt, listed
from toolgauge.io.csv_text import csv_text
from toolgauge.io.files import write_json, write_text
from toolgauge.report.comparison.by_part import parts_table, sweep_rows
from toolgauge.report.comparison.page import link_to, write_comparison_page
from toolgauge.report.comparison.ranking import Ranked, brief_ranking_table, ranking_of, steps_and_costs_table
from toolgauge.report.comparison.text import candidate_lines, headlines, print_figures, print_paragraph
from toolgauge.report.comparison.words import cause
from toolgauge.report.render.tables import Cell, Table, cells
from toolgauge.report.render.terminal import Form, print_json, print_line
from toolgauge.store.formats import SUMMARY_SCHEMA, extend, format_version
from toolgauge.store.metadata import SweepJob, SweepRecord
from toolgauge.store.reader import open_run
from toolgauge.store.run_dir import SWEEP, SWEEP_CSV, SWEEP_REPORT, SWEEP_TABLE, RunDir
from toolgauge.store.run_group import compared_values, group_name_of, groups_of, jobs_of
from toolgauge.store.stored_file import write_rows

_MOST_ROWS_ON_A_SCREEN = 60


@dataclass(frozen=True)
class Sweep:
    """A sweep's folder and its jobs. Jobs that differ only in seed, task or tool mode are pooled into one run."""

    folder: RunDir
    jobs: Sequence[SweepJob]

    @property
    def compared_keys(self) -> list[str]:
        """The swept settings that tell its runs apart."""
        return list(compared_values(self.jobs[0]))

    @property
    def title(self) -> str:
        """A line such as "Sweep of 4 jobs, comparing model, over seed"."""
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
        """Each run that has a finished job, compared with the first one that shares its examples."""
        groups = [group for group in groups_of(self.folder, self.jobs) if group.runs]
        return list(against_first_that_pairs(groups))

    @cached_property
    def ranking(self) -> list[Ranked]:
        """Its runs, from the best to the worst."""
        return ranking_of(self.entries)

    @property
    def worst(self) -> ComparisonResult | None:
        """The lowest-ranked of the comparisons with the worst verdict, or None if nothing was compared."""
        results = [place.result for place in reversed(self.ranking) if place.result]
        return min(results, key=lambda result: list(EXIT_CODES).index(result.gate), default=None)

    @property
    def jobs_with_results(self) -> tuple[SweepJob, ...]:
        """Each job, with the verdict of its run if it finished and is a candidate."""
        results = {result.b.name: result for result in results_of(self.entries)}
        jobs = []
        for job in self.jobs:
            result = results.get(group_name_of(job))
            if result and not job.error:
                jobs.append(structs.replace(job, baseline=result.a.name, gate=result.gate, cause=cause(result).text))
            else:
                jobs.append(structs.replace(job, baseline=None, gate=None, cause=None))
        return tuple(jobs)


def read_sweep(folder: RunDir) -> Sweep:
    """Open the finished sweep in this folder."""
    return Sweep(folder, jobs_of(folder))


def _job_tables(sweep: Sweep, home: Path) -> list[Table]:
    """List the jobs that failed and those that finished, with links that are relative to `home`."""
    failed = [cells(job.folder, job.error.splitlines()[0]) for job in sweep.jobs if job.error]
    finished = []
    for entry in sweep.entries:
        for run in entry.group.runs:
            finished.append(cells(Cell(Path(run.name).name, link=link_to(run, home)), entry.name))
    tables = [Table("Failed jobs", ("job", "error"), failed), Table("Each job", ("job", "part of"), finished)]
    return [table for table in tables if table.rows]


def _failure_notes(sweep: Sweep) -> list[str]:
    failed = [job for job in sweep.jobs if job.error]
    if not failed:
        return []
    notes = [f"{counted(len(failed), 'job')} failed, such as {failed[0].folder}: {excerpt(str(failed[0].error), 200)}"]
    incomplete = [entry.name for entry in sweep.entries if entry.group.failed_jobs]
    if incomplete:
        notes.append(f"The figures of {excerpt(listed(incomplete), 200)} lack those jobs.")
    return notes


def _next_command(sweep: Sweep) -> str:
    """Return the command that explains the run to ship, or else the worst verdict, or else the failed jobs."""
    series = series_of(sweep.entries)
    result = sweep.worst
    if series and series.choice:
        result = series.choice.result
    if result is None or any(job.error for job in sweep.jobs):
        return shlex.join(["toolgauge", "show", str(sweep.folder.root), "--all"])
    return shlex.join(["toolgauge", "compare", str(sweep.folder / result.a.name), str(sweep.folder / result.b.name)])


def _result_lines(sweep: Sweep) -> list[str]:
    """Give the verdict of a sweep that compares runs, or the success rate of one that makes a single run."""
    if len(sweep.entries) != 1:
        return headlines(sweep.entries)
    success = sweep.entries[0].run.success
    if success is None:
        return []
    interval = f"95% CI {success.low:.0%} to {success.high:.0%}"
    return [f"Overall success: {percent(success.mean)} of {counted(success.n, 'turn')} ({interval})."]


def _print_heading(sweep: Sweep) -> None:
    for line in _result_lines(sweep):
        print_line(line, "bold")
    for note in _failure_notes(sweep):
        print_line(note)
    print_line(f"{sweep.title}.")
    subjects = ", ".join(dict.fromkeys(entry.run.subject for entry in sweep.entries))
    if subjects:
        print_line(f"Measured: {excerpt(subjects, 200)}.")


def _with_short_names(table: Table, sweep: Sweep) -> Table:
    """If the sweep compares one setting, move its name from each run's cell into the header, to save width."""
    if len(sweep.compared_keys) != 1 or "run" not in table.header:
        return table
    (key,) = sweep.compared_keys
    column = table.header.index("run")
    header = list(table.header)
    header[column] = key
    rows = []
    for row in table.rows:
        shortened = list(row)
        shortened[column] = Cell(row[column].text.removeprefix(f"{key}="))
        rows.append(tuple(shortened))
    return replace(table, header=tuple(header), rows=rows)


def _print_tables(tables: Sequence[Table], sweep: Sweep) -> None:
    print_figures([_with_short_names(table, sweep) for table in tables if table.rows])


def _print_briefly(sweep: Sweep) -> None:
    sweeps_families = any(key.endswith(".task_families") for key in sweep.jobs[0].swept)
    by_part = parts_table(sweep.entries, with_families=sweeps_families)
    if len(by_part.rows) > _MOST_ROWS_ON_A_SCREEN:
        note = f"These are {_MOST_ROWS_ON_A_SCREEN} of {len(by_part.rows):,} rows. --all and {SWEEP_CSV} have the rest."
        by_part = replace(by_part, rows=by_part.rows[:_MOST_ROWS_ON_A_SCREEN], note=note)
    tables = [by_part]
    if len(sweep.entries) > 1:
        tables = [brief_ranking_table(sweep.ranking), by_part]
    _print_heading(sweep)
    _print_tables(tables, sweep)
    print_paragraph(candidate_lines(sweep.entries))
    print_paragraph([f"Next: {_next_command(sweep)}"], "bold")


def _print_all(sweep: Sweep) -> None:
    tables = [
        brief_ranking_table(sweep.ranking),
        steps_and_costs_table(sweep.ranking),
        parts_table(sweep.entries, with_families=True),
    ]
    results = results_of(sweep.entries)
    if len({result.a.name for result in results}) > 1:
        rows = [cells(result.b.name, result.a.name) for result in results]
        tables.append(Table("Each candidate's baseline", ("candidate", "baseline"), rows))
    tables += _job_tables(sweep, sweep.folder.root)
    _print_heading(sweep)
    _print_tables(tables, sweep)
    print_paragraph(candidate_lines(sweep.entries))


def _as_json(sweep: Sweep) -> Json:
    header, rows = sweep_rows(sweep.entries, sweep.compared_keys)
    return {
        "jobs": sweep.jobs_with_results,
        "ranking": [structs.asdict(place.run) | {"rank": place.rank} for place in sweep.ranking],
        "rows": [dict(zip(header, row, strict=True)) for row in rows],
    }


def print_sweep(sweep: Sweep, form: Form) -> None:
    """Print a sweep as a short screen, with every table, or as JSON."""
    if form == "json":
        print_json(_as_json(sweep))
    elif form == "all":
        _print_all(sweep)
    else:
        _print_briefly(sweep)


def _summary_rows(sweep: Sweep) -> list[Json]:
    """Gather the summary rows of every finished job, each with its job's folder and swept values."""
    rows = []
    for job in sweep.jobs:
        if job.error:
            continue
        labels = {"job": job.folder} | {f"swept.{key}": value for key, value in job.swept.items()}
        run = open_run(str(sweep.folder / job.folder))
        rows += [structs.asdict(row) | labels for row in run.summary()]
    return rows


def write_sweep(sweep: Sweep, folder: RunDir) -> None:
    """Write a sweep's record, its two tables and its page into `folder`, which is a draft of the sweep's own."""
    write_json(folder / SWEEP, SweepRecord(format_version(SWEEP), sweep.jobs_with_results))
    columns = extend(SUMMARY_SCHEMA, {"job": str} | {f"swept.{key}": str for key in sweep.jobs[0].swept})
    write_rows(folder / SWEEP_TABLE, columns, None, _summary_rows(sweep))
    write_text(folder / SWEEP_CSV, csv_text(*sweep_rows(sweep.entries, sweep.compared_keys)))
    home = sweep.folder.root
    write_comparison_page(folder / SWEEP_REPORT, home, sweep.title, sweep.entries, _job_tables(sweep, home))
