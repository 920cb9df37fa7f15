"""Write messages to the terminal, and make untrusted text fit to show there."""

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
    """Write control characters as escapes, so that a model's or a file's text cannot control the terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def excerpt(text: str, limit: int = 80) -> str:
    """Return the start of the text on one line of at most `limit` characters, with `...` if the line is cut."""
    start = text[: 4 * limit]  # The text may be huge, and only its start can be shown.
    line = " ".join(start.split())
    if len(line) <= limit:
        return line
    return line[: limit - 3] + "..."


def listed(names: Sequence[str]) -> str:
    """Join names as a sentence would: `a, b and c`."""
    if not names:
        return ""
    all_but_last = ", ".join(names[:-1])
    return " and ".join(part for part in (all_but_last, names[-1]) if part)


def discard_output(stream: TextIO) -> None:
    """Send the rest of a stream's output to the null device.

    Call it when the reader has left, as `head` does. The command can then finish, and exit with its real code.
    """
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def write_line(text: str, stream: TextIO | None = None) -> None:
    """Print a line at once, to standard output by default. A closed pipe is not an error."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        discard_output(stream or sys.stdout)


@contextmanager
def notices_to_the_log() -> Iterator[None]:
    """Inside the block, send notices to the `toolgauge` logger, since the Python API prints nothing."""
    token = is_quiet.set(True)
    try:
        yield
    finally:
        is_quiet.reset(token)


def notice(message: str) -> None:
    """Tell the user something that is not a result: on standard error, or in the log under the Python API."""
    if is_quiet.get():
        logging.getLogger("toolgauge").info("%s", printable(message))
    else:
        write_line(printable(message), sys.stderr)  # standard output is kept for results
