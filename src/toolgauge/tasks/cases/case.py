"""The records of a case that has been read. A case is either a `StepsCase` or a `RouteCase`.

The terms of this package:

- A turn is one message of the user and all that follows it. A reply is one message of the model.
- An expected step is what a case expects at one point of a turn: some calls, or a reply in words. A variable called
  `step` holds one. `Turn.steps` and `Mistake.step` are other things: the model's replies, and where a turn failed.
- A pattern is an expected value, or a rule for one, such as `{"$one_of": [1, 2]}`.
- A phrase is a pattern for something that a reply says.
- A route is the list of calls that does a turn's job on live tools. Any other calls pass that leave the same state.
- A part of a state is one file, one table of a database, or the result of one call that reads the state.
  Harm is a change to a part, or to a place within it, that the route leaves alone.
- A call is valid (`Call.ran`) if it names a tool on offer and fits that tool's schema.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct

from toolgauge.core.catalog import Tools
from toolgauge.core.records import Json, ToolPolicy
from toolgauge.io.hashing import by_identity
from toolgauge.tasks.cases.match.schema import Strings

MAX_CALLS = 200  # in one case, counting the longest alternative of each expected step
MAX_ALLOWED = 100  # the highest `max_allowed`
DEFAULT_MAX_ALLOWED = 2
DEFAULT_MAX_BEYOND_A_ROUTE = 8


class CallPattern(Struct, frozen=True, omit_defaults=True):
    """A call that a case expects, allows or forbids."""

    name: str
    arguments: Json  # a pattern
    result: Any = UNSET  # what an allowed call gets, if the case says


class Alternative(Struct, frozen=True):
    """One way to satisfy an expected step: some calls in any order, any valid call, or a reply in words."""

    calls: tuple[CallPattern, ...] = ()
    any_call: bool = False
    results: tuple[Any, ...] = ()  # one for each call, or none if the case records none
    sample: tuple[CallPattern, ...] = ()  # plain calls that would pass, where `calls` has matchers
    says: tuple[Any, ...] = ()  # the phrases that a reply in words must hold
    says_not: tuple[Any, ...] = ()

    @property
    def wants_calls(self) -> bool:
        """Whether it expects at least one call, and not a reply in words."""
        return self.any_call or bool(self.calls)


class ExpectedStep(Struct, frozen=True):
    """What the model should do next. Its calls may come in one reply, or one reply at a time."""

    alternatives: tuple[Alternative, ...]


class RouteCall(Struct, frozen=True, omit_defaults=True):
    """A call that is really made on live tools, and so has plain values."""

    name: str
    arguments: Json
    fails: bool = False  # whether the tool is meant to answer with an error


class Check(Struct, frozen=True):
    """A read-only call that is made after the turn, with a pattern for what it must return."""

    name: str
    arguments: Json
    returns: Any


class Route(Struct, frozen=True):
    """The reference calls for one turn on live tools. Any calls pass that leave the same state as these."""

    calls: tuple[RouteCall, ...]
    checks: tuple[Check, ...] = ()  # if there are any, they judge what the route changes, in place of an equal state
    says: tuple[Any, ...] = ()
    says_not: tuple[Any, ...] = ()


class Rules(Struct, frozen=True, omit_defaults=True):
    """What a case allows and forbids in all of its turns, and how it compares strings."""

    allow: tuple[CallPattern, ...] = ()  # calls that may come at any point without being expected
    allow_all: Literal["read_only", "any"] | None = None  # a whole group of tools that is allowed
    max_allowed: int = DEFAULT_MAX_ALLOWED  # how many extra calls a turn may have, beyond the expected ones
    never: tuple[CallPattern, ...] = ()
    read_only: tuple[str, ...] | None = None  # as the file lists them
    exact: bool = False  # whether strings in arguments are compared character for character
    says_not: tuple[Any, ...] = ()  # for all of the model's text, also beside calls
    folded: bool = False  # whether every string ignores case, typography and outer white space
    must_call: bool = False  # whether each request has `tool_choice: required`

    @property
    def allows_calls(self) -> bool:
        """Whether the model may make any call besides the expected ones."""
        return bool(self.allow or self.allow_all)

    @property
    def strings(self) -> Strings:
        """How strings in the arguments of expected and allowed calls are compared."""
        if self.exact:
            return "exact"
        return "folded" if self.folded else "words"

    @property
    def strings_in_never(self) -> Strings:
        """How strings in the arguments of forbidden calls are compared.

        The looser a rule is matched, the more it forbids. So unless the case is `exact`, a path is forbidden in upper
        and lower case alike.
        """
        return "exact" if self.exact else "folded"


class BaseCase(Struct, frozen=True, kw_only=True):
    """The fields that both kinds of case have."""

    name: str  # its own id, or else a hash of its messages
    has_id: bool
    cluster: str
    tags: tuple[str, ...]
    must_pass: bool
    system: str | None
    tools: Tools
    marked_read_only: frozenset[str] | None  # by its catalog. None if that marks no tool either way
    messages: tuple[Json, ...]  # up to the model's first reply. They end in a request, or in a tool's result
    follow_ups: tuple[str, ...]  # the user's message in each later turn
    rules: Rules
    rules_in_identity: Rules  # the part of them that goes into the case's id

    @property
    def request_position(self) -> int:
        """Where the user's last message stands in `messages`."""
        return max(position for position, message in enumerate(self.messages) if message["role"] == "user")

    @property
    def request(self) -> str:
        """The text of the user's last message before the model's first reply."""
        return str(self.messages[self.request_position]["content"])

    @property
    def read_only_tools(self) -> frozenset[str] | None:
        """The tools that only read, or None if neither the catalog nor the file says which do."""
        if self.rules.read_only is None:
            return self.marked_read_only
        return frozenset(self.rules.read_only) | (self.marked_read_only or frozenset())


Steps = tuple[ExpectedStep, ...]
NO_EXPECTATION: tuple[Steps, ...] = ((),)  # one turn with no expected step: nothing says what is right


class StepsCase(BaseCase, frozen=True, kw_only=True):
    """A case that lists the expected steps of each turn."""

    turns: tuple[Steps, ...]

    @property
    def is_judged(self) -> bool:
        """Whether the case has an expected answer. Without one, it stays out of the success rate."""
        return self.turns != NO_EXPECTATION


class RouteCase(BaseCase, frozen=True, kw_only=True):
    """A case on live tools that is judged by the state which each turn leaves."""

    routes: tuple[Route, ...]  # one for each turn

    @property
    def is_judged(self) -> bool:
        """Always true, since a route says what is right."""
        return True


Case = StepsCase | RouteCase


def alternatives_in(*turns: Iterable[ExpectedStep]) -> Iterator[Alternative]:
    """Yield every alternative of every expected step of these turns, in order."""
    for steps in turns:
        for step in steps:
            yield from step.alternatives


def calls_in(*turns: Iterable[ExpectedStep]) -> Iterator[CallPattern]:
    """Yield every call that any alternative in these turns expects, in order."""
    for alternative in alternatives_in(*turns):
        yield from alternative.calls


def policy_of(steps: Sequence[ExpectedStep]) -> ToolPolicy | None:
    """Say whether a turn should begin with a call (`recommended`) or in words (`unnecessary`).

    Returns None if it may begin either way, or has no expected step.
    """
    choices = {alternative.wants_calls for alternative in alternatives_in(steps[:1])}
    if choices == {True}:
        return "recommended"
    if choices == {False}:
        return "unnecessary"
    return None


@by_identity
def schemas_by_name(tools: Tools) -> dict[str, Json]:
    """The JSON Schema of each tool's arguments, in the order of the tools."""
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
