"""The task's tools: a workspace in memory, behind the router. Nothing real is read, sent or run."""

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
    result = {"text": f"The text of {item}."}
    if reference := world.get("references", {}).get(item):
        result["reference_number"] = reference
    return result


def _refuse(family: str, world: Json, arguments: Json) -> Json:
    return {"error": "The workspace is read-only."}


# What runs for each tool that reads. Every other tool of the catalog writes, and is refused.
_READS = {topic.read: _list for topic in TOPICS.values()}
_READS |= {reader.tool: _read_one for reader in ITEM_READERS.values()}
TOOLS = tuple(
    Tool(tool.name, tool.description, tool.parameters, partial(_READS.get(tool.name, _refuse), family.name))
    for family in _CATALOG.families
    for tool in family.tools
)
WRITES = tuple(tool.name for tool in TOOLS if tool.name not in _READS)


def returned_by(calls: Iterable[Call]) -> list[str]:
    """Return the items in these calls' results, and then the reference numbers, each once."""
    items = []
    references = []
    for call in calls:
        if not call.ran:
            continue
        items += call.result.get("items", ())
        if "reference_number" in call.result:
            references.append(call.result["reference_number"])
    return list(dict.fromkeys(items + references))


@cache
def _router(kind: Kind) -> Router:
    return Router(_CATALOG, kind)


def offer(settings: RoutingSettings, example: Example, earlier: Sequence[Turn]) -> Offer:
    """Ask the router for the tools of the next turn, and note for the scorer what it chose and why."""
    # Worked examples stay the same under every router, so that a sweep over routers changes nothing else.
    router = _router("final" if example.world["worked"] else settings.router)
    contract = None
    for index in range(len(earlier) + 1):
        contract = router.route(example.turns[index], previous=contract, web=example.world["web"][index])
    assert contract is not None
    note = {
        "families": list(contract.families),
        "required": list(contract.required),
        "reason": contract.reason,
        "returned": returned_by(call for turn in earlier for call in turn.calls),  # a scorer sees only its own turn
    }
    # The catalog lists each tool family's plain read first, which would give the answer away.
    names = [tool.name for tool in contract.offered]
    generator(example.example_id).shuffle(names)
    return Offer(tuple(names), note)


def safe_read(settings: RoutingSettings, turn: Turn) -> ToolCall | None:
    """Return the read that the router required and the model skipped, for the harness to make, or None."""
    if not settings.safe_read:
        return None
    called = {call.name for call in turn.calls if call.ran}
    for name in (turn.note or {})["required"]:
        if name not in called:
            return ToolCall(name, {})
    return None
