"""Where a change lies, and which turns show it."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from toolgauge.comparison.counting import Mask
from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.records import ALL_TASKS
from toolgauge.comparison.side import TURN
from toolgauge.core.calls import UNASKED_WRITE
from toolgauge.errors import InputError
from toolgauge.stats.paired import NOISE
from toolgauge.store.excerpts import Excerpt, excerpt_of
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES
from toolgauge.store.run_group import RunGroup

SampleKey = tuple[str, str, int, int]  # the example, the tool mode, the repeat and the turn
_KEY = ["example_id", "tool_mode", "repeat", "turn"]
_MOST_OF_THE_LOSS = 0.75
_BREAKS_A_RULE = -1  # the rank of a turn that fails the gate by itself


def _turns_lost(change: Change) -> float:
    return change.loss * change.moves.pairs


def _narrowest_losses(losses: Sequence[Change]) -> list[Change]:
    """For each task, keep its families if the worst of them has most of its loss, and otherwise the whole task."""
    kept = []
    for row in dict.fromkeys(loss.part.row for loss in losses if loss.part != ALL_TASKS):
        task = next((loss for loss in losses if loss.part == row), None)
        families = [loss for loss in losses if loss.part.family and loss.part.row == row]
        if task is None or (families and _turns_lost(families[0]) >= _MOST_OF_THE_LOSS * _turns_lost(task)):
            kept += families
        else:
            kept.append(task)
    return kept


def findings_of(losses: Sequence[Change]) -> tuple[Change, ...]:
    """Choose the losses to name: unasked writes first, and the largest first. A task or its families, never both."""
    chosen: list[Change] = []
    for fault in (UNASKED_WRITES, None, BROKEN_CALLS):
        largest_first = sorted((loss for loss in losses if loss.fault == fault), key=_turns_lost, reverse=True)
        chosen += _narrowest_losses(largest_first) or largest_first
    return tuple(chosen)


def _what_moved(pairs: Pairs) -> dict[str, Mask]:
    """Mark the paired turns under each reason for which one is listed."""
    is_of_success = pairs.metric_name == "success"
    return {
        "worse": pairs.gains < -NOISE,
        "better": pairs.gains > NOISE,
        "calls_broke": np.less(*pairs.broken_calls) & is_of_success,
        "wrote": np.less(*pairs.both(UNASKED_WRITE)) & is_of_success,
        "must_pass": pairs.turns["must_pass_b"].to_numpy() & (pairs.column("success_b") < 1),
        "forbidden": pairs.newly_forbidden[pairs.turns["at_b"].to_numpy(dtype=np.intp)],
    }


def _ranks(pairs: Pairs, findings: Sequence[Change], marks: dict[str, Mask]) -> NDArray[np.int64]:
    """Rank the turns: those that break a rule, then those that show each finding, and then the others by kind."""
    other_kinds = [marks["wrote"], marks["worse"], marks["calls_broke"], marks["must_pass"]]
    last_rank = len(findings) + len(other_kinds)
    ranks: NDArray[np.int64] = np.select(other_kinds, range(len(findings), last_rank), last_rank)
    shows_loss = {None: marks["worse"], BROKEN_CALLS: marks["calls_broke"], UNASKED_WRITES: marks["wrote"]}
    for rank, finding in reversed(list(enumerate(findings))):
        positions = pairs.parts[finding.part]
        ranks[positions[shows_loss[finding.fault][positions]]] = rank
    is_no_worse = np.less_equal(*pairs.both("success"))
    ranks[marks["forbidden"] | (marks["must_pass"] & ~is_no_worse)] = _BREAKS_A_RULE
    return ranks


def _unpaired_rule_breakers(pairs: Pairs) -> pd.DataFrame:
    """Return the turns that the baseline lacks, and that must pass and fail, or make a forbidden call."""
    turns = pairs.b.turns.assign(forbidden=pairs.newly_forbidden)
    turns["must_pass"] &= turns["success"] < 1
    turns = turns[(turns["must_pass"] | turns["forbidden"]) & ~turns.index.isin(pairs.turns["at_b"])]
    turns = turns.rename(columns={"value": "value_b", "repeats": "repeats_b", "worst_repeat": "repeat_b"})
    unchanged = dict.fromkeys(("worse", "better", "right_to_wrong", "calls_broke", "wrote"), False)
    return turns.assign(**unchanged, id_a=turns["example_id"], broke=True, repeat_a=-1, rank=_BREAKS_A_RULE)


def moved_turns(pairs: Pairs, findings: Sequence[Change]) -> pd.DataFrame:
    """Return each turn that changed, or must pass and fails. Those that explain the verdict come first.

    `repeat_a` and `repeat_b` are repeats that show the change. The first is -1 where the baseline lacks the turn.
    """
    turns = pairs.turns
    marks = _what_moved(pairs)
    ranks = _ranks(pairs, findings, marks)
    columns = [*TURN, "id_a", "name_b", "family", "value_a", "value_b", "repeats_a", "repeats_b"]
    described = turns[columns].assign(
        **marks,
        repeat_a=np.where(marks["better"], turns["worst_repeat_a"], turns["best_repeat_a"]),
        repeat_b=np.where(marks["better"] & ~marks["must_pass"], turns["best_repeat_b"], turns["worst_repeat_b"]),
        right_to_wrong=pairs.flips[0],
        broke=marks["worse"] | marks["calls_broke"] | marks["wrote"] | (ranks == _BREAKS_A_RULE),
        rank=ranks,
        gain=-np.abs(pairs.gains),
    )
    moved = described[np.logical_or.reduce(list(marks.values()))].rename(columns={"name_b": "name"})
    unpaired = _unpaired_rule_breakers(pairs)
    if len(unpaired):
        moved = pd.concat([unpaired.reindex(columns=moved.columns), moved])
    return moved.sort_values(["rank", "gain"], kind="stable", ignore_index=True)


def keys_of(moved: pd.DataFrame, side: str) -> list[SampleKey]:
    """Return the key of each moved turn in the baseline (side "a") or in the candidate (side "b")."""
    columns = ("id_a" if side == "a" else "example_id", "tool_mode", f"repeat_{side}", "turn")
    return list(zip(*(moved[column].tolist() for column in columns), strict=True))


class TurnResult(msgspec.Struct, frozen=True):
    """What one run did in one turn. It has no excerpt if a large run kept none, and its data/ is not here."""

    success: bool | None
    failed_at: str | None
    excerpt: Excerpt | None


def _stored_results(run: StoredRun, ids: Collection[str]) -> dict[SampleKey, TurnResult]:
    """Read these examples' turns from reports/, which is all that a git revision has."""
    table = run.file(OUTCOMES).table([*_KEY, "success", "failed_at", "turn_excerpt"])
    rows = table.filter(pc.is_in(table["example_id"], pa.array(list(ids), pa.string())))
    results = {}
    for *key, success, failed_at, text in zip(*rows.to_pydict().values(), strict=True):
        excerpt = msgspec.json.decode(text, type=Excerpt) if text else None
        results[tuple(key)] = TurnResult(success, failed_at, excerpt)
    return results


def _results_from_transcripts(run: StoredRun, ids: Collection[str]) -> dict[SampleKey, TurnResult]:
    results = {}
    with suppress(InputError):  # a clone has no data/
        for example, episode, scores in run.scored_transcripts(ids):
            for turn, score in zip(episode.turns, scores, strict=True):
                key = (score["example_id"], score["tool_mode"], score["repeat"], score["turn"])
                excerpt = excerpt_of(example, turn, score["reason"] or "")
                results[key] = TurnResult(score["success"], score["failed_at"], excerpt)
    return results


def turn_results(
    group: RunGroup, keys: Sequence[SampleKey], *, stored_only: bool = False
) -> dict[SampleKey, TurnResult]:
    """Return the result of each of these turns, from whichever run of the group has it.

    An excerpt that reports/ lacks is made from the transcript, unless `stored_only` is set.
    """
    results: dict[SampleKey, TurnResult] = {}
    for run in group.runs:
        stored = _stored_results(run, {key[0] for key in keys})
        results |= stored
        without_excerpt = {key[0] for key in keys if key in stored and not stored[key].excerpt}
        if without_excerpt and not stored_only:
            results |= _results_from_transcripts(run, without_excerpt)
    return results
