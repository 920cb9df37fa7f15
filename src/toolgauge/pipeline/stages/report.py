"""Write the run's page."""

from toolgauge.pipeline.setup import RunSetup
from toolgauge.report.overview import load_overview, run_tables, title_of
from toolgauge.report.page import write_page
from toolgauge.report.sample import sample_transcripts
from toolgauge.store.reader import own_run
from toolgauge.store.run_dir import REPORT, RunDir


def report(setup: RunSetup, folder: RunDir) -> None:
    run = own_run(folder)
    transcripts, episodes = sample_transcripts(run)
    tables = run_tables(load_overview(run))
    write_page(folder / REPORT, title_of(run), tables, transcripts=transcripts, episodes=episodes)
