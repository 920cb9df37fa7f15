"""--max-broken 0 on a few dozen cases whose replies vary, through the gate's own rounds and verdict."""

from collections import Counter

import numpy as np
import pandas as pd

from toolgauge.comparison.counting import SAMPLES_TO_CONFIRM
from toolgauge.comparison.pairing import pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.side import Side, side_of
from toolgauge.comparison.stopping import Planned, ask_in_rounds
from toolgauge.comparison.verdict import decide
from toolgauge.pipeline.candidate import recheck_of
from toolgauge.store.metadata import Recheck, RunMetadata, TaskMetadata

CASES = 40
TRIALS = 1000
METADATA = RunMetadata("simulated", None, {"cases": TaskMetadata(("valid_calls",), (), (), (), "scorer")})


def chances(*first: float, rest: float = 1.0) -> np.ndarray:
    """Each case's chance of a right reply."""
    return np.array([*first, *[rest] * (CASES - len(first))])


SCENARIOS = {
    "no change, and 3% of replies are wrong at random": (chances(rest=0.97), chances(rest=0.97)),
    "no change, and four cases are coin tosses": (chances(*[0.5] * 4), chances(*[0.5] * 4)),
    "one case breaks for good": (chances(), chances(0)),
    "every case falls from 100% to 80%": (chances(), chances(rest=0.8)),
    "three cases fall from 100% to 50%": (chances(), chances(*[0.5] * 3)),
    "one case breaks for good, and 3% of replies are wrong at random": (chances(rest=0.97), chances(0, rest=0.97)),
}


def scores_of(successes: np.ndarray) -> pd.DataFrame:
    """Independent examples of one turn each."""
    ids = [str(at) for at in range(len(successes))]
    usual = {"task": "cases", "tool_mode": "auto", "family": "recorded", "seed": 1, "turn": 0, "repeat": 0}
    usual |= {"must_pass": False, "control": False, "status": "completed", "valid_calls": 1.0, "example_name": None}
    own = {"example_id": ids, "cluster_id": ids, "prompt_hash": ids, "success": successes}
    return pd.DataFrame(own | {"failed_at": np.where(successes, "", "answer")} | usual)


def _gate(rng: np.random.Generator, before: np.ndarray, after: np.ndarray) -> str:
    rule = Rule(max_broken=0)
    baseline = side_of("a", METADATA, scores_of(rng.random(CASES) < before), "success")
    scores = scores_of(rng.random(CASES) < after)
    rechecks: list[Recheck] = []

    def candidate() -> Side:
        return side_of("b", METADATA, scores, "success", rechecks)

    planned = [Planned("cases", str(at), 1, at, 1) for at in range(CASES)]
    for step in ask_in_rounds(planned, baseline, rule, candidate):
        for example_id, mode in step.rechecks:
            successes = rng.random(SAMPLES_TO_CONFIRM - 1) < after[int(example_id)]
            rows = [{"status": "completed", "success": success, "retried": False} for success in successes]
            rechecks.append(recheck_of((example_id, mode, 0), rows))
    return decide(pair(baseline, candidate(), "success"), rule).result


def simulate(before: np.ndarray, after: np.ndarray, trials: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    results = Counter(_gate(rng, before, after) for _ in range(trials))
    return {name: results[name] / trials for name in ("worse", "undecided", "pass")}


def main() -> None:
    for name, (before, after) in SCENARIOS.items():
        figures = ", ".join(f"{result} {share:.1%}" for result, share in simulate(before, after, TRIALS).items())
        print(f"{name}; {CASES} cases, --max-broken 0: {figures}", flush=True)
