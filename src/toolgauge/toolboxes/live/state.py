"""The state that tools leave, in a form that is the same for any two episodes that did the same."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from toolgauge.io import strictjson
from toolgauge.io.console import printable
from toolgauge.toolboxes.live.workspace import Entry

IGNORED = "[ignored]"  # takes the place of a text or a value that may differ
DATABASE_MARK = "sqlite:"  # stands before the hash of a SQLite file
_LOOKS_LIKE_A_TIME = re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d|^[\d.]+$")

canonical = msgspec.json.Encoder(order="sorted").encode


def are_same(one: object, other: object) -> bool:
    """Equality as JSON has it. Unlike ==, it tells true from 1."""
    return canonical(one) == canonical(other)


class Content(Struct, frozen=True, array_like=True):
    """What one part of the state holds. A part is a file of the workspace, or the result of a read in `live.state`.

    The value of `bytes` is a hash. Where there are such reads, they stand for the files' contents: a file is then
    `unread`, and its value only says whether it has changed.
    """

    kind: Literal["folder", "text", "json", "bytes", "link", "unread"]
    value: Any = None


class PartHistory(Struct, frozen=True):
    """One part of the state at the episode's start, before this turn, and now. None is a file that is not there."""

    start: Content | None
    before: Content | None
    now: Content | None

    @property
    def changed_this_turn(self) -> bool:
        return not are_same(self.before, self.now)


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What a turn left."""

    changes: dict[str, PartHistory] = {}  # only the parts that have changed, since a workspace may be large
    checks: tuple[tuple[Any, Any], ...] = ()  # what each of the turn's checks returned: as shown, and as data


class Snapshot(NamedTuple):
    files: Mapping[str, Entry]  # by path
    reads: Mapping[str, Any]  # the result of each read in `live.state`, by its call


def as_data(value: Any) -> Any:
    """A text that is a JSON object or list, as that value. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            return strictjson.loads(value)
    return value


def _with_unique_names(parts: list[tuple[str, PartHistory]]) -> dict[str, PartHistory]:
    """Number the files whose names differed only in ignored text, so that each of them still counts."""
    if len({name for name, _ in parts}) < len(parts):
        parts = sorted(parts, key=canonical)  # by content, so that the numbers do not depend on the ignored text
    seen: Counter[str] = Counter()
    named = {}
    for name, history in parts:
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = history
    return named


def _as_unread(content: Content | None, at_start: Content | None) -> Content | None:
    if content is None or content.kind == "folder":
        return content
    return Content("unread", not are_same(content, at_start))


def _json_in_file(name: str, text: str) -> Any:
    """Raises ValueError unless the file is named as JSON or JSON Lines, and is valid."""
    if name.endswith(".json"):
        return strictjson.loads(text.lstrip("\ufeff"))
    if name.endswith(".jsonl"):
        return [strictjson.loads(line) for line in text.split("\n") if line.strip()]
    raise ValueError(f"{name} is not JSON")


def _text_in_file(entry: Entry) -> str | None:
    if entry.kind == "file" and b"\0" not in entry.content:
        with suppress(UnicodeDecodeError):
            return entry.content.decode()
    return None


@dataclass(frozen=True)
class StateNormaliser:
    """Takes out of a state the differences that do not count, such as times, new ids and the layout of JSON."""

    ignore: Sequence[re.Pattern[str]]
    ignore_files: Sequence[str]
    ignore_keys: Sequence[str]
    hide: Callable[[str], str]  # takes out the copy's path, and secrets
    is_in_workspace: Callable[[str], bool]  # whether a text stands in the user's own workspace

    def _replacement(self, match: re.Match[str]) -> str:
        """A pattern for new ids also matches those of the workspace. They stay, so that a wrong one still fails."""
        is_an_existing_id = not _LOOKS_LIKE_A_TIME.search(match[0]) and self.is_in_workspace(match[0])
        return match[0] if is_an_existing_id else IGNORED

    def ignores_part_of(self, text: str) -> bool:
        matches = (match for pattern in self.ignore for match in pattern.finditer(text))
        return any(self._replacement(match) == IGNORED for match in matches)

    def _text(self, text: str) -> str:
        text = self.hide(text)
        for pattern in self.ignore:
            text = pattern.sub(self._replacement, text)
        return text

    def _object(self, members: dict[str, Any], *, keep_order: bool) -> dict[str, Any]:
        values_by_key: dict[str, list[Any]] = defaultdict(list)
        for key, value in members.items():
            normalised = IGNORED if key in self.ignore_keys else self._json(value, keep_order=keep_order)
            values_by_key[self._text(key)].append(normalised)
        result = {}
        for key, values in values_by_key.items():
            # Members whose keys are ignored, such as random ids, are as good as a list without order.
            is_a_collection = IGNORED in key or len(values) > 1
            result[key] = sorted(values, key=canonical) if is_a_collection else values[0]
        return result

    def _json(self, value: Any, *, keep_order: bool) -> Any:
        if isinstance(value, dict):
            return self._object(value, keep_order=keep_order)
        if isinstance(value, list):
            # A list in a list is a row, whose positions have meanings.
            items = [self._json(item, keep_order=keep_order or isinstance(item, list)) for item in value]
            return items if keep_order else sorted(items, key=canonical)
        if type(value) in (int, float):
            if any(pattern.fullmatch(str(value)) for pattern in self.ignore):
                return IGNORED
            return int(value) if value == int(value) else value
        return self._text(value) if isinstance(value, str) else value

    def _content_of_read(self, result: Any) -> Content:
        value = self._json(as_data(result), keep_order=False)
        if isinstance(value, str):
            return Content("text", value.removesuffix("\n"))
        return Content("json", value)

    def _content_of_file(self, name: str, entry: Entry | None) -> Content | None:
        if entry is None:
            return None
        if entry.kind == "folder":
            return Content("folder")
        if entry.kind == "link":
            return Content("link", self._text(entry.content.decode(errors="replace")))
        text = _text_in_file(entry)
        if text is None:
            mark = DATABASE_MARK if entry.content.startswith(b"SQLite format 3") else ""
            return Content("bytes", mark + hashlib.sha256(entry.content).hexdigest()[:16])
        try:
            return Content("json", self._json(_json_in_file(name, text), keep_order=True))
        except ValueError:
            return Content("text", self._text(text.removesuffix("\n").removesuffix("\r")))

    def _ignores_file(self, path: str) -> bool:
        """A glob may match any one name in the path, or the path up to any of its folders."""
        names = path.split("/")
        prefixes = ["/".join(names[:end]) for end in range(2, len(names) + 1)]
        return any(fnmatchcase(part, glob.rstrip("/")) for part in (*names, *prefixes) for glob in self.ignore_files)

    def changes(self, start: Snapshot, before_turn: Snapshot, now: Snapshot) -> dict[str, PartHistory]:
        """Each part of the state that is not the same in all three snapshots."""
        snapshots = start, before_turn, now
        parts: list[tuple[str, list[Content | None]]] = []
        for path in sorted({*start.files, *before_turn.files, *now.files}):
            entries = [snapshot.files.get(path) for snapshot in snapshots]
            if len(set(entries)) == 1 or self._ignores_file(path):
                continue
            contents = [self._content_of_file(path, entry) for entry in entries]
            if start.reads:
                contents = [_as_unread(content, contents[0]) for content in contents]
            parts.append((self._text(printable(path)), contents))
        for read in start.reads:
            parts.append((read, [self._content_of_read(snapshot.reads[read]) for snapshot in snapshots]))
        changed = [(name, PartHistory(*contents)) for name, contents in parts if len(set(map(canonical, contents))) > 1]
        return _with_unique_names(changed)
