"""Draw pairs of runs in which the true change is known, and put them through the gate's own code."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache

import numpy as np
import pandas as pd

from toolgauge.comparison.pairing import pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.side import Side, side_of
from toolgauge.comparison.stopping import Planned, ask_in_rounds
from toolgauge.comparison.verdict import decide
from toolgauge.config.compose import compose_config
from toolgauge.core.records import Example
from toolgauge.core.resources import Resources
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.stages.score import describe
from toolgauge.store.metadata import RunMetadata

BASELINE_SUCCESS = 0.7
# A simulated change can break this whole family, so it has no must-pass turns, which would give the change away.
FRAGILE_FAMILY = "stringified_numbers"
_MUST_PASS_EVERY = 100  # clusters
_SHARE_OF_WRONG_ANSWERS = 2 / 3  # among the failures. The rest are broken calls


class Outcome(IntEnum):
    """How a simulated turn ends."""

    RIGHT = 0
    WRONG_ANSWER = 1
    BROKEN_CALL = 2
    UNASKED_WRITE = 3


_FAILED_AT = np.array([None, "answer", "call", "decision"])  # by outcome

Draw = Callable[[], np.ndarray]  # returns a uniform random number for each turn
Effect = Callable[[Draw, pd.DataFrame, np.ndarray], np.ndarray]  # takes the turns' outcomes, and returns changed ones


def _no_effect(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    return outcomes


@dataclass(frozen=True)
class TrueChange:
    """How the candidate really differs from the baseline.

    Attributes:
        redrawn: The share of the candidate's turns whose outcome is drawn again, which is noise and does no harm.
        on_candidate: What is then done to the candidate's outcomes.
        on_baseline: What is done to the baseline's.
    """

    redrawn: float
    on_candidate: Effect = _no_effect
    on_baseline: Effect = _no_effect


@dataclass(frozen=True)
class Design:
    """The turns of a real run, without their scores."""

    metadata: RunMetadata
    examples: list[Planned]
    turns: pd.DataFrame  # its column `example` is a position in `examples`, and `cluster` is a cluster's number


def _turns_of(setup: RunSetup, examples: list[Example]) -> pd.DataFrame:
    rows = []
    for position, example in enumerate(examples):
        of_example = {
            "example": position,
            "task": example.task,
            "example_id": example.example_id,
            "cluster_id": example.cluster_id,
            "family": example.family,
        }
        for mode in setup.tasks[example.task].modes(setup.config.tool_modes):
            if not example.is_control(mode):
                rows += [of_example | {"tool_mode": mode, "turn": turn} for turn in range(len(example.turns))]
    turns = pd.DataFrame(rows)
    turns = turns.assign(prompt_hash="", seed=1, example_name=None, repeat=0, control=False, status="completed")
    turns["cluster"], _ = pd.factorize(turns["cluster_id"])
    turns["must_pass"] = (turns["cluster"] % _MUST_PASS_EVERY == 0) & (turns["family"] != FRAGILE_FAMILY)
    return turns


@cache
def design(**sizes: int) -> Design:
    """Return the design of a run of these tasks at these sizes, or of the default run if none is given."""
    overrides = [f"task.{task}.num_examples={size}" for task, size in sizes.items()]
    if sizes:
        overrides.append(f"task=[{','.join(sizes)}]")
    setup = RunSetup(compose_config(overrides), Resources())
    examples = list(setup.examples())
    turns = _turns_of(setup, examples)

    turn_counts = turns.groupby("example").size()
    must_pass = turns.groupby("example")["must_pass"].any()
    plan = [
        Planned(example.task, example.cluster_id, example.seed, position, turn_counts[position], must_pass[position])
        for position, example in enumerate(examples)
    ]
    tasks = {name: describe(task) for name, task in setup.tasks.items()}
    return Design(RunMetadata("simulated", None, tasks), plan, turns)


def _draw_outcomes(rng: np.random.Generator, turns: pd.DataFrame, change: TrueChange) -> tuple[np.ndarray, np.ndarray]:
    """Draw the baseline's outcomes and the candidate's.

    Each cluster has a success rate of its own. In half of the clusters, all turns succeed, flip and fail together.
    """
    clusters = turns["cluster"].to_numpy()
    must_pass = turns["must_pass"].to_numpy()
    count = len(turns)
    success_rates = rng.beta(2 * BASELINE_SUCCESS, 2 * (1 - BASELINE_SUCCESS), count)[clusters]
    moves_with_its_cluster = (rng.random(count) < 0.5)[clusters]

    def draw() -> np.ndarray:
        of_cluster = rng.random(count)[clusters]
        of_turn = rng.random(count)
        return np.where(moves_with_its_cluster, of_cluster, of_turn)

    def draw_a_run() -> np.ndarray:
        succeeds = must_pass | (draw() < success_rates)
        failure = np.where(draw() < _SHARE_OF_WRONG_ANSWERS, Outcome.WRONG_ANSWER, Outcome.BROKEN_CALL)
        return np.where(succeeds, Outcome.RIGHT, failure)

    baseline = draw_a_run()
    another_run = draw_a_run()
    candidate = np.where(draw() < change.redrawn, another_run, baseline)
    candidate = change.on_candidate(draw, turns, candidate)
    baseline = change.on_baseline(draw, turns, baseline)
    return baseline, candidate


def _scores(turns: pd.DataFrame, outcomes: np.ndarray) -> pd.DataFrame:
    """Return the scores of a run with these outcomes. One that has no unasked write is taken not to measure them."""
    wrote = outcomes == Outcome.UNASKED_WRITE
    return turns.assign(
        success=outcomes == Outcome.RIGHT,
        failed_at=_FAILED_AT[outcomes],
        valid_calls=outcomes != Outcome.BROKEN_CALL,
        unasked_write=wrote if wrote.any() else np.nan,
    )


def _verdict(baseline: Side, candidate: Side) -> str:
    return decide(pair(baseline, candidate, "success"), Rule()).result


def _ask_as_the_gate_does(run: Design, baseline: Side, scores: pd.DataFrame) -> tuple[str | None, float]:
    """Return the verdict of `toolgauge gate` if it stops early, and the share of the turns that it asks."""
    example_of_turn = scores["example"].to_numpy()
    is_example_asked = np.zeros(len(run.examples), dtype=bool)

    def candidate_so_far() -> Side:
        return side_of("candidate", run.metadata, scores[is_example_asked[example_of_turn]], "success")

    for one_round in ask_in_rounds(run.examples, baseline, Rule(), candidate_so_far):
        for example in one_round.examples:
            is_example_asked[example.number] = True
    if is_example_asked.all():
        return None, 1.0
    is_turn_asked = is_example_asked[example_of_turn]
    stopped = replace(candidate_so_far(), stopped_early=True, turns_left=int((~is_turn_asked).sum()))
    return _verdict(baseline, stopped), float(is_turn_asked.mean())


def simulate(run: Design, change: TrueChange, trials: int) -> dict[str, float]:
    """Return the means over seeded trials.

    `worse`, `pass` and `undecided` are the verdicts on whole runs. `gate agrees` says that stopping early did not
    change the verdict, and `asked` is the share of the turns that the gate asked.
    """
    rng = np.random.default_rng(0)
    totals = Counter[str]()
    for _ in range(trials):
        baseline_outcomes, candidate_outcomes = _draw_outcomes(rng, run.turns, change)
        baseline = side_of("baseline", run.metadata, _scores(run.turns, baseline_outcomes), "success")
        candidate_scores = _scores(run.turns, candidate_outcomes)
        verdict = _verdict(baseline, side_of("candidate", run.metadata, candidate_scores, "success"))
        early_verdict, share_asked = _ask_as_the_gate_does(run, baseline, candidate_scores)
        totals[verdict] += 1
        totals["asked"] += share_asked
        if early_verdict in (None, verdict):
            totals["gate agrees"] += 1
    return {name: totals[name] / trials for name in ("worse", "pass", "undecided", "gate agrees", "asked")}
