"""What datasets do to conversations: rows with their expected calls beside them, and the nulls that Arrow pads with."""

import re
from collections.abc import Collection
from typing import Any

from toolgauge.core.catalog import Tools, read_tools
from toolgauge.core.messages import Message, from_text
from toolgauge.io import strictjson
from toolgauge.io.schema import violations, walk

EXPECTED = ("expected_answers", "expected_tool_calls", "expected_calls", "expected_action", "answers")
_NAMES_AN_ANSWER = re.compile(r"expected(?:_|$)|ground_?truth|gold(?:_|en|$)|reference(?:_|$)|target(?:_calls?|s)?$")
_GRADES = ("reward", "total_reward", "score")
_VERDICTS = ("success", "passed", "correct", "is_correct", "resolved", "label")
_METADATA = ("metadata", "meta", "info", "extra_info")
_DECIMAL = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")
_QUESTIONS = ("query", "question", "prompt")
_MAY_BE_NULL = {"default", "const", "example", "examples", "enum"}
_CATALOGS_KEPT = 32
_catalogs: dict[str, Tools] = {}
_PYTHON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    **dict.fromkeys(("list", "tuple", "set"), "array"),
}


def expected_calls(row: Message) -> list[Any] | None:
    """The calls that a row says are right. The list is empty for a reply in words, and None if the row does not say."""
    name = next((column for column in EXPECTED if column in row), None)
    if name is None:
        return None
    match from_text(row[name]):
        case {"type": "message"}:
            return []
        case {"type": "function_call"} as call:
            return [call]
        case list(calls) if all(isinstance(call, dict) for call in calls):
            return calls
    raise ValueError(f"its {name} are not a list of calls")


def unread_answer(row: Message) -> str | None:
    """The name of a column that seems to hold the right reply, in a form that is not read."""
    return next((name for name in row if _NAMES_AN_ANSWER.match(name) and name not in EXPECTED), None)


def failing_grade(row: Message, ignored: Collection[str]) -> str | None:
    """The name of a column, or of a field in the row's metadata, by which a rollout is not a full success."""
    holders = [row, *(from_text(row.get(name)) for name in _METADATA)]
    for holder in (holder for holder in holders if isinstance(holder, dict)):
        for name in (name for name in (*_GRADES, *_VERDICTS) if name in holder and name not in ignored):
            grade = str(holder[name]).lower()  # a CSV file has it as text
            if grade == "false" or (_DECIMAL.fullmatch(grade) and name != "label" and float(grade) < 1):
                return name
    return None


def question_of(row: Message) -> Any:
    return next((row[name] for name in _QUESTIONS if name in row), None)


def _without_nulls(value: Any) -> Any:
    """Arrow gives each object the keys of all the others in its column, as nulls."""
    if isinstance(value, dict):
        return {name: _without_nulls(member) for name, member in value.items() if member is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _with_json_schema(tool: Any) -> Any:
    """xLAM lists the parameters by name, each with a type as Python writes it, such as `List[int], optional`."""
    listed = tool.get("parameters") if isinstance(tool, dict) else None
    if not (listed and isinstance(listed, dict)) or "properties" in listed:
        return tool
    if not all(isinstance(each, dict) and isinstance(each.get("type"), str) for each in listed.values()):
        return tool
    properties, required = {}, []
    for name, given in listed.items():
        written = re.split(r"\W", given["type"].strip().lower())[0]
        kind = written if written in _PYTHON_TYPES.values() else _PYTHON_TYPES.get(written)
        properties[name] = {"type": kind} if kind else {}
        properties[name] |= {key: given[key] for key in ("description", "default") if key in given}
        if given.get("required", "optional" not in given["type"].lower() and "default" not in given):
            required.append(name)
    return tool | {"parameters": {"type": "object", "properties": properties, "required": required}}


def logged_tools(value: Any) -> Tools:
    """Most records of a log repeat one catalog, which is then read once."""
    if (key := repr(value)) not in _catalogs:
        if len(_catalogs) >= _CATALOGS_KEPT:
            _catalogs.clear()
        _catalogs[key] = _read_logged_tools(value)
    return _catalogs[key]


def _read_logged_tools(value: Any) -> Tools:
    listed = from_text(value) or []
    try:
        strictjson.loads(strictjson.dumps(listed))
    except (TypeError, ValueError):
        raise ValueError("its tools hold a value that JSON lacks, such as NaN or a date") from None
    if isinstance(listed, list):
        listed = list(map(_with_json_schema, listed))
        # `default: null` is padding only if other nulls show that there is any.
        schemas = ((place, each) for place, each in walk(listed) if len(place) > 3 and each is None)
        listed = _without_nulls(listed) if any(_MAY_BE_NULL.isdisjoint(place) for place, _ in schemas) else listed
    return read_tools(listed)


def _unpadded(arguments: Message, schema: Message) -> Message:
    refused = {each.place for each in violations(schema, arguments)}
    declared = {place[-1] for place, _ in walk(schema) if place[-2:-1] == ("properties",)}

    def kept(value: Any, place: tuple[str | int, ...]) -> Any:
        if isinstance(value, list):
            return [kept(each, (*place, at)) for at, each in enumerate(value)]
        if not isinstance(value, dict):
            return value
        real = (k for k, each in value.items() if each is not None or (k in declared and (*place, k) not in refused))
        return {name: kept(value[name], (*place, name)) for name in real}

    return dict(kept(arguments, ()))


def drop_padding(messages: list[Message], tools: Tools) -> None:
    """From each call, the nulls that its tool does not take."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    for function in (call["function"] for message in messages for call in message.get("tool_calls", ())):
        if ": null" in function["arguments"] and function["name"] in schemas:
            arguments = _unpadded(strictjson.loads(function["arguments"]), schemas[function["name"]])
            function["arguments"] = strictjson.dumps(arguments)
