"""A sweep's jobs as one table, one Parquet file and one page."""

from toolgauge import store
from toolgauge.files import write_json
from toolgauge.folder import METRICS_TABLE, SWEEP, SWEEP_REPORT, SWEEP_TABLE, Folder
from toolgauge.metrics.summary import SUMMARY_SCHEMA
from toolgauge.records import LINKS, Json
from toolgauge.report.overview import SCORE_HEADER, load_overview, score_cells
from toolgauge.report.page import write_page
from toolgauge.report.tables import Cell, Table, cells, percent


def _job_folder(sweep: Folder, job: Json) -> Folder:
    return Folder.at(sweep / job["folder"])


def read_jobs(sweep: Folder) -> list[Json]:
    return list(store.read_record(sweep / SWEEP)["jobs"])


def _commonest_failure(figures: Json) -> Cell:
    share, link = max((figures[f"failed_at.{link}"]["mean"] or 0, link) for link in LINKS)
    return Cell(link, percent(share)) if share else Cell("-")


def sweep_tables(sweep: Folder, jobs: list[Json]) -> list[Table]:
    # These two have a column in every table.
    keys = [key for key in sorted(jobs[0]["swept"]) if key not in ("task", "tool_mode")]
    views = [(job, load_overview(_job_folder(sweep, job))) for job in jobs if not job["error"]]
    rows = [
        cells(*(job["swept"][key] for key in keys), *score_cells(task, mode, figures), _commonest_failure(figures))
        for job, view in views
        for task, mode, figures in view.headlines
    ]
    subjects = ", ".join(dict.fromkeys(view.about["subject"] for _, view in views))
    header = (*keys, *SCORE_HEADER, "fails most at")
    note = f"Measured: {subjects}. Brackets are 95% intervals. Test two jobs with `toolgauge compare`."
    failed = [cells(job["folder"], job["error"].splitlines()[0]) for job in jobs if job["error"]]
    tables = [Table("Sweep", header, rows, note, labels=len(keys) + 2), Table("Failed jobs", ("job", "error"), failed)]
    return [table for table in tables if table.rows]


def write_sweep(sweep: Folder, jobs: list[Json]) -> None:
    done = [job for job in jobs if not job["error"]]
    columns = store.extend(SUMMARY_SCHEMA, {"job": str} | {f"swept.{key}": str for key in jobs[0]["swept"]})
    rows = (
        row | {"job": job["folder"]} | {f"swept.{key}": value for key, value in job["swept"].items()}
        for job in done
        for row in store.read_rows(_job_folder(sweep, job) / METRICS_TABLE)
    )
    store.write_rows(sweep / SWEEP_TABLE, columns, {}, rows)
    title = f"Sweep over {', '.join(jobs[0]['swept']) or 'nothing'}"
    write_page(sweep / SWEEP_REPORT, title, sweep_tables(sweep, jobs), jobs=[job["folder"] for job in done])
    write_json(sweep / SWEEP, {"format_version": store.format_version(SWEEP), "jobs": jobs})
