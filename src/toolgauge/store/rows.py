"""Examples and episodes as the rows that store them, and back.

The cases of one file share their tools and earlier messages, which can be large. Each such part is stored once, in
the `parts` of the first row that has it. Parts are numbered in that order, and `tools` and `history` list the numbers.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from toolgauge.core.records import Episode, Example, Json, Turn
from toolgauge.io.hashing import by_identity
from toolgauge.store.formats import EXAMPLE_SCHEMA
from toolgauge.store.stored_file import StoredFile, write_rows

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_SHARED = ("tools", "history")
_decode_turns = msgspec.json.Decoder(tuple[Turn, ...]).decode
_decode_openings = msgspec.json.Decoder(dict[int, Json]).decode


def _text(value: object) -> str:
    return _encode(value).decode()


def _rows(examples: Iterable[Example], sharing: Sequence[str]) -> Iterator[Json]:
    numbers: dict[bytes, int] = {}
    new: list[msgspec.Raw] = []

    def number(part: Json) -> int:
        encoded = _encode(part)
        key = hashlib.sha256(encoded).digest()[:16]
        if key not in numbers:
            numbers[key] = len(numbers)
            new.append(msgspec.Raw(encoded))
        return numbers[key]

    def as_numbers(parts: Sequence[Json]) -> str:
        return _text(list(map(number, parts)))

    tools_as_numbers = by_identity(as_numbers)
    tools_as_text = by_identity(_text)
    for example in examples:
        row = msgspec.structs.asdict(example)
        row |= {name: _text(row[name]) for name in ("turns", "world", "key", "expected")}
        if example.task in sharing:
            row |= {"tools": tools_as_numbers(example.tools), "history": as_numbers(example.history)}
        else:
            row |= {"tools": tools_as_text(example.tools), "history": _text(example.history)}
        yield row | {"parts": _text(new) if new else None}
        new.clear()


def write_examples(path: Path, examples: Iterable[Example], sharing: Sequence[str]) -> None:
    """Write examples.parquet. `sharing` names the tasks whose examples bring their own tools and messages."""
    write_rows(path, EXAMPLE_SCHEMA, None, _rows(examples, sharing))


class ExampleReader:
    """Turns rows back into examples. It must be given every row's `parts`, in order, before the rows that use them."""

    def __init__(self) -> None:
        self._parts: list[msgspec.Raw] = []  # as text, which takes a fraction of the memory
        self._listed = lru_cache(maxsize=64)(self._expanded)
        self._part = lru_cache(maxsize=1024)(lambda number: _decode(self._parts[number]))  # catalogs share tools

    def add_parts(self, texts: Iterable[str | None]) -> None:
        """Take in the `parts` column of the next rows."""
        for text in filter(None, texts):
            self._parts += msgspec.json.decode(text, type=list[msgspec.Raw])

    def _expanded(self, text: str) -> tuple[Any, ...]:
        listed = _decode(text)
        if any(isinstance(item, int) and not 0 <= item < len(self._parts) for item in listed):
            raise ValueError("a row names a part that is not stored")
        return tuple(self._part(item) if isinstance(item, int) else item for item in listed)

    def whole_text(self, text: str) -> str:
        """Return a `tools` or `history` column as JSON, with each part in place of its number."""
        return _text(self._listed(text))

    def example(self, row: Json) -> Example:
        """Return the example that a row stores."""
        row |= {name: self._listed(row[name]) for name in _SHARED}
        row |= {name: tuple(_decode(row[name])) for name in ("turns", "expected")}
        row |= {name: _decode(row[name]) for name in ("world", "key")}
        return Example(*(row[name] for name in Example.__struct_fields__))


def episode_row(episode: Episode, subject: str) -> Json:
    """Return the row that stores an episode. `subject` is the model or script that played it."""
    steps = [step for turn in episode.turns for step in turn.steps]
    return msgspec.structs.asdict(episode) | {
        "status": episode.status,
        "turns": _text(episode.turns),
        "openings": _text(episode.openings) if episode.openings else None,
        "prompt_tokens": sum(step.prompt_tokens for step in steps),
        "completion_tokens": sum(step.completion_tokens for step in steps),
        "subject": subject,
    }


def episode_from(row: Json) -> Episode:
    """Return the episode that a row stores."""
    turns = _decode_turns(row["turns"])
    openings = _decode_openings(row["openings"] or "{}")
    return Episode(row["example_id"], row["task"], row["tool_mode"], row["repeat"], turns, openings)


def transcripts_hash(episodes: StoredFile) -> str:
    """Hash a run's transcripts, to tie the scores and run.json to the very ones that they came from."""
    running_hash = hashlib.sha256()
    for batch in episodes.batches(["turns"]):
        running_hash.update("".join(batch["turns"].to_pylist()).encode())
    return running_hash.hexdigest()[:16]
