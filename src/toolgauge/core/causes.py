"""What reports count of a turn's mistakes. These summaries name tools and arguments, and hold no value."""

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


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    groups: dict[str, tuple[str, ...]] = {}
    for group, subject in dict.fromkeys(pairs):
        groups[group] = (*groups.get(group, ()), subject)
    return groups


def _table_rows(mistake: Mistake) -> Iterator[tuple[str, str]]:
    if mistake.expected_tool or (mistake.kind is Kind.NEEDLESS_CALL and mistake.tool):
        yield CONFUSED_TOOLS, f"{mistake.expected_tool or NO_CALL} → {mistake.tool or NO_CALL}"
    match mistake.kind:
        case Kind.WRONG_TYPE | Kind.WRONG_VALUE:
            yield WRONG_ARGUMENTS, mistake.parameter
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
    """For each table of a report, the rows that this turn counts towards."""
    return _grouped(row for mistake in mistakes for row in _table_rows(mistake))


def _cause(mistake: Mistake, has_called: bool) -> tuple[str, str] | None:
    match mistake.kind:
        case Kind.UNASKED_WRITE:
            return "unasked_write", mistake.tool
        case Kind.COPIED_VALUE if mistake.detail == mistake.tool:
            return "copied_example", mistake.parameter
        case Kind.COPIED_VALUE:
            return "copied_example", f"{mistake.detail} (copied into {mistake.parameter})"
        case Kind.INVENTED_VALUE:
            return "invented_value", mistake.parameter
        case Kind.WRONG_TYPE:
            return "wrong_type", mistake.parameter
        case Kind.WRONG_VALUE:
            return "wrong_argument", mistake.parameter
        case Kind.WRONG_TOOL:
            return "confused_tools", f"{mistake.tool} for {mistake.expected_tool}"
        case Kind.NEEDLESS_CALL if mistake.tool:
            return "needless_call", mistake.tool
        case Kind.MISSING_CALL if mistake.expected_tool:
            return ("step_undone" if has_called else "no_call"), mistake.expected_tool
        case Kind.UNKNOWN_TOOL | Kind.WITHHELD_TOOL if mistake.tool:
            return "unknown_tool", mistake.tool
        case Kind.UNRECOVERED_ERROR:
            return "no_recovery", mistake.tool
    return None


def _is_explained(mistake: Mistake, others: Iterable[Mistake]) -> bool:
    """Whether it is a wrong value, and another record says where that value came from."""
    return mistake.kind is Kind.WRONG_VALUE and any(
        other.kind in (Kind.COPIED_VALUE, Kind.INVENTED_VALUE)
        and other.tool == mistake.tool
        and other.argument[: len(mistake.argument)] == mistake.argument
        for other in others
    )


def causes_of(mistakes: Sequence[Mistake], *, has_called: bool) -> dict[str, tuple[str, ...]]:
    """Each cause of a failed turn, with the tools or arguments that it concerns. `report/causes.py` has their words."""
    causes = (_cause(mistake, has_called) for mistake in mistakes if not _is_explained(mistake, mistakes))
    return _grouped(filter(None, causes))
