"""What a number that a run reports means."""

from typing import Literal, get_args

from msgspec import Struct

Unit = Literal["share", "count", "tokens", "seconds"]
UNITS: tuple[Unit, ...] = get_args(Unit)
COMMON_METRICS = ("success", "reward")  # every task has these
TOKEN_METRICS = ("prompt_tokens", "completion_tokens")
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
