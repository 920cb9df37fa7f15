"""Sum up a turn's mistakes as the causes and the table rows that reports count.

These summaries name tools and arguments, and never hold an argument's value.
"""

from collections.abc import Iterable, Iterator, Sequence

from toolgauge.core.mistakes import NO_CALL, Kind, Mistake

# The tables of a report, which are also the keys of `Score.mistakes`.
CONFUSED_TOOLS = "confused tools"
WRONG_ARGUMENTS = "wrong arguments"
UNASKED_WRITES = "unasked writes"
UNKNOWN_TOOLS = "unknown tools"
COPIED_EXAMPLES = "copied examples"
INVENTED_VALUES = "invented values"
UNRECOVERED_ERRORS = "unrecovered errors"

# The cause under which each kind is listed, by whether a report names its argument or its tool.
_CAUSES_ABOUT_AN_ARGUMENT = {
    Kind.INVENTED_VALUE: "invented_value",
    Kind.WRONG_TYPE: "wrong_type",
    Kind.WRONG_VALUE: "wrong_argument",
}
_CAUSES_ABOUT_A_TOOL = {
    Kind.UNASKED_WRITE: "unasked_write",
    Kind.NEEDLESS_CALL: "needless_call",
    Kind.UNKNOWN_TOOL: "unknown_tool",
    Kind.WITHHELD_TOOL: "unknown_tool",
    Kind.UNRECOVERED_ERROR: "no_recovery",
}


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    """Collect the subjects of each group, in order and without repeats."""
    groups: dict[str, tuple[str, ...]] = {}
    for group, subject in pairs:
        subjects = groups.get(group, ())
        if subject not in subjects:
            groups[group] = (*subjects, subject)
    return groups


def _table_rows(mistake: Mistake) -> Iterator[tuple[str, str]]:
    """Yield each table that counts this mistake, with the row that it counts in."""
    called_needlessly = mistake.kind is Kind.NEEDLESS_CALL and mistake.tool
    if mistake.expected_tool or called_needlessly:
        yield CONFUSED_TOOLS, f"{mistake.expected_tool or NO_CALL} → {mistake.tool or NO_CALL}"
    if mistake.is_about_a_value:
        yield WRONG_ARGUMENTS, mistake.parameter
    match mistake.kind:
        case Kind.COPIED_VALUE:
            yield COPIED_EXAMPLES, mistake.parameter
        case Kind.INVENTED_VALUE:
            yield INVENTED_VALUES, mistake.parameter
        case Kind.UNASKED_WRITE:
            yield UNASKED_WRITES, mistake.tool
        case Kind.UNKNOWN_TOOL if mistake.tool:
            yield UNKNOWN_TOOLS, mistake.tool
        case Kind.UNRECOVERED_ERROR:
            yield UNRECOVERED_ERRORS, mistake.tool


def tallies_of(mistakes: Iterable[Mistake]) -> dict[str, tuple[str, ...]]:
    """Return, for each table of a report, the rows that this turn counts towards."""
    rows: list[tuple[str, str]] = []
    for mistake in mistakes:
        rows.extend(_table_rows(mistake))
    return _grouped(rows)


def _cause(mistake: Mistake, has_called: bool) -> tuple[str, str] | None:
    """Return the mistake's cause and the tool or argument that it concerns, or None if it has no cause."""
    if mistake.kind in _CAUSES_ABOUT_AN_ARGUMENT:
        return _CAUSES_ABOUT_AN_ARGUMENT[mistake.kind], mistake.parameter
    if mistake.kind in _CAUSES_ABOUT_A_TOOL and mistake.tool:
        return _CAUSES_ABOUT_A_TOOL[mistake.kind], mistake.tool
    match mistake.kind:
        case Kind.COPIED_VALUE if mistake.detail == mistake.tool:
            return "copied_example", mistake.parameter
        case Kind.COPIED_VALUE:
            return "copied_example", f"{mistake.detail} (copied into {mistake.parameter})"
        case Kind.WRONG_TOOL:
            return "confused_tools", f"{mistake.tool} for {mistake.expected_tool}"
        case Kind.MISSING_CALL if mistake.expected_tool:
            cause = "step_undone" if has_called else "no_call"
            return cause, mistake.expected_tool
    return None


def _is_explained(mistake: Mistake, others: Iterable[Mistake]) -> bool:
    """Whether this is a wrong value, and another mistake says where that value came from."""
    if mistake.kind is not Kind.WRONG_VALUE:
        return False
    for other in others:
        if other.kind not in (Kind.COPIED_VALUE, Kind.INVENTED_VALUE):
            continue
        is_within_argument = other.argument[: len(mistake.argument)] == mistake.argument
        if other.tool == mistake.tool and is_within_argument:
            return True
    return False


def causes_of(mistakes: Sequence[Mistake], *, has_called: bool) -> dict[str, tuple[str, ...]]:
    """Return each cause of a failed turn, with the tools or arguments that it concerns.

    `has_called` says whether the turn made any call. The title and advice of each cause are in `report/causes.py`.
    """
    causes = []
    for mistake in mistakes:
        cause = _cause(mistake, has_called)
        if cause and not _is_explained(mistake, mistakes):
            causes.append(cause)
    return _grouped(causes)
