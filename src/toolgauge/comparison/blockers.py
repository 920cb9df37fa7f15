"""What rules out a pass, whatever the statistics say."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from toolgauge.comparison.evidence import Change
from toolgauge.comparison.facts import (
    CountFact,
    Fact,
    NamedFact,
    OtherModelServed,
    ShareFact,
)
from toolgauge.comparison.pairing import CELL, Pairs, Side, parts_of
from toolgauge.comparison.records import ALL_TASKS, Rule

MOST_ERRORS = 0.02
COLLAPSE = 0.4
_FEWEST_SUCCESSES = 10
_REQUEST = [*CELL, "prompt_hash", "turn"]


def _of_run(side: Side) -> Iterator[Fact]:
    if side.stale:
        yield side.stale
    if side.stopped_early:
        yield ShareFact("stopped_early", side.name, len(side.turns), len(side.turns) + side.turns_left)
    if side.errors > MOST_ERRORS * side.size:
        yield ShareFact("too_many_errors", side.name, side.errors, side.size)
    if side.record and side.record.traffic.unverified_replies:
        yield CountFact("unverified_replies", side.name, side.record.traffic.unverified_replies)


def _same_model_served(pairs: Pairs) -> Iterator[Fact]:
    """Some servers answer to any name, so naming another model need not change the one that replies."""
    a, b = pairs.a.record, pairs.b.record
    if a and b and a.model and b.model and b.model.listed_as and a.model.name != b.model.name:
        is_same_server = a.config["engine"].get("base_url") == b.config["engine"].get("base_url")
        has_new_weights = b.model.revision not in (None, a.model.revision)
        if is_same_server and b.model.listed_as == (a.model.listed_as or a.model.name) and not has_new_weights:
            yield OtherModelServed(pairs.b.name, asked_for=str(b.model.name), listed=b.model.listed_as)


def _not_compared(pairs: Pairs) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each side's turns that have no score on the other side, as they were dropped, added or lost to an error.

    A case whose key was edited has a new id. If its request is the same and it succeeds, nothing is left to know.
    """
    compared = ~np.isnan(np.add(*pairs.both("broken_call")))
    old, new = (
        side.turns.drop(index=pd.Index(pairs.turns[column][compared]))
        for side, column in ((pairs.a, "at_a"), (pairs.b, "at_b"))
    )

    def without(turns: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
        requests = (pd.MultiIndex.from_frame(each[_REQUEST]) for each in (turns, others))
        return turns if turns.empty or others.empty else turns[~next(requests).isin(next(requests))]

    return without(old, new[new["success"] == 1]), without(new, old[old["success"].notna()])


def _parts_not_compared(pairs: Pairs, old: pd.DataFrame) -> Iterator[Fact]:
    """A part could collapse unseen in the turns that are missing."""
    if old.empty:
        return
    tasks = list(pairs.a.metadata.tasks)
    whole, missing = parts_of(pairs.a.turns, tasks), parts_of(old[old["errored"] < 1], tasks)
    lacking = [part for part, at in missing.items() if part != ALL_TASKS and len(at) >= COLLAPSE * len(whole[part])]
    if names := tuple(str(part) for part in lacking if not (part.family and part.row in lacking)):
        yield NamedFact("part_not_compared", pairs.b.name, names=names)


def _of_examples(pairs: Pairs, rule: Rule, overall: Change) -> Iterator[Fact]:
    a, b, (old, new) = pairs.a, pairs.b, _not_compared(pairs)
    demoted = pairs.turns["must_pass_a"] & ~pairs.turns["must_pass_b"] & (pairs.turns["success_b"] < 1)
    if count := int(old["must_pass"].sum() + demoted.sum()):
        yield CountFact("must_pass_not_compared", b.name, count)
    if count := int((b.turns["must_pass"] & (b.turns["errored"] > 0)).sum()):
        yield CountFact("must_pass_errored", b.name, count)
    yield from _parts_not_compared(pairs, old)
    if rule.max_broken is None:
        # The pass must hold even if every success that was not compared has been lost.
        spare = rule.tolerance - overall.most_loss / overall.whole
        count, allowed = round(old["success"].sum()), overall.moves.pairs * (spare if spare > 0 else rule.tolerance)
    else:
        count = int((old["success"] > 0.5).sum() + (new["success"] <= 0.5).sum())
        allowed = rule.max_broken - pairs.broke.sum()
    if count > max(allowed, 0):
        yield CountFact("turns_not_compared", a.name, count)


def has_enough_to_lose(pairs: Pairs, rule: Rule, overall: Change) -> bool:
    if rule.max_broken is not None:
        return bool((pairs.column("success_a") > 0.5).any())
    if overall.metric.lower_is_better or overall.metric.unit != "share":
        return True
    # A small run that mostly succeeds is short of examples, which the statistics say better.
    return overall.a > rule.tolerance and (overall.a * overall.moves.pairs >= _FEWEST_SUCCESSES or overall.a >= 0.5)


def blockers_of(pairs: Pairs, rule: Rule, overall: Change) -> Iterator[Fact]:
    yield from _of_run(pairs.a)
    yield from _of_run(pairs.b)
    yield from _same_model_served(pairs)
    if not (pairs.a.stopped_early or pairs.b.stopped_early):
        yield from _of_examples(pairs, rule, overall)
    if not has_enough_to_lose(pairs, rule, overall):
        yield ShareFact("nothing_to_lose", pairs.a.name, round(np.nansum(pairs.column("success_a"))), len(pairs.turns))
