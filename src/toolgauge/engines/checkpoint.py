"""A model's or an adapter's files: a commit on the hub, or the contents of a local path."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from toolgauge.core.records import Json
from toolgauge.engines import hub
from toolgauge.errors import EngineError, InputError
from toolgauge.io.files import places_of, write_text
from toolgauge.io.hashing import digest

# Trainers keep these beside the weights. They are large, and no engine reads them.
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state", "trainer_state", "training_args", "events.out", ".")
_SERVED_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_PICKLED_WEIGHTS = ["pytorch_model*.bin", "adapter_model.bin"]
_MARKERS = {"model.name": "config.json", "model.lora": "adapter_config.json"}
_FIRST_SHARD = re.compile(r"(.*)-00001-of-(\d{5})\.gguf")


def file_hash(path: Path, cache: Path) -> str:
    """Return a file's SHA-256. That of a large file is kept in the cache until the file changes."""
    stat = path.stat()
    # The change time moves on every write, even one that restores the modification time.
    memo = cache / "hashes" / digest(str(path.resolve()), stat.st_ino, stat.st_size, stat.st_ctime_ns)
    if memo.exists():
        return memo.read_text()
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if stat.st_size > 64 << 20:
        write_text(memo, found)
    return found


def _shards(path: Path) -> list[Path]:
    """Return every part of a split GGUF file, which is named by its first part."""
    if split := _FIRST_SHARD.fullmatch(path.name):
        return [path.with_name(f"{split[1]}-{at + 1:05d}-of-{split[2]}.gguf") for at in range(int(split[2]))]
    return [path]


def files_revision(path: Path, cache: Path) -> str:
    """Hash a local model, which is a folder or a GGUF file, without a trainer's own state."""
    if path.is_dir():
        files = [
            file for file in sorted(path.iterdir()) if file.is_file() and not file.name.startswith(_TRAINING_STATE)
        ]
        return "files:" + digest({file.name: file_hash(file, cache) for file in files})
    # One file is the same model under any name.
    return "sha256:" + "+".join(file_hash(shard, cache) for shard in _shards(path))


def _has_weights(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in ("*.safetensors", *_PICKLED_WEIGHTS))


def _fetch_beside_marker(setting: str, name: str, revision: str | None, *files: str) -> Path:
    """Fetch small files of a hub model, and refuse a repository that holds no checkpoint."""
    marker = _MARKERS[setting]
    folder = hub.fetch(setting, name, revision, [marker, *files])
    if hub.has_listing(name, folder.name) and not (folder / marker).is_file():
        raise InputError(f"{setting}: {name} holds no {marker} on the model hub. Name the checkpoint's own repository.")
    return folder


@dataclass(frozen=True)
class Checkpoint:
    """A model or an adapter at one revision."""

    setting: str  # the config key that names it
    name: str
    revision: str  # a hub commit, or a hash of the local files
    path: Path | None  # None on the hub

    def has_changed(self, cache: Path) -> bool:
        """True if its local files have changed since they were hashed."""
        return self.path is not None and files_revision(self.path, cache) != self.revision

    def weights_bytes(self) -> int | None:
        """Return the size of the weights, or None for a hub model that is not in the local cache."""
        path = self.path
        if path is None:
            from huggingface_hub import try_to_load_from_cache

            marker = try_to_load_from_cache(self.name, _MARKERS[self.setting], revision=self.revision)
            if not isinstance(marker, str):
                return None
            path = Path(marker).parent
        if path.is_dir():
            files = list(path.glob("*.safetensors")) or list(path.glob(_PICKLED_WEIGHTS[0]))
        else:
            files = _shards(path)
        return sum(file.stat().st_size for file in files) or None

    def file(self, name: str) -> Path | None:
        """Return one small file, without downloading the weights. Return None if there is no such file."""
        if self.path:
            return self.path / name if (self.path / name).is_file() else None
        folder = _fetch_beside_marker(self.setting, self.name, self.revision, name)
        if (folder / name).is_file():
            return folder / name
        # With neither the hub nor its listing, only a finished download shows that the file does not exist.
        if not hub.has_listing(self.name, self.revision) and not _has_weights(folder):
            raise EngineError(
                f"{self.setting}: the download of {self.name!r} is unfinished, and the model hub gave no list of its "
                "files. Check the network and run again, or name a local folder."
            )
        return None

    def read_json(self, name: str) -> Json:
        """Read one of its JSON files. A missing one reads as empty."""
        path = self.file(name)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a JSON object ({error}). Save the checkpoint again.") from None

    @property
    def is_in_float16(self) -> bool:
        """True if its config says that it was saved in float16."""
        settings = self.read_json("config.json")
        places = (settings, settings.get("text_config") or {})
        dtypes = (place.get(key) for place in places for key in ("dtype", "torch_dtype"))
        return next(filter(None, dtypes), None) == "float16"

    def _download_weights(self) -> Path:
        fetch = partial(hub.fetch, self.setting, self.name, self.revision, top_level_only=True, show_progress=True)
        folder = fetch(_SERVED_FILES)
        # Many models come in both forms, so the older one is fetched only in the absence of safetensors.
        return folder if _has_weights(folder) else fetch(_PICKLED_WEIGHTS)

    def download(self) -> Path:
        """Return the folder that holds the weights. A hub model is downloaded first."""
        folder = self.path or self._download_weights()
        if not _has_weights(folder):
            raise InputError(
                f"{self.setting}: {self.name} holds no weights as *.safetensors or pytorch_model*.bin. "
                "Name the checkpoint's own folder, or a GGUF file with engine=llamacpp."
            )
        return folder


def local_path(name: str) -> Path | None:
    """Return the file or folder that a model's name stands for, or None if there is none."""
    found = [path.absolute() for path in places_of(name) if path.exists()]
    # DVC's copy of the project may hold a checkpoint's small files, which git tracks, without its weights.
    with_weights = [path for path in found if path.is_file() or _has_weights(path)]
    return next(iter(with_weights or found), None)


def find(setting: str, name: str, revision: str | None, cache: Path) -> Checkpoint:
    """Find the model or adapter that `setting` names, and pin it to a commit or to a hash of its files."""
    marker = _MARKERS[setting]
    if path := local_path(name):
        if revision is not None:
            raise InputError(f"{setting} is a local path, which has no revisions. Remove model.revision.")
        if path.is_dir() and not (path / marker).exists():
            raise InputError(f"{setting}: {name} holds no {marker}. Name the folder of the checkpoint itself.")
        return Checkpoint(setting, name, files_revision(path, cache), path)
    if revision is None or not re.fullmatch("[0-9a-f]{40}", revision):
        revision = _fetch_beside_marker(setting, name, revision).name
    return Checkpoint(setting, name, revision, None)
