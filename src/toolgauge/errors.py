"""The failures that end a command with a short message and no traceback."""

import errno
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

INTERNAL_ERROR = 70  # EX_SOFTWARE. Python's own 1 would read as a failed gate.


class ToolgaugeError(Exception):
    exit_code = 2


class InputError(ToolgaugeError, ValueError):
    """A setting or a file is wrong. The message names the cause and the fix."""


class EngineError(ToolgaugeError, RuntimeError):
    """The model's server failed, so a score would not be the model's."""

    exit_code = 3


def explain(error: ToolgaugeError | OSError) -> tuple[str, int]:
    """The message and the exit code of a failure that is not a bug of ours."""
    if isinstance(error, ToolgaugeError):
        return str(error), error.exit_code
    full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    fix = (
        "Free some disk space and run again; the replies so far are kept."
        if full
        else "Check the path and its permissions."
    )
    return f"{error}. {fix}", 2


def located(error: Exception) -> str:
    """An error in a task's own code, with the one line of its traceback that matters."""
    frames = traceback.extract_tb(error.__traceback__)[1:]  # past our own call
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    return f"{error!r} at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else repr(error)


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows a complaint about an unknown name."""
    names = list(known)
    longer = [name for name in names if name.startswith(word)]
    close = longer if len(longer) == 1 else get_close_matches(word, names, n=1)
    if close:
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names)}." if names else "Remove it."


def install_hint(extra: str) -> str:
    # No project of ours is on PyPI, so installing by name could fetch a stranger's package.
    return f"Add it with `pip install '.[{extra}]'` in a clone of toolgauge."
