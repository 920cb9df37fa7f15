"""What a number that a run reports means, and how people read them."""

from typing import Literal, get_args

from msgspec import Struct

from toolgauge.stats.figure import places_for

Unit = Literal["share", "count", "tokens", "seconds"]
UNITS: tuple[Unit, ...] = get_args(Unit)
COMMON_METRICS = ("success", "reward")  # every task has these
TOKEN_METRICS = ("prompt_tokens", "completion_tokens")
RIGHT_DESPITE_FORMAT = "right_despite_format"  # of the turns that fail at `format`, those whose answer is right
LATENCY, FIRST_TOKEN = TIME_METRICS = ("latency_s", "first_token_s")
COST_UNITS: dict[str, Unit] = {**dict.fromkeys(TOKEN_METRICS, "tokens"), **dict.fromkeys(TIME_METRICS, "seconds")}


class Metric(Struct, frozen=True):
    """A share lies in [0, 1]. Any other unit is zero or more, with no upper limit."""

    name: str
    unit: Unit = "share"
    lower_is_better: bool = False

    def scale(self, largest: float) -> float:
        """What to divide by so that values up to `largest` lie in [0, 1], which the statistics work on."""
        return float(largest) if self.unit != "share" and largest > 0 else 1.0


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.{places_for(value, 3) - 2}%}"


def _points(value: float) -> str:
    # Nor must it move the end of an interval onto zero.
    return f"{100 * value:+.1g}" if 1e-6 < abs(value) < 0.0005 else f"{round(100 * value, 1) + 0.0:+.1f}"


def amount(value: float, unit: Unit, *, signed: bool = False) -> str:
    """A share is a percentage, and a change in one is in points."""
    if unit == "share":
        return _points(value) if signed else percent(value)
    decimals = 1 if unit != "seconds" else 2 if abs(value) >= 0.1 else 3
    return f"{value:{'+' if signed else ''},.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
