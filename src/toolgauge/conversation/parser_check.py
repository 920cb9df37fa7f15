"""Hold the calls that a server's parser returned against the text that the model wrote.

A parser may drop a broken call or mend it, which would flatter the model. It may also lose a right call or change
a value, for which the model would be blamed.
"""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from toolgauge.conversation.call_forms import CallForm, Reading
from toolgauge.conversation.markup import fewest_calls_in
from toolgauge.core.records import Call, Json, Step
from toolgauge.core.task import ToolCall
from toolgauge.io import strictjson

BROKEN_CALL_RESTORED = "broken_call_restored"
_PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}  # as Jinja writes them, and so as models learn them
_OBJECTS_TRIED = 200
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


def _typed_value(text: str, schema: object, parsed: object) -> object:
    """Where the schema lets a text mean two things, as with an untyped `5`, the server's reading stands."""
    kind = schema.get("type") if isinstance(schema, dict) else None
    if kind == "string":
        return text
    may_be_text = not isinstance(kind, str)
    return text if may_be_text and parsed == text else _meaning(text)


def _as_written(written: ToolCall, form: CallForm, tools: Sequence[Json], parsed: Call | None) -> Call:
    """Make the call that the model wrote. `parsed` is the server's account of it, if there is one."""
    arguments = written.arguments
    if not form.has_typed_values:
        function: Json = next((tool["function"] for tool in tools if tool["function"]["name"] == written.name), {})
        schemas = function.get("parameters", {}).get("properties", {})
        servers = (parsed and parsed.arguments) or {}
        arguments = {key: _typed_value(text, schemas.get(key), servers.get(key)) for key, text in arguments.items()}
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


def _with_broken_calls(step: Step, reading: Reading, form: CallForm, tools: Sequence[Json]) -> Step:
    """Leave the broken calls in the text, where they count as attempts, as they would with no parser at all."""
    calls = []
    for written in reading.calls:
        parsed = next((call for call in step.calls if call.name == written.name), None)
        calls.append(_as_written(written, form, tools, parsed))
    flags = tuple(sorted({*step.flags, BROKEN_CALL_RESTORED}))
    return replace(step, text=reading.rest, calls=tuple(calls), unparsed=reading.broken, flags=flags)


def _with_whole_calls(step: Step, reading: Reading, form: CallForm, tools: Sequence[Json], restores: bool) -> Step:
    unmatched = list(step.calls)
    calls = []
    changes: list[str] = []
    for written in reading.calls:
        parsed = next((call for call in unmatched if call.name == written.name), None)
        calls.append(_as_written(written, form, tools, parsed))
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


def _was_mended(call: Call, text: str) -> bool:
    """Whether `text` has these arguments only as JSON that is not valid, such as with a repeated key."""
    for brace in islice(re.finditer(r"\{", text), _OBJECTS_TRIED):
        try:
            value, _ = _forgiving_json.raw_decode(text, brace.start())
        except (ValueError, RecursionError):
            continue
        if value == call.arguments:
            try:
                strictjson.load_at(text, brace.start())
            except ValueError:
                return True
    return False


def _in_any_form(step: Step, text: str) -> Step:
    """Without a reader for the form, a dropped call still shows by its opening mark, and a mended one by its JSON."""
    calls = tuple(call for call in step.calls if not _was_mended(call, text))
    quoted = sum(fewest_calls_in(strictjson.dumps(call.arguments)) for call in step.calls)
    dropped = max(fewest_calls_in(text) - quoted - len(step.calls), 0)
    broken = dropped + len(step.calls) - len(calls)
    if not broken:
        return step
    return replace(step, calls=calls, unparsed=broken, flags=tuple(sorted({*step.flags, BROKEN_CALL_RESTORED})))


def checked_against(step: Step, text: str, form: CallForm | None, tools: Sequence[Json], *, restores: bool) -> Step:
    """Correct a parsed reply by `text`, which is what the model wrote after its reasoning.

    What the parser changed in a well-formed call is noted in the step, and is undone if `restores` is set.
    """
    # A call in another form, such as the bare JSON of a forced one, may quote this form's tags in its values.
    values = " ".join(strictjson.dumps(call.arguments) if call.arguments else call.raw for call in step.calls)
    if form is None or len(form.any_opening.findall(text)) <= len(form.any_opening.findall(values)):
        return _in_any_form(step, text) if step.calls else step
    reading = form.read(text)
    if reading.broken:
        return _with_broken_calls(step, reading, form, tools) if step.calls else step
    offered = {tool["function"]["name"] for tool in tools}
    if not step.calls and not offered.issuperset(call.name for call in reading.calls):
        return step  # a parser may rightly refuse a tool that the model made up
    return _with_whole_calls(step, reading, form, tools, restores)
