"""A few turns that broke, each with what was asked, what was expected and what each side did."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import msgspec
import numpy as np
import pandas as pd
import pyarrow.compute as pc

from toolgauge.core.records import FAILURE_STEPS
from toolgauge.errors import InputError
from toolgauge.metrics.changes import Place
from toolgauge.metrics.comparison import Attempt, Finding, FlippedExample
from toolgauge.metrics.pairs import Pairs
from toolgauge.store.excerpts import Excerpt, excerpt_of
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES

_SHOWN = 3
_Key = tuple[str, str, int, bool]  # the example, the tool mode, the turn, and whether it succeeded


def _stored(run: StoredRun) -> dict[_Key, str]:
    table = run.file(OUTCOMES).table(["example_id", "tool_mode", "turn", "success", "turn_excerpt"])
    columns = table.filter(pc.is_valid(table["turn_excerpt"])).to_pydict().values()
    return {
        (example, mode, turn, bool(success)): text for example, mode, turn, success, text in zip(*columns, strict=True)
    }


def _from_transcripts(run: StoredRun, ids: list[str]) -> dict[_Key, Excerpt]:
    found: dict[_Key, Excerpt] = {}
    with suppress(InputError):  # a clone has no data/
        scores = run.scores(ids)
        for example, episode in run.transcripts(ids):
            for turn, score in zip(episode.turns, islice(scores, len(episode.turns)), strict=True):
                key = example.example_id, episode.tool_mode, turn.index, bool(score["success"])
                found[key] = excerpt_of(example, turn, score["reason"] or "")
    return found


def _candidates(pairs: Pairs, findings: Sequence[Finding]) -> pd.DataFrame:
    """The turns that got worse, with those that explain the result first."""
    parts = []
    for own in filter(None, (pairs, pairs.of_calls)):
        turns, gain = own.turns, own.changes.gain
        rank = np.full(len(turns), len(findings))
        for number, finding in reversed(list(enumerate(findings))):
            if finding.metric == own.metric_name:
                rank[own.layout.positions(Place(finding.task, finding.tool_mode, finding.family))] = number
        must = (turns["must_pass_b"] & (turns["success_b"] < 1)).to_numpy()
        parts.append(turns.assign(rank=np.where(must, -1, rank), gain=gain)[must | (gain < -1e-9)])
    return pd.concat(parts, ignore_index=True).sort_values(["rank", "gain"], kind="stable")


def _keys(turns: pd.DataFrame, side: str) -> list[_Key]:
    # Of a turn's repeats, the baseline shows one that succeeded, and the candidate one that failed.
    succeeded = turns["success_a"] > 0 if side == "a" else turns["success_b"] == 1
    return list(zip(turns["example_id"], turns["tool_mode"], turns["turn"], succeeded, strict=True))


def _attempt(turn: "pd.Series[float]", side: str, key: _Key, excerpt: Excerpt | None) -> Attempt:
    unjudged = pd.isna(turn[f"success_{side}"])
    step = None if key[3] or unjudged else max(FAILURE_STEPS, key=lambda name: float(turn[f"{name}_{side}"]))
    return Attempt(step, excerpt.reply, excerpt.reason) if excerpt else Attempt(step, None, None)


def flipped_examples(pairs: Pairs, findings: Sequence[Finding], a: StoredRun, b: StoredRun) -> list[FlippedExample]:
    turns, runs = _candidates(pairs, findings), {"a": a, "b": b}
    if turns.empty:
        return []
    stored = {side: _stored(run) for side, run in runs.items()}
    lacking = sum(np.array([key not in stored[side] for key in _keys(turns, side)], dtype=int) for side in runs)
    chosen = turns.assign(lacking=lacking).sort_values(["rank", "lacking"], kind="stable")
    chosen = chosen.drop_duplicates("example_id").head(_SHOWN)

    sides = {}
    for side, run in runs.items():
        keys = _keys(chosen, side)
        kept = {key: msgspec.json.decode(stored[side][key], type=Excerpt) for key in keys if key in stored[side]}
        kept |= _from_transcripts(run, missing) if (missing := [key[0] for key in keys if key not in kept]) else {}
        sides[side] = [(key, kept.get(key)) for key in keys]
    return [
        FlippedExample(
            **{name: turn[name] for name in ("example_id", "task", "tool_mode", "family")},
            turn=int(turn["turn"]),
            request=told.request,
            expected=told.expected,
            a=_attempt(turn, "a", *before),
            b=_attempt(turn, "b", *after),
        )
        for (_, turn), before, after in zip(chosen.iterrows(), sides["a"], sides["b"], strict=True)
        if (told := after[1] or before[1])
    ]
