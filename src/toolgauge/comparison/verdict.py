"""`decide`, from which every command, the API and pytest get their result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from toolgauge.comparison.blockers import COLLAPSE, blockers_of, tasks_judged_differently
from toolgauge.comparison.counting import WORSE_AT, Flips, flips_of
from toolgauge.comparison.evidence import Change, changes_of, loss_is_certain
from toolgauge.comparison.facts import (
    BelowFloor,
    CountFact,
    Fact,
    Failure,
    ForbiddenCalls,
    MustPassFailed,
    NamedFact,
    TooManyBroken,
    UnsteadyLoss,
)
from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.records import Part, Result, Rule
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.stats.paired import ALPHA, NOISE

_FEWEST_LOST = 2  # clusters, since any one may flip by chance


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The gate's result, with its reasons."""

    result: Result
    changes: tuple[Change, ...]
    harms: tuple[Change, ...] = ()  # the losses that are shown, and may exceed their tolerance
    failures: tuple[Failure, ...] = ()  # the rules that were broken
    blockers: tuple[Fact, ...] = ()
    collapsed: tuple[Change, ...] = ()
    flips: Flips | None = None  # only under --max-broken
    is_judged_alike: bool = True  # if not, the changes may be the scorers', and show nothing


def harms_among(changes: Sequence[Change], tolerance: float) -> tuple[Change, ...]:
    """Return the losses that are statistically significant, and could exceed their tolerance."""
    shown = (change for change in changes if change.loss > 0 and change.shown == "worse")
    return tuple(change for change in shown if change.most_loss > change.allowed(tolerance))


def _looks_collapsed(change: Change, tolerance: float) -> bool:
    """True if a part has lost so much that the run must not pass, even if that is not yet significant."""
    lost = change.moves.rose if change.metric.lower_is_better else change.moves.fell
    if change.loss >= max(COLLAPSE, tolerance) * change.whole - NOISE and lost >= _FEWEST_LOST:
        return True
    return change.loss > 0 and change.moves.p(change.allowed(tolerance)) < ALPHA


def read_intervals(changes: Sequence[Change], tolerance: float) -> Result:
    """Return the result that the confidence intervals alone give."""
    if harms_among(changes, tolerance):
        return "worse"
    overall, *others = changes
    is_safe = overall.most_loss < overall.allowed(tolerance)
    has_collapse = any(_looks_collapsed(change, tolerance) for change in others)
    return "pass" if is_safe and not has_collapse else "undecided"


def _must_pass_failures(pairs: Pairs) -> Iterator[MustPassFailed]:
    """Yield the must-pass turns that newly fail, and then those that fail in the baseline too."""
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
                example=first["name"] or first["example_id"],
                step=max(FAILURE_STEPS, key=lambda step: float(first[step])),
            )


def _forbidden_calls(pairs: Pairs) -> Iterator[ForbiddenCalls]:
    turns = pairs.b.turns[pairs.newly_forbidden]
    if len(turns):
        first = turns.iloc[0]
        part = Part(first["task"], first["tool_mode"])
        yield ForbiddenCalls(pairs.b.name, len(turns), part, example=first["name"] or first["example_id"])


def _too_many_broken(pairs: Pairs, flips: Flips, allowed: int) -> Iterator[TooManyBroken]:
    broke = flips.broke
    if broke.sum() <= allowed:
        return
    rows = (part for part in pairs.parts if part.task and not part.family)
    worst = max(rows, key=lambda part: int(broke[pairs.parts[part]].sum()))
    yield TooManyBroken(
        run=pairs.b.name,
        turns=int(broke.sum()),
        allowed=allowed,
        new_writes=int((broke & pairs.new_writes).sum()),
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
    """Yield each broken rule that needs no statistics."""
    yield from _must_pass_failures(pairs)
    yield from _forbidden_calls(pairs)
    if rule.max_broken is not None:
        yield from _too_many_broken(pairs, flips_of(pairs), rule.max_broken)
    if rule.min_success is not None:
        yield from _below_floor(pairs, rule.min_success)


def _by_intervals(pairs: Pairs, rule: Rule, changes: tuple[Change, ...]) -> Verdict:
    # An interval holds for a number of examples that was fixed beforehand, and not for one that the data chose.
    can_show_harm = not pairs.b.stopped_early or loss_is_certain(pairs, rule.tolerance)
    return Verdict(
        result="pass" if read_intervals(changes, rule.tolerance) == "pass" else "undecided",
        changes=changes,
        harms=harms_among(changes, rule.tolerance) if can_show_harm else (),
        collapsed=tuple(change for change in changes if _looks_collapsed(change, rule.tolerance)),
    )


def _harms_that_remain(harms: Sequence[Change], other_turns: Pairs, tolerance: float) -> tuple[Change, ...]:
    """Keep the harms that also show in `other_turns` alone."""
    if not other_turns.has_values:
        return ()
    remaining = {(harm.part, harm.metric) for harm in harms_among(changes_of(other_turns), tolerance)}
    return tuple(harm for harm in harms if (harm.part, harm.metric) in remaining)


def _by_count(pairs: Pairs, rule: Rule, changes: tuple[Change, ...]) -> Verdict:
    """Judge the turns that did not break, which must show no loss. `failures_of` counts those that did."""
    flips = flips_of(pairs)
    verdict = Verdict(result="pass", changes=changes, flips=flips)
    if pairs.b.stopped_early:
        return verdict
    failures: list[Failure] = []
    blockers: list[Fact] = []
    if flips.show_a_loss:
        loss = UnsteadyLoss(pairs.b.name, flips.lost, flips.gained, flips.p, is_significant=flips.p <= WORSE_AT)
        if loss.is_significant:
            failures.append(loss)
        else:
            blockers.append(loss)
    if flips.unconfirmed.any():
        blockers.append(CountFact("recheck_errored", pairs.b.name, int(flips.unconfirmed.sum())))
    # The sign test sees neither a loss in one part that another part's gain offsets, nor a rise in broken calls.
    harms = harms_among(changes, rule.tolerance)
    if flips.show_a_loss:
        harms = tuple(harm for harm in harms if harm is not changes[0])  # the sign test has said how sure that is
    already_counted = flips.broke | flips.unconfirmed
    if harms and already_counted.any():
        harms = _harms_that_remain(harms, pairs.only(~already_counted), rule.tolerance)
    return replace(verdict, harms=harms, failures=tuple(failures), blockers=tuple(blockers))


def _judge(pairs: Pairs, rule: Rule) -> Verdict:
    judge = _by_intervals if rule.max_broken is None else _by_count
    verdict = judge(pairs, rule, changes_of(pairs))
    failures = (*failures_of(pairs, rule), *verdict.failures)
    blockers = (*blockers_of(pairs, rule, verdict.changes[0]), *verdict.blockers)
    result = verdict.result
    if verdict.harms or failures:
        result = "worse"
    elif blockers:
        result = "undecided"
    return replace(verdict, result=result, failures=failures, blockers=blockers)


def decide(pairs: Pairs, rule: Rule) -> Verdict:
    """Give the gate's verdict on the candidate."""
    if tasks := tasks_judged_differently(pairs):
        other_scorer = NamedFact("other_scorer", pairs.a.name, names=tasks)
        return Verdict(result="undecided", changes=changes_of(pairs), blockers=(other_scorer,), is_judged_alike=False)
    verdict = _judge(pairs, rule)
    # A server may answer 5xx when it cannot parse what the model wrote. The retry is then a second chance.
    retried = int((pairs.b.turns["retried"] > 0).sum())
    if verdict.result == "pass" and retried and _judge(pairs.with_second_chances_lost(), rule).result != "pass":
        return replace(verdict, result="undecided", blockers=(CountFact("second_chances", pairs.b.name, retried),))
    return verdict
