"""Read what datasets add to a conversation: expected calls, grades, and the nulls that Arrow pads objects with."""

import re
from collections.abc import Collection
from typing import Any

from toolgauge.core.catalog import Tools, read_tools
from toolgauge.core.messages import Message, from_text
from toolgauge.io import strictjson
from toolgauge.io.schema import violations, walk

EXPECTED_CALL_COLUMNS = ("expected_answers", "expected_tool_calls", "expected_calls", "expected_action", "answers")
_NAMES_AN_ANSWER = re.compile(r"expected(?:_|$)|ground_?truth|gold(?:_|en|$)|reference(?:_|$)|target(?:_calls?|s)?$")
_GRADE_COLUMNS = (
    *("reward", "total_reward", "score"),
    *("success", "passed", "correct", "is_correct", "resolved", "label"),
)
_METADATA_COLUMNS = ("metadata", "meta", "info", "extra_info")
_QUESTION_COLUMNS = ("query", "question", "prompt")
_DECIMAL = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")
# Under these keywords of a schema, a null may be meant.
_NULLABLE_KEYWORDS = {"default", "const", "example", "examples", "enum"}
_JSON_TYPE_BY_PYTHON_TYPE = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "set": "array",
}

_MAX_CACHED_CATALOGS = 32
_cached_catalogs: dict[str, Tools] = {}


def expected_calls(row: Message) -> list[Any] | None:
    """Return the calls that a row says are right.

    The list is empty for a reply in words, and None means that the row does not say.
    Raises ValueError if the column holds something else.
    """
    for column in EXPECTED_CALL_COLUMNS:
        if column not in row:
            continue
        match from_text(row[column]):
            case {"type": "message"}:
                return []
            case {"type": "function_call"} as call:
                return [call]
            case list(calls) if all(isinstance(call, dict) for call in calls):
                return calls
        raise ValueError(f"its {column} are not a list of calls")
    return None


def unread_answer_column(row: Message) -> str | None:
    """Return the name of a column that seems to hold the right reply, in a form that is not read."""
    for column in row:
        if _NAMES_AN_ANSWER.match(column) and column not in EXPECTED_CALL_COLUMNS:
            return column
    return None


def _is_failing_grade(column: str, value: Any) -> bool:
    """Return whether a grade is false or below 1. A number under `label` is not taken for a grade."""
    grade = str(value).lower()  # A CSV file has it as text.
    if grade == "false":
        return True
    if column == "label" or not _DECIMAL.fullmatch(grade):
        return False
    return float(grade) < 1


def failing_grade_column(row: Message, ignored: Collection[str]) -> str | None:
    """Return the name of a column, or of a field in the row's metadata, by which the row is not a full success."""
    metadata = [from_text(row[column]) for column in _METADATA_COLUMNS if column in row]
    for fields in (row, *metadata):
        if not isinstance(fields, dict):
            continue
        for name in _GRADE_COLUMNS:
            if name in fields and name not in ignored and _is_failing_grade(name, fields[name]):
                return name
    return None


def question_of(row: Message) -> Any:
    """Return the question of a row that has one in place of messages, or None."""
    for column in _QUESTION_COLUMNS:
        if column in row:
            return row[column]
    return None


def _without_nulls(value: Any) -> Any:
    """Drop the null members of every object in a value."""
    if isinstance(value, dict):
        return {name: _without_nulls(member) for name, member in value.items() if member is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def _has_xlam_parameters(tool: Any) -> bool:
    """Return whether a tool lists its parameters by name, as xLAM does, in place of a JSON Schema."""
    if not isinstance(tool, dict):
        return False
    parameters = tool.get("parameters")
    if not parameters or not isinstance(parameters, dict) or "properties" in parameters:
        return False
    return all(isinstance(entry, dict) and isinstance(entry.get("type"), str) for entry in parameters.values())


def _xlam_parameter_schema(parameter: Message) -> Message:
    """Return the JSON Schema of a parameter whose type is written as in Python, such as `List[int], optional`."""
    schema = {}
    type_name = re.split(r"\W", parameter["type"].strip().lower())[0]
    if type_name in _JSON_TYPE_BY_PYTHON_TYPE.values():
        schema["type"] = type_name
    elif type_name in _JSON_TYPE_BY_PYTHON_TYPE:
        schema["type"] = _JSON_TYPE_BY_PYTHON_TYPE[type_name]
    for keyword in ("description", "default"):
        if keyword in parameter:
            schema[keyword] = parameter[keyword]
    return schema


def _with_json_schema(tool: Any) -> Any:
    """Give a tool in xLAM's form a JSON Schema. Any other tool is returned as it is."""
    if not _has_xlam_parameters(tool):
        return tool
    properties = {}
    required = []
    for name, parameter in tool["parameters"].items():
        properties[name] = _xlam_parameter_schema(parameter)
        seems_required = "optional" not in parameter["type"].lower() and "default" not in parameter
        if parameter.get("required", seems_required):
            required.append(name)
    return tool | {"parameters": {"type": "object", "properties": properties, "required": required}}


def _is_padded(tools: list[Any]) -> bool:
    """Return whether the tools hold nulls from Arrow, which gives each object the keys of all others in its column.

    `default: null` may be meant, so it is padding only if other nulls show that there is any.
    """
    for place, value in walk(tools):
        is_inside_a_schema = len(place) > 3
        if value is None and is_inside_a_schema and _NULLABLE_KEYWORDS.isdisjoint(place):
            return True
    return False


def _read_logged_tools(value: Any) -> Tools:
    tools = from_text(value) or []
    try:
        strictjson.loads(strictjson.dumps(tools))
    except (TypeError, ValueError):
        raise ValueError("its tools hold a value that JSON lacks, such as NaN or a date") from None
    if isinstance(tools, list):
        tools = [_with_json_schema(tool) for tool in tools]
        if _is_padded(tools):
            tools = _without_nulls(tools)
    return read_tools(tools)


def logged_tools(value: Any) -> Tools:
    """Read the tools of a record, in any known form. Raises ValueError if they cannot be read.

    Most records of a log repeat one catalog, so the result is cached.
    """
    cache_key = repr(value)
    if cache_key not in _cached_catalogs:
        if len(_cached_catalogs) >= _MAX_CACHED_CATALOGS:
            _cached_catalogs.clear()
        _cached_catalogs[cache_key] = _read_logged_tools(value)
    return _cached_catalogs[cache_key]


def _without_padding(arguments: Message, schema: Message) -> Message:
    """Drop each null argument, at any depth, that the schema does not declare or does not allow to be null."""
    invalid_places = {violation.place for violation in violations(schema, arguments)}
    declared_names = {place[-1] for place, _ in walk(schema) if len(place) > 1 and place[-2] == "properties"}

    def strip(value: Any, place: tuple[str | int, ...]) -> Any:
        if isinstance(value, list):
            return [strip(item, (*place, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        members = {}
        for name, member in value.items():
            member_place = (*place, name)
            may_be_null = name in declared_names and member_place not in invalid_places
            if member is not None or may_be_null:
                members[name] = strip(member, member_place)
        return members

    return dict(strip(arguments, ()))


def drop_padding(messages: list[Message], tools: Tools) -> None:
    """Remove from each call, in place, the null arguments that its tool does not take."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    for message in messages:
        for call in message.get("tool_calls", ()):
            function = call["function"]
            if ": null" in function["arguments"] and function["name"] in schemas:
                arguments = _without_padding(strictjson.loads(function["arguments"]), schemas[function["name"]])
                function["arguments"] = strictjson.dumps(arguments)
