"""The result of comparing two runs. `toolgauge compare --json` prints it with these keys."""

from typing import Any, Literal

from msgspec import Struct

from toolgauge.core.metric import Unit

Verdict = Literal["better", "worse", "no clear change"]


class ComparedRun(Struct, frozen=True):
    name: str
    subject: str


class Shares(Struct, frozen=True):
    a: float
    b: float


class Setting(Struct, frozen=True):
    a: Any
    b: Any


class Flip(Struct, frozen=True):
    """A turn whose value differs between the runs."""

    example_id: str
    family: str
    turn: int
    a: float
    b: float


class Flips(Struct, frozen=True):
    worse: tuple[Flip, ...]
    better: tuple[Flip, ...]


class TaskChange(Struct, frozen=True, kw_only=True):
    """The change in one task and tool mode."""

    task: str
    tool_mode: str
    verdict: Verdict
    a: float
    b: float
    n: int
    clusters: int
    change: float
    low: float
    high: float
    p: float
    p_corrected: float
    detectable: float | None  # the smallest true change that would be found four times in five
    unit: Unit
    lower_is_better: bool
    failed_at: dict[str, Shares]
    flipped: Flips


class Comparison(Struct, frozen=True, kw_only=True):
    a: ComparedRun
    b: ComparedRun
    metric: str
    margin: float
    regression: bool
    comparisons: tuple[TaskChange, ...]
    config_differences: dict[str, Setting]
    warnings: tuple[str, ...]
