"""What a simulated change can do to the outcomes of a run's turns."""

import numpy as np
import pandas as pd

from benchmarks.simulated_runs import BASELINE_SUCCESS, FRAGILE_FAMILY, Draw, Effect, Outcome


def lose(loss: float, task: str | None = None) -> Effect:
    """Lower the success rate by `loss`, in one task or in all.

    Must-pass turns are spared, since they would give the loss away. So the others are hit a little harder.
    """

    def effect(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
        is_in_scope = (turns["task"] == task).to_numpy() if task else np.ones(len(turns), dtype=bool)
        can_be_hit = is_in_scope & ~turns["must_pass"].to_numpy()
        chance_of_a_hit = loss * is_in_scope.sum() / (BASELINE_SUCCESS * can_be_hit.sum())
        is_lost = can_be_hit & (outcomes == Outcome.RIGHT) & (draw() < chance_of_a_hit)
        return np.where(is_lost, Outcome.WRONG_ANSWER, outcomes)

    return effect


def trade_one_task_for_another(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    """Gain 15 points on routing, and lose 15 on analysis. They have about as many turns, so the total stays."""
    is_gained = (turns["task"] == "routing").to_numpy() & (draw() < 0.15 / (1 - BASELINE_SUCCESS))
    after_the_loss = lose(0.15, "analysis")(draw, turns, outcomes)
    return np.where(is_gained, Outcome.RIGHT, after_the_loss)


def break_a_family(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    """Fail every turn of one family."""
    return np.where(turns["family"] == FRAGILE_FAMILY, Outcome.WRONG_ANSWER, outcomes)


def break_the_model(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
    """Fail every turn but those that must pass."""
    return np.where(turns["must_pass"], Outcome.RIGHT, Outcome.WRONG_ANSWER)


def turn_wrong_answers_into(failure: Outcome, share: float) -> Effect:
    """Make this share of the wrong answers fail in another way. A fifth of all turns are wrong answers."""

    def effect(draw: Draw, turns: pd.DataFrame, outcomes: np.ndarray) -> np.ndarray:
        is_changed = (outcomes == Outcome.WRONG_ANSWER) & (draw() < share)
        return np.where(is_changed, failure, outcomes)

    return effect
