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

    @cached_property
    def shared(self) -> pd.DataFrame:
        """The turns that both sides have. Every other column has the suffix _a or _b."""
        return self.a.turns.merge(self.b.turns, on=[*TURN, "family"], suffixes=("_a", "_b"))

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
        task = (place and place.task) or self.layout.rows[0].task
        return self.b.metadata.tasks[str(task)].metric(self.metric_name)

    def column(self, name: str) -> Floats:
        return self.turns[name].to_numpy(dtype=np.float64)

    @cached_property
    def scale(self) -> float:
        return self.metric().scale(max(self.column("value_a").max(), self.column("value_b").max()))

    def broken_calls(self, side: str) -> Floats:
        """Where a run from before `valid_calls` takes part, the turns that failed at a call stand in on both sides."""
        counted = [task for task in self.a.metadata.tasks if task in self.b.metadata.tasks]
        counted = [t for t in counted if all(VALID_CALLS in s.metadata.tasks[t].metrics for s in (self.a, self.b))]
        return np.where(
            self.turns["task"].isin(counted), self.column(f"broken_call_{side}"), self.column(f"call_{side}")
        )

    @cached_property
    def changes(self) -> Changes:
        gain = (self.column("value_b") - self.column("value_a")) / self.scale
        for row in self.layout.rows:
            if self.metric(row).lower_is_better:
                gain[self.layout.positions(row)] *= -1
        of_calls = self.broken_calls("a") - self.broken_calls("b") if self.metric_name == "success" else None
        return Changes(self.layout, gain, of_calls)

    @cached_property
    def flips(self) -> tuple[int, int]:
        """How many turns went from right to wrong, and from wrong to right. Right is in most of its repeats."""
        before, after = self.shared["success_a"], self.shared["success_b"]
        return int(((before > 0.5) & (after <= 0.5)).sum()), int(((before <= 0.5) & (after > 0.5)).sum())
