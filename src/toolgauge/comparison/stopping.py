"""Ask a candidate in rounds, and stop once the rest cannot save it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from toolgauge.comparison.evidence import loss_is_certain
from toolgauge.comparison.facts import MustPassFailed
from toolgauge.comparison.pairing import Pairs, Side, pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.verdict import failures_of
from toolgauge.io.hashing import generator

_FIRST_ROUND = 8  # clusters
_GROWTH = 0.5  # a long run looks less often, since each look lets the server run dry


class Planned(NamedTuple):
    task: str
    cluster_id: str
    seed: int
    number: int  # the example's index
    turns: int  # over its tool modes, controls aside
    must_pass: bool = False
    paired: bool = True  # whether the baseline has it


def plan_rounds(examples: Sequence[Planned]) -> Iterator[list[Planned]]:
    """Whole clusters in a seeded random order, but for those that must pass, and those that the baseline lacks."""
    by_id: dict[str, list[Planned]] = defaultdict(list)
    for example in examples:
        by_id[example.cluster_id].append(example)
    clusters = generator("gate", list(by_id)).sample(list(by_id.values()), len(by_id))
    clusters.sort(key=lambda own: (not any(e.must_pass for e in own), not any(e.paired for e in own)))
    tasks = list(dict.fromkeys(example.task for example in examples))
    done = 0
    while done < len(clusters):
        size = max(_FIRST_ROUND, int(_GROWTH * done))
        asked = (example for own in clusters[done : done + size] for example in own)
        yield sorted(asked, key=lambda example: tasks.index(example.task))  # for the engine's prefix cache
        done += size


def _cannot_be_saved(pairs: Pairs, rule: Rule) -> bool:
    if not pairs.has_values:
        return False
    # A case that failed in the baseline too is no change, and stopping for it would hide any that there is.
    for failure in failures_of(pairs, rule):
        if not (isinstance(failure, MustPassFailed) and failure.failed_before):
            return True
    return rule.max_broken is None and loss_is_certain(pairs, rule.tolerance)


def ask_in_rounds(
    examples: Sequence[Planned], baseline: Side, rule: Rule, so_far: Callable[[], Side]
) -> Iterator[list[Planned]]:
    """The caller plays each round before it takes the next. `so_far` gives the scores of all that it has played."""
    left = sum(example.turns for example in examples)
    for number, asked in enumerate(plan_rounds(examples)):
        if number and left:
            candidate = replace(so_far(), stopped_early=True, turns_left=left)
            if _cannot_be_saved(pair(baseline, candidate, "success"), rule):
                return
        yield asked
        left -= sum(example.turns for example in asked)
