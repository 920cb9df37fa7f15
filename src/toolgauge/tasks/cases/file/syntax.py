"""A case file as its author writes it. cases.md and live.md in docs/reference/ describe each field.

UNSET stands for a field that was left out, where that means something other than null or an empty list.
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal, NoReturn

from msgspec import UNSET, Meta, Struct, UnsetType

from toolgauge.core.records import Json
from toolgauge.io.schema import Place
from toolgauge.tasks.cases.case import MAX_ALLOWED

Text = str | int  # YAML reads an id or a request such as 42 as a number
Refuse = Callable[[Place, str], NoReturn]  # raises an error that names the line of this place, with this problem


class WrittenCall(Struct, forbid_unknown_fields=True):
    """A call under `expect`, `allow` or `never`. Its arguments may hold matchers."""

    name: str
    arguments: Json | str | None = None  # a text is JSON, as in OpenAI's form
    result: Any = UNSET


class WrittenLiveCall(Struct, forbid_unknown_fields=True):
    """A call that is really made on live tools, such as one in `live.reset`."""

    name: str
    arguments: Json | None = None


class WrittenRouteCall(WrittenLiveCall, forbid_unknown_fields=True):
    """A call of a `route`. With `fails`, its tool is meant to answer with an error."""

    fails: bool = False


class WrittenStateRead(WrittenLiveCall, forbid_unknown_fields=True):
    """A call in `live.state`. With `offered`, the model gets its tool even if no case uses that."""

    offered: bool = False


class WrittenCheck(WrittenLiveCall, forbid_unknown_fields=True, kw_only=True):
    """A call under `check`, with a pattern for what it must return."""

    returns: Any


class WrittenLive(Struct, forbid_unknown_fields=True):
    """The `live` block: which tools to start, where they may write, and what of their state counts."""

    mcp: str | None = None
    servers: list[str] | str = []
    python: str | None = None
    env: dict[str, str | int | float | bool | None] = {}
    workspace: str | None = None
    writes: bool = False
    confine: bool = True
    writable: list[str] | str = []
    state: list[WrittenStateRead] = []
    reset: list[WrittenLiveCall] = []
    ignore: list[str] | str = []
    ignore_files: list[str] | str = []
    ignore_keys: list[str] | str = []
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)] = 60
    max_result_chars: Annotated[int, Meta(ge=100)] = 8000


class WrittenStep(Struct, forbid_unknown_fields=True):
    """One entry of `steps`: an expected step, or on live tools a whole turn with its route."""

    user: Text | None = None
    expect: list[Any] | Json | UnsetType = UNSET
    results: list[Any] | None = None
    says: Any = None
    says_not: Any = None
    route: list[WrittenRouteCall] | None = None
    check: list[WrittenCheck] = []


class WrittenDefaults(Struct, forbid_unknown_fields=True, kw_only=True):
    """The fields that a file may set for all of its cases, and a case for itself."""

    system: str | Json | UnsetType | None = UNSET
    tools: Any = None
    allow: list[Any] | Json | str | UnsetType | None = UNSET
    never: list[Any] | Json | str | UnsetType | None = UNSET
    read_only: list[str] | str | UnsetType = UNSET
    max_allowed: Annotated[int, Meta(ge=0, le=MAX_ALLOWED)] | UnsetType = UNSET
    strings: Literal["exact", "folded"] | UnsetType = UNSET
    says_not: Any = UNSET
    tool_choice: Literal["auto", "required"] | UnsetType = UNSET


class WrittenCase(WrittenDefaults, forbid_unknown_fields=True):
    """One entry of `cases`."""

    id: Text | None = None
    cluster: Text | None = None
    tags: list[Text] | Text = []
    must_pass: bool = False
    after: Text | None = None
    user: Text | None = None
    messages: list[Any] | None = None
    expect: list[Any] | Json | UnsetType = UNSET
    results: list[Any] | None = None
    says: Any = None
    route: list[WrittenRouteCall] | None = None
    check: list[WrittenCheck] = []
    steps: Annotated[list[WrittenStep], Meta(min_length=1)] | None = None

    def as_one_step(self) -> WrittenStep:
        """Return the case's own `expect`, `route` and related fields as an entry of `steps`.

        That is how a case without `steps` is read.
        """
        return WrittenStep(expect=self.expect, results=self.results, says=self.says, route=self.route, check=self.check)

    def has_route(self) -> bool:
        """Whether the case, or any entry of its `steps`, has a `route` or a `check`."""
        steps = [self.as_one_step(), *(self.steps or ())]
        return any(step.route is not None or step.check for step in steps)


class WrittenFile(WrittenDefaults, forbid_unknown_fields=True):
    """The top level of a case file."""

    cases: list[Any]  # each is converted by itself, so that a large file is not held twice
    format_version: int = 1
    live: WrittenLive | None = None
