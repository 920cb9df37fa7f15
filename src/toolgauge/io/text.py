"""Read the text files that users bring, however their editor saved them."""

import re
from pathlib import Path

import chardet

from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, notice

MAX_BYTES = 256 << 20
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


def read_text(path: Path) -> str:
    stamp(path)
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive, not text. Unpack it, or export it as UTF-8 text.")
    guess = chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False)
    encoding = guess["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: these bytes do not fit the file's encoding. Save it as UTF-8."
        ) from None
    if encoding in _CODE_PAGES and (sample := re.search(r".{0,20}[^\0-\x7f].{0,40}", text)):
        # Nothing in such a file says which code page it is, and a few words are too few to be sure.
        notice(
            f'{path} was read as {encoding}, which gives "{excerpt(sample[0])}". If that is wrong, save it as UTF-8.'
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a\0")
