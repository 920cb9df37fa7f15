"""What fails the gate, blocks a pass or deserves a warning. `report/comparison/facts.py` puts each into words.

Every record names the `run` that it is about.
"""

from typing import Literal

from msgspec import Struct

from toolgauge.comparison.records import Part


class MustPassFailed(Struct, frozen=True):
    """Turns of must-pass cases that failed."""

    run: str
    turns: int
    failed_before: bool  # in the baseline too
    part: Part  # these three describe the first such turn
    example: str
    step: str


class TooManyBroken(Struct, frozen=True):
    """More turns broke than --max-broken allows."""

    run: str
    turns: int
    allowed: int
    new_writes: int  # the turns among them that now try to write unasked
    part: Part  # where most of them are
    step: str  # at which most of those fail


class ForbiddenCalls(Struct, frozen=True):
    """Turns that make a call which their case never allows, more often than in the baseline."""

    run: str
    turns: int
    part: Part  # these two describe the first such turn
    example: str


class UnsteadyLoss(Struct, frozen=True):
    """Among the clusters that moved and did not break, more went down than chance explains."""

    run: str
    lost: int
    gained: int
    p: float
    is_significant: bool  # if not, the drop is only likely


class BelowFloor(Struct, frozen=True):
    """The success rate is below --min-success."""

    run: str
    success: float  # for a run that is not finished, the most that it can still reach
    floor: float
    is_finished: bool


class RunFact(Struct, frozen=True):
    """Something that is true of a run as a whole."""

    kind: Literal["invalid_params", "no_fingerprints", "no_record", "other_template"]
    run: str


class CountFact(Struct, frozen=True):
    """Something that is true of a number of turns, replies or examples."""

    kind: Literal[
        "after_5xx",
        "left_as_text",
        "must_pass_errored",
        "must_pass_not_compared",
        "other_prompts",
        "recheck_errored",
        "same_revision",
        "second_chances",
        "some_errors",
        "truncated",
        "turns_not_compared",
        "unpaired",
        "unverified_replies",
    ]
    run: str
    count: int


class ShareFact(Struct, frozen=True):
    """Something that is true of `count` of a run's `total` turns."""

    kind: Literal["stopped_early", "too_many_errors", "nothing_to_lose"]
    run: str
    count: int
    total: int


class NamedFact(Struct, frozen=True):
    """The tasks, files or parts of a prompt that something is true of."""

    kind: Literal[
        "conf_edit_left_out",
        "edited_cases",
        "failed_jobs",
        "never_succeeds",
        "other_file",
        "other_parts",
        "other_scorer",
        "part_not_compared",
        "rewrites",
        "scripted",
        "unfinished_stage",
    ]
    run: str
    names: tuple[str, ...]


class StaleSetting(Struct, frozen=True):
    """A setting that params.yaml has changed since the run."""

    run: str
    key: str
    in_params: str
    in_run: str


class OtherModelServed(Struct, frozen=True):
    """The run named another model than the baseline, and the server still lists the same one."""

    run: str
    asked_for: str
    listed: str


class OtherShots(Struct, frozen=True):
    """The runs had different numbers of worked examples."""

    run: str
    shots: int
    other_shots: int


class CostRise(Struct, frozen=True):
    """The median turn costs several times as much as in the baseline."""

    kind: Literal["more_tokens", "slower"]
    run: str
    times: float


Failure = MustPassFailed | ForbiddenCalls | TooManyBroken | UnsteadyLoss | BelowFloor
Fact = Failure | RunFact | CountFact | ShareFact | NamedFact | StaleSetting | OtherModelServed | OtherShots | CostRise
