"""The tests that a pass needs: the pooled drop is under the tolerance, and no family has collapsed."""

import math
from dataclasses import dataclass

from toolgauge.metrics.changes import POOLED, Changes, Layout, Place
from toolgauge.stats.betting import Moves, growth_to_rule_out, rules_out_drop
from toolgauge.stats.intervals import cluster_sums
from toolgauge.stats.paired import ALPHA

COLLAPSE = 0.4
FEWEST_TO_TEST = 30  # clusters
_FEWEST_LOST = 2  # since any one cluster may flip by chance


@dataclass(frozen=True)
class Safety:
    pooled: Moves
    mean_over_turns: float
    families: dict[tuple[Place, ...], Moves]  # a large family alone, and the small ones together
    small: tuple[Place, ...]
    seen_drops: dict[Place, float]

    def rules_out(self, tolerance: float) -> bool:
        # The bet counts each cluster once, which must not hide the loss of one very large cluster.
        return self.mean_over_turns > -tolerance and rules_out_drop(self.pooled, tolerance, ALPHA)

    def in_doubt(self, tolerance: float) -> list[Place]:
        """The places that may have collapsed, those that look it first."""
        drop = max(COLLAPSE, tolerance)
        seen = [place for place, size in self.seen_drops.items() if size >= drop]
        untested = (places for places, moves in self.families.items() if not rules_out_drop(moves, drop, ALPHA))
        return list(dict.fromkeys([*seen, *(place for places in untested for place in places)]))

    def holds(self, tolerance: float) -> bool:
        return self.rules_out(tolerance) and not self.in_doubt(tolerance)

    def lowest_tolerance(self) -> float | None:
        """To a tenth of a point."""
        low, high = 0, 999
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if self.holds(middle / 1000) else (middle, high)
        return high / 1000 if self.holds(high / 1000) else None

    def growth_to_hold(self, tolerance: float) -> float:
        """How many times as many clusters like these it would take."""
        drop = max(COLLAPSE, tolerance)
        if self.mean_over_turns <= -tolerance or any(size >= drop for size in self.seen_drops.values()):
            return math.inf
        of_families = (growth_to_rule_out(moves, drop, ALPHA) for moves in self.families.values())
        return max([growth_to_rule_out(self.pooled, tolerance, ALPHA), *of_families])


def measure_safety(changes: Changes, planned: Layout) -> Safety:
    """`planned` is the whole run, so that stopping early does not make a large family count as a small one."""
    layout = changes.layout

    def moves(*places: Place) -> Moves:
        at = layout.positions(*places)
        totals, sizes = cluster_sums(changes.gain[at], layout.clusters[at])
        return Moves.of(totals / sizes)

    small = tuple(place for place in planned.families if planned.count_clusters(place) < FEWEST_TO_TEST)
    groups: list[tuple[Place, ...]] = [(place,) for place in planned.families if place not in small]
    groups += [small] if planned.count_clusters(*small) >= FEWEST_TO_TEST else []
    seen_drops = {}
    for place in (*layout.families, *layout.rows):
        own = moves(place)
        if (lost := -float(own.values @ own.counts)) >= _FEWEST_LOST - 1e-9:
            seen_drops[place] = lost / float(own.counts.sum())
    tested = {places: moves(*places) for places in groups}
    return Safety(moves(POOLED), float(changes.gain.mean()), tested, small, seen_drops)
