"""Whether a command may replace the file that the user named for its output."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from toolgauge.errors import InputError
from toolgauge.io.files import default_cache, replacing, write_text
from toolgauge.io.hashing import digest


@dataclass(frozen=True)
class Output:
    """Making one refuses a file that must not be replaced, so a command does that before any work.

    The cache remembers each file that was written, and for which `purpose`. It is replaced only for the same one,
    and only if nobody has edited it. With no purpose, as for a file that users keep, it always takes `force`.
    """

    path: Path
    purpose: str | None
    force: bool

    def __post_init__(self) -> None:
        path = self.path
        if path.is_dir() or not path.name:
            raise InputError(f"{path} is a folder. Name a file.")
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not an ordinary file. Name one.")
        if path.exists() and not (self.force or self._is_ours()):
            raise InputError(f"{path} exists already. Add --force to replace it, or name another file.")

    @property
    def _receipt(self) -> Path:
        return default_cache() / "written" / digest(str(self.path.resolve()))

    def _description(self) -> str:
        with self.path.open("rb") as file:
            return f"{self.purpose} {hashlib.file_digest(file, 'sha256').hexdigest()}"

    def _is_ours(self) -> bool:
        return bool(self.purpose) and self._receipt.is_file() and self._receipt.read_text() == self._description()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a path to write to, which takes the output's place only if the block ends well."""
        with replacing(self.path) as partial:
            yield partial
        if self.purpose:
            with suppress(OSError):  # without the receipt, the next time takes --force
                write_text(self._receipt, self._description())
