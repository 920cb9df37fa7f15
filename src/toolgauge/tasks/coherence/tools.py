"""The task's one tool, which looks up a record's stored signal."""

from toolgauge.core.records import Json
from toolgauge.core.task import Tool, string_parameters


def _lookup_signal(world: Json, arguments: Json) -> Json:
    if arguments["record_id"] != world["record_id"]:
        return {"error": "There is no record with that id."}
    return {"record_id": world["record_id"], "signal": world["signal"]}


LOOKUP = Tool(
    "lookup_signal",
    "Look up the stored signal of a record.",
    string_parameters(record_id="The id of the record."),
    _lookup_signal,
)
