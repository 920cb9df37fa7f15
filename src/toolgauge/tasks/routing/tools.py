"""A workspace in memory, behind the router. Nothing real is read, sent or run."""

from collections.abc import Iterable, Sequence
from functools import cache, partial

from toolgauge.core.records import Call, Example, Json, Turn
from toolgauge.core.task import Offer, Tool, ToolCall
from toolgauge.io.hashing import generator
from toolgauge.router import Router, load_catalog
from toolgauge.router.decide import Kind
from toolgauge.tasks.routing.generate import RoutingSettings
from toolgauge.tasks.routing.topics import ITEM_READERS, TOPICS

_CATALOG = load_catalog()


def _list(family: str, world: Json, arguments: Json) -> Json:
    return {"items": list(world["items"].get(family, ()))}


def _read_one(family: str, world: Json, arguments: Json) -> Json:
    item = arguments[ITEM_READERS[family].argument].removeprefix("./")
    if item not in world["items"].get(family, ()):
        return {"error": "There is no such item."}
    reference = world.get("references", {}).get(item)
    return {"text": f"The text of {item}."} | ({"reference_number": reference} if reference else {})


def _refuse(family: str, world: Json, arguments: Json) -> Json:
    return {"error": "The workspace is read-only."}


_RUN = {topic.read: _list for topic in TOPICS.values()} | {reader.tool: _read_one for reader in ITEM_READERS.values()}
TOOLS = tuple(
    Tool(tool.name, tool.description, tool.parameters, partial(_RUN.get(tool.name, _refuse), family.name))
    for family in _CATALOG.families
    for tool in family.tools
)
WRITES = tuple(tool.name for tool in TOOLS if tool.name not in _RUN)


def returned_by(calls: Iterable[Call]) -> list[str]:
    """The items and the reference numbers in these calls' results."""
    results = [call.result for call in calls if call.ran]
    references = [result["reference_number"] for result in results if "reference_number" in result]
    return list(dict.fromkeys([*(item for result in results for item in result.get("items", ())), *references]))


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
    returned = returned_by(call for turn in earlier for call in turn.calls)  # a scorer sees only its own turn
    # The catalog lists each family's plain read first, which would give the answer away.
    names = [tool.name for tool in contract.offered]
    generator(example.example_id).shuffle(names)
    return Offer(tuple(names), note | {"returned": returned})


def safe_read(settings: RoutingSettings, turn: Turn) -> ToolCall | None:
    made = {call.name for call in turn.calls if call.ran}
    skipped = [name for name in (turn.note or {})["required"] if name not in made]
    return ToolCall(skipped[0], {}) if settings.safe_read and skipped else None
