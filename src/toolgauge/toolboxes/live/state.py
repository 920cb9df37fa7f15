"""The state that tools leave, in a form that is the same for any two episodes that did the same."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from toolgauge.io import strictjson
from toolgauge.io.console import printable
from toolgauge.toolboxes.live.workspace import Entry

IGNORED, DATABASE = "[ignored]", "sqlite:"
_TIME = re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d|^[\d.]+$")
encoded = msgspec.json.Encoder(order="sorted").encode  # unlike ==, it tells true from 1


class Content(Struct, frozen=True, array_like=True):
    """`unread` is a file that the reads of `live.state` speak for, and `value` then says whether it changed."""

    kind: Literal["folder", "text", "json", "bytes", "link", "unread"]
    value: Any = None


class Change(Struct, frozen=True):
    """A file, or a read of `live.state`: at the episode's start, before this turn, and now. None is an absent file."""

    start: Content | None
    before: Content | None
    now: Content | None

    @property
    def is_of_this_turn(self) -> bool:
        return encoded(self.before) != encoded(self.now)


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What a turn left. It holds only what differs from the start, since a workspace may be large."""

    changes: dict[str, Change] = {}
    checks: tuple[tuple[Any, Any], ...] = ()  # what each of the turn's checks returned: as shown, and as data


class Snapshot(NamedTuple):
    files: Mapping[str, Entry]
    reads: Mapping[str, Any]


def as_data(value: Any) -> Any:
    """A text that is a JSON object or list, as that value."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            return strictjson.loads(value)
    return value


def _told_apart(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Files whose names differed only in ignored text must still count one each."""
    pairs = list(pairs)
    counts, seen, named = Counter(name for name, _ in pairs), Counter[str](), {}
    for name, value in pairs if len(counts) == len(pairs) else sorted(pairs, key=encoded):
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = value
    return named


@dataclass(frozen=True)
class Lens:
    """Which differences do not count."""

    ignore: Sequence[re.Pattern[str]]
    ignore_files: Sequence[str]
    ignore_keys: Sequence[str]
    hide: Callable[[str], str]  # takes out the copy's path, and secrets
    is_given: Callable[[str], bool]  # whether a text stands in the user's own workspace

    def _in_place_of(self, found: re.Match[str]) -> str:
        """A pattern for new ids also matches those of the workspace, and the wrong one of these must still fail."""
        return found[0] if not _TIME.search(found[0]) and self.is_given(found[0]) else IGNORED

    def hides_part_of(self, text: str) -> bool:
        return any(self._in_place_of(found) == IGNORED for each in self.ignore for found in each.finditer(text))

    def _text(self, text: str) -> str:
        text = self.hide(text)
        for pattern in self.ignore:
            text = pattern.sub(self._in_place_of, text)
        return text

    def _value(self, value: Any, *, ordered: bool) -> Any:
        if isinstance(value, dict):
            members = defaultdict[str, list[Any]](list)
            for key, each in value.items():
                members[self._text(key)].append(
                    IGNORED if key in self.ignore_keys else self._value(each, ordered=ordered)
                )
            # Members whose keys are ignored, such as random ids, are as good as a list without order.
            return {k: sorted(own, key=encoded) if IGNORED in k or own[1:] else own[0] for k, own in members.items()}
        if isinstance(value, list):
            # A list in a list is a row, whose places have meanings.
            items = [self._value(each, ordered=ordered or isinstance(each, list)) for each in value]
            return items if ordered else sorted(items, key=encoded)
        if type(value) in (int, float):
            if any(pattern.fullmatch(str(value)) for pattern in self.ignore):
                return IGNORED
            return int(value) if value == int(value) else value
        return self._text(value) if isinstance(value, str) else value

    def _read(self, result: Any) -> Content:
        value = self._value(as_data(result), ordered=False)
        return Content("text", value.removesuffix("\n")) if isinstance(value, str) else Content("json", value)

    def _file(self, name: str, entry: Entry | None) -> Content | None:
        if entry is None or entry.kind == "folder":
            return entry and Content("folder")
        if entry.kind == "link":
            return Content("link", self._text(entry.content.decode(errors="replace")))
        with suppress(ValueError):
            if entry.kind == "file" and b"\0" not in entry.content:
                text = entry.content.decode()
                with suppress(ValueError):
                    if name.endswith(".json"):
                        return Content("json", self._value(strictjson.loads(text.lstrip("\ufeff")), ordered=True))
                    if name.endswith(".jsonl"):
                        lines = [strictjson.loads(line) for line in text.split("\n") if line.strip()]
                        return Content("json", self._value(lines, ordered=True))
                return Content("text", self._text(text.removesuffix("\n").removesuffix("\r")))
        mark = DATABASE * entry.content.startswith(b"SQLite format 3")
        return Content("bytes", mark + hashlib.sha256(entry.content).hexdigest()[:16])

    def _counts(self, name: str) -> bool:
        parts = name.split("/")
        ways = [*parts, *("/".join(parts[:end]) for end in range(2, len(parts) + 1))]
        return not any(fnmatchcase(way, pattern.rstrip("/")) for way in ways for pattern in self.ignore_files)

    def changes(self, *snapshots: Snapshot) -> dict[str, Change]:
        """From the snapshots at the start, before this turn, and now."""
        found: list[tuple[str, list[Content | None]]] = []
        for name in sorted({name for each in snapshots for name in each.files}):
            entries = [each.files.get(name) for each in snapshots]
            if len(set(entries)) > 1 and self._counts(name):
                contents = [self._file(name, entry) for entry in entries]
                if snapshots[0].reads:
                    contents = [_unread(each, contents[0]) for each in contents]
                found.append((self._text(printable(name)), contents))
        found += [(name, [self._read(each.reads[name]) for each in snapshots]) for name in snapshots[0].reads]
        return _told_apart((name, Change(*own)) for name, own in found if len(set(map(encoded, own))) > 1)


def _unread(content: Content | None, start: Content | None) -> Content | None:
    is_file = content is not None and content.kind != "folder"
    return Content("unread", encoded(content) != encoded(start)) if is_file else content
