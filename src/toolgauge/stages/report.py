from toolgauge.config import Config
from toolgauge.folder import REPORT, Folder
from toolgauge.report.overview import load_overview, run_tables
from toolgauge.report.page import write_page
from toolgauge.report.sample import sample_transcripts


def report(config: Config, folder: Folder) -> None:
    view = load_overview(folder)
    transcripts, episodes = sample_transcripts(folder)
    write_page(folder / REPORT, view.about["subject"], run_tables(view), transcripts=transcripts, episodes=episodes)
