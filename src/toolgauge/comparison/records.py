"""What the modules of a comparison hand to each other, and to the report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from toolgauge.errors import InputError

Result = Literal["pass", "undecided", "worse"]
EXIT_CODES: dict[Result, int] = {"worse": 1, "undecided": 4, "pass": 0}  # from the worst to the best
DEFAULT_TOLERANCE = 0.03


def worst_of(verdicts: Iterable[Result]) -> Result:
    """Return the worst of one or more verdicts: worse, then undecided, then pass."""
    return min(verdicts, key=list(EXIT_CODES).index)


@dataclass(frozen=True)
class Rule:
    """What the gate demands of a candidate. The fields are the flags of the same names."""

    tolerance: float = DEFAULT_TOLERANCE
    max_broken: int | None = None
    min_success: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.tolerance < 1:
            raise InputError("--tolerance is a share above 0 and below 1: write 0.03 for three points.")
        if self.min_success is not None and not 0 <= self.min_success <= 1:
            raise InputError("--min-success is a share from 0 to 1: write 0.9 for 90%.")
        if self.max_broken is not None and self.max_broken < 0:
            raise InputError("--max-broken is a number of turns, zero or more.")


class Part(NamedTuple):
    """All tasks together, one task in one tool mode, or one family there."""

    task: str | None = None
    tool_mode: str | None = None
    family: str | None = None

    @property
    def row(self) -> "Part":
        """The task and tool mode that this part lies in."""
        return Part(self.task, self.tool_mode)

    def __str__(self) -> str:
        if self.task is None:
            return "all tasks"
        row = f"{self.task}/{self.tool_mode}"
        return f"{row} {self.family}" if self.family else row


ALL_TASKS = Part()
