"""Two runs, paired turn by turn."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from toolgauge.core.calls import VALID_CALLS
from toolgauge.core.metric import Metric
from toolgauge.core.records import TOOL_MODES
from toolgauge.metrics.changes import Changes, Layout, Place
from toolgauge.metrics.side import CELL, TURN, Side
from toolgauge.stats.intervals import Floats

BROKEN_CALLS = "turns with a broken call"


def layout_of(turns: pd.DataFrame, cluster_column: str, tasks: list[str]) -> Layout:
    found = turns.groupby([*CELL, "family"], sort=False).indices
    families = {Place(*key): np.asarray(at) for key, at in found.items() if isinstance(key, tuple)}
    in_order = sorted(families, key=lambda place: (tasks.index(str(place.task)), TOOL_MODES.index(place.tool_mode)))
    return Layout(pd.factorize(turns[cluster_column])[0].astype(np.int32), {at: families[at] for at in in_order})


@dataclass(frozen=True)
class Pairs:
    a: Side
    b: Side
    metric_name: str
    shared: pd.DataFrame  # the turns that both sides have; every other column has the suffix _a or _b

    @cached_property
    def turns(self) -> pd.DataFrame:
        """Those with a value on both sides."""
        return self.shared.dropna(subset=["value_a", "value_b"]).reset_index(drop=True)

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.turns, "cluster_id_a", list(self.b.metadata.tasks))

    @cached_property
    def baseline_layout(self) -> Layout:
        return layout_of(self.a.turns.dropna(subset="value"), "cluster_id", list(self.a.metadata.tasks))

    def metric(self, place: Place | None = None) -> Metric:
        """As that place's task declares it, or else as the first one does."""
        if self.metric_name == BROKEN_CALLS:
            return Metric(BROKEN_CALLS, lower_is_better=True)
        task = (place and place.task) or self.layout.rows[0].task
        return self.b.metadata.tasks[str(task)].metric(self.metric_name)

    def column(self, name: str) -> Floats:
        return self.turns[name].to_numpy(dtype=np.float64)

    @cached_property
    def scale(self) -> float:
        return self.metric().scale(max(self.column("value_a").max(), self.column("value_b").max()))

    @cached_property
    def of_calls(self) -> "Pairs | None":
        """The same turns, by whether they have a broken call. A turn with no right answer counts here too."""
        if self.metric_name != "success":
            return None
        # Where a run from before `valid_calls` takes part, the turns that failed at a call stand in on both sides.
        tasks = [
            {n for n, task in side.metadata.tasks.items() if VALID_CALLS in task.metrics} for side in (self.a, self.b)
        ]
        counted = self.shared["task"].isin(tasks[0] & tasks[1])
        values = {f"value_{s}": self.shared[f"broken_call_{s}"].where(counted, self.shared[f"call_{s}"]) for s in "ab"}
        return Pairs(self.a, self.b, BROKEN_CALLS, self.shared.assign(**values))

    @cached_property
    def changes(self) -> Changes:
        gain = (self.column("value_b") - self.column("value_a")) / self.scale
        for row in self.layout.rows:
            if self.metric(row).lower_is_better:
                gain[self.layout.positions(row)] *= -1
        return Changes(self.layout, gain)

    @cached_property
    def flips(self) -> tuple[int, int]:
        """How many turns went from right to wrong, and from wrong to right. Right is in most of its repeats."""
        before, after = self.shared["success_a"], self.shared["success_b"]
        return int(((before > 0.5) & (after <= 0.5)).sum()), int(((before <= 0.5) & (after > 0.5)).sum())


def pair(a: Side, b: Side, metric_name: str) -> Pairs:
    return Pairs(a, b, metric_name, a.turns.merge(b.turns, on=[*TURN, "family"], suffixes=("_a", "_b")))
