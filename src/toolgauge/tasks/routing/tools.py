"""A workspace in memory, behind the router. Nothing real is read, sent or run."""

from collections.abc import Sequence
from functools import cache, partial

from toolgauge.core.records import Example, Json, Turn
from toolgauge.core.task import Offer, Tool, ToolCall
from toolgauge.router import Router, load_catalog
from toolgauge.router.decide import Kind
from toolgauge.tasks.routing.generate import TOPICS, RoutingSettings

_CATALOG = load_catalog()
_OTHER_READS = ("read_document", "read_file", "fetch_page")


def _list(family: str, world: Json, arguments: Json) -> Json:
    return {"items": list(world["items"][family])}


def _read_one(family: str, world: Json, arguments: Json) -> Json:
    found = [item for item in world["items"][family] if item in arguments.values()]
    return {"text": f"The text of {found[0]}."} if found else {"error": "There is no such item."}


def _refuse(family: str, world: Json, arguments: Json) -> Json:
    return {"error": "The workspace is read-only."}


_RUN = {topic.read: _list for topic in TOPICS.values()} | dict.fromkeys(_OTHER_READS, _read_one)
TOOLS = tuple(
    Tool(tool.name, tool.description, tool.parameters, partial(_RUN.get(tool.name, _refuse), family.name))
    for family in _CATALOG.families
    for tool in family.tools
)
WRITES = frozenset(tool.name for tool in TOOLS if tool.name not in _RUN)


@cache
def _router(kind: Kind) -> Router:
    return Router(_CATALOG, kind)


def offer(settings: RoutingSettings, example: Example, earlier: Sequence[Turn]) -> Offer:
    # Worked examples stay the same under every router, so that a sweep over routers changes nothing else.
    router = _router("final" if example.world["worked"] else settings.router)
    contract = None
    for text, web in list(zip(example.turns, example.world["web"], strict=True))[: len(earlier) + 1]:
        contract = router.route(text, previous=contract, web=web)
    assert contract is not None
    note = {"families": list(contract.families), "required": list(contract.required), "reason": contract.reason}
    return Offer(tuple(tool.name for tool in contract.offered), note)


def safe_read(settings: RoutingSettings, turn: Turn) -> ToolCall | None:
    made = {call.name for call in turn.calls if call.ran}
    skipped = [name for name in (turn.note or {})["required"] if name not in made]
    return ToolCall(skipped[0], {}) if settings.safe_read and skipped else None
