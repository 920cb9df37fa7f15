"""Write the run's page."""

from toolgauge.pipeline.setup import RunSetup
from toolgauge.report.run.page import write_run_page
from toolgauge.store.reader import own_run
from toolgauge.store.run_dir import REPORT, RunDir


def report(setup: RunSetup, folder: RunDir) -> None:
    """Write report.html."""
    write_run_page(folder / REPORT, own_run(folder), setup.job)
