"""Choose the transcripts that a page embeds."""

from itertools import chain, islice, zip_longest

import numpy as np

from toolgauge.folder import OUTCOMES, Folder
from toolgauge.metrics.rows import Rows
from toolgauge.records import Json
from toolgauge.report.transcripts import load_transcripts

MAX_EPISODES = 600
_MAX_CHARACTERS = 4000


def _shorten(text: str) -> str:
    over = len(text) - _MAX_CHARACTERS
    return text if over <= 0 else f"{text[:_MAX_CHARACTERS]}\n[{over:,} more characters: see `toolgauge show`]"


def sample_transcripts(folder: Folder) -> tuple[list[Json], int]:
    """The sample, and the number of episodes in the run. Kinds take turns, so that rare failures show."""
    rows = Rows(folder / OUTCOMES)
    kinds = rows.scored.astype(np.int64)
    for name in ("task", "tool_mode", "family", "failed_at"):
        labels = rows.labels(name)
        kinds = kinds * (len(labels.names) + 1) + labels.codes + 1
    firsts = (np.flatnonzero(kinds == kind)[: 4 * MAX_EPISODES].tolist() for kind in np.unique(kinds))
    examples, modes, repeats = rows.labels("example_id"), rows.labels("tool_mode"), rows.numbers("repeat")
    in_turn = (row for row in chain.from_iterable(zip_longest(*firsts)) if row is not None)
    episodes = dict.fromkeys((examples.name_at(row), modes.name_at(row), int(repeats[row])) for row in in_turn)
    chosen = set(islice(episodes, MAX_EPISODES))

    sample = []
    for episode in load_transcripts(folder, {example for example, _, _ in chosen}):
        if (episode["example_id"], episode["tool_mode"], episode["repeat"]) in chosen:
            for turn in episode["turns"]:
                turn["lines"] = [(role, _shorten(text)) for role, text in turn["lines"]]
            sample.append(episode | {"key": _shorten(episode["key"])})
    return sample, int((rows.numbers("turn") == 0).sum())
