"""The result of comparing two runs. `toolgauge compare --json` prints it with these keys."""

from typing import Any, Literal

from msgspec import Struct

from toolgauge.core.metric import Unit
from toolgauge.metrics.cost import Spread
from toolgauge.metrics.leaderboard import Figure

Verdict = Literal["better", "worse", "no clear change"]
Result = Literal["pass", "undecided", "worse"]


class ComparedRun(Struct, frozen=True):
    name: str
    subject: str
    stopped_early: bool
    concurrencies: tuple[int, ...]  # at which its latencies were taken
    success: Figure | None  # over all that it was asked, with each cluster counted once
    fails_most_at: str | None
    completion_tokens: float | None  # this and the next are medians of a turn
    latency_s: float | None
    weights_bytes: int | None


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


class Cost(Struct, frozen=True):
    a: Spread | None
    b: Spread | None


class Finding(Struct, frozen=True, kw_only=True):
    """A change for the worse. Without a task it is pooled over all of them."""

    task: str | None
    tool_mode: str | None
    family: str | None
    metric: str
    a: float
    b: float
    step: str | None
    clusters: int
    p_corrected: float


class Pooled(Struct, frozen=True, kw_only=True):
    """All tasks together, with each cluster counted once."""

    a: float
    b: float
    low: float  # with `high`, the 95% interval of the change from `a` to `b`
    high: float
    clusters: int
    right_to_wrong: int
    wrong_to_right: int


class Attempt(Struct, frozen=True):
    """What one side did. Its text is null where a large run kept none, and its data/ is not here."""

    failed_at: str | None
    reply: str | None
    reason: str | None


class FlippedExample(Struct, frozen=True, kw_only=True):
    example_id: str
    task: str
    tool_mode: str
    family: str
    turn: int
    request: str
    expected: str
    a: Attempt
    b: Attempt


class FamilyChange(Struct, frozen=True, kw_only=True):
    """Its interval is not corrected for the number of families, as the gate's findings are."""

    family: str
    a: float
    b: float
    n: int
    change: float
    low: float
    high: float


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
    families: tuple[FamilyChange, ...]
    flipped: Flips
    cost: dict[str, Cost]  # per turn, by metric


class Comparison(Struct, frozen=True, kw_only=True):
    a: ComparedRun
    b: ComparedRun
    metric: str
    margin: float
    tolerance: float
    gate: Result
    cause: str
    reasons: tuple[str, ...]
    regression: bool  # whether the gate is `worse`
    findings: tuple[Finding, ...]
    pooled: Pooled
    small_families: tuple[str, ...]
    more_examples: int | None
    passing_tolerance: float | None
    examples: tuple[FlippedExample, ...]
    comparisons: tuple[TaskChange, ...]
    config_differences: dict[str, Setting]
    warnings: tuple[str, ...]
