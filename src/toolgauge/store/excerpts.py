"""A turn in a few lines, which is what a comparison shows of an example that flipped."""

from collections import Counter

import msgspec

from toolgauge.core.records import Example, Turn
from toolgauge.io import strictjson

_LONGEST = 240
# Excerpts are committed with reports/, so a large run keeps only these.
_FIRST_OF_A_TASK = 100
_FIRST_OF_A_KIND = 10


class Excerpt(msgspec.Struct, frozen=True):
    request: str
    expected: str
    reply: str
    reason: str


def _shortened(text: str) -> str:
    """Both ends stay, since a question may come before or after its data."""
    line = " ".join((text if len(text) < 8 * _LONGEST else f"{text[: 4 * _LONGEST]} {text[-4 * _LONGEST :]}").split())
    return line if len(line) <= _LONGEST else f"{line[: _LONGEST // 2]} ... {line[5 - _LONGEST // 2 :]}"


def expected_of(example: Example, turn: int) -> str:
    return example.expected[turn] if example.expected else strictjson.dumps(msgspec.to_builtins(example.key))


def excerpt_of(example: Example, turn: Turn, reason: str) -> Excerpt:
    moves = (part for step in turn.steps for part in (step.text, *(f"{c.name}({c.raw})" for c in step.calls)))
    reply = " → ".join(filter(str.strip, moves)) or "(nothing)"
    return Excerpt(*map(_shortened, (turn.user, expected_of(example, turn.index), reply, reason)))


class ExcerptSampler:
    """Keeps the first turns of each task and tool mode, and then the first few of each family and outcome."""

    def __init__(self) -> None:
        self._seen = Counter[tuple[object, ...]]()

    def stored_text(self, example: Example, turn: Turn, failed_at: str | None, reason: str) -> str | None:
        cell, kind = (example.task, turn.tool_mode), (example.task, turn.tool_mode, example.family, failed_at)
        self._seen[cell] += 1
        self._seen[kind] += 1
        wanted = self._seen[cell] <= _FIRST_OF_A_TASK or self._seen[kind] <= _FIRST_OF_A_KIND or example.must_pass
        return msgspec.json.encode(excerpt_of(example, turn, reason)).decode() if wanted else None
