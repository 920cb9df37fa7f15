from toolgauge import store
from toolgauge.config import Config
from toolgauge.files import write_json, write_text
from toolgauge.folder import EFFECTS, METRICS, METRICS_TABLE, OUTCOMES, PLOT, SCORES, Folder
from toolgauge.metrics.effects import tool_effects
from toolgauge.metrics.rows import Rows
from toolgauge.metrics.summary import SUMMARY_SCHEMA, headline, plot, summarise


def _write_outcomes(rows: Rows, folder: Folder) -> None:
    """The scores without their prose: small enough for git, and all that a comparison needs."""
    columns = store.read_schema(rows.path)
    columns = columns.remove(columns.get_field_index("reason"))
    about = rows.about | {"format_versions": store.PLAIN_FORMAT_VERSIONS}
    with store.table_writer(folder / OUTCOMES, columns, about) as writer:
        for batch in store.read_batches(rows.path, columns.names):
            writer.write_table(batch)


def aggregate(config: Config, folder: Folder) -> None:
    rows = Rows(folder / SCORES)
    summary = summarise(rows)
    store.write_rows(folder / METRICS_TABLE, SUMMARY_SCHEMA, rows.about, summary)
    write_json(folder / METRICS, headline(summary, rows.about))
    write_json(folder / EFFECTS, tool_effects(rows))
    write_text(folder / PLOT, plot(summary))
    _write_outcomes(rows, folder)
