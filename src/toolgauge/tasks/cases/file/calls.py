"""Read one call of a case file, and check it against the tools.

An error that went unnoticed here would make a case that no model can pass.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal

from toolgauge.core.catalog import Tools, misnamed_argument, read_object
from toolgauge.core.records import Json
from toolgauge.errors import suggest
from toolgauge.io.console import excerpt
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.schema import Place, Violation
from toolgauge.tasks.cases.case import CallPattern, schemas_by_name
from toolgauge.tasks.cases.file.syntax import Refuse, WrittenCall
from toolgauge.tasks.cases.match.patterns import REST, as_list, matcher_of, members, syntax_errors
from toolgauge.tasks.cases.match.samples import sample_arguments
from toolgauge.tasks.cases.match.schema import ValueSchema

_MATCHERS_OF_ALL_ARGUMENTS = ("$any", "$one_of", "$exact")


def check_pattern(pattern: Any, place: Place, refuse: Refuse) -> None:
    """Refuse the first badly written matcher in the pattern."""
    for error_place, problem in syntax_errors(pattern, place):
        refuse(error_place, f"{problem}.")


def check_tool_exists(name: str, tools: Tools, place: Place, refuse: Refuse) -> None:
    """Refuse a name that none of the tools has, and suggest the nearest one."""
    known = schemas_by_name(tools)
    if name not in known:
        refuse(place, f"there is no tool {excerpt(name)}. {excerpt(suggest(name, known), 300)}")


def read_call(written: Any, under: Literal["expect", "allow", "never"], place: Place, refuse: Refuse) -> CallPattern:
    """Read a call that stands under this field. It may be wrapped in `function`, as OpenAI's are."""
    body = written.get("function", written) if isinstance(written, dict) else written
    try:
        call = convert(body, WrittenCall, under)
        arguments = read_object(call.arguments or {}, "`arguments`")
    except ConversionError as error:
        problem = str(error).replace("Unknown setting ", "a call has no field ")
        refuse((*place, *error.place), f"{problem} A call looks like {{name: TOOL, arguments: {{...}}}}.")
    except ValueError as error:
        refuse(place, f"{error}.")
    check_pattern(arguments, (*place, "arguments"), refuse)
    matcher = matcher_of(arguments)
    if matcher and matcher not in _MATCHERS_OF_ALL_ARGUMENTS:
        refuse((*place, "arguments"), f"`arguments` is an object, so {matcher} belongs on one of its values.")
    return CallPattern(call.name, arguments, call.result)


def _undeclared_members(pattern: Any, schema: ValueSchema, place: Place = ()) -> Iterator[tuple[Place, list[str]]]:
    """Find the members that the schema lacks, in each object of the pattern that has `$rest: any`.

    Yields the place of each, with the names that the schema does have there.
    """
    matcher = matcher_of(pattern)
    if matcher in ("$unordered", "$contains"):
        for item in as_list(pattern[matcher]):
            yield from _undeclared_members(item, schema.item(), place)
    elif matcher == "$one_of":
        for option in pattern[matcher]:
            yield from _undeclared_members(option, schema, place)
    elif matcher:
        yield from _undeclared_members(pattern[matcher], schema, place)
    elif isinstance(pattern, list):
        for position, item in enumerate(pattern):
            yield from _undeclared_members(item, schema.item(position), (*place, position))
    elif isinstance(pattern, dict):
        declared = list(chain.from_iterable(schema.values_of("properties")))
        takes_other_names = any(schema.values_of("additionalProperties")) or schema.values_of("patternProperties")
        names_are_checked = REST in pattern and declared and not takes_other_names
        for name, member in members(pattern).items():
            if names_are_checked and name not in declared:
                yield (*place, name), declared
            yield from _undeclared_members(member, schema.member(name), (*place, name))


def _check_argument_names(call: CallPattern, parameters: Json, place: Place, refuse: Refuse) -> None:
    """Refuse an argument whose name looks like a typo."""
    if misnamed := misnamed_argument(parameters, call.arguments):
        name, advice = misnamed
        refuse((*place, name), f"{call.name} has no argument {excerpt(name)}. {advice}.")
    for path, declared in _undeclared_members(call.arguments, ValueSchema.of_tool(parameters)):
        hint = excerpt(suggest(str(path[-1]), declared), 300)
        refuse((*place, *path), f"{call.name} has no argument {excerpt('.'.join(map(str, path)))}. {hint}")


def _how_to_mend(violation: Violation) -> str:
    if violation.keyword == "required":
        return "Name it, with {$any: true} if any value will do"
    if violation.keyword == "type" and violation.message.endswith('"string"'):
        return "Put it in quotes"
    return "Correct the value"


def checked_sample(call: CallPattern, tools: Tools, place: Place, refuse: Refuse) -> CallPattern:
    """Return a valid call with plain values that matches this one. If there can be none, refuse the call."""
    check_tool_exists(call.name, tools, (*place, "name"), refuse)
    parameters = schemas_by_name(tools)[call.name]
    _check_argument_names(call, parameters, (*place, "arguments"), refuse)
    arguments, violation = sample_arguments(call.arguments, {"type": "object"} | parameters)
    if violation:
        subject = "the expected call" if "expect" in place else "this call"
        where = excerpt(call.name + violation.path.removeprefix("$"))
        refuse(
            (*place, "arguments", *violation.place),
            f"{subject} breaks its schema at {where}: {excerpt(violation.message, 160)}. {_how_to_mend(violation)}.",
        )
    return CallPattern(call.name, arguments)


def _with_other_members_free(pattern: Any) -> Any:
    """The pattern with `$rest: any` in each of its objects."""
    if isinstance(pattern, list):
        return [_with_other_members_free(item) for item in pattern]
    if not isinstance(pattern, dict):
        return pattern
    inner = {name: _with_other_members_free(member) for name, member in pattern.items()}
    return inner if matcher_of(pattern) else inner | {REST: "any"}


def _with_each_option(pattern: Any) -> Iterator[Any]:
    """For each option of each $one_of in the pattern, a copy that has just this option in that place."""
    if matcher_of(pattern) == "$one_of":
        for option in pattern["$one_of"]:
            yield option
            yield from _with_each_option(option)
    elif isinstance(pattern, dict):
        for name, member in pattern.items():
            for narrowed in _with_each_option(member):
                yield pattern | {name: narrowed}
    elif isinstance(pattern, list):
        for position, item in enumerate(pattern):
            for narrowed in _with_each_option(item):
                yield [*pattern[:position], narrowed, *pattern[position + 1 :]]


def check_call_of_a_rule(call: CallPattern, tools: Tools, place: Place, refuse: Refuse) -> None:
    """Check a call in `allow` or `never` against its schema, with each option of each `$one_of`.

    A typo in one option would otherwise match nothing, and go unnoticed.
    """
    arguments = _with_other_members_free(call.arguments)
    for variant in (arguments, *_with_each_option(arguments)):
        checked_sample(CallPattern(call.name, variant), tools, place, refuse)
