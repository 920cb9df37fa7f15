"""A sweep's jobs in the terminal, as one Parquet file and as one page."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from toolgauge.comparison.pairing import load_side
from toolgauge.comparison.result import ComparedRun, Comparison, compare_jobs
from toolgauge.core.metric import counted, percent
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.io.console import excerpt
from toolgauge.io.files import write_json
from toolgauge.report.comparison.page import write_comparison_page
from toolgauge.report.comparison.ranking import COLUMNS_ON_A_SCREEN, ranked, ranking_table
from toolgauge.report.comparison.tables import brief_table
from toolgauge.report.comparison.words import cause
from toolgauge.report.render.tables import TOO_FEW, Cell, Table, cells, has_too_few
from toolgauge.report.render.terminal import Form, print_json, print_line, print_summary, print_tables
from toolgauge.report.run.details import SCORE_HEADER, score_cells
from toolgauge.report.run.overview import Figures, failure_share, load_overview
from toolgauge.store.formats import SUMMARY_SCHEMA, extend, format_version
from toolgauge.store.metadata import SweepJob, SweepRecord
from toolgauge.store.reader import StoredRun, open_run
from toolgauge.store.run_dir import SWEEP, SWEEP_REPORT, SWEEP_TABLE, RunDir
from toolgauge.store.stored_file import StoredFile, write_rows


@dataclass(frozen=True)
class Sweep:
    folder: RunDir
    jobs: Sequence[SweepJob]

    @property
    def done(self) -> list[SweepJob]:
        return [job for job in self.jobs if not job.error]

    @property
    def title(self) -> str:
        return f"Sweep over {', '.join(sorted(self.jobs[0].swept)) or 'nothing'}"

    def run(self, job: str) -> StoredRun:
        return open_run(str(self.folder / job))

    @cached_property
    def compared(self) -> tuple[list[ComparedRun], dict[str, Comparison]]:
        return compare_jobs(replace(load_side(self.run(job.folder), "success"), name=job.folder) for job in self.done)


def read_sweep(folder: RunDir) -> Sweep:
    return Sweep(folder, StoredFile.at(folder / SWEEP).json(SweepRecord).jobs)


def _commonest_failure(figures: Figures) -> Cell:
    share, step = max((failure_share(figures, step), step) for step in FAILURE_STEPS)
    return Cell(step, percent(share)) if share else Cell("-")


def _comparison_tables(results: Mapping[str, Comparison]) -> list[Table]:
    causes = [cells(name, result.a.name, cause(result).text) for name, result in results.items()]
    changes = [cells(name, *row) for name, result in results.items() for row in brief_table(result).rows]
    header = next((brief_table(result).header for result in results.values()), ())
    note = "Each job is paired with the first one that has the same examples. `toolgauge compare` says more."
    return [
        Table("Paired change in each job", ("job", *header), changes, labels=2),
        Table("The gate on each job", ("job", "against", "result"), causes, note),
    ]


def _job_tables(sweep: Sweep) -> list[Table]:
    # These two have a column in every table.
    keys = sorted({key for job in sweep.jobs for key in job.swept} - {"task", "tool_mode"})
    rows = [
        cells(*(job.swept.get(key) for key in keys), *score_cells(task, mode, figures), _commonest_failure(figures))
        for job in sweep.done
        for task, mode, figures in load_overview(sweep.run(job.folder)).headlines
    ]
    failed = [cells(job.folder, job.error.splitlines()[0]) for job in sweep.jobs if job.error]
    tables = [
        Table("Failed jobs", ("job", "error"), failed),
        Table("Each job's tasks", (*keys, *SCORE_HEADER, "fails most at"), rows, labels=len(keys) + 2),
    ]
    return [table for table in tables if table.rows]


def _with_result(job: SweepJob, result: Comparison | None) -> SweepJob:
    return structs.replace(job, baseline=result.a.name, gate=result.gate, cause=cause(result).text) if result else job


def print_sweep(sweep: Sweep, form: Form) -> None:
    runs, results = sweep.compared
    in_order = ranked(runs, results)
    subjects = f"Measured: {', '.join(dict.fromkeys(run.subject for run in runs)) or 'nothing'}."
    if form == "json":
        jobs = [_with_result(job, results.get(job.folder)) for job in sweep.jobs]
        print_json({"jobs": jobs, "ranking": [structs.asdict(each.run) | {"rank": each.rank} for each in in_order]})
    elif form == "all":
        tables = [ranking_table(in_order, {}), *_job_tables(sweep), *_comparison_tables(results)]
        print_line(f"{sweep.title}. {subjects}", "bold")
        print_tables(table for table in tables if table.rows)
        if has_too_few(tables):
            print_line(TOO_FEW)
    else:
        failed = [job for job in sweep.jobs if job.error]
        notes = [
            f"{counted(len(failed), 'job')} failed, such as {job.folder}: {excerpt(str(job.error), 200)}"
            for job in failed[:1]
        ]
        worst = next((each.result for each in reversed(in_order) if each.result), None)
        words = ["show", str(sweep.folder.root), "--all"]
        if worst:
            words = ["compare", *(str(sweep.folder / run.name) for run in (worst.a, worst.b))]
            notes.append(f"For {excerpt(worst.b.name, 100)}, the result is {cause(worst).text}")
        table = ranking_table(in_order, {}, COLUMNS_ON_A_SCREEN)
        print_summary(sweep.title, table, [*notes, excerpt(subjects, 200)], shlex.join(["toolgauge", *words]))


def write_sweep(sweep: Sweep, folder: RunDir) -> None:
    """Write its files into `folder`, a draft of the sweep's own."""
    runs, results = sweep.compared
    records = tuple(_with_result(job, results.get(job.folder)) for job in sweep.jobs)
    write_json(folder / SWEEP, SweepRecord(format_version(SWEEP), records))
    columns = extend(SUMMARY_SCHEMA, {"job": str} | {f"swept.{key}": str for key in sweep.jobs[0].swept})
    rows = (
        structs.asdict(row) | {"job": job.folder} | {f"swept.{key}": value for key, value in job.swept.items()}
        for job in sweep.done
        for row in sweep.run(job.folder).summary()
    )
    write_rows(folder / SWEEP_TABLE, columns, None, rows)
    page, tables = folder / SWEEP_REPORT, _job_tables(sweep)
    write_comparison_page(page, sweep.folder.root, sweep.title, runs, [*results.values()], sweep.run, tables)
