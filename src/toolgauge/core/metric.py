"""Metrics, their units, and how their values are written for people."""

from typing import Literal, get_args

from msgspec import Struct

from toolgauge.stats.figure import places_for

Unit = Literal["share", "count", "tokens", "seconds"]
UNITS: tuple[Unit, ...] = get_args(Unit)
COMMON_METRICS = ("success", "reward")  # every task has these
TOKEN_METRICS = ("prompt_tokens", "completion_tokens")
RIGHT_DESPITE_FORMAT = "right_despite_format"  # of the turns that fail at `format`, those whose answer is right
LATENCY = "latency_s"
FIRST_TOKEN = "first_token_s"
TIME_METRICS = (LATENCY, FIRST_TOKEN)
COST_UNITS: dict[str, Unit] = {**dict.fromkeys(TOKEN_METRICS, "tokens"), **dict.fromkeys(TIME_METRICS, "seconds")}


class Metric(Struct, frozen=True):
    """A number that a run reports for each turn.

    A share lies in [0, 1]. A value in any other unit is zero or more, with no upper limit.
    """

    name: str
    unit: Unit = "share"
    lower_is_better: bool = False

    def scale(self, largest: float) -> float:
        """Return the divisor that brings values up to `largest` into [0, 1], the range that the statistics work on."""
        if self.unit != "share" and largest > 0:
            return float(largest)
        return 1.0


def percent(value: float | None) -> str:
    """Write a share as a percentage, such as `71.2%`, or None as `-`.

    It gets more than one decimal where it would otherwise round to 0% or 100%.
    """
    if value is None:
        return "-"
    decimals = places_for(value, 3) - 2
    return f"{value:.{decimals}%}"


def _points(change: float) -> str:
    """Write a change in a share as percentage points with a sign, such as `+2.5`."""
    points = 100 * change
    if 1e-6 < abs(change) < 0.0005:
        return f"{points:+.1g}"  # One decimal would round the end of an interval onto zero.
    rounded = round(points, 1) + 0.0  # Adding zero turns -0.0 into 0.0.
    return f"{rounded:+.1f}"


def amount(value: float, unit: Unit, *, signed: bool = False) -> str:
    """Write a value with as many decimals as suit its unit.

    A share is written as a percentage. With `signed`, the value is a change, and a share's change is in points.
    """
    if unit == "share":
        return _points(value) if signed else percent(value)
    if unit != "seconds":
        decimals = 1
    elif abs(value) >= 0.1:
        decimals = 2
    else:
        decimals = 3
    sign = "+" if signed else ""
    return f"{value:{sign},.{decimals}f}"


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, such as `1 turn` or `1,200 turns`."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"
