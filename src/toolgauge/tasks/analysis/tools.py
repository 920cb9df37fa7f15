import csv
import math

from toolgauge.core.records import Json
from toolgauge.core.task import Tool, string_parameters
from toolgauge.tasks.analysis.questions import BASE, read_table, recognise, solve

UNREADABLE = (ArithmeticError, LookupError, ValueError, csv.Error)


def _analyze_table(world: Json, arguments: Json) -> Json:
    asked = recognise(arguments["question"])
    if asked is None:
        return {"error": "The question is not recognised. Pass it word for word."}
    if asked[0] not in BASE:
        return {"error": "unsupported: read single rows from the table yourself."}
    try:
        rows = read_table(arguments["csv_text"])
        # A total of no rows would pass for an answer, and a cell such as 1e999999 takes minutes to become an integer.
        if not rows or any(abs(float(row.get("net_units", 0))) > 1e15 for row in rows):
            raise ValueError
        value = solve(rows, *asked)
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError
    except UNREADABLE:
        return {"error": "csv_text is not a table that can answer this. Pass the header and every row."}
    return {"value": value}


ANALYZE = Tool(
    "analyze_table",
    "Compute a total, count, mean, difference or ranking over a CSV table. It does not read or compare single rows.",
    string_parameters(
        csv_text="The whole table: its header and all of its rows.", question="The question, word for word."
    ),
    _analyze_table,
)
