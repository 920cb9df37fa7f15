"""Ask a candidate in rounds: again where a turn seems broken, and no further once the rest cannot save it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from toolgauge.comparison.counting import episodes_to_recheck
from toolgauge.comparison.evidence import loss_is_certain
from toolgauge.comparison.facts import MustPassFailed
from toolgauge.comparison.pairing import Pairs, pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.side import Side
from toolgauge.comparison.verdict import failures_of
from toolgauge.core.records import ToolMode
from toolgauge.io.hashing import generator

SMALL_SUITE = 200  # examples. So few are asked to their end, so that the result lists every case that broke
_FIRST_ROUND = 8  # clusters
_GROWTH = 0.5  # a long run looks less often, since each look lets the server run dry


class Planned(NamedTuple):
    """An example that the candidate is to be asked."""

    task: str
    cluster_id: str
    seed: int
    number: int  # the example's index
    turns: int  # over its tool modes, controls aside
    must_pass: bool = False
    paired: bool = True  # whether the baseline has it


class Round(NamedTuple):
    """What to ask next. It has either new examples, or episodes to ask again."""

    examples: Sequence[Planned] = ()
    rechecks: Sequence[tuple[str, ToolMode]] = ()  # each an example's id and a tool mode
    later: Sequence[Sequence[Planned]] = ()  # the rounds of new examples that follow, unless the run stops


def _place_in_order(cluster: Sequence[Planned]) -> tuple[bool, bool]:
    must_pass = any(example.must_pass for example in cluster)
    is_paired = any(example.paired for example in cluster)
    return not must_pass, not is_paired


def plan_rounds(examples: Sequence[Planned]) -> Iterator[list[Planned]]:
    """Split the examples into rounds of growing size, with whole clusters in a seeded random order.

    Clusters that must pass come first, and those that the baseline lacks come last.
    """
    by_id: dict[str, list[Planned]] = defaultdict(list)
    for example in examples:
        by_id[example.cluster_id].append(example)
    clusters = generator("gate", list(by_id)).sample(list(by_id.values()), len(by_id))
    clusters.sort(key=_place_in_order)
    tasks = list(dict.fromkeys(example.task for example in examples))
    done = 0
    while done < len(clusters):
        size = max(_FIRST_ROUND, int(_GROWTH * done))
        asked = chain.from_iterable(clusters[done : done + size])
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
    examples: Sequence[Planned], baseline: Side, rule: Rule, so_far: Callable[[], Side], *, may_stop: bool = True
) -> Iterator[Round]:
    """Yield the rounds to play, until none is left or the candidate can no longer pass.

    The caller plays each round before it takes the next. `so_far` gives the scores of all that it has played.
    """
    turns_left = sum(example.turns for example in examples)

    def paired_so_far() -> Pairs:
        return pair(baseline, replace(so_far(), stopped_early=True, turns_left=turns_left), "success")

    rounds = [list(examples)]
    if may_stop and len(examples) > SMALL_SUITE:
        rounds = list(plan_rounds(examples))
    for number, asked in enumerate(rounds, start=1):
        yield Round(examples=asked, later=rounds[number:])
        turns_left -= sum(example.turns for example in asked)
        if rule.max_broken is not None and (rechecks := episodes_to_recheck(paired_so_far())):
            yield Round(rechecks=rechecks, later=rounds[number:])
        if turns_left and _cannot_be_saved(paired_so_far(), rule):
            return
