"""How often the gate is wrong, and how much it asks, in seeded simulations of its own code"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd

from toolgauge.config.compose import compose_config
from toolgauge.metrics.changes import Changes, Layout
from toolgauge.metrics.gate import DEFAULT_TOLERANCE, Rule, decide
from toolgauge.metrics.harm import run_tests
from toolgauge.metrics.pairs import Pairs, pair
from toolgauge.metrics.safety import measure_safety
from toolgauge.metrics.side import Side, side_of
from toolgauge.pipeline.rounds import Planned, plan_rounds
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.stages.score import describe
from toolgauge.store.metadata import RunMetadata

TRIALS = 500
SUCCESS = 0.7
TASKS = ("coherence", "analysis", "repair", "routing")


@dataclass(frozen=True)
class Design:
    """The turns of a real run, without their scores."""

    metadata: RunMetadata
    turns: pd.DataFrame
    rounds: np.ndarray  # in which the gate asks each turn


@cache
def design(**sizes: int) -> Design:
    sized = (f"task.{task}.num_examples={size}" for task, size in sizes.items())
    setup = RunSetup(compose_config([f"task=[{','.join(sizes)}]", *sized]))
    examples = list(setup.examples())
    plan = plan_rounds([Planned(e.task, e.family, e.cluster_id, e.seed, e.index) for e in examples])
    rounds = {(each.task, each.number): number for number, asked in enumerate(plan) for each in asked}
    turns = pd.DataFrame(
        {name: getattr(example, name) for name in ("task", "example_id", "cluster_id", "family", "must_pass")}
        | {"tool_mode": mode, "turn": turn, "round": rounds[example.task, example.index]}
        for example in examples
        for mode in setup.tasks[example.task].modes(setup.config.tool_modes)
        for turn in range(len(example.turns))
        if not example.is_control(mode)
    ).assign(prompt_hash="", repeat=0, control=False, status="completed")
    metadata = RunMetadata("simulated", None, {name: describe(bound) for name, bound in setup.tasks.items()})
    return Design(metadata, turns, turns["round"].to_numpy())


def _side(plan: Design, outcomes: np.ndarray) -> Side:
    """An outcome is 0 for a success, 1 for a wrong answer and 2 for a broken call."""
    failed_at = np.array([None, "answer", "call"])[outcomes]
    rows = plan.turns.assign(success=outcomes == 0, failed_at=failed_at, valid_calls=(outcomes != 2).astype(float))
    return side_of("simulated", plan.metadata, rows, "success")


Harm = Callable[[np.random.Generator, pd.DataFrame], np.ndarray]  # which turns the change makes fail


def _trial(rng: np.random.Generator, plan: Design, redrawn: float, harm: Harm | None) -> tuple[Side, Side]:
    """Each cluster has a success rate of its own. The candidate draws a share of its turns again."""
    clusters, names = pd.factorize(plan.turns["cluster_id"])
    rates = rng.beta(2 * SUCCESS, 2 * (1 - SUCCESS), len(names))[clusters]
    before, again = (np.where(rng.random(len(rates)) < rates, 0, rng.choice([1, 1, 2], len(rates))) for _ in range(2))
    after = np.where(rng.random(len(rates)) < redrawn, again, before)
    return _side(plan, before), _side(plan, np.where(harm(rng, plan.turns) & (after == 0), 1, after) if harm else after)


def _may_stop(whole: Pairs, asked: np.ndarray) -> bool:
    """The gate's own tests, without the tables around them, which would make each look five times as slow."""
    changes, renumbered = whole.changes, np.cumsum(asked) - 1
    families = {place: renumbered[at[asked[at]]] for place, at in changes.layout.families.items() if asked[at].any()}
    layout = Layout(changes.layout.clusters[asked], families)
    so_far, of_calls = (Changes(layout, each.gain[asked]) for each in (changes, whole.of_calls.changes))
    harmed = any(test.shows_harm for test in run_tests(so_far, of_calls, 0, early=True))
    return harmed or measure_safety(so_far, changes.layout).holds(DEFAULT_TOLERANCE)


def _in_rounds(plan: Design, whole: Pairs) -> tuple[str, float]:
    """What `toolgauge gate` decides, and the share of the turns that it asks."""
    for asked in (plan.rounds <= number for number in range(plan.rounds.max())):
        if _may_stop(whole, asked):
            so_far = replace(whole.b, turns=whole.b.turns[asked], stopped_early=True, turns_left=int((~asked).sum()))
            if (result := decide(pair(whole.a, so_far, "success"), Rule(), advise=False).result) != "undecided":
                return result, float(asked.mean())
    return decide(whole, Rule(), advise=False).result, 1.0


def simulate(plan: Design, trials: int, redrawn: float, harm: Harm | None = None, *, early: bool) -> dict[str, float]:
    rng, found = np.random.default_rng(0), Counter[str]()
    for _ in range(trials):
        whole = pair(*_trial(rng, plan, redrawn, harm), "success")
        result, asked = _in_rounds(plan, whole) if early else (decide(whole, Rule(), advise=False).result, 1)
        found.update({result: 1, "asked": asked})
    return {name: found[name] / trials for name in ("worse", "pass", "undecided", "asked")}


def drop(points: float) -> Harm:
    return lambda rng, turns: rng.random(len(turns)) < points / SUCCESS


def collapse(rng: np.random.Generator, turns: pd.DataFrame) -> np.ndarray:
    return (turns["family"] == "stringified_numbers").to_numpy()


CHURN = 0.14  # redrawing this share flips 4% of the turns
FULL = dict.fromkeys(TASKS, 250)
WITH_A_FAMILY_OF_30 = {"coherence": 225, "analysis": 225, "repair": 330, "routing": 220}
SCENARIOS: dict[str, tuple[dict[str, int], float, Harm | None]] = {
    "no change, 4% of turns flip": (FULL, CHURN, None),
    "no change, every turn drawn again": (FULL, 1, None),
    "a drop as large as the tolerance, nothing else flips": (FULL, 0, drop(DEFAULT_TOLERANCE)),
    "a drop as large as the tolerance, 4% flip": (FULL, CHURN, drop(DEFAULT_TOLERANCE)),
    "one family of 30 clusters collapses, 4% flip": (WITH_A_FAMILY_OF_30, CHURN, collapse),
    "identical replies": (FULL, 0, None),
    "a broken model": (FULL, 0, drop(1)),
    "a new project's 480 examples, no change, 4% flip": (dict.fromkeys(TASKS, 120), CHURN, None),
}


def main() -> None:
    for name, (sizes, redrawn, harm) in SCENARIOS.items():
        for command, early in (("compare", False), ("gate", True)):
            shares = simulate(design(**sizes), TRIALS, redrawn, harm, early=early)
            print(f"{name}; {command}:", ", ".join(f"{key} {value:.1%}" for key, value in shares.items()), flush=True)
