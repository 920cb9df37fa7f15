"""Examples and episodes as the rows that store them, and back."""

import hashlib
from functools import lru_cache

import msgspec

from toolgauge.core.records import Episode, Example, Json, Turn
from toolgauge.store.stored_file import StoredFile

_JSON_COLUMNS = ("turns", "tools", "world", "key", "history", "expected")
_encoder = msgspec.json.Encoder()
_decode_turns = msgspec.json.Decoder(tuple[Turn, ...]).decode


def _text(value: object) -> str:
    return _encoder.encode(value).decode()


def example_row(example: Example) -> Json:
    row = msgspec.structs.asdict(example)
    return row | {name: _text(row[name]) for name in _JSON_COLUMNS}


@lru_cache(maxsize=16)
def _tools(text: str) -> tuple[Json, ...]:
    return tuple(msgspec.json.decode(text))


def example_from(row: Json) -> Example:
    decode = msgspec.json.decode
    row.update(
        turns=tuple(decode(row["turns"])),
        tools=_tools(row["tools"]),
        world=decode(row["world"]),
        key=decode(row["key"]),
        history=tuple(decode(row["history"])),
        expected=tuple(decode(row["expected"])),
    )
    return Example(*(row[name] for name in Example.__struct_fields__))


def episode_row(episode: Episode, subject: str) -> Json:
    steps = [step for turn in episode.turns for step in turn.steps]
    return msgspec.structs.asdict(episode) | {
        "status": episode.status,
        "turns": _text(episode.turns),
        "prompt_tokens": sum(step.prompt_tokens for step in steps),
        "completion_tokens": sum(step.completion_tokens for step in steps),
        "subject": subject,
    }


def episode_from(row: Json) -> Episode:
    return Episode(row["example_id"], row["task"], row["tool_mode"], row["repeat"], _decode_turns(row["turns"]))


def transcripts_hash(episodes: StoredFile) -> str:
    """It ties the scores and run.json to the very transcripts that they came from."""
    found = hashlib.sha256()
    for batch in episodes.batches(["turns"]):
        found.update("".join(batch["turns"].to_pylist()).encode())
    return found.hexdigest()[:16]
