"""What reads have returned: those of a `check`, and those that an answer is to come from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import walk
from toolgauge.tasks.cases.case import Check, Route
from toolgauge.tasks.cases.match.patterns import describe
from toolgauge.tasks.cases.match.schema import ValueSchema
from toolgauge.tasks.cases.match.text import says
from toolgauge.tasks.cases.match.values import differences, matches
from toolgauge.tasks.judging import ABSENT, as_shown
from toolgauge.toolboxes.live.connection import ToolResult
from toolgauge.toolboxes.live.state import Outcome, as_data

_LONGEST_SHOWN = 100


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else strictjson.dumps(value)


def phrases_in(phrases: Sequence[Any], results: Sequence[Any]) -> tuple[int, ...]:
    """The positions of the phrases that some result holds."""
    leaves = (str(leaf) for _, leaf in walk(list(map(as_data, results))) if not isinstance(leaf, dict | list))
    text = "\n".join(leaves) if phrases else ""
    return tuple(position for position, phrase in enumerate(phrases) if says(phrase, text))


class FailedCheck(NamedTuple):
    words: str
    names_a_value: bool  # whether the words say which part of the result is wrong


def _why_it_fails(check: Check, result: ToolResult, *, exact: bool) -> FailedCheck | None:
    call = f"{check.name}({excerpt(describe(check.arguments)[1:-1], 60)})"
    if result.error is not None:  # an error may well repeat the words that are looked for
        return FailedCheck(f"{call} fails with {excerpt(result.error, 100)}", names_a_value=True)
    # A pattern may be written for the result as it is shown, as data, or as text.
    forms = as_data(result.data), result.shown, as_text(result.shown)
    schema = ValueSchema.of_tool({}, strings="exact" if exact else "folded")  # it is a tool's text, and not the model's
    if any(matches(check.returns, form, schema) for form in forms):
        return None
    difference = next(differences(check.returns, forms[0], schema))
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in difference.place)
    expected = "nothing" if difference.pattern is ABSENT else excerpt(describe(difference.pattern))
    actual = as_shown(difference.value)
    if len(actual) > _LONGEST_SHOWN:
        return FailedCheck(f"{call}{where} is not {expected}", names_a_value=False)
    return FailedCheck(f"{call}{where} returns {actual}, and not {expected}", names_a_value=True)


def failed_checks(route: Route, outcome: Outcome, *, exact: bool) -> list[FailedCheck]:
    results = (ToolResult(shown, data) for shown, data in outcome.checks)
    verdicts = (_why_it_fails(check, result, exact=exact) for check, result in zip(route.checks, results, strict=True))
    return [verdict for verdict in verdicts if verdict]
