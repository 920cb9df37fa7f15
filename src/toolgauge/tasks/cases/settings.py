"""The settings under `task.cases`. The manual's table of them is made from the docstrings of the fields."""

from typing import Literal

from msgspec.structs import force_setattr

from toolgauge.core.task import Positive, Settings
from toolgauge.tasks.cases.case import MAX_ALLOWED, MAX_CALLS

_EXAMPLE_CASES_IN_A_QUICK_RUN = 6
Names = str | int | tuple[str | int, ...]


class CaseSettings(Settings, frozen=True, kw_only=True):
    """Which case file to run, which of its cases, and what to change in them."""

    num_examples: Positive | Literal["auto"] | None = None  # type: ignore[assignment]
    """How many examples to run from the start of the file, where a case counts once for each family; null runs all.
    `auto` runs all of your own file, or six of the built-in example."""

    max_tool_turns: Positive = MAX_CALLS + MAX_ALLOWED + 1
    """The most rounds of tool calls in one turn.
    The default is high enough for any case, since a turn already ends at its first mistake."""

    file: str | None = None
    """Your case file, in YAML, JSON or JSON Lines. Null runs the small example that ships with toolgauge."""

    distractors: str | None = None
    """A catalog of extra tools, which the family `crowded` adds to each case.
    It must be set if `task_families` includes `crowded`, and null otherwise."""

    tool_count: Positive | None = None
    """How many tools each case has in the family `crowded`, its own included. Null adds every distractor."""

    worked: str | None = None
    """A case file that supplies the worked examples for `shots`. Null uses built-in examples, with other tools."""

    live: bool = False
    """Whether the case file may start the programs in its `live` block and run their tools.
    They run with your permissions, so turn this on only for a file that you trust."""

    system: str | None = None
    """A text file with a system prompt to use for every case, in which `{system}` stands for the case's own prompt.
    Null keeps the prompts of the case file."""

    tools: str | None = None
    """A catalog of tools to use for every case. Null keeps the tools of the case file."""

    tags: Names | None = None
    """Run only the cases that have at least one of these tags. Null does not filter by tag."""

    ids: Names | None = None
    """Run only the cases with these ids. Null does not filter by id."""

    def __post_init__(self) -> None:
        if self.num_examples == "auto":
            force_setattr(self, "num_examples", None if self.file else _EXAMPLE_CASES_IN_A_QUICK_RUN)
