"""What reports/ keeps for a comparison to show: turns in a few lines, and the prompts and tools of the user's."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import accumulate

import msgspec

from toolgauge.core.records import Example, Json, Turn
from toolgauge.io import strictjson
from toolgauge.io.hashing import by_identity
from toolgauge.store.metadata import Wording

_LONGEST = 240
# Excerpts are committed with reports/, so a large run keeps only these.
_FIRST_OF_A_TASK = 100
_FIRST_OF_A_KIND = 10
_WORDINGS = 4
_WORDINGS_CHARACTERS = 1 << 20
_IDS_OF_A_WORDING = 12


class Excerpt(msgspec.Struct, frozen=True):
    """One turn in four short lines."""

    request: str
    expected: str
    reply: str
    reason: str


def _shortened(text: str) -> str:
    """Fit a text on one short line. Both ends stay, since a question may come before or after its data."""
    if len(text) >= 8 * _LONGEST:  # splitting all of a long text would be slow
        text = f"{text[: 4 * _LONGEST]} {text[-4 * _LONGEST :]}"
    line = " ".join(text.split())
    if len(line) <= _LONGEST:
        return line
    return f"{line[: _LONGEST // 2]} ... {line[5 - _LONGEST // 2 :]}"


def expected_of(example: Example, turn: int) -> str:
    """Describe what a turn expects: in the task's own words, or else as the JSON of its expected answer."""
    return example.expected[turn] if example.expected else strictjson.dumps(msgspec.to_builtins(example.key))


def excerpt_of(example: Example, turn: Turn, reason: str) -> Excerpt:
    """Sum up a turn. `reason` is the scorer's."""
    moves = []
    for step in turn.steps:
        moves.append(step.text)
        moves += [f"{call.name}({call.raw})" for call in step.calls]
    reply = " → ".join(filter(str.strip, moves)) or "(nothing)"
    return Excerpt(*map(_shortened, (turn.user, expected_of(example, turn.index), reply, reason)))


class ExcerptSampler:
    """Keeps the first turns of each task and tool mode, and then the first few of each family and outcome."""

    def __init__(self) -> None:
        self._seen = Counter[tuple[object, ...]]()

    def stored_text(self, example: Example, turn: Turn, failed_at: str | None, reason: str) -> str | None:
        """Return the turn's excerpt as JSON, or None if enough turns like it have been kept."""
        cell = (example.task, turn.tool_mode)
        kind = (example.task, turn.tool_mode, example.family, failed_at)
        self._seen[cell] += 1
        self._seen[kind] += 1
        wanted = self._seen[cell] <= _FIRST_OF_A_TASK or self._seen[kind] <= _FIRST_OF_A_KIND or example.must_pass
        return msgspec.json.encode(excerpt_of(example, turn, reason)).decode() if wanted else None


def wordings_of(examples: Iterable[Example]) -> tuple[Wording, ...]:
    """Return the commonest few pairs of a system prompt and a catalog.

    Each names its examples with the lowest ids, which another selection of the same cases is likely to share.
    """
    ids: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for example in examples:
        ids[example.system or "", _functions(example.tools)].append(example.example_id)
    commonest = sorted(ids, key=lambda key: -len(ids[key]))[:_WORDINGS]
    sizes = accumulate(len(system) + sum(map(len, tools)) for system, tools in commonest)
    kept = (key for key, size in zip(commonest, sizes, strict=True) if size <= _WORDINGS_CHARACTERS)
    return tuple(Wording(*key, tuple(sorted(ids[key])[:_IDS_OF_A_WORDING])) for key in kept)


@by_identity
def _functions(tools: tuple[Json, ...]) -> tuple[str, ...]:
    return tuple(strictjson.dumps(tool["function"]) for tool in tools)
