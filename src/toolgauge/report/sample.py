"""Choose the transcripts that a run's page embeds."""

from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.report.transcripts import PAGE_CHARACTERS, Transcript, load_transcripts
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES

MAX_EPISODES = 600


def sample_transcripts(run: StoredRun) -> tuple[list[Transcript], int]:
    """The sample, and the number of episodes in the run. Each kind of outcome takes a turn, so that rare ones show."""
    outcomes = run.file(OUTCOMES)
    scores, metadata = ScoreTable(outcomes), run.metadata
    disputed = [task.leaderboard.disagreement for task in metadata.tasks.values() if task.leaderboard]
    kinds = {name: scores.labels(name).cat.codes for name in ("failed_at", "status")}
    flags = {
        name: scores.values(name) < 1
        for name in (RIGHT_DECISION, VALID_CALLS, *disputed)
        if name in metadata.metric_names
    }
    turns = scores.keys.assign(**kinds, **flags, repeat=scores.values("repeat"))
    rank = turns.groupby(["scored", "task", "tool_mode", "family", *kinds, *flags], observed=True).cumcount()
    in_turn = turns.loc[rank[rank < 4 * MAX_EPISODES].sort_values(kind="stable").index]
    picked = in_turn.drop_duplicates(["example", "tool_mode", "repeat"]).head(MAX_EPISODES)
    ids = outcomes.table(["example_id"])["example_id"].take(picked.index.to_numpy()).to_pylist()
    chosen = set(zip(ids, picked["tool_mode"], picked["repeat"], strict=True))
    transcripts = load_transcripts(run, set(ids), PAGE_CHARACTERS)
    sample = [each for each in transcripts if (each.example_id, each.tool_mode, each.repeat) in chosen]
    return sample, int((turns["turn"] == 0).sum())
