"""Do a run's files belong together? Each is checked against outcomes.parquet, which every run has.

They drift apart when `git checkout` changes reports/ and leaves data/, when `dvc repro` fails halfway,
or when someone copies a file from another run.
"""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from toolgauge.core.records import ALL_FAMILIES
from toolgauge.errors import InputError
from toolgauge.store import older
from toolgauge.store.metadata import RunRecord
from toolgauge.store.rows import transcripts_hash
from toolgauge.store.run_dir import EPISODES, EXAMPLES, METRICS_TABLE, RUN, SCORES
from toolgauge.store.stored_file import StoredFile


def _first_turns(outcomes: StoredFile, column: str) -> pa.ChunkedArray:
    """Return a column's value for each episode."""
    table = outcomes.table([column, "turn"])
    return table[column].filter(pc.equal(table["turn"], 0))


def _scores_match(file: StoredFile, outcomes: StoredFile) -> bool:
    return all(file.table([name])[name].equals(outcomes.table([name])[name]) for name in outcomes.schema.names)


def _episodes_match(file: StoredFile, outcomes: StoredFile) -> bool:
    names = ("example_id", "tool_mode", "repeat", "subject")
    same_rows = all(file.table([name])[name].equals(_first_turns(outcomes, name)) for name in names)
    scored = outcomes.metadata.transcripts_hash
    return same_rows and (scored is None or scored == transcripts_hash(file))


def _examples_match(file: StoredFile, outcomes: StoredFile) -> bool:
    names = ("example_id", "prompt_hash")
    return all(pc.unique(file.table([name])[name]).equals(pc.unique(outcomes.table([name])[name])) for name in names)


def _same_rewards(rows: pa.Table, turns: pa.Table) -> bool:
    means = rows.to_pylist()
    rewards = turns["reward"]
    count = sum(row["n"] for row in means)
    total = sum(row["n"] * (row["mean"] or 0) for row in means)
    return bool(count == pc.count(rewards).as_py() and abs(total - (pc.sum(rewards).as_py() or 0)) < 1e-4)


def _summary_matches(file: StoredFile, outcomes: StoredFile) -> bool:
    by_family = (pc.field("metric") == "reward") & (pc.field("family") != ALL_FAMILIES) & pc.field("seed").is_null()
    rows = file.table().filter(by_family)
    turns = outcomes.table(["reward", "control", "family"])
    judged = ~pc.field("control")  # a mean leaves out the controls
    is_current = _same_rewards(rows.filter(judged), turns.filter(judged))
    has_same_totals = is_current or older.is_summary_of_version_0_1(rows, turns, _same_rewards)
    return has_same_totals and file.metadata.subject == outcomes.metadata.subject


def _record_matches(file: StoredFile, outcomes: StoredFile) -> bool:
    record = file.json(RunRecord)
    same_size = sum(record.episodes.values()) == len(_first_turns(outcomes, "repeat"))
    hashes = {record.transcripts_hash, outcomes.metadata.transcripts_hash} - {None}
    return same_size and len(hashes) < 2 and record.subject == outcomes.metadata.subject


_CHECKS: dict[str, Callable[[StoredFile, StoredFile], bool]] = {
    SCORES: _scores_match,
    EPISODES: _episodes_match,
    EXAMPLES: _examples_match,
    METRICS_TABLE: _summary_matches,
    RUN: _record_matches,
}


def check_belongs(name: str, file: StoredFile, outcomes: StoredFile) -> None:
    """Refuse a file that is missing from data/, or is from another run than `outcomes`."""
    if name.startswith("data/") and not file.path.exists():
        raise InputError(f"{file.label} does not exist here. Fetch it with `dvc pull`, or run again.")
    if name in _CHECKS and not _CHECKS[name](file, outcomes):
        raise InputError(
            f"{file.label} is from another run than {outcomes.label}. "
            "Run again, or after a git checkout bring data/ up to date with `dvc checkout`. "
            "After a `dvc repro` that failed, the last whole run is under .toolgauge/replaced/."
        )
