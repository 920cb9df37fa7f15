"""Keep keys out of messages and files."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote, urlsplit

HIDDEN = "[key]"
_LONGEST_PLAIN_PART = 12  # "deployments" and "api" are plain. Nothing says that a longer part of a path is not a key.
_SHORTEST_SECRET = 6  # a placeholder such as "x" or "EMPTY" would garble a message


def secrets_in(url: str, key: str | None = None) -> list[str]:
    parts = [unquote(part) for part in urlsplit(url).path.split("/") if len(part) > _LONGEST_PLAIN_PART]
    return [each for each in ((key or "").strip(), *parts) if len(each) >= _SHORTEST_SECRET]


def _spellings(character: str) -> str:
    """As JSON, a URL or a page may write it, even inside a string that is itself quoted."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    escaped = rf"\\{{1,4}}u{code:04x}|{re.escape(quote(character, safe=''))}|&#x{code:x};|&#{code};"
    return rf"(?:\\{{0,7}}{re.escape(character)}|(?i:{escaped}))"


def pattern_for(secrets: Iterable[str]) -> re.Pattern[bytes] | None:
    spelt = ["".join(map(_spellings, each)) for each in sorted(secrets, key=len, reverse=True)]
    return re.compile("|".join(spelt).encode()) if spelt else None


def shown_url(url: str, key: str | None = None) -> str:
    try:
        pattern, host = pattern_for(secrets_in(url, key)), urlsplit(url).netloc
    except ValueError:
        return HIDDEN
    start, _, path = url.partition(host) if host else ("", "", url)
    return start + host + (pattern.sub(HIDDEN.encode(), path.encode()).decode() if pattern else path)
