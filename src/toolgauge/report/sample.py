"""Choose the transcripts that a page embeds."""

from toolgauge.core.records import Json
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.report.transcripts import load_transcripts
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES

MAX_EPISODES = 600
_MAX_CHARACTERS = 4000


def _shorten(text: str) -> str:
    over = len(text) - _MAX_CHARACTERS
    return text if over <= 0 else f"{text[:_MAX_CHARACTERS]}\n[{over:,} more characters: see `toolgauge show`]"


def sample_transcripts(run: StoredRun) -> tuple[list[Json], int]:
    """The sample, and the number of episodes in the run. Each kind of outcome takes a turn, so that rare ones show."""
    outcomes = run.file(OUTCOMES)
    scores = ScoreTable(outcomes)
    turns = scores.keys.assign(failed_at=scores.labels("failed_at").cat.codes, repeat=scores.values("repeat"))
    rank = turns.groupby(["scored", "task", "tool_mode", "family", "failed_at"], observed=True).cumcount()
    in_turn = turns.loc[rank[rank < 4 * MAX_EPISODES].sort_values(kind="stable").index]
    picked = in_turn.drop_duplicates(["example", "tool_mode", "repeat"]).head(MAX_EPISODES)
    ids = outcomes.table(["example_id"])["example_id"].take(picked.index.to_numpy()).to_pylist()
    chosen = set(zip(ids, picked["tool_mode"], picked["repeat"], strict=True))

    sample = []
    for episode in load_transcripts(run, set(ids)):
        if (episode["example_id"], episode["tool_mode"], episode["repeat"]) in chosen:
            for turn in episode["turns"]:
                turn["lines"] = [(role, _shorten(text)) for role, text in turn["lines"]]
            sample.append(episode | {"key": _shorten(episode["key"])})
    return sample, int((turns["turn"] == 0).sum())
