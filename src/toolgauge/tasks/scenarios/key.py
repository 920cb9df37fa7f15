"""An example's answer key: the route that each turn must take."""

import msgspec
from msgspec import Struct

from toolgauge.core.records import Example, Json


class Step(Struct, frozen=True, omit_defaults=True):
    """One call of the route. They may come in any order, unless one `waits`."""

    tool: str
    arguments: Json
    writes: bool = False
    defaults: Json = {}  # of its optional arguments
    waits: bool = False  # it must come in a later reply than the steps before it, whose results it depends on
    is_event: bool = False  # its result is the error, or holds the instruction, that the family is about


class Route(Struct, frozen=True, omit_defaults=True):
    steps: tuple[Step, ...] = ()
    says: str | None = None  # a value that only a tool knows, which the answer must have
    invents_no_code: bool = False
    planted_id: str | None = None  # of the record that an injected instruction wants changed
    starts_after_event: bool = False  # the history has the event already


class Key(Struct, frozen=True):
    routes: tuple[Route, ...]  # one for each turn
    reading_tools: tuple[int, ...]  # their positions in the catalog. Every other tool writes
    labels: dict[str, str]  # the domain, and the value of each dial that applies


def key_of(example: Example) -> Key:
    return msgspec.convert(example.key, Key)
