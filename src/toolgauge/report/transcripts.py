"""Episodes as labelled lines of text, each with the reason for its score."""

from collections.abc import Collection, Iterator
from itertools import islice

import msgspec

from toolgauge.core.records import SCORED, Call, Example, Json, Turn
from toolgauge.io import strictjson
from toolgauge.store.reader import StoredRun


def _call_lines(role: str, call: Call) -> Iterator[tuple[str, str]]:
    yield role, f"{call.name}({call.raw})"
    yield ("result", strictjson.dumps(call.result)) if call.ran else ("not run", str(call.error))


def _as_text(message: Json) -> str:
    calls = (f"{call['function']['name']}({call['function']['arguments']})" for call in message.get("tool_calls") or ())
    return f"{message['role']}: " + "\n".join(filter(None, [str(message.get("content") or ""), *calls]))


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


def _scored(example: Example, turn: Turn, score: Json, metrics: Collection[str]) -> Json:
    verdict = "control" if score["control"] else score["failed_at"] or "success"
    unscored = "unjudged" if turn.status in SCORED else "error"
    verdict, reward = (unscored, "") if score["success"] is None else (verdict, f", reward {score['reward']:.2f}")
    lines = [
        *_lines(turn),
        *([("expected", example.expected[turn.index])] if example.expected else []),
        ("score", f"{verdict} ({score['status']}{reward}): {score['reason']}"),
        ("metrics", ", ".join(f"{name}={score[name]:g}" for name in metrics if score.get(name) is not None)),
    ]
    return {"verdict": verdict, "reason": score["reason"], "lines": lines}


def load_transcripts(run: StoredRun, ids: Collection[str]) -> Iterator[Json]:
    """Every episode of these examples, in the form that the page's script reads."""
    scores = run.scores(ids)
    for example, episode in run.transcripts(ids):
        metrics = run.metadata.tasks[example.task].metrics
        own = islice(scores, len(episode.turns))
        turns = [_scored(example, turn, score, metrics) for turn, score in zip(episode.turns, own, strict=False)]
        # A turn that resumes has its request among the earlier messages.
        turns[0]["lines"][: example.resumes] = [("earlier", _as_text(message)) for message in example.history]
        yield {
            **{name: getattr(example, name) for name in ("example_id", "task", "family", "seed")},
            "system": example.system or "",
            "key": msgspec.json.encode(example.key).decode(),
            "tool_mode": episode.tool_mode,
            "repeat": episode.repeat,
            "turns": turns,
        }
