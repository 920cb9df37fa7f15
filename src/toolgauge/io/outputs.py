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
    """A file that a command is going to write.

    Making one raises InputError if the file exists and must not be replaced, so a command does that before any work.
    A file may be replaced if toolgauge wrote it for the same purpose, and nobody has edited it since. To know that,
    toolgauge keeps a receipt for each such file in its cache.

    Attributes:
        path: The file that the user named.
        purpose: What the file is for. None is for a file that users keep, which only `force` replaces.
        force: Whether the user gave `--force`.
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
        if path.exists() and not (self.force or self._matches_receipt()):
            raise InputError(f"{path} exists already. Add --force to replace it, or name another file.")

    @property
    def _receipt(self) -> Path:
        return default_cache() / "written" / digest(str(self.path.resolve()))

    def _receipt_text(self) -> str:
        with self.path.open("rb") as file:
            return f"{self.purpose} {hashlib.file_digest(file, 'sha256').hexdigest()}"

    def _matches_receipt(self) -> bool:
        if not self.purpose or not self._receipt.is_file():
            return False
        return self._receipt.read_text() == self._receipt_text()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a temporary path to write to, which replaces the output unless the block raises."""
        with replacing(self.path) as partial:
            yield partial
        if self.purpose:
            with suppress(OSError):  # Without a receipt, the user only has to add --force next time.
                write_text(self._receipt, self._receipt_text())
