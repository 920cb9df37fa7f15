"""Simulate --max-broken 0 on a few dozen cases whose replies vary, through the gate's own rounds and verdict."""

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
_TASK = TaskMetadata(metrics=("valid_calls",), highlights=(), contrasts=(), lower_is_better=(), scorer="scorer")
METADATA = RunMetadata("simulated", None, {"cases": _TASK})


def _chances(*first_cases: float, rest: float = 1.0) -> np.ndarray:
    """Return each case's chance of a right reply."""
    chances = np.full(CASES, rest)
    chances[: len(first_cases)] = first_cases
    return chances


# Each setting has the baseline's chances, and then the candidate's.
SETTINGS = {
    "no change, and 3% of replies are wrong at random": (_chances(rest=0.97), _chances(rest=0.97)),
    "no change, and four cases are coin tosses": (_chances(0.5, 0.5, 0.5, 0.5), _chances(0.5, 0.5, 0.5, 0.5)),
    "one case breaks for good": (_chances(), _chances(0)),
    "every case falls from 100% to 80%": (_chances(), _chances(rest=0.8)),
    "three cases fall from 100% to 50%": (_chances(), _chances(0.5, 0.5, 0.5)),
    "one case breaks for good, and 3% of replies are wrong at random": (_chances(rest=0.97), _chances(0, rest=0.97)),
}


def scores_of(successes: np.ndarray) -> pd.DataFrame:
    """Return the scores of independent examples that have one turn each. An example's id is its position."""
    ids = [str(position) for position in range(len(successes))]
    return pd.DataFrame(
        {
            "example_id": ids,
            "cluster_id": ids,
            "prompt_hash": ids,
            "success": successes,
            "failed_at": np.where(successes, "", "answer"),
            "task": "cases",
            "tool_mode": "auto",
            "family": "recorded",
            "seed": 1,
            "turn": 0,
            "repeat": 0,
            "must_pass": False,
            "control": False,
            "status": "completed",
            "valid_calls": 1.0,
            "example_name": None,
        }
    )


def _one_gate(rng: np.random.Generator, baseline_chances: np.ndarray, candidate_chances: np.ndarray) -> str:
    """Draw both runs, answer each case that the gate asks again, and return the verdict."""
    rule = Rule(max_broken=0)
    baseline = side_of("baseline", METADATA, scores_of(rng.random(CASES) < baseline_chances), "success")
    candidate_scores = scores_of(rng.random(CASES) < candidate_chances)
    rechecks: list[Recheck] = []

    def candidate_so_far() -> Side:
        return side_of("candidate", METADATA, candidate_scores, "success", rechecks)

    plan = [Planned("cases", cluster_id=str(number), seed=1, number=number, turns=1) for number in range(CASES)]
    for one_round in ask_in_rounds(plan, baseline, rule, candidate_so_far):
        for example_id, mode in one_round.rechecks:
            successes = rng.random(SAMPLES_TO_CONFIRM - 1) < candidate_chances[int(example_id)]
            rows = [{"status": "completed", "success": success, "retried": False} for success in successes]
            rechecks.append(recheck_of((example_id, mode, 0), rows))
    return decide(pair(baseline, candidate_so_far(), "success"), rule).result


def simulate(baseline_chances: np.ndarray, candidate_chances: np.ndarray, trials: int) -> dict[str, float]:
    """Return the share of seeded trials that end in each verdict."""
    rng = np.random.default_rng(0)
    verdicts = Counter(_one_gate(rng, baseline_chances, candidate_chances) for _ in range(trials))
    return {verdict: verdicts[verdict] / trials for verdict in ("worse", "undecided", "pass")}


def main() -> None:
    """Print the shares of the verdicts in each setting."""
    for name, (baseline_chances, candidate_chances) in SETTINGS.items():
        shares = simulate(baseline_chances, candidate_chances, TRIALS)
        figures = ", ".join(f"{verdict} {share:.1%}" for verdict, share in shares.items())
        print(f"{name}; {CASES} cases, --max-broken 0: {figures}", flush=True)
