"""The candidate's examples that a verdict names."""

from typing import NamedTuple

import pandas as pd

from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.verdict import Verdict


class ListedExample(NamedTuple):
    """An example's id and name."""

    example_id: str
    name: str  # its author's, or empty


Examples = tuple[ListedExample, ...]


class Listed(NamedTuple):
    """The candidate's examples that a verdict names, by the reason why."""

    broke: Examples  # this and the next two are filled only under --max-broken
    unsteady: Examples
    asked_once: bool  # whether any turn broke on the evidence of a single reply
    forbidden: Examples
    must_pass_failed: Examples
    new_and_wrong: Examples  # the baseline lacks them


def _examples(turns: pd.DataFrame, name_column: str = "name") -> Examples:
    distinct = turns.drop_duplicates("example_id")
    return tuple(map(ListedExample, distinct["example_id"], distinct[name_column]))


def listed_in(pairs: Pairs, verdict: Verdict) -> Listed:
    """Collect the examples that this verdict names."""
    paired = pairs.turns
    own = pairs.b.turns
    broke = paired[verdict.flips.broke] if verdict.flips else paired.iloc[:0]
    unsteady = paired[verdict.flips.unsteady] if verdict.flips else paired.iloc[:0]
    single_replies = pairs.turn_keys(broke.index[broke["repeats_b"] == 1].to_numpy())
    return Listed(
        broke=_examples(broke, "name_b"),
        unsteady=_examples(unsteady[~unsteady["example_id"].isin(broke["example_id"])], "name_b"),
        asked_once=any(key not in pairs.b.rechecks for key in single_replies),
        forbidden=_examples(own[pairs.newly_forbidden]),
        must_pass_failed=_examples(own[own["must_pass"] & (own["success"] < 1)]),
        new_and_wrong=_examples(own[~own.index.isin(paired["at_b"]) & (own["success"] <= 0.5)]),
    )
