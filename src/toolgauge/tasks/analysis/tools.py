"""The task's one tool, which answers a question about the table that the model passes to it."""

import csv
import math

from toolgauge.core.records import Json
from toolgauge.core.task import Tool, string_parameters
from toolgauge.tasks.analysis.questions import BASE, Answer, RecognisedQuestion, read_table, recognise, solve

TABLE_ERRORS = (ArithmeticError, LookupError, ValueError, csv.Error)  # what a miscopied table can raise
_MOST_NET_UNITS = 1e15


def _compute(csv_text: str, question: RecognisedQuestion) -> Answer:
    """Answer the question from the model's copy of the table. Raises one of TABLE_ERRORS if that cannot be done."""
    rows = read_table(csv_text)
    if not rows:
        raise ValueError("a total of no rows would pass for an answer")
    # A cell such as 1e999999 takes minutes to become an integer.
    if any(abs(float(row.get("net_units", 0))) > _MOST_NET_UNITS for row in rows):
        raise ValueError("a cell is too large")
    value = solve(rows, question.family, question.values)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("the answer is not finite")
    return value


def _analyze_table(world: Json, arguments: Json) -> Json:
    question = recognise(arguments["question"])
    if question is None:
        return {"error": "The question is not recognised. Pass it word for word."}
    if question.family not in BASE:
        return {"error": "unsupported: read single rows from the table yourself."}
    try:
        return {"value": _compute(arguments["csv_text"], question)}
    except TABLE_ERRORS:
        return {"error": "csv_text is not a table that can answer this. Pass the header and every row."}


ANALYZE = Tool(
    "analyze_table",
    "Compute a total, count, mean, difference or ranking over a CSV table. It does not read or compare single rows.",
    string_parameters(
        csv_text="The whole table: its header and all of its rows.", question="The question, word for word."
    ),
    _analyze_table,
)
