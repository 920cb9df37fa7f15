"""A case, as a file has it and as the task uses it."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from toolgauge.core.records import Json
from toolgauge.importers.catalog import Tools
from toolgauge.io.hashing import by_identity

Name = str | int


class WrittenCall(Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json | str | None = None


class WrittenStep(Struct, forbid_unknown_fields=True):
    expect: Annotated[list[Any], Meta(max_length=100)] | Json | UnsetType = UNSET
    results: list[Any] | None = None
    says: Any = None


class WrittenCase(WrittenStep, forbid_unknown_fields=True):
    id: Name | None = None
    cluster: Name | None = None
    tags: list[Name] | Name = []
    must_pass: bool = False
    after: Name | None = None
    system: str | Json | UnsetType | None = UNSET
    tools: Any = None
    user: Name | None = None
    messages: list[Any] | None = None
    steps: Annotated[list[WrittenStep], Meta(min_length=1)] | None = None


class WrittenFile(Struct, forbid_unknown_fields=True):
    cases: list[Any]
    system: str | None = None
    tools: Any = None
    format_version: int = 1


class CaseStep(Struct, frozen=True, omit_defaults=True):
    calls: tuple[Json, ...] = ()  # each has a `name`, and a pattern of `arguments`
    any_call: bool = False
    results: tuple[Any, ...] = ()
    says: tuple[Any, ...] = ()
    sample: tuple[Json, ...] = ()  # calls that would pass, where `calls` has matchers

    @property
    def wants_calls(self) -> bool:
        return self.any_call or bool(self.calls)


class Case(Struct, frozen=True, kw_only=True):
    name: str  # its own id, or else a hash of its messages
    cluster: str
    tags: tuple[str, ...]
    must_pass: bool
    system: str | None
    tools: Tools
    messages: tuple[Json, ...]  # they end in the user's message, or in a tool's result
    steps: tuple[CaseStep, ...]  # none, if it has no right answer

    @property
    def request_at(self) -> int:
        return next(at for at in reversed(range(len(self.messages))) if self.messages[at]["role"] == "user")


class Key(Struct, frozen=True, omit_defaults=True):
    """An example's `key`."""

    case: str
    steps: tuple[CaseStep, ...] = ()
    tags: tuple[str, ...] = ()
    real_names: dict[str, str] = {}  # of the tools that were renamed
    removed: tuple[str, ...] = ()


@by_identity
def parameters_of(tools: Tools) -> dict[str, Json]:
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
