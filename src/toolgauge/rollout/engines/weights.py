"""What a model is: a commit on the hub, or the contents of a local folder."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolgauge.errors import EngineError, InputError
from toolgauge.files import write_text
from toolgauge.hashing import digest

# Trainers keep these beside the weights. They are large, and no engine reads them.
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state", "trainer_state", "training_args", "events.out", ".")
_SERVED_FILES = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken"]


def local_path(name: str) -> Path | None:
    path = Path(name).expanduser()
    return path.absolute() if path.exists() else None


def file_hash(path: Path, cache: Path) -> str:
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


@contextmanager
def _hub(setting: str, name: str) -> Iterator[None]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        yield
    except LocalEntryNotFoundError:
        raise EngineError(
            f"{setting}: cannot get {name!r} from the model hub, and it is not in the local cache. "
            "Check the name and the network, or name a local folder."
        ) from None
    except Exception as error:  # the hub client raises those of its HTTP library too
        raise InputError(
            f"{setting}: {name!r} is neither a local folder nor a hub model that we can read "
            f"({type(error).__name__}). Check the name and the revision; a gated model needs `hf auth login`."
        ) from None


def identify(setting: str, name: str, revision: str | None, marker: str, cache: Path) -> str:
    """The hub commit of `name`, or a hash of its files. `marker` is a small file that it must hold."""
    if path := local_path(name):
        if revision is not None:
            raise InputError(f"{setting} is a local path, which has no revisions. Remove model.revision.")
        if path.is_dir() and not (path / marker).exists():
            raise InputError(f"{setting}: {name} holds no {marker}. Name the folder of the checkpoint itself.")
        files = [path] if path.is_file() else sorted(path.iterdir())
        served = [file for file in files if file.is_file() and not file.name.startswith(_TRAINING_STATE)]
        return "files:" + digest({file.name: file_hash(file, cache) for file in served or files})
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    with _hub(setting, name):
        from huggingface_hub import hf_hub_download

        # Offline, this falls back to the cache. The file lies in a folder named for the commit.
        return Path(hf_hub_download(name, marker, revision=revision)).parent.name


def fetch(setting: str, name: str, commit: str) -> Path:
    if path := local_path(name):
        return path
    with _hub(setting, name):
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(name, revision=commit, allow_patterns=_SERVED_FILES, ignore_patterns="*/*"))
