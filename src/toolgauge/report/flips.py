"""Every example that flipped, with both transcripts, packed so that a page of thousands still opens at once."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.metrics.comparison import Comparison
from toolgauge.report.transcripts import PAGE_CHARACTERS, ScoredTurn, load_transcripts
from toolgauge.store.excerpts import Excerpt
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES

MAX_FLIPS = 50_000
_PER_CHUNK = 100  # the page unpacks a chunk when one of its examples is opened
_NOT_HERE = "Its transcript is not here, since this run has no data/ folder."


class _Flipped(NamedTuple):
    result: Comparison
    task: str
    mode: str
    family: str
    example_id: str
    direction: str
    turn: int  # the one that changed most


class _Version(NamedTuple):
    """One repeat of an example."""

    results: dict[int, str]  # each turn's verdict
    reasons: dict[int, str]
    packed: msgspec.Raw


_Versions = Mapping[tuple[str, str], list[_Version]]  # by example and tool mode


@dataclass(frozen=True)
class PackedFlips:
    total: int
    data: Json


def _flipped(result: Comparison) -> Iterator[_Flipped]:
    """Only a share can flip. Nearly every turn's latency or length differs."""
    for direction in ("worse", "better"):
        for row in (each for each in result.comparisons if each.unit == "share"):
            firsts: dict[str, _Flipped] = {}
            for flip in getattr(row.flipped, direction):
                found = _Flipped(result, row.task, row.tool_mode, flip.family, flip.example_id, direction, flip.turn)
                firsts.setdefault(flip.example_id, found)
            yield from firsts.values()


def _version(whole: object, turns: Mapping[int, ScoredTurn]) -> _Version:
    results, reasons = ({at: getattr(turn, name) for at, turn in turns.items()} for name in ("verdict", "reason"))
    return _Version(results, reasons, msgspec.Raw(msgspec.json.encode(whole)))


def _from_excerpt(row: Json) -> ScoredTurn:
    told = Excerpt("", "", "", _NOT_HERE)
    if row["turn_excerpt"]:
        told = msgspec.json.decode(row["turn_excerpt"], type=Excerpt)
    return ScoredTurn(
        lines=[("user", told.request), ("excerpt", told.reply)] if told.reply else [],
        expected=[told.expected],
        actual=[told.reply],
        verdict=row["failed_at"] or ("success" if row["success"] else "error"),
        reason=told.reason,
    )


def _excerpts(run: StoredRun, ids: set[str]) -> _Versions:
    """What reports/ alone holds, which is all that a git revision has."""
    table = run.file(OUTCOMES).table(
        ["example_id", "tool_mode", "repeat", "turn", "success", "failed_at", "turn_excerpt"]
    )
    episodes: dict[tuple[str, str, int], dict[int, ScoredTurn]] = defaultdict(dict)
    for row in table.filter(pc.is_in(table["example_id"], pa.array(list(ids), pa.string()))).to_pylist():
        episodes[row["example_id"], row["tool_mode"], row["repeat"]][row["turn"]] = _from_excerpt(row)
    found = defaultdict(list)
    for (example, mode, repeat), turns in episodes.items():
        found[example, mode].append(_version({"repeat": repeat, "opening": None, "turns": [*turns.values()]}, turns))
    return found


def _versions(run: StoredRun, ids: set[str]) -> _Versions:
    with suppress(InputError):  # a clone or a revision may have no data/
        found = defaultdict(list)
        for each in load_transcripts(run, ids, PAGE_CHARACTERS):
            found[each.example_id, each.tool_mode].append(_version(each, dict(enumerate(each.turns))))
        return found
    return _excerpts(run, ids)


def _chosen(versions: _Versions, flip: _Flipped, *, succeeded: bool) -> _Version:
    """Of its repeats, one that shows the change."""
    return max(
        versions[flip.example_id, flip.mode], key=lambda each: (each.results[flip.turn] == "success") == succeeded
    )


def _packed(value: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), compresslevel=6, mtime=0)).decode()


def packed_flips(results: Sequence[Comparison], open_named: Callable[[str], StoredRun]) -> PackedFlips:
    found = (flip for result in results for flip in _flipped(result))
    flips = list(islice(found, MAX_FLIPS))
    ids: dict[str, set[str]] = defaultdict(set)
    for flip in flips:
        ids[flip.result.a.name].add(flip.example_id)
        ids[flip.result.b.name].add(flip.example_id)
    versions = {name: _versions(open_named(name), own) for name, own in ids.items()}
    rows, pairs = [], []
    for flip in flips:
        a, b = flip.result.a.name, flip.result.b.name
        before = _chosen(versions[a], flip, succeeded=flip.direction == "worse")
        after = _chosen(versions[b], flip, succeeded=flip.direction == "better")
        failed = after if flip.direction == "worse" else before
        rows.append((a, b, *flip[1:], failed.results[flip.turn], failed.reasons[flip.turn]))
        pairs.append((before.packed, after.packed))
    chunks = [_packed(pairs[at : at + _PER_CHUNK]) for at in range(0, len(pairs), _PER_CHUNK)]
    total = len(flips) + sum(1 for _ in found)
    return PackedFlips(total, {"total": total, "rows": _packed(rows), "perChunk": _PER_CHUNK, "chunks": chunks})
