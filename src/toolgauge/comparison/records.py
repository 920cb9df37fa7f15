"""What the modules of a comparison hand to each other, and to the report."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from toolgauge.errors import InputError

Result = Literal["pass", "undecided", "worse"]
EXIT_CODES: dict[Result, int] = {"worse": 1, "undecided": 4, "pass": 0}  # from the worst to the best
DEFAULT_TOLERANCE = 0.03


@dataclass(frozen=True)
class Rule:
    tolerance: float = DEFAULT_TOLERANCE
    margin: float = 0.0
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
        return Part(self.task, self.tool_mode)

    def __str__(self) -> str:
        if self.task is None:
            return "all tasks"
        return f"{self.task}/{self.tool_mode}" + (f" {self.family}" if self.family else "")


ALL_TASKS = Part()

Failure = Literal[
    "must_pass", "must_pass_as_before", "max_broken", "new_writes", "min_success", "min_success_out_of_reach",
]  # fmt: skip
Staleness = Literal["invalid_params", "other_params", "unfinished_stage", "no_fingerprints", "no_record", "other_file"]
Blocker = Literal[
    "stopped_early", "errors", "unverified_replies", "same_model_served", "part_not_compared", "turns_not_compared",
    "must_pass_not_compared", "must_pass_errored", "nothing_to_lose", "within_margin",
]  # fmt: skip
Caveat = Literal[
    "scripted", "some_errors", "after_5xx", "truncated", "same_revision", "unpaired", "shots", "prompts", "scorer",
    "never_succeeds", "more_tokens", "slower", "left_as_text", "rewrites", "other_parts", "other_template",
]  # fmt: skip


class Fact(Struct, frozen=True):
    """Something that fails the gate, blocks a pass or deserves a warning. Its kind says which fields it has."""

    kind: Failure | Staleness | Blocker | Caveat
    run: str = ""
    count: float = 0
    total: float = 0
    names: tuple[str, ...] = ()
    part: Part = ALL_TASKS
