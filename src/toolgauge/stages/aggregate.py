from toolgauge import store
from toolgauge.config import Config
from toolgauge.files import write_json
from toolgauge.folder import METRICS, METRICS_TABLE, OUTCOMES, SCORES, Folder
from toolgauge.metrics.rows import Rows
from toolgauge.metrics.summary import SUMMARY_SCHEMA, headline, summarise


def _write_outcomes(rows: Rows, folder: Folder) -> None:
    """The scores without their prose: small enough for git, and all that a comparison needs."""
    columns = store.read_schema(rows.path)
    columns = columns.remove(columns.get_field_index("reason"))
    with store.table_writer(folder / OUTCOMES, columns, rows.about) as writer:
        for batch in store.read_batches(rows.path, columns.names):
            writer.write_table(batch)


def aggregate(config: Config, folder: Folder) -> None:
    rows = Rows(folder / SCORES)
    summary = summarise(rows)
    store.write_rows(folder / METRICS_TABLE, SUMMARY_SCHEMA, rows.about, summary)
    write_json(folder / METRICS, headline(summary, rows.about))
    _write_outcomes(rows, folder)
