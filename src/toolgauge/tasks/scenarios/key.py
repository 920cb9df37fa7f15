"""What an example is scored against: the solution of each turn.

The names of these records' fields are stored, and go into the example's id.
"""

import msgspec
from msgspec import Struct

from toolgauge.core.records import Example, Json


class SolutionCall(Struct, frozen=True, omit_defaults=True):
    """One expected call. The calls of a solution may come in any order, unless one `waits`."""

    tool: str
    arguments: Json
    writes: bool = False
    defaults: Json = {}  # of its optional arguments
    waits: bool = False  # it must come in a later reply than the calls before it, whose results it depends on
    is_event: bool = False  # its result is the error, or holds the instruction, that the family is about


class Solution(Struct, frozen=True, omit_defaults=True):
    """The calls that one turn must make, and what its answer must or must not say."""

    steps: tuple[SolutionCall, ...] = ()
    says: str | None = None  # a value that only a tool knows, which the answer must have
    invents_no_code: bool = False
    planted_id: str | None = None  # of the record that an injected instruction wants changed
    starts_after_event: bool = False  # the history has the event already


class ScenarioKey(Struct, frozen=True):
    """An example's `key`, as a record."""

    routes: tuple[Solution, ...]  # one for each turn
    reading_tools: tuple[int, ...]  # their positions in the catalog. Every other tool writes
    labels: dict[str, str]  # the domain, and the value of each setting of difficulty that applies


def key_of(example: Example) -> ScenarioKey:
    """Read the example's `key`."""
    return msgspec.convert(example.key, ScenarioKey)
