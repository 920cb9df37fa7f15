"""Read the text files that users bring, however their editor saved them."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import chardet

from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, notice

MAX_BYTES = 256 << 20
_CHUNK = 1 << 20
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp1251", "cp1250")


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. Refuses one that is missing or too large."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path, which is relative to the current folder.")
    stat = path.stat()
    if stat.st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Split it, or take a sample.")
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


def _announce(path: Path, encoding: str, data: bytes) -> None:
    """Nothing in such a file says which code page it is, and a few words are too few to be sure."""
    if encoding in _CODE_PAGES and (first := re.search(rb"[^\0-\x7f]", data)):
        before, after = data[max(first.start() - 20, 0) : first.start()], data[first.start() : first.end() + 40]
        words = excerpt((re.split(rb"[\r\n]", before)[-1] + after.splitlines()[0]).decode(encoding, "replace"))
        notice(f'{path} was read as {encoding}, which gives "{words}". If that is wrong, save it as UTF-8.')


def text_chunks(path: Path) -> Iterator[str]:
    stamp(path)
    yield from decoded_chunks(path.read_bytes(), path)


def decoded_chunks(data: bytes, path: Path) -> Iterator[str]:
    """The text in pieces, since one emoji makes the whole of a string take four times the memory."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive, not text. Unpack it, or export it as UTF-8 text.")
    guess = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False)
    encoding = guess["encoding"] or "utf-8"
    _announce(path, encoding, data)
    with io.TextIOWrapper(io.BytesIO(data), encoding) as text:
        try:
            yield from iter(lambda: text.read(_CHUNK), "")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, text.buffer.tell() - len(error.object) + error.start) + 1
            raise InputError(
                f"{path}, line {line}: these bytes do not fit the file's encoding. Save it as UTF-8."
            ) from None


def read_text(path: Path) -> str:
    return "".join(text_chunks(path)).lstrip("\ufeff").rstrip("\x1a\0")


def lines_in(chunks: Iterable[str]) -> Iterator[str]:
    """Each with its line end. Only a line feed ends one."""
    pending: list[str] = []
    for chunk in chunks:
        whole, found, rest = chunk.rpartition("\n")
        if found:
            yield from io.StringIO("".join([*pending, whole, found]))
            pending = []
        pending.append(rest)
    if last := "".join(pending).rstrip("\x1a\0"):
        yield last
