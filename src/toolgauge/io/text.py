"""Read the text files that users bring, however their editor saved them."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import chardet

from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, notice

_MIB = 2**20
MAX_BYTES = 256 * _MIB
_CHUNK_CHARACTERS = 2**20
_ARCHIVE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")  # zip and .xlsx, .xls, gzip
_END_PADDING = "\x1a\0"  # Ctrl-Z and NUL, with which some programs end a file
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp1251", "cp1250")


def stamp(path: Path) -> tuple[int, ...]:
    """Return a value that changes whenever the file does. Raises InputError if it is missing or too large."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path, which is relative to the current folder.")
    stat = path.stat()
    if stat.st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // _MIB} MiB. Split it, or take a sample.")
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


def _announce_code_page(path: Path, encoding: str, data: bytes) -> None:
    """If the file is read in a code page, show the user its first words outside ASCII, so that they can check.

    Nothing in such a file says which code page it is, and a guess from a few words may be wrong.
    """
    if encoding not in _CODE_PAGES:
        return
    non_ascii = re.search(rb"[^\0-\x7f]", data)
    if not non_ascii:
        return
    start = non_ascii.start()
    before = data[max(start - 20, 0) : start]
    after = data[start : non_ascii.end() + 40]
    on_its_line = re.split(rb"[\r\n]", before)[-1] + after.splitlines()[0]
    words = excerpt(on_its_line.decode(encoding, "replace"))
    notice(f'{path} was read as {encoding}, which gives "{words}". If that is wrong, save it as UTF-8.')


def text_chunks(path: Path) -> Iterator[str]:
    """Yield a file's text in pieces. Raises InputError if it is missing, too large or not text."""
    stamp(path)  # for its checks
    yield from decoded_chunks(path.read_bytes(), path)


def decoded_chunks(data: bytes, path: Path) -> Iterator[str]:
    """Detect the encoding of a file's bytes, and yield its text in pieces. `path` is only for messages.

    One string would be costly, since a single emoji makes all of it take four times the memory.
    """
    if data.startswith(_ARCHIVE_SIGNATURES):
        raise InputError(f"{path} is a workbook or an archive, not text. Unpack it, or export it as UTF-8 text.")
    guess = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False)
    encoding = guess["encoding"] or "utf-8"
    _announce_code_page(path, encoding, data)
    with io.TextIOWrapper(io.BytesIO(data), encoding) as text:
        try:
            while chunk := text.read(_CHUNK_CHARACTERS):
                yield chunk
        except UnicodeDecodeError as error:
            block_start = text.buffer.tell() - len(error.object)
            line = data.count(b"\n", 0, block_start + error.start) + 1
            raise InputError(
                f"{path}, line {line}: these bytes do not fit the file's encoding. Save it as UTF-8."
            ) from None


def read_text(path: Path) -> str:
    """Return a file's text, without any byte order mark or end padding. Raises InputError as `text_chunks` does."""
    return "".join(text_chunks(path)).lstrip("\ufeff").rstrip(_END_PADDING)


def lines_in(chunks: Iterable[str]) -> Iterator[str]:
    """Yield the lines of a text that comes in pieces, each with its line end. Only a line feed ends a line."""
    unfinished: list[str] = []  # the pieces of a line that has not ended yet
    for chunk in chunks:
        complete_lines, line_feed, rest = chunk.rpartition("\n")
        if line_feed:
            yield from io.StringIO("".join([*unfinished, complete_lines, line_feed]))
            unfinished = []
        unfinished.append(rest)
    if last_line := "".join(unfinished).rstrip(_END_PADDING):
        yield last_line
