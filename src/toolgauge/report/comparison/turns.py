"""Every turn that changed, with both transcripts, packed so that a page of thousands still opens at once."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

import msgspec

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES
from toolgauge.comparison.explaining import Attempt, SampleKey, attempts, keys_of
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.metric import amount
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.report.comparison.words import FORBIDDEN, NOW
from toolgauge.report.render.transcripts import PAGE_CHARACTERS, ScoredTurn, load_transcripts
from toolgauge.store.excerpts import Excerpt
from toolgauge.store.run_group import RunGroup

MAX_TURNS = 50_000
_PER_CHUNK = 100  # the page unpacks a chunk when one of its examples is opened
_NOT_HERE = Excerpt("", "", "", "Its transcript is not here, since this run has no data/ folder.")
_NOW = {
    "must_pass": "must pass",
    "forbidden": FORBIDDEN,
    "wrote": NOW[UNASKED_WRITES],
    "worse": NOW[None],
    "calls_broke": NOW[BROKEN_CALLS],
    "better": "better",
}
_Shown = tuple[str, str, msgspec.Raw]  # a turn's verdict and its reason, and what the page shows of its episode


def _whole(group: RunGroup, keys: Sequence[SampleKey]) -> dict[SampleKey, _Shown] | None:
    with suppress(InputError):  # a clone or a revision may have no data/
        found = {}
        ids = {key[0] for key in keys}
        for each in chain.from_iterable(load_transcripts(run, ids, PAGE_CHARACTERS) for run in group.runs):
            packed = msgspec.Raw(msgspec.json.encode(each))
            for at, turn in enumerate(each.turns):
                found[each.example_id, each.tool_mode, each.repeat, at] = turn.verdict, turn.reason, packed
        return found
    return None


def _brief(attempt: Attempt) -> _Shown:
    told = attempt.excerpt or _NOT_HERE
    verdict = attempt.failed_at or ("success" if attempt.success else "unjudged")
    lines = [("user", told.request), ("reply", told.reply)] if attempt.excerpt else []
    turn = ScoredTurn(lines=lines, expected=told.expected, actual="", verdict=verdict, reason=told.reason)
    return verdict, told.reason, msgspec.Raw(msgspec.json.encode({"turns": [turn]}))


def _values(result: ComparisonResult, turn: Any) -> str:
    """What changed, where a plain right or wrong does not say it."""
    metric, sides = result.overall.metric, [(turn.value_a, turn.repeats_a), (turn.value_b, turn.repeats_b)]
    if turn.repeat_a < 0 or not (turn.worse or turn.better):
        return ""
    if metric.name != "success":
        return f"{metric.name} {' → '.join(amount(value, metric.unit) for value, _ in sides)}"
    return " → ".join(f"{value * count:.0f} of {count:.0f}" for value, count in sides) if result.has_repeats else ""


def _packed(value: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), compresslevel=6, mtime=0)).decode()


def _rows(
    results: Sequence[ComparisonResult], open_named: Callable[[str], RunGroup]
) -> Iterator[tuple[object, object]]:
    listed, keys, room = [], defaultdict[str, list[SampleKey]](list), MAX_TURNS
    for result in results:
        listed.append(turns := result.moved.head(room))
        room -= len(turns)
        keys[result.a.name] += keys_of(turns, "a")
        keys[result.b.name] += keys_of(turns, "b")

    @cache
    def whole(name: str) -> dict[SampleKey, _Shown] | None:
        return _whole(open_named(name), keys[name])

    @cache
    def brief(name: str) -> dict[SampleKey, _Shown]:
        return {key: _brief(each) for key, each in attempts(open_named(name), keys[name]).items()}

    for result, turns in ((result, turns) for result, turns in zip(results, listed, strict=True) if len(turns)):
        a, b = result.a.name, result.b.name
        first, second = whole(a), whole(b)
        if first is None or second is None:  # an excerpt differs from a transcript in form, so both are brief
            first, second = brief(a), brief(b)
        for turn, old, new in zip(turns.itertuples(), keys_of(turns, "a"), keys_of(turns, "b"), strict=True):
            before, after = first.get(old, ("", "", None)), second[new]
            now = [label for column, label in _NOW.items() if getattr(turn, column)]
            now += ["right to wrong"] if turn.right_to_wrong and turn.worse and result.has_repeats else []
            verdict, reason, _ = before if now[0] == "better" and after[0] == "success" else after
            where = (turn.task, turn.tool_mode, turn.family, turn.example_id, turn.name, turn.turn)
            yield (a, b, *where, now, _values(result, turn), verdict, reason), (before[2], after[2])


def packed_turns(results: Sequence[ComparisonResult], open_named: Callable[[str], RunGroup]) -> Json:
    found = list(_rows(results, open_named))
    chunks = [_packed([pair for _, pair in found[at : at + _PER_CHUNK]]) for at in range(0, len(found), _PER_CHUNK)]
    return {"rows": _packed([row for row, _ in found]), "perChunk": _PER_CHUNK, "chunks": chunks}
