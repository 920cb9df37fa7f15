"""Find the cause in the log of a server that has failed."""

import re

from toolgauge.io.console import excerpt

_EXCEPTION = re.compile(r"\b[\w.]*(?:Error|Exception): \S.*")
_COMPLAINT = re.compile(r"\b(error|fatal|failed|aborted|killed|segmentation fault)\b", re.IGNORECASE)
_HARMLESS = re.compile(r"\b(DEBUG|INFO|WARNING)\b|\w+Warning: |^[\d.]* ?[DIW] ")
_COLOUR = re.compile("\x1b\\[[0-9;]*m")
_LAST_LINES = 5


def describe_crash(log: str, otherwise: str) -> str:
    """The last lines usually tell only of the shutdown. `otherwise` is the sentence for a log with no error."""
    lines = [line for line in _COLOUR.sub("", log).splitlines() if line.strip()]
    serious = [line[:2000] for line in lines if not _HARMLESS.search(line[:200])]
    errors = [found[0] for found in map(_EXCEPTION.search, serious) if found] or list(
        filter(_COMPLAINT.search, serious)
    )
    if not errors:
        ending = "".join(f"\n  {excerpt(line, 300)}" for line in lines[-_LAST_LINES:])
        return f"{otherwise} It ends:{ending}"
    # A server also logs the errors of single requests, so the first one may not be the one that ended it.
    last = f"\nThe last one:\n  {excerpt(errors[-1], 300)}" if errors[-1] != errors[0] else ""
    return f"The first error in its log:\n  {excerpt(errors[0], 600)}{last}"
