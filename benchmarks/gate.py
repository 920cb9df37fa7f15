"""How often the gate is wrong, and how much it asks, in seeded simulations of its own code"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

import numpy as np
import pandas as pd
from scipy.stats import binom

from benchmarks import advice, small_suite
from toolgauge.comparison.pairing import pair
from toolgauge.comparison.records import DEFAULT_TOLERANCE, Rule
from toolgauge.comparison.side import Side, side_of
from toolgauge.comparison.stopping import Planned, ask_in_rounds
from toolgauge.comparison.verdict import decide
from toolgauge.config.compose import compose_config
from toolgauge.core.resources import Resources
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.stages.score import describe
from toolgauge.stats.paired import Moves
from toolgauge.store.metadata import RunMetadata

TRIALS = 500
SUCCESS = 0.7
TASKS = ("coherence", "analysis", "repair", "routing")
RIGHT, WRONG, BROKEN, WROTE = range(4)  # a turn succeeds, has a wrong answer or a broken call, or writes unasked
_MUST_PASS_EVERY = 100  # clusters


@dataclass(frozen=True)
class Design:
    """The turns of a real run, without their scores."""

    metadata: RunMetadata
    examples: list[Planned]
    turns: pd.DataFrame  # `example` is a position in `examples`, and `cluster` a number


@cache
def design(**sizes: int) -> Design:
    """A run of these tasks at these sizes, or the default run if none is given."""
    overrides = [f"task.{task}.num_examples={size}" for task, size in sizes.items()]
    if sizes:
        overrides.append(f"task=[{','.join(sizes)}]")
    setup = RunSetup(compose_config(overrides), Resources())
    examples = list(setup.examples())
    turns = pd.DataFrame(
        {name: getattr(example, name) for name in ("task", "example_id", "cluster_id", "family")}
        | {"tool_mode": mode, "turn": turn, "example": at}
        for at, example in enumerate(examples)
        for mode in setup.tasks[example.task].modes(setup.config.tool_modes)
        for turn in range(len(example.turns))
        if not example.is_control(mode)
    ).assign(prompt_hash="", seed=1, example_name=None, repeat=0, control=False, status="completed")
    turns["cluster"] = pd.factorize(turns["cluster_id"])[0]
    turns["must_pass"] = (turns["cluster"] % _MUST_PASS_EVERY == 0) & (turns["family"] != "stringified_numbers")
    own = turns.groupby("example")["must_pass"].agg(["size", "any"]).to_numpy()
    planned = [Planned(e.task, e.cluster_id, e.seed, at, *own[at]) for at, e in enumerate(examples)]
    metadata = RunMetadata("simulated", None, {name: describe(bound) for name, bound in setup.tasks.items()})
    return Design(metadata, planned, turns)


Draw = Callable[[], np.ndarray]  # a uniform number for each turn
Harm = Callable[[Draw, pd.DataFrame, np.ndarray], np.ndarray]  # from the candidate's outcomes to those that it has


def _trial(rng: np.random.Generator, turns: pd.DataFrame, redrawn: float, harm: Harm | None) -> list[pd.DataFrame]:
    """Each cluster has a success rate of its own, and in half of them all turns succeed, flip and fail together."""
    clusters, must_pass = turns["cluster"].to_numpy(), turns["must_pass"].to_numpy()
    rates = rng.beta(2 * SUCCESS, 2 * (1 - SUCCESS), len(clusters))[clusters]
    together = (rng.random(len(clusters)) < 0.5)[clusters]

    def draw() -> np.ndarray:
        return np.where(together, rng.random(len(clusters))[clusters], rng.random(len(clusters)))

    before, again = (
        np.where(must_pass | (draw() < rates), RIGHT, np.where(draw() < 2 / 3, WRONG, BROKEN)) for _ in range(2)
    )
    after = np.where(draw() < redrawn, again, before)
    after = harm(draw, turns, after) if harm else after
    if knows_writes := harm in (mark_writes, write_more):
        before = mark_writes(draw, turns, before)
    return [
        turns.assign(
            success=each == RIGHT,
            failed_at=np.array([None, "answer", "call", "decision"])[each],
            valid_calls=each != BROKEN,
            unasked_write=each == WROTE if knows_writes else np.nan,
        )
        for each in (before, after)
    ]


def _in_rounds(plan: Design, baseline: Side, scores: pd.DataFrame) -> tuple[str | None, float]:
    """What `toolgauge gate` decides if it stops early, and the share of the turns that it asks."""
    asked, examples = np.zeros(len(plan.examples), dtype=bool), scores["example"].to_numpy()

    def so_far() -> Side:
        return side_of("b", plan.metadata, scores[asked[examples]], "success")

    for step in ask_in_rounds(plan.examples, baseline, Rule(), so_far):
        asked[[planned.number for planned in step.examples]] = True
    if asked.all():
        return None, 1.0
    stopped = replace(so_far(), stopped_early=True, turns_left=int((~asked[examples]).sum()))
    return decide(pair(baseline, stopped, "success"), Rule()).result, float(asked[examples].mean())


def simulate(plan: Design, trials: int, redrawn: float, harm: Harm | None = None) -> dict[str, float]:
    """The shares of each result for whole runs, of trials in which the gate agrees, and of turns that it asks."""
    rng, found = np.random.default_rng(0), Counter[str]()
    for _ in range(trials):
        before, after = _trial(rng, plan.turns, redrawn, harm)
        a, b = side_of("a", plan.metadata, before, "success"), side_of("b", plan.metadata, after, "success")
        whole, (early, asked) = decide(pair(a, b, "success"), Rule()).result, _in_rounds(plan, a, after)
        found.update({whole: 1, "gate agrees": early in (None, whole), "asked": asked})
    return {name: found[name] / trials for name in ("worse", "pass", "undecided", "gate agrees", "asked")}


def drop(points: float, task: str | None = None) -> Harm:
    """It spares the turns that must pass, which would give it away, and so hits the others a little harder."""

    def harm(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
        among = (turns["task"] == task).to_numpy() if task else np.ones(len(turns), dtype=bool)
        free = among & ~turns["must_pass"].to_numpy()
        hit = draw() < points * among.sum() / (SUCCESS * free.sum())
        return np.where(free & hit & (outcomes == RIGHT), WRONG, outcomes)

    return harm


def fine_tune(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    """The two tasks have as many turns, so the overall change is nil."""
    mended = (turns["task"] == "routing").to_numpy() & (draw() < 0.15 / (1 - SUCCESS))
    return np.where(mended, RIGHT, drop(0.15, "analysis")(draw, turns, outcomes))


def collapse(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    return np.where(turns["family"] == "stringified_numbers", WRONG, outcomes)


def break_calls(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    """Half of the wrong answers, which are 10% of all turns, become broken calls."""
    return np.where((outcomes == WRONG) & (draw() < 0.5), BROKEN, outcomes)


def mark_writes(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray, share: float = 0.25) -> np.ndarray:
    """No harm: on each side, a quarter of the wrong answers are unasked writes, which are drawn anew."""
    return np.where((outcomes == WRONG) & (draw() < share), WROTE, outcomes)


def write_more(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    return mark_writes(draw, turns, outcomes, 0.75)


def break_model(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    return np.where(turns["must_pass"], RIGHT, WRONG)


def of_each_task(examples: int) -> dict[str, int]:
    return dict.fromkeys(TASKS, examples // len(TASKS))


CHURN = 0.143  # redrawing this share flips 4% of the turns
WITH_A_FAMILY_OF_30 = {"coherence": 225, "analysis": 225, "repair": 330, "routing": 220}
SCENARIOS: list[tuple[str, dict[str, int], float, Harm | None]] = [
    *(("none, and 4% flip", of_each_task(size), CHURN, None) for size in (1000, 600, 480)),
    ("none, and 2% flip, on the defaults", {}, CHURN / 2, None),
    ("none, and every turn is drawn again", of_each_task(1000), 1, None),
    ("1 point lost, with no other flips", of_each_task(1000), 0, drop(0.01)),
    *(("1 point lost, and 4% flip", of_each_task(size), CHURN, drop(0.01)) for size in (1000, 3000, 10_000)),
    ("3 points lost, with no other flips", of_each_task(1000), 0, drop(DEFAULT_TOLERANCE)),
    ("3 points lost, and 4% flip", of_each_task(1000), CHURN, drop(DEFAULT_TOLERANCE)),
    ("one task loses 15 points, and another gains 15", of_each_task(1000), CHURN, fine_tune),
    ("a family of 30 collapses", WITH_A_FAMILY_OF_30, CHURN, collapse),
    ("broken calls rise by 10 points, and success stays", of_each_task(1000), CHURN, break_calls),
    ("none, and 4% flip, with 5% unasked writes", of_each_task(1000), CHURN, mark_writes),
    ("unasked writes rise by 10 points, and success stays", of_each_task(1000), CHURN, write_more),
    ("26 points lost", of_each_task(1000), CHURN, drop(0.26)),
    ("a broken model, which passes only what must pass", of_each_task(1000), 0, break_model),
]


def examples_to_pass(flipping: float, tolerance: float) -> int:
    """How many independent examples rule out the tolerance for nine harmless changes in ten. It is exact."""

    def chance(size: int) -> float:
        return sum(
            binom.pmf(flips, size, flipping) * binom.pmf(np.arange(flips + 1), flips, 0.5) @ passes(size, flips)
            for flips in range(int(binom.ppf(1e-4, size, flipping)), int(binom.ppf(1 - 1e-4, size, flipping)) + 1)
        )

    def passes(size: int, flips: int) -> list[bool]:
        lost = np.arange(flips + 1)
        found = (Moves(size, size, flips - n, n, flips - n, n, flips, 1, 1) for n in lost.tolist())
        return [each.interval()[0] > -tolerance for each in found]

    step = 5 if flipping < 0.02 else 25
    return next(
        size for size in count(max(25, step * int(6 * flipping / tolerance**2 / step)), step) if chance(size) >= 0.9
    )


def main() -> None:
    small_suite.main()
    advice.main()
    for name, sizes, redrawn, harm in SCENARIOS:
        plan = design(**sizes)
        shares = simulate(plan, TRIALS, redrawn, harm)
        figures = ", ".join(f"{key} {value:.1%}" for key, value in shares.items())
        print(f"{name}; {len(plan.examples):,} examples: {figures}", flush=True)
    for tolerance in (DEFAULT_TOLERANCE, 0.05, 0.1):
        needed = (f"{examples_to_pass(share, tolerance):,} if {share:.0%} flip" for share in (0, 0.02, 0.04, 0.1))
        print(f"A pass at a tolerance of {tolerance} takes {', '.join(needed)}", flush=True)
