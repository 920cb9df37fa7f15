"""The flags that make vLLM serve LoRA adapters, whole."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from toolgauge.engines import checkpoint
from toolgauge.engines.checkpoint import Checkpoint
from toolgauge.engines.managed import flags
from toolgauge.errors import InputError, ToolgaugeError
from toolgauge.io.hashing import digest

_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_EMBEDDING_MODULES = (b"embed_tokens", b"lm_head", b"lora_embedding_")
_HEADER_LENGTH_BYTES = 8


def served_name(adapter: Checkpoint) -> str:
    """Name an adapter by its contents, so that a server never answers for one that has changed since it started."""
    return f"adapter-{digest(adapter.revision)}"


def _adapts_embeddings(folder: Path) -> bool:
    """True if the adapter has tensors for the embeddings. A pickle is not opened, and is assumed to have them."""
    weights = folder / "adapter_model.safetensors"
    if not weights.is_file():
        return True
    with weights.open("rb") as file:
        length = int.from_bytes(file.read(_HEADER_LENGTH_BYTES), "little")
        header = file.read(min(length, weights.stat().st_size))
    return any(module in header for module in _EMBEDDING_MODULES)


class Adapter(NamedTuple):
    """A LoRA adapter that vLLM is to serve."""

    name: str  # as the server knows it
    folder: Path
    rank: int


def _load(adapter: Checkpoint) -> Adapter:
    settings = adapter.read_json("adapter_config.json")
    ranks = [settings.get("r", 16), *(settings.get("rank_pattern") or {}).values()]
    if not all(isinstance(rank, int) and 0 < rank <= _RANKS[-1] for rank in ranks):
        raise InputError(f"model.lora: vLLM takes ranks up to {_RANKS[-1]}. Merge the adapter into the model.")
    for setting in ("modules_to_save", "trainable_token_indices"):
        if settings.get(setting):
            raise InputError(
                f"model.lora: vLLM cannot load the weights that the adapter trained under {setting}. "
                "Merge the adapter into the model."
            )
    return Adapter(served_name(adapter), adapter.download(), max(ranks))


def adapters_to_serve(own: Checkpoint | None, others: Sequence[str], cache: Path) -> list[Adapter]:
    """Return this job's adapter, and those of a sweep's other jobs. One of theirs that is unusable is left out."""
    adapters = [_load(own)] if own else []
    for name in others:
        with suppress(ToolgaugeError):
            adapters.append(_load(checkpoint.find("model.lora", name, None, cache)))
    return list({adapter.name: adapter for adapter in adapters}.values())


def adapter_flags(adapters: Sequence[Adapter]) -> list[str]:
    """Return the flags that make vLLM load these adapters."""
    if not adapters:
        return []
    highest_rank = max(adapter.rank for adapter in adapters)
    return [
        "--lora-modules",
        *(json.dumps({"name": adapter.name, "path": str(adapter.folder)}) for adapter in adapters),
        *flags(
            enable_lora=True,
            max_lora_rank=next(rank for rank in _RANKS if rank >= highest_rank),
            # Without this, vLLM leaves those modules out and says nothing.
            enable_lora_embedding_modules=any(_adapts_embeddings(adapter.folder) for adapter in adapters),
        ),
    ]
