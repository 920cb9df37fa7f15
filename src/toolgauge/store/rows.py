"""Episodes as the rows that store them, and back."""

import hashlib

import msgspec

from toolgauge.core.records import Episode, Json, Turn
from toolgauge.store.stored_file import StoredFile

_encoder = msgspec.json.Encoder()
_decode_turns = msgspec.json.Decoder(tuple[Turn, ...]).decode


def episode_row(episode: Episode, subject: str) -> Json:
    steps = [step for turn in episode.turns for step in turn.steps]
    return msgspec.structs.asdict(episode) | {
        "status": episode.status,
        "turns": _encoder.encode(episode.turns).decode(),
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
