"""Judge what read-only calls returned: those of a `check`, and those that an answer must come from."""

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
    """Return a text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else strictjson.dumps(value)


def phrases_in(phrases: Sequence[Any], results: Sequence[Any]) -> tuple[int, ...]:
    """Return the positions of the phrases that appear in the results."""
    if not phrases:
        return ()
    data = [as_data(result) for result in results]
    text = "\n".join(str(leaf) for _, leaf in walk(data) if not isinstance(leaf, dict | list))
    return tuple(position for position, phrase in enumerate(phrases) if says(phrase, text))


class FailedCheck(NamedTuple):
    """A check whose call did not return what it must, with a sentence that says why."""

    words: str
    names_a_value: bool  # whether the words say which part of the result is wrong


def _why_it_fails(check: Check, result: ToolResult, *, exact: bool) -> FailedCheck | None:
    """Say why the result fails the check, or return None if it passes."""
    arguments = describe(check.arguments)[1:-1]  # without the braces
    call = f"{check.name}({excerpt(arguments, 60)})"
    if result.error is not None:  # an error may well repeat the words that are looked for
        return FailedCheck(f"{call} fails with {excerpt(result.error, 100)}", names_a_value=True)
    # A pattern may be written for the result as it is shown, as data, or as text.
    data = as_data(result.data)
    forms = (data, result.shown, as_text(result.shown))
    schema = ValueSchema.of_tool({}, strings="exact" if exact else "folded")  # it is a tool's text, and not the model's
    if any(matches(check.returns, form, schema) for form in forms):
        return None
    difference = next(differences(check.returns, data, schema))
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in difference.place)
    expected = "nothing" if difference.pattern is ABSENT else excerpt(describe(difference.pattern))
    actual = as_shown(difference.value)
    if len(actual) > _LONGEST_SHOWN:
        return FailedCheck(f"{call}{where} is not {expected}", names_a_value=False)
    return FailedCheck(f"{call}{where} returns {actual}, and not {expected}", names_a_value=True)


def failed_checks(route: Route, outcome: Outcome, *, exact: bool) -> list[FailedCheck]:
    """List the route's checks that fail on the results which the outcome holds for them."""
    failures = []
    for check, (shown, data) in zip(route.checks, outcome.checks, strict=True):
        failure = _why_it_fails(check, ToolResult(shown, data), exact=exact)
        if failure:
            failures.append(failure)
    return failures
