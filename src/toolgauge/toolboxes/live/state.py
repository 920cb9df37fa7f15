"""The state that tools leave, in a form that is the same for any two episodes that did the same."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain, product
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from toolgauge.core.records import Json
from toolgauge.io import strictjson
from toolgauge.io.console import printable
from toolgauge.io.schema import walk
from toolgauge.toolboxes.live.tables import SQLITE_HEADER, SQLITE_SIDE_FILES, csv_table, sqlite_tables
from toolgauge.toolboxes.live.workspace import FileEntry

IGNORED = "[ignored]"  # takes the place of a text or a value that may differ
_LOOKS_LIKE_A_TIME = re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d")

canonical = msgspec.json.Encoder(order="sorted").encode


def are_same(one: object, other: object) -> bool:
    """Equality as JSON has it. Unlike ==, it tells true from 1."""
    return canonical(one) == canonical(other)


class Content(Struct, frozen=True, array_like=True):
    """What one part of the state holds. A part is a file, a table of a database, or a call in `live.state`.

    For the kind `bytes`, the value is a hash. The kind `unread` occurs only in runs that version 0.3 stored.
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
        """Whether the part is different now from what it was before this turn."""
        return not are_same(self.before, self.now)


class MadeCall(Struct, frozen=True):
    """A call that was really made, under its tool's real name."""

    name: str
    arguments: Json


class Outcome(Struct, frozen=True, omit_defaults=True):
    """What one turn on live tools left behind. Runs store it, so its field names are a file format."""

    changes: dict[str, PartHistory] = {}  # only the parts that have changed, since a workspace may be large
    checks: tuple[tuple[Any, Any], ...] = ()  # what each of the turn's checks returned: as shown, and as data
    unseen_writes: tuple[MadeCall, ...] = ()  # this turn's calls that may have written, and whose effect nothing shows
    refused_writes: tuple[MadeCall, ...] = ()  # those that tried to write outside the copy
    seen_tools: tuple[str, ...] = ()  # the tools that have changed the state so far
    phrases_read: tuple[int, ...] = ()  # the positions in `says` of the phrases that a result has held
    made_no_call: bool = False  # the turn has `says`, and no call of the episode so far has given a result


class Snapshot(NamedTuple):
    """The whole state at one moment, before it is normalised."""

    files: Mapping[str, FileEntry]  # by path
    reads: Mapping[str, Any]  # the result of each read in `live.state`, by its call


def as_data(value: Any) -> Any:
    """A text that is a JSON object or list, as that value. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            return strictjson.loads(value)
    return value


def _with_unique_names(parts: list[tuple[str, PartHistory]]) -> dict[str, PartHistory]:
    """Return the parts by name, numbering those whose names differed only in ignored text."""
    has_equal_names = len({name for name, _ in parts}) < len(parts)
    if has_equal_names:
        parts = sorted(parts, key=canonical)  # by content, so that the numbers do not depend on the ignored text
    seen: Counter[str] = Counter()
    named = {}
    for name, history in parts:
        seen[name] += 1
        unique_name = name if seen[name] == 1 else f"{name} ({seen[name]})"
        named[unique_name] = history
    return named


def _data_in_file(name: str, text: str) -> tuple[Any, bool]:
    """A file's data, and whether the order of its lists counts. Raises ValueError unless it is valid JSON or CSV."""
    _, _, extension = name.lower().rpartition(".")
    match extension:
        case "json":
            return strictjson.loads(text.lstrip("\ufeff")), True
        case "jsonl" | "ndjson":
            return [strictjson.loads(line) for line in text.split("\n") if line.strip()], False
        case "csv" | "tsv":
            return csv_table(text), False
    raise ValueError(f"{name} is neither JSON nor CSV")


def _is_a_database(entry: FileEntry | None) -> bool:
    return entry is not None and entry.content.startswith(SQLITE_HEADER)


def _database_of(path: str, files: Mapping[str, FileEntry]) -> str:
    """The path of the database that this file is the log or the index of, or else its own."""
    for suffix in SQLITE_SIDE_FILES:
        if path.endswith(suffix) and _is_a_database(files.get(path.removesuffix(suffix))):
            return path.removesuffix(suffix)
    return path


def _text_in_file(entry: FileEntry) -> str | None:
    """Return the text of a file, or None if it is binary or is not a file."""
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
    existing_ids: Container[str]  # what `ignore` matches in the user's own workspace

    def _replacement(self, match: re.Match[str]) -> str:
        """Return what stands in for a match of `ignore`: IGNORED, or the match itself if it is an existing id.

        A pattern for new ids also matches those of the workspace. They stay, so that a wrong one still fails.
        """
        is_an_existing_id = not _LOOKS_LIKE_A_TIME.search(match[0]) and match[0] in self.existing_ids
        return match[0] if is_an_existing_id else IGNORED

    def ignores_part_of(self, text: str) -> bool:
        """Whether `ignore` would take anything out of this text."""
        for pattern in self.ignore:
            if any(self._replacement(match) == IGNORED for match in pattern.finditer(text)):
                return True
        return False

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

    def _number(self, number: float) -> Any:
        """Normalise a number: IGNORED if `ignore` matches all of it, and an integer if it is whole."""
        digits = str(number)
        if any(pattern.fullmatch(digits) for pattern in self.ignore) and digits not in self.existing_ids:
            return IGNORED
        return int(number) if number == int(number) else number

    def _json(self, value: Any, *, keep_order: bool) -> Any:
        """Normalise a JSON value. Unless `keep_order` is set, its lists are sorted."""
        if isinstance(value, dict):
            return self._object(value, keep_order=keep_order)
        if isinstance(value, list):
            # A list in a list is a row, whose positions have meanings.
            items = [self._json(item, keep_order=keep_order or isinstance(item, list)) for item in value]
            return items if keep_order else sorted(items, key=canonical)
        if type(value) in (int, float):
            return self._number(value)
        if isinstance(value, str):
            return self._text(value)
        return value

    def _content_of_read(self, result: Any) -> Content:
        value = self._json(as_data(result), keep_order=False)
        if isinstance(value, str):
            return Content("text", value.removesuffix("\n"))
        return Content("json", value)

    def _content_of_file(self, name: str, entry: FileEntry) -> Content:
        if entry.kind == "folder":
            return Content("folder")
        if entry.kind == "link":
            return Content("link", self._text(entry.content.decode(errors="replace")))
        text = _text_in_file(entry)
        if text is None:
            return Content("bytes", hashlib.sha256(entry.content).hexdigest()[:16])
        try:
            data, keep_order = _data_in_file(name, text)
        except ValueError:
            return Content("text", self._text(text.removesuffix("\n").removesuffix("\r")))
        return Content("json", self._json(data, keep_order=keep_order))

    def _parts_of_database(self, name: str, content: bytes, write_ahead_log: bytes) -> dict[str, Content]:
        """Return one part for the database's definitions and one for each table. Raises ValueError if unreadable."""
        definitions, tables = sqlite_tables(content, write_ahead_log)
        parts: dict[str, Any] = {name: definitions}
        for table, rows in tables.items():
            parts[f"{name}, table {printable(table)}"] = rows
        return {part: Content("json", self._json(value, keep_order=False)) for part, value in parts.items()}

    def parts_of_file(self, path: str, files: Mapping[str, FileEntry]) -> dict[str, Content]:
        """Return the normalised parts of a file, by name, or none if it is missing.

        A file is one part, and a database has one more for each table.
        """
        entry = files.get(path)
        if entry is None:
            return {}
        name = self._text(printable(path))
        if _is_a_database(entry):
            write_ahead_log = files.get(f"{path}-wal", FileEntry("file"))
            with suppress(ValueError):
                return self._parts_of_database(name, entry.content, write_ahead_log.content)
        return {name: self._content_of_file(path, entry)}

    def _ignores_file(self, path: str) -> bool:
        """Whether `ignore_files` covers this path.

        A glob may match any one name in the path, or the path up to any of its folders.
        """
        names = path.split("/")
        prefixes = ["/".join(names[:end]) for end in range(2, len(names) + 1)]
        for glob in self.ignore_files:
            if any(fnmatchcase(part, glob.rstrip("/")) for part in (*names, *prefixes)):
                return True
        return False

    def _changed_files(self, snapshots: Sequence[Snapshot]) -> list[str]:
        """List the files that differ between the snapshots and are not ignored. A database stands for its log too."""
        all_paths: set[str] = set()
        for snapshot in snapshots:
            all_paths.update(snapshot.files)
        changed = set()
        for path in all_paths:
            first, *later = (snapshot.files.get(path) for snapshot in snapshots)
            if any(entry != first for entry in later):
                changed |= {_database_of(path, snapshot.files) for snapshot in snapshots if path in snapshot.files}
        return [path for path in sorted(changed) if not self._ignores_file(path)]

    def _histories(self, snapshots: Sequence[Snapshot]) -> Iterator[tuple[str, list[Content | None]]]:
        """Yield the name of each part that may have changed, with its content in each snapshot."""
        distinct = {id(snapshot): snapshot for snapshot in snapshots}  # in a first turn, two of the three are one
        for path in self._changed_files(snapshots):
            parts_by_snapshot = {key: self.parts_of_file(path, snapshot.files) for key, snapshot in distinct.items()}
            versions = [parts_by_snapshot[id(snapshot)] for snapshot in snapshots]
            for name in dict.fromkeys(chain.from_iterable(versions)):
                yield name, [version.get(name) for version in versions]
        for call in snapshots[0].reads:
            yield call, [self._content_of_read(snapshot.reads[call]) for snapshot in snapshots]

    def changes(self, start: Snapshot, before_turn: Snapshot, now: Snapshot) -> dict[str, PartHistory]:
        """Each part of the state that is not the same in all three snapshots."""
        changed = []
        for name, contents in self._histories((start, before_turn, now)):
            distinct_contents = {canonical(content) for content in contents}
            if len(distinct_contents) > 1:
                changed.append((name, PartHistory(*contents)))
        return _with_unique_names(changed)


def _texts_in(value: Any) -> Iterator[str]:
    """Yield each member's name, each text and each number inside a JSON value, as a text."""
    for place, part in walk(value):
        if place and type(place[-1]) is str:
            yield place[-1]
        if type(part) in (str, int, float):
            yield str(part)


def ids_in(files: Mapping[str, FileEntry], patterns: Sequence[re.Pattern[str]]) -> frozenset[str]:
    """Return all that the patterns match in the names and the contents of these files."""
    if not patterns:
        return frozenset()
    ignoring_nothing = StateNormaliser(ignore=(), ignore_files=(), ignore_keys=(), hide=str, existing_ids=())
    ids: set[str] = set()
    for path in files:
        texts = {path}
        for part in ignoring_nothing.parts_of_file(path, files).values():
            if part.kind in ("text", "json"):
                texts.update(_texts_in(part.value))
        for pattern, text in product(patterns, texts):
            ids.update(match[0] for match in pattern.finditer(text))
    return frozenset(ids)
