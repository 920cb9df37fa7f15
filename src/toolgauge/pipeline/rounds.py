"""The order in which the gate asks its examples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolgauge.io.hashing import generator

_CLUSTERS_PER_TASK = 8
_GROWTH = 0.05  # a long run looks less often, since each look costs more and can save less


class Planned(NamedTuple):
    task: str
    family: str
    cluster_id: str
    seed: int
    number: int  # the example's index
    must_pass: bool = False
    paired: bool = True  # whether the baseline has it


def _clusters_in_order(examples: Sequence[Planned]) -> list[list[Planned]]:
    """Shuffled so that every stretch from the start holds each family in proportion to its size."""
    clusters: dict[str, list[Planned]] = defaultdict(list)
    for example in examples:
        clusters[example.cluster_id].append(example)
    strata: dict[object, list[list[Planned]]] = defaultdict(list)
    for members in clusters.values():
        strata[members[0].task, frozenset(member.family for member in members)].append(members)
    rng, placed = generator("gate", list(clusters)), []
    for stratum in strata.values():
        for rank, members in enumerate(rng.sample(stratum, len(stratum))):
            urgent, paired = any(each.must_pass for each in members), any(each.paired for each in members)
            placed.append(((not urgent, not paired, rank / len(stratum), rng.random()), members))
    return [members for _, members in sorted(placed)]


def plan_rounds(examples: Sequence[Planned]) -> Iterator[list[Planned]]:
    """Whole clusters. The first round holds all that must pass, and each round is in the order of the tasks."""
    clusters = _clusters_in_order(examples)
    tasks = list(dict.fromkeys(example.task for example in examples))
    urgent = sum(any(each.must_pass for each in members) for members in clusters)
    done = 0
    while done < len(clusters):
        size = max(_CLUSTERS_PER_TASK * len(tasks), int(_GROWTH * done), urgent - done)
        asked = (example for members in clusters[done : done + size] for example in members)
        yield sorted(asked, key=lambda example: tasks.index(example.task))
        done += size
