"""Turn the scores into the small files under reports/."""

from msgspec.structs import replace

from toolgauge.core.records import OVERALL
from toolgauge.io.files import write_json, write_text
from toolgauge.metrics.contrasts import breakdowns, tool_effects
from toolgauge.metrics.leaderboard import with_standings
from toolgauge.metrics.score_table import ScoreTable, overall_success
from toolgauge.metrics.summary import headline, plot, success_figures, summarise
from toolgauge.pipeline.setup import RunSetup
from toolgauge.store.formats import PLAIN_FORMAT_VERSIONS, SUMMARY_SCHEMA, as_outcomes
from toolgauge.store.reader import own_run
from toolgauge.store.run_dir import BREAKDOWNS, EFFECTS, METRICS, METRICS_TABLE, OUTCOMES, PLOT, SCORES, RunDir
from toolgauge.store.stored_file import StoredFile, table_writer, write_rows


def _write_outcomes(scores: StoredFile, folder: RunDir) -> None:
    """Write the scores without their prose: small enough for git, and all that a comparison needs."""
    columns = as_outcomes(scores.schema)
    metadata = replace(scores.metadata, format_versions=PLAIN_FORMAT_VERSIONS)
    with table_writer(folder / OUTCOMES, columns, metadata) as writer:
        for batch in scores.batches(columns.names):
            writer.write_table(batch)


def aggregate(setup: RunSetup, folder: RunDir) -> None:
    """Write the run's metrics, its breakdowns and its outcomes."""
    file = own_run(folder).file(SCORES)
    scores = ScoreTable(file)
    summary = summarise(scores)
    write_rows(folder / METRICS_TABLE, SUMMARY_SCHEMA, file.metadata, summary)
    write_json(folder / EFFECTS, tool_effects(scores), levels=4)
    write_json(folder / BREAKDOWNS, breakdowns(file), levels=5)
    write_text(folder / PLOT, plot(summary))
    _write_outcomes(file, folder)
    overall = overall_success(own_run(folder))
    by_task = with_standings(headline(summary, file.metadata), summary, file.metadata)
    write_json(folder / METRICS, {OVERALL: success_figures(overall) | {"n": overall.n if overall else 0}} | by_task)
