"""Every turn that changed, with both transcripts, packed so that a page of thousands still opens at once."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import pandas as pd

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES
from toolgauge.comparison.explaining import SampleKey, TurnResult, keys_of, turn_results
from toolgauge.comparison.records import Part
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.metric import amount
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.report.comparison.grounds import FORBIDDEN, NOW
from toolgauge.report.render.tables import address
from toolgauge.report.render.transcripts import PAGE_CHARACTERS, ScoredTurn, load_transcripts
from toolgauge.store.excerpts import Excerpt
from toolgauge.store.run_group import RunGroup

MAX_TURNS = 50_000
_PER_CHUNK = 100  # the page unpacks a chunk when one of its examples is opened
_NOT_HERE = Excerpt("", "", "", "Its transcript is not here, since this run has no data/ folder.")
# What the page's filter calls a turn, by the column of `ComparisonResult.moved` that is true of it.
_DIRECTIONS = {
    "must_pass": "must pass",
    "forbidden": FORBIDDEN,
    "wrote": NOW[UNASKED_WRITES],
    "worse": NOW[None],
    "calls_broke": NOW[BROKEN_CALLS],
    "better": "better",
}
_RIGHT_TO_WRONG = "right to wrong"


class _ShownTurn(NamedTuple):
    """One run's side of a changed turn."""

    verdict: str
    reason: str
    episode: msgspec.Raw | None  # as JSON


_NOT_ASKED = _ShownTurn("", "", None)
_ShownTurns = dict[SampleKey, _ShownTurn]


def turns_address(result: ComparisonResult, part: Part, direction: str = "") -> str:
    """Return the address, within the page, of a part's changed turns. It is empty if the list would be."""
    matches = pd.Series(True, result.moved.index)
    for column, value in part._asdict().items():
        if value:
            matches &= result.moved[column] == value
    for column, label in _DIRECTIONS.items():
        if label == direction:
            matches &= result.moved[column]
    if not matches.any():
        return ""
    filters = {
        "run": result.b.name,
        "task": part.task,
        "mode": part.tool_mode,
        "family": part.family,
        "direction": direction,
    }
    return address(**{name: value for name, value in filters.items() if value})


def _transcripts(group: RunGroup, keys: Sequence[SampleKey]) -> _ShownTurns | None:
    """Load these turns with their whole episodes. Return None for a clone or a git revision, which has no data/."""
    ids = {key[0] for key in keys}
    shown = {}
    try:
        for run in group.runs:
            for transcript in load_transcripts(run, ids, PAGE_CHARACTERS):
                episode = msgspec.Raw(msgspec.json.encode(transcript))
                for number, turn in enumerate(transcript.turns):
                    key = (transcript.example_id, transcript.tool_mode, transcript.repeat, number)
                    shown[key] = _ShownTurn(turn.verdict, turn.reason, episode)
    except InputError:
        return None
    return shown


def _from_excerpt(turn_result: TurnResult) -> _ShownTurn:
    excerpt = turn_result.excerpt or _NOT_HERE
    verdict = turn_result.failed_at or ("success" if turn_result.success else "unjudged")
    lines = [("user", excerpt.request), ("reply", excerpt.reply)] if turn_result.excerpt else []
    turn = ScoredTurn(lines=lines, expected=excerpt.expected, actual="", verdict=verdict, reason=excerpt.reason)
    return _ShownTurn(verdict, excerpt.reason, msgspec.Raw(msgspec.json.encode({"turns": [turn]})))


def _excerpts(group: RunGroup, keys: Sequence[SampleKey]) -> _ShownTurns:
    return {key: _from_excerpt(turn_result) for key, turn_result in turn_results(group, keys).items()}


def _change_text(result: ComparisonResult, turn: Any) -> str:
    """Give a turn's values before and after, where "worse" or "better" does not say enough."""
    metric = result.overall.metric
    if turn.repeat_a < 0 or not (turn.worse or turn.better):
        return ""
    if metric.name != "success":
        return f"{metric.name} {amount(turn.value_a, metric.unit)} → {amount(turn.value_b, metric.unit)}"
    if not result.has_repeats:
        return ""
    before = f"{turn.value_a * turn.repeats_a:.0f} of {turn.repeats_a:.0f}"
    after = f"{turn.value_b * turn.repeats_b:.0f} of {turn.repeats_b:.0f}"
    return f"{before} → {after}"


def _list_entry(result: ComparisonResult, turn: Any, before: _ShownTurn, after: _ShownTurn) -> tuple[object, ...]:
    """Make a turn's line in the page's list, with its fields in the order in which comparison.js reads them."""
    directions = [label for column, label in _DIRECTIONS.items() if getattr(turn, column)]
    if turn.right_to_wrong and turn.worse and result.has_repeats:
        directions.append(_RIGHT_TO_WRONG)
    is_mended = directions[0] == "better" and after.verdict == "success"
    failing = before if is_mended else after
    names = (result.a.name, result.b.name)
    place = (turn.task, turn.tool_mode, turn.family, turn.example_id, turn.name, turn.turn)
    return (*names, *place, directions, _change_text(result, turn), failing.verdict, failing.reason)


def _first_changed_turns(results: Sequence[ComparisonResult]) -> list[tuple[ComparisonResult, pd.DataFrame]]:
    """Return each comparison that has changed turns with those turns, up to `MAX_TURNS` in all."""
    listed = []
    room = MAX_TURNS
    for result in results:
        turns = result.moved.head(room)
        room -= len(turns)
        if len(turns):
            listed.append((result, turns))
    return listed


def _entries(results: Sequence[ComparisonResult], groups: Mapping[str, RunGroup]) -> Iterator[tuple[object, object]]:
    """Yield each changed turn's line in the list, and its pair of episodes."""
    listed = _first_changed_turns(results)
    keys: dict[str, list[SampleKey]] = defaultdict(list)
    for result, turns in listed:
        keys[result.a.name] += keys_of(turns, "a")
        keys[result.b.name] += keys_of(turns, "b")
    transcripts = {name: _transcripts(groups[name], wanted) for name, wanted in keys.items()}

    for result, turns in listed:
        baseline_keys = keys_of(turns, "a")
        candidate_keys = keys_of(turns, "b")
        baseline = transcripts[result.a.name]
        candidate = transcripts[result.b.name]
        if baseline is None or candidate is None:
            # An excerpt beside a transcript would seem to differ in every line.
            baseline = _excerpts(groups[result.a.name], baseline_keys)
            candidate = _excerpts(groups[result.b.name], candidate_keys)
        for turn, baseline_key, candidate_key in zip(turns.itertuples(), baseline_keys, candidate_keys, strict=True):
            before = baseline.get(baseline_key, _NOT_ASKED)
            after = candidate[candidate_key]
            yield _list_entry(result, turn, before, after), (before.episode, after.episode)


def _compressed(value: object) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(value), compresslevel=6, mtime=0)).decode()


def packed_turns(results: Sequence[ComparisonResult], groups: Mapping[str, RunGroup]) -> Json:
    """Return the data from which a page lists the changed turns. `groups` holds the compared runs, by name."""
    entries = list(_entries(results, groups))
    pairs = [pair for _, pair in entries]
    chunks = [_compressed(pairs[start : start + _PER_CHUNK]) for start in range(0, len(pairs), _PER_CHUNK)]
    return {"rows": _compressed([line for line, _ in entries]), "perChunk": _PER_CHUNK, "chunks": chunks}
