"""A case, as a file has it and as the task uses it."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

from toolgauge.core.catalog import Tools
from toolgauge.core.records import Json, ToolPolicy
from toolgauge.io.hashing import by_identity
from toolgauge.toolboxes.live.state import Outcome

Name = str | int
MAX_CALLS = 200  # on the longest route through one case
MAX_ALLOWED = 100
BEYOND_A_ROUTE = 8  # the default of `max_allowed` there
READS, WRITES, UNKNOWN = "rw?"


class WrittenCall(Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json | str | None = None
    result: Any = UNSET


class LiveCall(Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json | None = None


class RouteCall(LiveCall, forbid_unknown_fields=True):
    fails: bool = False


class WrittenCheck(LiveCall, forbid_unknown_fields=True, kw_only=True):
    returns: Any


class WrittenLive(Struct, forbid_unknown_fields=True):
    mcp: str | None = None
    servers: list[str] | str = []
    python: str | None = None
    env: dict[str, str | int | float | bool | None] = {}
    workspace: str | None = None
    writes: bool = False
    state: list[LiveCall] = []
    reset: list[LiveCall] = []
    ignore: list[str] | str = []
    ignore_files: list[str] | str = []
    ignore_keys: list[str] | str = []
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)] = 60
    max_result_chars: Annotated[int, Meta(ge=100)] = 8000


class WrittenStep(Struct, forbid_unknown_fields=True):
    user: Name | None = None
    expect: list[Any] | Json | UnsetType = UNSET
    results: list[Any] | None = None
    says: Any = None
    says_not: Any = None
    route: list[RouteCall] | None = None
    check: list[WrittenCheck] = []


class WrittenDefaults(Struct, forbid_unknown_fields=True, kw_only=True):
    """What a file may set for all of its cases."""

    system: str | Json | UnsetType | None = UNSET
    tools: Any = None
    allow: list[Any] | Json | str | UnsetType | None = UNSET
    never: list[Any] | Json | str | UnsetType | None = UNSET
    read_only: list[str] | str | UnsetType = UNSET
    max_allowed: Annotated[int, Meta(ge=0, le=MAX_ALLOWED)] | UnsetType = UNSET
    strings: Literal["exact", "folded"] | UnsetType = UNSET
    says_not: Any = UNSET


class WrittenCase(WrittenDefaults, forbid_unknown_fields=True):
    id: Name | None = None
    cluster: Name | None = None
    tags: list[Name] | Name = []
    must_pass: bool = False
    after: Name | None = None
    user: Name | None = None
    messages: list[Any] | None = None
    expect: list[Any] | Json | UnsetType = UNSET
    results: list[Any] | None = None
    says: Any = None
    route: list[RouteCall] | None = None
    check: list[WrittenCheck] = []
    steps: Annotated[list[WrittenStep], Meta(min_length=1)] | None = None


class WrittenFile(WrittenDefaults, forbid_unknown_fields=True):
    cases: list[Any]
    format_version: int = 1
    live: WrittenLive | None = None


class CaseStep(Struct, frozen=True, omit_defaults=True):
    calls: tuple[Json, ...] = ()  # each has a `name`, and a pattern of `arguments`
    any_call: bool = False
    results: tuple[Any, ...] = ()
    says: tuple[Any, ...] = ()
    sample: tuple[Json, ...] = ()  # calls that would pass, where `calls` has matchers
    says_not: tuple[Any, ...] = ()
    others: tuple["CaseStep", ...] = ()  # its further alternatives
    user: str | None = None  # a follow-up, which opens a new turn with this step
    by_outcome: bool = False  # `calls` is a route, and the step is a whole turn
    checks: tuple[Json, ...] = ()  # reads, each with a pattern of what it `returns`

    @property
    def wants_calls(self) -> bool:
        return self.any_call or bool(self.calls)

    @property
    def alternatives(self) -> tuple["CaseStep", ...]:
        return self, *self.others


class Rules(Struct, frozen=True, omit_defaults=True):
    """What holds for every step of a case."""

    allow: tuple[Json, ...] = ()  # each has a `name`, a pattern of some `arguments`, and perhaps a `result`
    allow_all: Literal["read_only", "any"] | None = None
    max_allowed: int = 2  # in a turn
    never: tuple[Json, ...] = ()
    read_only: tuple[str, ...] | None = None  # as the file lists them
    exact: bool = False
    says_not: tuple[Any, ...] = ()

    @property
    def allows(self) -> bool:
        return bool(self.allow or self.allow_all)

    @property
    def are_about_routes(self) -> bool:
        """If not, a catalog's marks change no verdict, so that a file which predates them keeps its meaning."""
        return self.allows or bool(self.never) or self.read_only is not None


class Case(Struct, frozen=True, kw_only=True):
    name: str  # its own id, or else a hash of its messages
    has_id: bool
    cluster: str
    tags: tuple[str, ...]
    must_pass: bool
    system: str | None
    tools: Tools
    marked: frozenset[str] | None  # the tools that its catalogs mark as read-only, if they mark any either way
    messages: tuple[Json, ...]  # they end in the user's message, or in a tool's result
    steps: tuple[CaseStep, ...]  # none, if it has no right answer
    rules: Rules

    @property
    def request_at(self) -> int:
        return next(at for at in reversed(range(len(self.messages))) if self.messages[at]["role"] == "user")

    @property
    def by_outcome(self) -> bool:
        return any(step.by_outcome for step in self.steps)

    @property
    def reads(self) -> frozenset[str] | None:
        """None where nothing says which tools only read."""
        listed = self.rules.read_only
        return self.marked if listed is None else frozenset(listed) | (self.marked or frozenset())


class Key(Struct, frozen=True, omit_defaults=True):
    """An example's `key`."""

    case: str
    steps: tuple[CaseStep, ...] = ()
    tags: tuple[str, ...] = ()
    real_names: dict[str, str] = {}  # of the tools that were renamed
    removed: tuple[str, ...] = ()
    rules: Rules = Rules()
    effects: str = ""  # READS, WRITES or UNKNOWN for each of the example's tools, which is shorter than their names
    is_live: bool = False
    outcomes: tuple[Outcome, ...] = ()  # what the route of each turn leaves


def by_turn(steps: Sequence[CaseStep]) -> list[tuple[CaseStep, ...]]:
    starts = [at for at, step in enumerate(steps) if not at or step.user is not None]
    return [tuple(steps[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=False)] or [()]


def policy_of(steps: Sequence[CaseStep]) -> ToolPolicy | None:
    """None if the turn may begin either way."""
    if steps and steps[0].by_outcome and not steps[0].calls:
        return None
    calling = {each.wants_calls for step in steps[:1] for each in step.alternatives}
    return None if len(calling) != 1 else "recommended" if True in calling else "unnecessary"


def calls_in(steps: Sequence[CaseStep]) -> Iterator[Json]:
    return (call for step in steps for each in step.alternatives for call in each.calls)


@by_identity
def parameters_of(tools: Tools) -> dict[str, Json]:
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
