"""Hold the calls that a server's parser returned against the text that the model wrote.

A parser may drop a broken call or mend it, which would flatter the model. It may also lose a right call or change
a value, for which the model would be blamed.
"""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from types import NoneType

from msgspec.structs import replace

from toolgauge.conversation.call_forms import Reading, Untyped, form_of, form_of_template
from toolgauge.conversation.markup import extract_calls, fewest_calls_in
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
_MOST_OBJECTS = 200
_SHOWN_LENGTH = 60
_ABSENT = object()
_forgiving_json = json.JSONDecoder()


def _is_same(first: object, second: object) -> bool:
    """Python would take True for 1."""
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def _meaning(text: str) -> object:
    """The value that a text spells, or else the text itself."""
    with suppress(ValueError):
        return strictjson.loads(text)
    if text.lstrip().startswith(("[", "{")):  # some templates write lists and objects as Python does
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return strictjson.loads(strictjson.dumps(ast.literal_eval(text.strip())))
    return _PYTHON_CONSTANTS.get(text.strip(), text)


def _types_of(schema: object) -> set[str]:
    """The JSON types that a schema allows. There are none if it does not say."""
    if not isinstance(schema, dict):
        return set()
    if stated := schema.get("type"):
        return {str(name) for name in stated} if isinstance(stated, list) else {str(stated)}
    if isinstance(schema.get("enum"), list):
        return {_JSON_TYPES[type(value)] for value in schema["enum"]}
    options = [_types_of(option) for option in schema.get("anyOf") or schema.get("oneOf") or ()]
    return set().union(*options) if all(options) else set()


def _typed_value(value: object, schema: object, parsed: object) -> object:
    """Where the schema lets a text mean two things, as with an untyped `5`, the server's reading stands."""
    if not isinstance(value, Untyped):
        return value
    text = str(value)
    meaning = _meaning(text)
    types = _types_of(schema)
    if types and "string" not in types:
        return meaning
    kind = _JSON_TYPES[type(meaning)]
    may_be_the_meaning = kind != "string" and (not types or kind in types or (kind == "integer" and "number" in types))
    return meaning if may_be_the_meaning and not isinstance(parsed, str) else text


def _as_written(written: ToolCall, tools: Sequence[Json], parsed: Call | None) -> Call:
    """Make the call that the model wrote. `parsed` is the server's account of it, if there is one."""
    function: Json = next((tool["function"] for tool in tools if tool["function"]["name"] == written.name), {})
    schemas = function.get("parameters", {}).get("properties", {})
    servers = (parsed and parsed.arguments) or {}
    arguments = {
        key: _typed_value(value, schemas.get(key), servers.get(key)) for key, value in written.arguments.items()
    }
    return Call(written.name, strictjson.dumps(arguments), arguments)


def _shown(value: object) -> str:
    if value is _ABSENT:
        return "nothing"
    text = strictjson.dumps(value)
    half = _SHOWN_LENGTH // 2
    return text if len(text) <= _SHOWN_LENGTH else f"{text[:half]}...{text[-half:]}"


def _changes(written: Call, parsed: Call) -> Iterator[str]:
    if parsed.arguments is None:
        yield f"{written.name}: the model wrote a well-formed call, and the server returned broken JSON"
        return
    models = written.arguments or {}
    for key in models | parsed.arguments:
        before, after = models.get(key, _ABSENT), parsed.arguments.get(key, _ABSENT)
        if not _is_same(before, after):
            yield f"{written.name}.{key}: the model wrote {_shown(before)}, and the server returned {_shown(after)}"


def _with_broken_calls(step: Step, reading: Reading, tools: Sequence[Json]) -> Step:
    """Leave the broken calls in the text, where they count as attempts, as they would with no parser at all."""
    calls = []
    for written in reading.calls:
        parsed = next((call for call in step.calls if call.name == written.name), None)
        calls.append(_as_written(written, tools, parsed))
    flags = tuple(sorted({*step.flags, BROKEN_CALL_RESTORED}))
    return replace(step, text=reading.rest, calls=tuple(calls), unparsed=reading.broken, flags=flags)


def _with_whole_calls(step: Step, reading: Reading, tools: Sequence[Json], restores: bool) -> Step:
    unmatched = list(step.calls)
    calls = []
    changes: list[str] = []
    for written in reading.calls:
        parsed = next((call for call in unmatched if call.name == written.name), None)
        calls.append(_as_written(written, tools, parsed))
        if parsed:
            unmatched.remove(parsed)
            changes += _changes(calls[-1], parsed)
        else:
            changes.append(f"{written.name}: the model wrote a well-formed call, and the server did not return it")
    changes += [f"{call.name}: the server returned a call that the model did not write" for call in unmatched]
    if not changes:
        return step
    step = replace(step, parser_changes=tuple(changes))
    return replace(step, text=reading.rest, calls=tuple(calls)) if restores else step


def _json_objects_in(text: str) -> tuple[list[Json], list[Json]]:
    """The objects in `text` that are valid JSON, and those that only a forgiving reader takes."""
    valid, forgiven = [], []
    for brace in re.finditer(r"\{", text):
        try:
            valid.append(strictjson.load_at(text, brace.start())[0])
        except ValueError:
            with suppress(ValueError, RecursionError):
                forgiven.append(_forgiving_json.raw_decode(text, brace.start())[0])
    return valid, forgiven


def _in_any_form(step: Step, text: str, *, has_json_arguments: bool, restores: bool) -> Step:
    """Without a reader for the form, a dropped call still shows by its opening mark, and a mended one by its JSON."""
    calls = []
    changes: list[str] = []
    can_search = text.count("{") <= _MOST_OBJECTS
    valid, forgiven = _json_objects_in(text) if can_search else ([], [])
    for call in step.calls:
        if not (can_search and call.arguments) or call.arguments in valid:
            calls.append(call)
        elif call.arguments in forgiven:
            continue
        elif not has_json_arguments:
            calls.append(call)
        elif len(similar := [found for found in valid if found.keys() == call.arguments.keys()]) == 1:
            written = Call(call.name, strictjson.dumps(similar[0]), similar[0])
            changes += _changes(written, call)
            calls.append(written if restores else call)
        elif similar:  # it is unclear which of them this call was
            calls.append(call)
    quoted = sum(fewest_calls_in(strictjson.dumps(call.arguments)) for call in step.calls)
    dropped = max(fewest_calls_in(text) - quoted - len(step.calls), 0)
    broken = dropped + len(step.calls) - len(calls)
    flags = tuple(sorted({*step.flags, BROKEN_CALL_RESTORED})) if broken else step.flags
    return replace(step, calls=tuple(calls), unparsed=broken, flags=flags, parser_changes=tuple(changes))


def _is_faithful(step: Step, text: str, tools: Sequence[Json]) -> bool:
    """Whether the server's calls are just those of the text, in a sound form that need not be the template's."""
    rest, listed = extract_calls(text)
    if [(call.name, call.arguments) for call in listed] == [(call.name, call.arguments) for call in step.calls]:
        return not fewest_calls_in(rest)
    form = form_of(text)
    reading = form.read(text) if form else None
    return bool(reading and not reading.broken and _with_whole_calls(step, reading, tools, restores=False) == step)


def checked_against(step: Step, text: str, sample: str | None, tools: Sequence[Json], *, restores: bool) -> Step:
    """Correct a parsed reply by `text`, which is what the model wrote after its reasoning.

    `sample` is how the chat template writes a call, if the server shows that. What the parser changed in a well-formed
    call is noted in the step, and is undone if `restores` is set.
    """
    if not (step.calls or sample):
        return step  # a call in the text may be in a form that this model was never meant to use
    form = form_of_template(sample) if sample else form_of(text)
    # A call in another form, such as the bare JSON of a forced one, may quote this form's tags in its values.
    values = " ".join(strictjson.dumps(call.arguments) if call.arguments else call.raw for call in step.calls)
    if form is None or len(form.any_opening.findall(text)) <= len(form.any_opening.findall(values)):
        has_json_arguments = bool(sample and form is None and _JSON_ARGUMENTS.search(sample))
        return (
            _in_any_form(step, text, has_json_arguments=has_json_arguments, restores=restores) if step.calls else step
        )
    reading = form.read(text)
    if reading.broken:
        is_left_alone = not step.calls or _is_faithful(step, text, tools)
        return step if is_left_alone else _with_broken_calls(step, reading, tools)
    offered = {tool["function"]["name"] for tool in tools}
    if not step.calls and not offered.issuperset(call.name for call in reading.calls):
        return step  # a parser may rightly refuse a tool that the model made up
    return _with_whole_calls(step, reading, tools, restores)
