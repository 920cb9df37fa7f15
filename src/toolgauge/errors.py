"""The failures that end a command with a short message and no traceback."""

import errno
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

# The exit code for a bug in toolgauge (EX_SOFTWARE). Python's usual 1 would be mistaken for a failed gate.
INTERNAL_ERROR = 70
_OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ToolgaugeError(Exception):
    """A failure that is not a bug: the command prints the message and exits with `exit_code`."""

    exit_code = 2


class InputError(ToolgaugeError, ValueError):
    """A setting or a file is wrong. The message names the cause and the fix."""


class EngineError(ToolgaugeError, RuntimeError):
    """The model's server failed, so a score would not be the model's."""

    exit_code = 3


def explain(error: ToolgaugeError | OSError) -> tuple[str, int]:
    """Return the message and the exit code for a failure that is not a bug in toolgauge."""
    if isinstance(error, ToolgaugeError):
        return str(error), error.exit_code
    if error.errno in _OUT_OF_SPACE:
        fix = "Free some disk space and run again; the replies so far are kept."
    else:
        fix = "Check the path and its permissions."
    return f"{error}. {fix}", ToolgaugeError.exit_code


def located(error: Exception) -> str:
    """Describe an error in a task's code with its file and line, as in `KeyError(0) at units.py:12`.

    Catch the error in the function that calls the task's. The line is the last one that ran in the task's file,
    even if a library raised the error.
    """
    frames = traceback.extract_tb(error.__traceback__)[1:]  # The first frame is toolgauge's call.
    if not frames:
        return repr(error)
    task_file = frames[0].filename
    task_frames = [frame for frame in frames if frame.filename == task_file]
    return f"{error!r} at {Path(task_file).name}:{task_frames[-1].lineno}"


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the advice that follows "unknown name": the closest known name, or else a list of them all."""
    names = list(known)
    if not names:
        return "Remove it."
    completions = [name for name in names if name.startswith(word)]
    if len(completions) == 1:
        return f"Did you mean {completions[0]}?"
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(names)}."


def install_hint(extra: str) -> str:
    """Return the sentence that says how to install one of toolgauge's extras."""
    # toolgauge is not on PyPI, so installing by name could fetch a stranger's package.
    return f"Add it with `pip install '.[{extra}]'` in a clone of toolgauge."
