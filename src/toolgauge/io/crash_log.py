"""Find the cause in the log of a server that has failed."""

import re

from toolgauge.io.console import excerpt

_EXCEPTION = re.compile(r"\b[\w.]*(?:Error|Exception): \S.*")
_COMPLAINT = re.compile(r"\b(error|fatal|failed|aborted|killed|segmentation fault)\b", re.IGNORECASE)
_HARMLESS = re.compile(r"\b(DEBUG|INFO|WARNING)\b|\w+Warning: |^[\d.]* ?[DIW] ")
_COLOUR = re.compile("\x1b\\[[0-9;]*m")
_LAST_LINES = 5


def _errors_in(lines: list[str]) -> list[str]:
    """Return the exceptions in a log or, if it has none, the lines that sound like errors."""
    serious = [line[:2000] for line in lines if not _HARMLESS.search(line[:200])]
    exceptions = []
    for line in serious:
        if match := _EXCEPTION.search(line):
            exceptions.append(match[0])
    if exceptions:
        return exceptions
    return [line for line in serious if _COMPLAINT.search(line)]


def describe_crash(log: str, otherwise: str) -> str:
    """Quote the first and the last error in a server's log.

    Its last lines usually tell only of the shutdown, so they are quoted only if the log has no error. They then
    follow the sentence `otherwise`.
    """
    lines = [line for line in _COLOUR.sub("", log).splitlines() if line.strip()]
    errors = _errors_in(lines)
    if not errors:
        ending = "".join(f"\n  {excerpt(line, 300)}" for line in lines[-_LAST_LINES:])
        return f"{otherwise} It ends:{ending}"
    description = f"The first error in its log:\n  {excerpt(errors[0], 600)}"
    # A server also logs the errors of single requests, so the first one may not be the one that ended it.
    if errors[-1] != errors[0]:
        description += f"\nThe last one:\n  {excerpt(errors[-1], 300)}"
    return description
