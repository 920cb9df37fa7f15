"""Runs as a comparison sees them, written out turn by turn. Nothing is played."""

import pandas as pd

from toolgauge.comparison.pairing import pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.result import compare
from toolgauge.comparison.side import side_of
from toolgauge.report.comparison.as_json import as_json
from toolgauge.store.metadata import RunMetadata, TaskMetadata

_TASK = TaskMetadata(("valid_calls",), (), (), (), "scorer")
_OUTCOMES = {
    ".": {"success": True, "failed_at": None},
    "x": {"success": False, "failed_at": "answer"},
    "b": {"success": False, "failed_at": "call", "valid_calls": 0.0},
    "n": {"success": False, "failed_at": "decision", "status": "not_reached"},
    "e": {"success": None, "failed_at": None, "status": "timeout"},
}


def turns(outcomes, name="main", *, size=1, **columns):
    """A character for each example: right (.), wrong (x), a broken call (b), not reached (n), an error (e) or absent.

    `name` is its family, and `size` examples make a cluster.
    """
    usual = {"task": "t", "tool_mode": "auto", "family": name, "turn": 0, "repeat": 0, "must_pass": False}
    usual |= {"control": False, "status": "completed", "valid_calls": 1.0, "seed": 1, "example_name": None}
    return [
        usual
        | {"example_id": f"{name}{at}", "prompt_hash": f"{name}{at}", "cluster_id": f"{name}{at // size}"}
        | _OUTCOMES[outcome]
        | columns
        for at, outcome in enumerate(outcomes)
        if outcome != " "
    ]


def side(name, rows, metric="success", rechecks=()):
    rows = pd.DataFrame(turns(rows) if isinstance(rows, str) else rows)
    return side_of(name, RunMetadata("made up", None, dict.fromkeys(rows["task"], _TASK)), rows, metric, rechecks)


def judged(before, after, metric="success", **rule):
    """What `compare --json` would print. Each side is a Side, rows, or the outcomes of one family."""
    a, b = (
        each if hasattr(each, "turns") else side(name, each, metric) for name, each in (("A", before), ("B", after))
    )
    return as_json(compare(pair(a, b, metric), Rule(**rule)))
