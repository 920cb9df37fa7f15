"""A sweep's jobs as one table, one Parquet file and one page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from toolgauge.core.amounts import percent
from toolgauge.core.records import FAILURE_STEPS
from toolgauge.io.files import write_json
from toolgauge.metrics.comparison import Comparison
from toolgauge.metrics.side import load_side
from toolgauge.metrics.sweep import compare_jobs
from toolgauge.report.comparison import brief_table
from toolgauge.report.overview import SCORE_HEADER, Figures, failure_share, load_overview, score_cells
from toolgauge.report.page import write_page
from toolgauge.report.tables import Cell, Table, cells
from toolgauge.store.formats import SUMMARY_SCHEMA, extend, format_version
from toolgauge.store.metadata import SweepJob, SweepRecord
from toolgauge.store.reader import open_run
from toolgauge.store.run_dir import SWEEP, SWEEP_REPORT, SWEEP_TABLE, RunDir
from toolgauge.store.stored_file import StoredFile
from toolgauge.store.writing import write_rows


def read_jobs(sweep: RunDir) -> Sequence[SweepJob]:
    return StoredFile.at(sweep / SWEEP).json(SweepRecord).jobs


def _commonest_failure(figures: Figures) -> Cell:
    share, step = max((failure_share(figures, step), step) for step in FAILURE_STEPS)
    return Cell(step, percent(share)) if share else Cell("-")


def job_comparisons(sweep: RunDir, jobs: Sequence[SweepJob]) -> dict[str, Comparison]:
    done = (job.folder for job in jobs if not job.error)
    return compare_jobs(replace(load_side(open_run(str(sweep / name)), "success"), name=name) for name in done)


def _comparison_tables(results: Mapping[str, Comparison]) -> list[Table]:
    causes = [cells(name, result.a.name, result.cause) for name, result in results.items()]
    changes = [cells(name, *row) for name, result in results.items() for row in brief_table(result).rows]
    header = next((brief_table(result).header for result in results.values()), ())
    note = "Each job is paired with the first one that has the same examples. `toolgauge compare` says more."
    return [
        Table("Paired change in each job", ("job", *header), changes, labels=2),
        Table("The gate on each job", ("job", "against", "result"), causes, note),
    ]


def sweep_tables(sweep: RunDir, jobs: Sequence[SweepJob], results: Mapping[str, Comparison]) -> list[Table]:
    # These two have a column in every table.
    keys = sorted({key for job in jobs for key in job.swept} - {"task", "tool_mode"})
    views = [(job, load_overview(open_run(str(sweep / job.folder)))) for job in jobs if not job.error]
    rows = [
        cells(*(job.swept.get(key) for key in keys), *score_cells(task, mode, figures), _commonest_failure(figures))
        for job, view in views
        for task, mode, figures in view.headlines
    ]
    subjects = ", ".join(dict.fromkeys(view.metadata.subject for _, view in views))
    header = (*keys, *SCORE_HEADER, "fails most at")
    note = f"Measured: {subjects}. Brackets are 95% intervals."
    failed = [cells(job.folder, job.error.splitlines()[0]) for job in jobs if job.error]
    tables = [Table("Sweep", header, rows, note, labels=len(keys) + 2), *_comparison_tables(results)]
    tables.append(Table("Failed jobs", ("job", "error"), failed))
    return [table for table in tables if table.rows]


def _with_result(job: SweepJob, result: Comparison | None) -> SweepJob:
    return structs.replace(job, baseline=result.a.name, gate=result.gate, cause=result.cause) if result else job


def write_sweep(
    sweep: RunDir, jobs: Sequence[SweepJob], results: Mapping[str, Comparison], tables: Sequence[Table]
) -> None:
    records = tuple(_with_result(job, results.get(job.folder)) for job in jobs)
    write_json(sweep / SWEEP, SweepRecord(format_version(SWEEP), records))  # first, since it marks the folder as ours
    done = [job for job in jobs if not job.error]
    columns = extend(SUMMARY_SCHEMA, {"job": str} | {f"swept.{key}": str for key in jobs[0].swept})
    rows = (
        structs.asdict(row) | {"job": job.folder} | {f"swept.{key}": value for key, value in job.swept.items()}
        for job in done
        for row in open_run(str(sweep / job.folder)).summary()
    )
    write_rows(sweep / SWEEP_TABLE, columns, None, rows)
    title = f"Sweep over {', '.join(jobs[0].swept) or 'nothing'}"
    write_page(sweep / SWEEP_REPORT, title, tables, jobs=[job.folder for job in done])
