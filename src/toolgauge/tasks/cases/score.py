"""Score a turn of either kind of case."""

from toolgauge.core.records import Example, Score, Turn
from toolgauge.tasks.cases.expected.score import score_steps
from toolgauge.tasks.cases.key import RouteKey, key_of
from toolgauge.tasks.cases.route.score import score_route


def score(example: Example, turn: Turn) -> Score:
    """Score one turn, with the scorer for its kind of case."""
    key = key_of(example)
    if isinstance(key, RouteKey):
        return score_route(example, key, turn)
    return score_steps(example, key, turn)
