"""Episodes as labelled lines of text, each with the reason for its score."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from toolgauge import store, strictjson
from toolgauge.folder import EPISODES, EXAMPLES, SCORES, Folder
from toolgauge.records import Call, Json, Turn


def _call_lines(role: str, call: Call) -> Iterator[tuple[str, str]]:
    yield role, f"{call.name}({call.raw})"
    yield ("result", strictjson.dumps(call.result)) if call.ran else ("not run", str(call.error))


def _lines(turn: Turn) -> Iterator[tuple[str, str]]:
    yield "user", turn.user
    if turn.offered:
        yield "tools", ", ".join(turn.offered)
    for step in turn.steps:
        if step.reasoning:
            yield "reasoning", step.reasoning
        if step.text or not step.calls:
            yield "assistant", step.text
        for call in step.calls:
            yield from _call_lines("call", call)
        if step.flags:
            yield "flags", ", ".join(step.flags)
    if turn.harness_call:
        yield from _call_lines("harness", turn.harness_call)
    if turn.error:
        yield "error", turn.error


def _rows_of(path: Path, ids: Collection[str]) -> Iterator[Json]:
    wanted = pa.array(list(ids), pa.string())
    for batch in store.read_batches(path):
        yield from batch.filter(pc.is_in(batch["example_id"], wanted)).to_pylist()


def _scored(turn: Turn, score: Json) -> Json:
    verdict = "control" if score["control"] else score["failed_at"] or "success"
    verdict, reward = ("error", "") if score["success"] is None else (verdict, f", reward {score['reward']:.2f}")
    metrics = list(score.items())[len(store.SCORE_SCHEMA) :]
    lines = [
        *_lines(turn),
        ("score", f"{verdict} ({score['status']}{reward}): {score['reason']}"),
        ("metrics", ", ".join(f"{name}={value:g}" for name, value in metrics if value is not None)),
    ]
    return {"verdict": verdict, "reason": score["reason"], "lines": lines}


def load_transcripts(folder: Folder, ids: Collection[str]) -> Iterator[Json]:
    """Every episode of these examples."""
    examples = {row["example_id"]: row for row in _rows_of(folder / EXAMPLES, ids)}
    scores = defaultdict(list)
    for row in _rows_of(folder / SCORES, ids):
        scores[row["example_id"], row["tool_mode"], row["repeat"]].append(row)
    for episode in map(store.episode_from, _rows_of(folder / EPISODES, ids)):
        example = examples[episode.example_id]
        own = scores[episode.example_id, episode.tool_mode, episode.repeat]
        turns = [_scored(turn, score) for turn, score in zip(episode.turns, own, strict=True)]
        facts = {name: example[name] for name in ("example_id", "task", "family", "seed", "system", "key")}
        yield facts | {"tool_mode": episode.tool_mode, "repeat": episode.repeat, "turns": turns}
