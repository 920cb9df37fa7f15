"""What rules out a pass, whatever the statistics say."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from toolgauge.comparison.counting import flips_of
from toolgauge.comparison.evidence import Change
from toolgauge.comparison.facts import CountFact, Fact, NamedFact, OtherModelServed, ShareFact
from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.records import ALL_TASKS, Rule
from toolgauge.comparison.side import Side, parts_of
from toolgauge.comparison.staleness import conf_edit_fact
from toolgauge.config.drift import conf_edits_left_out
from toolgauge.stats.paired import NOISE

MOST_ERRORS = 0.02
COLLAPSE = 0.4
_FEWEST_SUCCESSES = 10


def _of_run(side: Side) -> Iterator[Fact]:
    if side.stale:
        yield side.stale
    if side.failed_jobs:
        yield NamedFact("failed_jobs", side.name, names=side.failed_jobs)
    if side.stopped_early:
        yield ShareFact("stopped_early", side.name, len(side.turns), len(side.turns) + side.turns_left)
    if side.errors > MOST_ERRORS * side.size:
        yield ShareFact("too_many_errors", side.name, side.errors, side.size)
    if side.record and side.record.traffic.unverified_replies:
        yield CountFact("unverified_replies", side.name, side.record.traffic.unverified_replies)


def _same_model_served(pairs: Pairs) -> Iterator[Fact]:
    """Catch a server that answers to any name, where naming another model did not change the one that replies."""
    a = pairs.a.record
    b = pairs.b.record
    if a and b and a.model and b.model and b.model.listed_as and a.model.name != b.model.name:
        is_same_server = a.config["engine"].get("base_url") == b.config["engine"].get("base_url")
        has_new_weights = b.model.revision not in (None, a.model.revision)
        if is_same_server and b.model.listed_as == (a.model.listed_as or a.model.name) and not has_new_weights:
            yield OtherModelServed(pairs.b.name, asked_for=str(b.model.name), listed=b.model.listed_as)


def tasks_judged_differently(pairs: Pairs) -> tuple[str, ...]:
    """Return the tasks whose scorers differ: by their versions, or because one reply got two verdicts."""
    turns = pairs.turns
    other_verdict = np.abs(np.subtract(*pairs.both("success"))) > NOISE
    caught = set(turns.loc[other_verdict & pairs.has_same_replies, "task"])
    before = pairs.a.metadata.tasks
    after = pairs.b.metadata.tasks
    shared = (task for task in after if task in before)
    return tuple(task for task in shared if task in caught or not before[task].has_scorer_of(after[task]))


def _conf_edits(pairs: Pairs) -> Iterator[Fact]:
    """Catch an edit of conf/ that a project's run lacks, since `dvc repro` reads params.yaml alone."""
    if not (pairs.a.record and pairs.b.record):
        return
    if edits := conf_edits_left_out(pairs.a.record.conf, pairs.b.conf, pairs.b.record.config):
        yield conf_edit_fact(pairs.b.name, edits)


def _not_compared(pairs: Pairs) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each side's turns that have no score on the other side: dropped, added, or lost to an error."""
    success_before, success_after = pairs.both("success")
    lost_its_expected_answer = ~np.isnan(success_before) & np.isnan(success_after)
    has_both_scores = (np.maximum(*pairs.both("errored")) < 1) & ~lost_its_expected_answer

    def others(side: Side, position: str) -> pd.DataFrame:
        compared = np.concatenate([pairs.turns[position][has_both_scores], pairs.uncredited[position]])
        return side.turns.drop(index=pd.Index(compared))

    return others(pairs.a, "at_a"), others(pairs.b, "at_b")


def _parts_not_compared(pairs: Pairs, old: pd.DataFrame) -> Iterator[Fact]:
    """Name the parts that lack so many turns that they could have collapsed unseen."""
    if old.empty:
        return
    tasks = list(pairs.a.metadata.tasks)
    whole = parts_of(pairs.a.turns, tasks)
    missing = parts_of(old[old["errored"] < 1], tasks)
    lacking = [part for part in missing if part != ALL_TASKS and len(missing[part]) >= COLLAPSE * len(whole[part])]
    if names := tuple(str(part) for part in lacking if not (part.family and part.row in lacking)):
        yield NamedFact("part_not_compared", pairs.b.name, names=names)


def _of_examples(pairs: Pairs, rule: Rule, overall: Change) -> Iterator[Fact]:
    b = pairs.b
    old, new = _not_compared(pairs)
    demoted = pairs.turns["must_pass_a"] & ~pairs.turns["must_pass_b"] & (pairs.turns["success_b"] < 1)
    if count := int(old["must_pass"].sum() + demoted.sum()):
        yield CountFact("must_pass_not_compared", b.name, count)
    if count := int((b.turns["must_pass"] & (b.turns["errored"] > 0)).sum()):
        yield CountFact("must_pass_errored", b.name, count)
    yield from _parts_not_compared(pairs, old)
    if rule.max_broken is None:
        # The pass must hold even if every success that was not compared has been lost.
        spare = rule.tolerance - overall.most_loss / overall.whole
        count = round(old["success"].sum())
        allowed = overall.moves.pairs * (spare if spare > 0 else rule.tolerance)
    else:
        count = int((old["success"] > 0.5).sum() + (new["success"] <= 0.5).sum())
        allowed = rule.max_broken - flips_of(pairs).broke.sum()
    if count > max(allowed, 0):
        yield CountFact("turns_not_compared", pairs.a.name, count)


def has_enough_to_lose(pairs: Pairs, rule: Rule, overall: Change) -> bool:
    """True if the baseline succeeds often enough for a pass to mean something."""
    if rule.max_broken is not None:
        return pairs.a.is_selection or bool((pairs.column("success_a") > 0.5).any())
    if overall.metric.lower_is_better or overall.metric.unit != "share":
        return True
    # A small run that mostly succeeds is short of examples, which the statistics say better.
    return overall.a > rule.tolerance and (overall.a * overall.moves.pairs >= _FEWEST_SUCCESSES or overall.a >= 0.5)


def blockers_of(pairs: Pairs, rule: Rule, overall: Change) -> Iterator[Fact]:
    """Yield everything that rules out a pass."""
    yield from _of_run(pairs.a)
    yield from _of_run(pairs.b)
    yield from _same_model_served(pairs)
    yield from _conf_edits(pairs)
    if not (pairs.a.stopped_early or pairs.b.stopped_early):
        yield from _of_examples(pairs, rule, overall)
    if not has_enough_to_lose(pairs, rule, overall):
        yield ShareFact("nothing_to_lose", pairs.a.name, round(np.nansum(pairs.column("success_a"))), len(pairs.turns))
