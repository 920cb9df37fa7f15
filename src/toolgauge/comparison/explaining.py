"""Where a change lies, which turns show it, and what makes two runs unlike."""

import difflib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.facts import (
    CostRise,
    CountFact,
    Fact,
    NamedFact,
    OtherShots,
    RunFact,
)
from toolgauge.comparison.pairing import TURN, Pairs
from toolgauge.comparison.records import ALL_TASKS
from toolgauge.core.calls import UNASKED_WRITE
from toolgauge.core.metric import LATENCY
from toolgauge.errors import InputError
from toolgauge.metrics.score_table import spread_of
from toolgauge.stats.paired import NOISE
from toolgauge.store.excerpts import Excerpt, excerpt_of
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES
from toolgauge.store.run_group import RunGroup

SampleKey = tuple[str, str, int, int]  # the example, the tool mode, the repeat and the turn
_KEY = ["example_id", "tool_mode", "repeat", "turn"]
_MOST_OF_THE_LOSS = 0.75
_COSTS_MORE = 1.5  # times the median
_NOTICEABLE = {"completion_tokens": 5, LATENCY: 0.05}


def findings_of(losses: Sequence[Change]) -> tuple[Change, ...]:
    """Unasked writes first, and then the largest loss. A task and its families are not both named."""

    def size(change: Change) -> float:
        return change.loss * change.moves.pairs

    chosen: list[Change] = []
    for fault in (UNASKED_WRITES, None, BROKEN_CALLS):
        own = sorted((each for each in losses if each.fault == fault), key=size, reverse=True)
        kept = []
        for row in dict.fromkeys(each.part.row for each in own if each.part != ALL_TASKS):
            whole = [each for each in own if each.part == row]
            families = [each for each in own if each.part.family and each.part.row == row]
            one_explains = families and (not whole or size(families[0]) >= _MOST_OF_THE_LOSS * size(whole[0]))
            kept += families if one_explains else whole
        chosen += kept or own
    return tuple(chosen)


def moved_turns(pairs: Pairs, findings: Sequence[Change]) -> pd.DataFrame:
    """Each turn that changed, or must pass and fails, with those that explain the result first.

    `repeat_a` and `repeat_b` are repeats that show the change. The first is -1 where the baseline lacks the turn.
    """
    turns, gains, (before, after) = pairs.turns, pairs.gains, pairs.both("success")
    worse, better, must_pass = gains < -NOISE, gains > NOISE, turns["must_pass_b"].to_numpy() & (after < 1)
    calls_broke = np.less(*pairs.broken_calls) & (pairs.metric_name == "success")
    wrote = np.less(*pairs.both(UNASKED_WRITE)) & (pairs.metric_name == "success")
    forbidden = pairs.newly_forbidden[turns["at_b"].to_numpy(dtype=np.intp)]
    last, showing = len(findings), {None: worse, BROKEN_CALLS: calls_broke, UNASKED_WRITES: wrote}
    rank = np.select([wrote, worse, calls_broke, must_pass], range(last, last + 4), last + 4)
    for number, finding in reversed(list(enumerate(findings))):
        at = pairs.parts[finding.part]
        rank[at[showing[finding.fault][at]]] = number
    rank[forbidden | (must_pass & ~(before <= after))] = -1
    moved = turns[[*TURN, "id_a", "name_b", "family", "value_a", "value_b", "repeats_a", "repeats_b"]].assign(
        repeat_a=np.where(better, turns["worst_repeat_a"], turns["best_repeat_a"]),
        repeat_b=np.where(better & ~must_pass, turns["best_repeat_b"], turns["worst_repeat_b"]),
        worse=worse,
        better=better,
        right_to_wrong=pairs.flips[0],
        calls_broke=calls_broke,
        wrote=wrote,
        must_pass=must_pass,
        forbidden=forbidden,
        broke=worse | calls_broke | wrote | (rank < 0),
        rank=rank,
        gain=-np.abs(gains),
    )[worse | better | calls_broke | wrote | must_pass | forbidden]
    moved = moved.rename(columns={"name_b": "name"})
    own = pairs.b.turns.assign(forbidden=pairs.newly_forbidden)
    own["must_pass"] &= own["success"] < 1
    if len(new := own[(own["must_pass"] | own["forbidden"]) & ~own.index.isin(turns["at_b"])]):
        new = new.rename(columns={"value": "value_b", "repeats": "repeats_b", "worst_repeat": "repeat_b"})
        flags = dict.fromkeys(("worse", "better", "right_to_wrong", "calls_broke", "wrote"), False)
        new = new.assign(**flags, id_a=new["example_id"], broke=True, repeat_a=-1, rank=-1)
        moved = pd.concat([new.reindex(columns=moved.columns), moved])
    return moved.sort_values(["rank", "gain"], kind="stable", ignore_index=True)


def keys_of(moved: pd.DataFrame, side: str) -> list[SampleKey]:
    columns = ("id_a" if side == "a" else "example_id", "tool_mode", f"repeat_{side}", "turn")
    return list(zip(*(moved[column].tolist() for column in columns), strict=True))


class Attempt(msgspec.Struct, frozen=True):
    """What one side did. It has no excerpt where a large run kept none, and its data/ is not here."""

    success: bool | None
    failed_at: str | None
    excerpt: Excerpt | None


def _attempts_in(run: StoredRun, keys: Sequence[SampleKey], stored_only: bool) -> dict[SampleKey, Attempt]:
    """From reports/, which is all that a git revision has, and else from the transcripts."""
    table, found = run.file(OUTCOMES).table([*_KEY, "success", "failed_at", "turn_excerpt"]), {}
    rows = table.filter(pc.is_in(table["example_id"], pa.array([key[0] for key in keys], pa.string())))
    for *key, success, failed_at, text in zip(*rows.to_pydict().values(), strict=True):
        found[tuple(key)] = Attempt(success, failed_at, text and msgspec.json.decode(text, type=Excerpt))
    if not stored_only and (ids := {key[0] for key in keys if key in found and not found[key].excerpt}):
        with suppress(InputError):  # a clone has no data/
            for example, episode, scores in run.scored_transcripts(ids):
                for turn, score in zip(episode.turns, scores, strict=True):
                    excerpt = excerpt_of(example, turn, score["reason"] or "")
                    found[tuple(map(score.get, _KEY))] = Attempt(score["success"], score["failed_at"], excerpt)
    return found


def attempts(group: RunGroup, keys: Sequence[SampleKey], *, stored_only: bool = False) -> dict[SampleKey, Attempt]:
    """What was done in each of these turns, by whichever run of the group has it."""
    return {key: attempt for run in group.runs for key, attempt in _attempts_in(run, keys, stored_only).items()}


class PromptDifference(msgspec.Struct, frozen=True):
    """Between the probes of two runs. A changed template is a common cause of a bad conversion."""

    parts: dict[str, tuple[str, str]] = {}  # each side's fate, for those that differ
    request: str = ""  # the first one whose prompts differ, and each stretch of them that does
    lines: tuple[tuple[str, str], ...] = ()


def prompt_difference(pairs: Pairs) -> PromptDifference:
    a, b = (side.record.prompt if side.record else None for side in (pairs.a, pairs.b))
    if not (a and b):
        return PromptDifference()
    parts = {part: (fate, b.fates[part]) for part, fate in a.fates.items() if b.fates.get(part, fate) != fate}
    for name in reversed([each for each in a.rendered if b.rendered.get(each, a.rendered[each]) != a.rendered[each]]):
        old, new = (each.rendered[name].splitlines(keepends=True) for each in (a, b))
        changes = (each for each in difflib.SequenceMatcher(None, old, new).get_opcodes() if each[0] != "equal")
        return PromptDifference(parts, name, tuple(("".join(old[i:j]), "".join(new[k:m])) for _, i, j, k, m in changes))
    return PromptDifference(parts)


def _of_prompts(pairs: Pairs) -> Iterator[Fact]:
    a, b, difference = pairs.a, pairs.b, prompt_difference(pairs)
    for side, other, at in ((b, a, 1), (a, b, 0)):
        if lost := tuple(part for part, fates in difference.parts.items() if fates[at] == "is dropped"):
            yield NamedFact("other_parts", side.name, names=lost)
        if side.record and other.record:
            own = (each for each in side.record.traffic.history_rewrites)
            if names := tuple(each for each in own if each not in other.record.traffic.history_rewrites):
                yield NamedFact("rewrites", side.name, names=names)
    if difference.lines:
        yield RunFact("other_template", b.name)


def caveats_of(pairs: Pairs) -> Iterator[Fact]:
    a, b, turns = pairs.a, pairs.b, pairs.turns
    yield from _of_prompts(pairs)
    for side, other in ((a, b), (b, a)):
        if side.metadata.agent:
            yield NamedFact("scripted", side.name, names=(side.metadata.subject,))
        if side.errors:
            yield CountFact("some_errors", side.name, side.errors)
        if side.record and side.record.traffic.replies_after_5xx:
            yield CountFact("after_5xx", side.name, side.record.traffic.replies_after_5xx)
        if side.record and side.record.traffic.leaves_calls_as_text:
            yield CountFact("left_as_text", side.name, side.record.traffic.calls_left_as_text)
        if side.truncated:
            yield CountFact("truncated", side.name, side.truncated)
        if (alone := len(side.turns) - len(turns) - len(pairs.uncredited)) and not other.stopped_early:
            yield CountFact("unpaired", side.name, alone)
    if a.record and b.record and not (a.metadata.agent or b.metadata.agent):
        if (shots := a.record.config.get("shots", 0)) != b.record.config.get("shots", 0):
            yield OtherShots(a.name, shots, b.record.config.get("shots", 0))
        is_vouched_for = b.record.config["engine"].get("base_url") and b.record.model == a.record.model
        if is_vouched_for and b.record.model and b.record.model.revision and b.record.traffic.replies_from_journal:
            yield CountFact("same_revision", b.name, b.record.traffic.replies_from_journal)
    if reworded := turns.loc[turns["prompt_hash_a"] != turns["prompt_hash_b"], "example_id"].nunique():
        yield CountFact("other_prompts", b.name, reworded)
    edited = pd.concat([turns[turns["example_id"] != turns["id_a"]], pairs.uncredited])
    if len(edited):
        names = edited["name_b"].where(edited["name_b"] != "", edited["example_id"])
        yield NamedFact("edited_cases", b.name, names=tuple(names.unique()))
    for task, best in turns.groupby("task", sort=False)["success_a"].max().items():
        if best == 0:
            yield NamedFact("never_succeeds", a.name, names=(str(task),))
    for name, noticeable in _NOTICEABLE.items():
        before, after = (spread_of(turns.loc[pairs.neither_failed, f"{name}_{side}"]) for side in "ab")
        if before and after and after.median >= max(_COSTS_MORE * before.median, before.median + noticeable):
            times = after.median / max(before.median, 1e-4)
            yield CostRise("slower" if name == LATENCY else "more_tokens", b.name, times)
