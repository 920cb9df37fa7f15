"""Compare the calls that a server's parser returned with the text that the model wrote.

A parser may drop a broken call or mend it, which would flatter the model. It may also lose a right call or change
a value, for which the model would be blamed.
"""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from types import NoneType

from msgspec.structs import replace

from toolgauge.conversation.call_forms import CallForm, CallsInText, Untyped, form_of, form_of_template
from toolgauge.conversation.markup import extract_calls, fewest_calls_in
from toolgauge.conversation.reply import are_same_calls, flags_with, parsed_call
from toolgauge.core.records import Call, Json, Step
from toolgauge.core.task import ToolCall
from toolgauge.io import strictjson

BROKEN_CALL_RESTORED = "broken_call_restored"
_PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}  # as Jinja writes them, and so as models learn them
_JSON_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    NoneType: "null",
}
_JSON_ARGUMENTS = re.compile(r'\{\s*"door":\s*"')  # the preflight's sample calls have that argument
_MOST_OBJECTS = 200  # a text with more braces is not searched for JSON objects
_SHOWN_LENGTH = 60
_ABSENT = object()
_forgiving_json = json.JSONDecoder()


def _is_same(first: object, second: object) -> bool:
    """Whether two values are equal. Unlike `==`, this does not take True for 1."""
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def _value_spelled_by(text: str) -> object:
    """Return the value that a text spells in JSON or Python, or else the text itself."""
    with suppress(ValueError):
        return strictjson.loads(text)
    if text.lstrip().startswith(("[", "{")):  # some templates write lists and objects as Python does
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return strictjson.loads(strictjson.dumps(ast.literal_eval(text.strip())))
    return _PYTHON_CONSTANTS.get(text.strip(), text)


def _types_of(schema: object) -> set[str]:
    """Return the JSON types that a schema allows. There are none if it does not say."""
    if not isinstance(schema, dict):
        return set()
    if stated := schema.get("type"):
        names = stated if isinstance(stated, list) else [stated]
        return {str(name) for name in names}
    if isinstance(schema.get("enum"), list):
        return {_JSON_TYPES[type(value)] for value in schema["enum"]}
    options = schema.get("anyOf") or schema.get("oneOf") or ()
    types_by_option = [_types_of(option) for option in options]
    if not all(types_by_option):
        return set()
    return set().union(*types_by_option)


def _typed_value(value: object, schema: object, parsed: object) -> object:
    """Give an `Untyped` value the type that its schema asks for. `parsed` is what the server made of it.

    Where the schema lets a text mean two things, as with an untyped `5`, the server's reading stands.
    """
    if not isinstance(value, Untyped):
        return value
    text = str(value)
    spelled = _value_spelled_by(text)
    allowed_types = _types_of(schema)
    if allowed_types and "string" not in allowed_types:
        return spelled
    spelled_type = _JSON_TYPES[type(spelled)]
    if spelled_type == "string" or isinstance(parsed, str):
        return text
    if "number" in allowed_types:
        allowed_types.add("integer")
    is_allowed = not allowed_types or spelled_type in allowed_types
    return spelled if is_allowed else text


def _argument_schemas(tool_name: str, tools: Sequence[Json]) -> Json:
    """Return the schema of each argument of a tool. There are none for a tool that is not on offer."""
    for tool in tools:
        if tool["function"]["name"] == tool_name:
            schemas: Json = tool["function"].get("parameters", {}).get("properties", {})
            return schemas
    return {}


def _first_call_to(tool_name: str, calls: Iterable[Call]) -> Call | None:
    return next((call for call in calls if call.name == tool_name), None)


def _as_written(written: ToolCall, tools: Sequence[Json], parsed: Call | None) -> Call:
    """Make the call that the model wrote. `parsed` is the server's version of it, if there is one."""
    schemas = _argument_schemas(written.name, tools)
    parsed_arguments = parsed.arguments if parsed and parsed.arguments else {}
    arguments = {
        name: _typed_value(value, schemas.get(name), parsed_arguments.get(name))
        for name, value in written.arguments.items()
    }
    return parsed_call(written.name, arguments)


def _shown(value: object) -> str:
    """Write a value for a message, with the middle of a long one left out."""
    if value is _ABSENT:
        return "nothing"
    text = strictjson.dumps(value)
    if len(text) <= _SHOWN_LENGTH:
        return text
    half = _SHOWN_LENGTH // 2
    return f"{text[:half]}...{text[-half:]}"


def _changes(written: Call, parsed: Call) -> Iterator[str]:
    """Describe each way in which the server's version of a call differs from what the model wrote."""
    if parsed.arguments is None:
        yield f"{written.name}: the model wrote a well-formed call, and the server returned broken JSON"
        return
    written_arguments = written.arguments or {}
    for name in written_arguments | parsed.arguments:
        before = written_arguments.get(name, _ABSENT)
        after = parsed.arguments.get(name, _ABSENT)
        if not _is_same(before, after):
            yield f"{written.name}.{name}: the model wrote {_shown(before)}, and the server returned {_shown(after)}"


def _with_broken_calls(step: Step, in_text: CallsInText, tools: Sequence[Json]) -> Step:
    """Leave the broken calls in the text, where they count as attempts, as they would with no parser at all."""
    calls = tuple(_as_written(written, tools, _first_call_to(written.name, step.calls)) for written in in_text.calls)
    flags = flags_with(step, BROKEN_CALL_RESTORED)
    return replace(step, text=in_text.rest, calls=calls, unparsed=in_text.broken, flags=flags)


def _with_whole_calls(step: Step, in_text: CallsInText, tools: Sequence[Json], restores: bool) -> Step:
    """Note how the parser changed well-formed calls. With `restores`, also put back the calls as they were written."""
    unmatched = list(step.calls)
    calls = []
    changes: list[str] = []
    for written in in_text.calls:
        parsed = _first_call_to(written.name, unmatched)
        call = _as_written(written, tools, parsed)
        calls.append(call)
        if parsed:
            unmatched.remove(parsed)
            changes += _changes(call, parsed)
        else:
            changes.append(f"{written.name}: the model wrote a well-formed call, and the server did not return it")
    changes += [f"{call.name}: the server returned a call that the model did not write" for call in unmatched]
    if not changes:
        return step
    step = replace(step, parser_changes=tuple(changes))
    if restores:
        step = replace(step, text=in_text.rest, calls=tuple(calls))
    return step


def _json_objects_in(text: str) -> tuple[list[Json], list[Json]]:
    """Return the objects in `text` that are valid JSON, and those that only a forgiving reader takes."""
    valid = []
    forgiven = []
    for brace in re.finditer(r"\{", text):
        try:
            value, _ = strictjson.load_at(text, brace.start())
            valid.append(value)
        except ValueError:
            with suppress(ValueError, RecursionError):
                value, _ = _forgiving_json.raw_decode(text, brace.start())
                forgiven.append(value)
    return valid, forgiven


def _without_mended_calls(
    parsed_calls: Sequence[Call], text: str, *, has_json_arguments: bool, restores: bool
) -> tuple[list[Call], list[str]]:
    """Look for each call's arguments among the JSON objects in `text`.

    Returns the calls, without those that the parser must have mended, and what it changed in the others.
    """
    if text.count("{") > _MOST_OBJECTS:
        return list(parsed_calls), []
    valid, forgiven = _json_objects_in(text)
    calls = []
    changes: list[str] = []
    for call in parsed_calls:
        if not call.arguments or call.arguments in valid:
            calls.append(call)
            continue
        if call.arguments in forgiven:
            continue
        if not has_json_arguments:
            calls.append(call)
            continue
        with_same_keys = [arguments for arguments in valid if arguments.keys() == call.arguments.keys()]
        if len(with_same_keys) == 1:
            written = parsed_call(call.name, with_same_keys[0])
            changes += _changes(written, call)
            calls.append(written if restores else call)
        elif with_same_keys:  # it is unclear which of them this call was
            calls.append(call)
    return calls, changes


def _checked_without_reader(step: Step, text: str, *, has_json_arguments: bool, restores: bool) -> Step:
    """Check calls in a form that we have no reader for.

    A dropped call still shows by its opening mark, and a mended one by its JSON.
    """
    calls, changes = _without_mended_calls(step.calls, text, has_json_arguments=has_json_arguments, restores=restores)
    mended = len(step.calls) - len(calls)
    quoted_in_values = sum(fewest_calls_in(strictjson.dumps(call.arguments)) for call in step.calls)
    dropped = max(fewest_calls_in(text) - quoted_in_values - len(step.calls), 0)
    broken = dropped + mended
    flags = flags_with(step, BROKEN_CALL_RESTORED) if broken else step.flags
    return replace(step, calls=tuple(calls), unparsed=broken, flags=flags, parser_changes=tuple(changes))


def _is_faithful(step: Step, text: str, tools: Sequence[Json]) -> bool:
    """Whether the server's calls are just those of the text, in a sound form that need not be the template's."""
    rest, hermes_calls = extract_calls(text)
    if are_same_calls(hermes_calls, step.calls):
        return not fewest_calls_in(rest)
    form = form_of(text)
    if form is None:
        return False
    in_text = form.read(text)
    return not in_text.broken and _with_whole_calls(step, in_text, tools, restores=False) == step


def _has_call_in_form(form: CallForm, text: str, step: Step) -> bool:
    """Whether `text` opens a call in this form, other than inside the values of the reply's calls.

    A call in another form, such as the bare JSON of a forced one, may quote this form's tags in its values.
    """
    values = " ".join(strictjson.dumps(call.arguments) if call.arguments else call.raw for call in step.calls)
    return len(form.any_opening.findall(text)) > len(form.any_opening.findall(values))


def checked_against(step: Step, text: str, sample: str | None, tools: Sequence[Json], *, restores: bool) -> Step:
    """Correct a parsed reply by `text`, which is what the model wrote after its reasoning.

    `sample` is how the chat template writes a call, if the server shows that. What the parser changed in a well-formed
    call is noted in the step, and is undone if `restores` is set.
    """
    if not (step.calls or sample):
        return step  # a call in the text may be in a form that this model was never meant to use
    form = form_of_template(sample) if sample else form_of(text)
    if form is None or not _has_call_in_form(form, text, step):
        if not step.calls:
            return step
        has_json_arguments = bool(sample and form is None and _JSON_ARGUMENTS.search(sample))
        return _checked_without_reader(step, text, has_json_arguments=has_json_arguments, restores=restores)

    in_text = form.read(text)
    if in_text.broken:
        if not step.calls or _is_faithful(step, text, tools):
            return step
        return _with_broken_calls(step, in_text, tools)
    offered = {tool["function"]["name"] for tool in tools}
    if not step.calls and any(call.name not in offered for call in in_text.calls):
        return step  # a parser may rightly refuse a tool that the model made up
    return _with_whole_calls(step, in_text, tools, restores)
