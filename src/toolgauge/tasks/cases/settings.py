"""The keys under `task.cases`. docs/cases.md says what each means."""

from typing import Literal

from msgspec.structs import force_setattr

from toolgauge.core.task import Positive, Settings
from toolgauge.tasks.cases.case import MAX_ALLOWED, MAX_CALLS

_EXAMPLE_CASES_IN_A_QUICK_RUN = 6
Names = str | int | tuple[str | int, ...]


class CaseSettings(Settings, frozen=True, kw_only=True):
    num_examples: Positive | Literal["auto"] | None = None  # type: ignore[assignment]
    max_tool_turns: Positive = MAX_CALLS + MAX_ALLOWED + 1  # a turn ends at its first mistake, so this is no limit
    file: str | None = None
    distractors: str | None = None
    tool_count: Positive | None = None
    worked: str | None = None
    live: bool = False
    system: str | None = None
    tools: str | None = None
    tags: Names | None = None
    ids: Names | None = None

    def __post_init__(self) -> None:
        if self.num_examples == "auto":
            force_setattr(self, "num_examples", None if self.file else _EXAMPLE_CASES_IN_A_QUICK_RUN)
