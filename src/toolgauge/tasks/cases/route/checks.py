"""Whether the reads of a `check` returned what the case asks for."""

from typing import Any

from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.tasks.cases.case import Check, Route
from toolgauge.tasks.cases.match.patterns import describe
from toolgauge.tasks.cases.match.schema import ValueSchema
from toolgauge.tasks.cases.match.values import matches
from toolgauge.toolboxes.live.connection import ToolResult
from toolgauge.toolboxes.live.state import Outcome, as_data


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else strictjson.dumps(value)


def _why_it_fails(check: Check, result: ToolResult, *, exact: bool) -> str | None:
    call = f"{check.name}({excerpt(describe(check.arguments)[1:-1], 60)})"
    if result.error is not None:  # an error may well repeat the words that are looked for
        return f"{call} fails with {excerpt(result.error, 100)}"
    # A pattern may be written for the result as it is shown, as data, or as text.
    forms = result.shown, as_data(result.data), as_text(result.shown)
    schema = ValueSchema.of_tool({}, strings="exact" if exact else "folded")  # it is a tool's text, and not the model's
    if any(matches(check.returns, form, schema) for form in forms):
        return None
    return f"{call} returns {excerpt(strictjson.dumps(result.shown), 100)}, and not {excerpt(describe(check.returns))}"


def failed_checks(route: Route, outcome: Outcome, *, exact: bool) -> list[str]:
    """A sentence for each of the route's checks that fails in this outcome."""
    results = (ToolResult(shown, data) for shown, data in outcome.checks)
    verdicts = (_why_it_fails(check, result, exact=exact) for check, result in zip(route.checks, results, strict=True))
    return [verdict for verdict in verdicts if verdict]
