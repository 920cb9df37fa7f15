"""Messages for the terminal."""

import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TextIO

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
is_quiet = ContextVar("is_quiet", default=False)


def printable(text: str) -> str:
    """Spell out control characters, so that nobody's text can drive the terminal."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def excerpt(text: str, limit: int = 80) -> str:
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def discard_output(stream: TextIO) -> None:
    """For a stream whose reader has left, as `head` does. The command goes on, so its exit code stays true."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def write_line(text: str, stream: TextIO | None = None) -> None:
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        discard_output(stream or sys.stdout)


@contextmanager
def notices_to_the_log() -> Iterator[None]:
    """For the Python API, which prints nothing."""
    before = is_quiet.set(True)
    try:
        yield
    finally:
        is_quiet.reset(before)


def notice(message: str) -> None:
    if is_quiet.get():
        logging.getLogger("toolgauge").info("%s", printable(message))
    else:
        write_line(printable(message), sys.stderr)  # standard output is kept for results
