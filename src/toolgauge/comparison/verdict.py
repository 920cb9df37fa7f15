"""The gate's one rule, read from the intervals that are printed, and what would settle an undecided result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolgauge.comparison.blockers import COLLAPSE, blockers_of, has_enough_to_lose
from toolgauge.comparison.evidence import Change, changes_of, loss_is_certain
from toolgauge.comparison.facts import (
    BelowFloor,
    Fact,
    Failure,
    MustPassFailed,
    RunFact,
    TooManyBroken,
)
from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.records import Part, Result, Rule
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.stats.paired import ALPHA, NOISE, boundary

_FEWEST_LOST = 2  # clusters, since any one may flip by chance
_MOST_GROWTH = 1e4


@dataclass(frozen=True, kw_only=True)
class Verdict:
    result: Result
    changes: tuple[Change, ...]
    harms: tuple[Change, ...]  # the losses that are shown, and may exceed their tolerance
    failures: tuple[Failure, ...]  # the counts that were exceeded
    blockers: tuple[Fact, ...]
    collapsed: tuple[Change, ...]


@dataclass(frozen=True)
class Advice:
    is_small_suite: bool = False  # so small that not even identical replies would pass
    more_examples: int | None = None
    worse_on: Part | None = None  # where that many more would show harm; None means that they would pass
    passing_tolerance: float | None = None


def _harms(changes: Sequence[Change], tolerance: float, margin: float = 0.0) -> tuple[Change, ...]:
    shown = (each for each in changes if each.loss > 0 and each.shown(margin) == "worse")
    return tuple(each for each in shown if each.most_loss > each.allowed(tolerance))


def _looks_collapsed(change: Change, tolerance: float) -> bool:
    lost = change.moves.rose if change.metric.lower_is_better else change.moves.fell
    if change.loss >= max(COLLAPSE, tolerance) * change.whole - NOISE and lost >= _FEWEST_LOST:
        return True
    return change.loss > 0 and change.moves.p(change.allowed(tolerance)) < ALPHA


def _read(changes: Sequence[Change], tolerance: float) -> Result:
    """What the intervals alone say."""
    if _harms(changes, tolerance):
        return "worse"
    overall, *others = changes
    is_safe = overall.most_loss < overall.allowed(tolerance)
    return "pass" if is_safe and not any(_looks_collapsed(each, tolerance) for each in others) else "undecided"


def _must_pass_failures(pairs: Pairs) -> Iterator[MustPassFailed]:
    """The new failures, and then those that the baseline has too."""
    turns = pairs.b.turns
    failed = turns["must_pass"].to_numpy() & (turns["success"].to_numpy() < 1)
    is_no_worse = np.zeros(len(turns), dtype=bool)
    is_no_worse[pairs.turns["at_b"]] = np.less_equal(*pairs.both("success"))
    for failed_before in (False, True):
        positions = np.flatnonzero(failed & (is_no_worse == failed_before))
        if len(positions):
            first = turns.iloc[positions[0]]
            yield MustPassFailed(
                run=pairs.b.name,
                turns=len(positions),
                failed_before=failed_before,
                part=Part(first["task"], first["tool_mode"]),
                example=pairs.b.names.get(first["example_id"], first["example_id"]),
                step=max(FAILURE_STEPS, key=lambda step: float(first[step])),
            )


def _too_many_broken(pairs: Pairs, allowed: int) -> Iterator[TooManyBroken]:
    broke = pairs.broke
    if broke.sum() <= allowed:
        return
    rows = (part for part in pairs.parts if part.task and not part.family)
    worst = max(rows, key=lambda part: int(broke[pairs.parts[part]].sum()))
    yield TooManyBroken(
        run=pairs.b.name,
        turns=int(broke.sum()),
        allowed=allowed,
        new_writes=int(pairs.new_writes.sum()),
        part=worst,
        step=str(pairs.commonest_step(worst)),
    )


def _below_floor(pairs: Pairs, floor: float) -> Iterator[BelowFloor]:
    side = pairs.b
    if side.success:
        highest = side.success.mean
    else:  # as if every turn that is still to come succeeded
        scores = side.turns["success"]
        highest = (scores.sum() + side.turns_left) / max(scores.count() + side.turns_left, 1)
    if highest < floor - NOISE:
        yield BelowFloor(side.name, highest, floor, is_finished=not side.turns_left)


def failures_of(pairs: Pairs, rule: Rule) -> Iterator[Failure]:
    """What fails the rules that need no statistics."""
    yield from _must_pass_failures(pairs)
    if rule.max_broken is not None:
        yield from _too_many_broken(pairs, rule.max_broken)
    if rule.min_success is not None:
        yield from _below_floor(pairs, rule.min_success)


def decide(pairs: Pairs, rule: Rule) -> Verdict:
    changes, failures = changes_of(pairs), tuple(failures_of(pairs, rule))
    blockers, by_count = tuple(blockers_of(pairs, rule, changes[0])), rule.max_broken is not None
    # An interval holds for a number of examples that was fixed beforehand, and not for one that the data chose.
    can_show_harm = not by_count and (not pairs.b.stopped_early or loss_is_certain(pairs, rule.tolerance))
    harms = _harms(changes, rule.tolerance, rule.margin) if can_show_harm else ()
    read = "pass" if by_count else _read(changes, rule.tolerance)
    if read == "worse" and can_show_harm and not harms:
        blockers += (RunFact("within_margin", pairs.b.name),)
    return Verdict(
        result="worse" if harms or failures else "pass" if read == "pass" and not blockers else "undecided",
        changes=changes,
        harms=harms,
        failures=failures,
        blockers=blockers,
        collapsed=() if by_count else tuple(each for each in changes if _looks_collapsed(each, rule.tolerance)),
    )


def _more_examples(pairs: Pairs, changes: Sequence[Change], tolerance: float) -> tuple[int | None, Part | None]:
    def grown(log: float) -> list[Change]:
        return [replace(each, moves=each.moves.times(math.exp(log))) for each in changes]

    most = math.log(_MOST_GROWTH)
    if _read(grown(most), tolerance) == "undecided":
        return None, None
    log = boundary(lambda log: _read(grown(log), tolerance) != "undecided", most, 0, steps=10)
    needed = math.ceil((max(1.02 * math.exp(log), 1.1) - 1) * pairs.turns["example_id"].nunique())
    step = 10 ** max(len(str(needed)) - 2, 0)  # two digits are all that the estimate is good for
    return math.ceil(needed / step) * step, next((each.part for each in _harms(grown(log), tolerance)), None)


def advise(pairs: Pairs, rule: Rule, verdict: Verdict) -> Advice:
    if verdict.result != "undecided" or verdict.blockers:
        return Advice()
    changes, overall = verdict.changes, verdict.changes[0]
    passing = math.ceil(1000 * boundary(lambda each: _read(changes, each) == "pass", 1, 0)) / 1000
    can_pass = passing < 1 and has_enough_to_lose(pairs, replace(rule, tolerance=passing), overall)
    identical = replace(overall, moves=replace(overall.moves, up=0, down=0, squares=0))
    is_small_suite = overall.metric.name == "success" and _read([identical], rule.tolerance) != "pass"
    return Advice(is_small_suite, *_more_examples(pairs, changes, rule.tolerance), passing if can_pass else None)
