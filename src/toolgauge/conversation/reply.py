"""Read a server's reply, whatever its dialect, without repairing what the model wrote."""

import json
import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolgauge.conversation.faults import Fault, read_fault
from toolgauge.conversation.markup import count_call_marks, extract_calls, split_reasoning
from toolgauge.core.records import Call, Json, Step
from toolgauge.core.task import ToolCall
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt

# The finish reasons of a whole reply. Any other is taken for a fault, since half a reply must not pass for a whole one.
ENDED = (
    "stop",
    "tool_calls",
    "tool_call",
    "tool_use",
    "function_call",
    "eos",
    "eos_token",
    "end_turn",
    "stop_sequence",
    "complete",
    "completed",
)
REASONING_FIELDS = ("reasoning", "reasoning_content", "thinking")
GENERATED_TEXT = "generated_text"  # our own addition to a choice: its text before the server parsed it
FROM_TEXT = "calls_read_from_text"  # the flag of a reply whose calls we read, in place of a parser of the server
_TOKEN_LIMIT_REASONS = ("length", "max_tokens", "max_output_tokens", "model_length", "repetition")
_FILTERED = ("content_filter", "safety", "recitation", "prohibited_content", "blocklist", "sensitive")
_LIMIT_AS_AN_ERROR = b"max_tokens or model output limit was reached"  # OpenAI's, in place of a cut reply
_BROKEN_CALL = ("malformed_function_call", "unexpected_tool_call")


class Reply(Struct, frozen=True):
    """A message from the model, with what the server says about it."""

    step: Step
    cut_off: bool = False  # by the token limit or the end of the context
    cached_tokens: int | None = None  # kept out of the step, since it depends on what else was asked
    written: str | None = None  # what the model wrote after its reasoning, if the server lets us see that


def decode_body(payload: bytes) -> Any:
    """Decode the body of a response as JSON, even if it is not valid UTF-8. Return None if it is not JSON."""
    try:
        return msgspec.json.decode(payload)
    except (ValueError, RecursionError):
        pass
    # A token limit can cut a character in half. That is the model's reply all the same.
    try:
        text = strictjson.dumps(json.loads(payload.decode(errors="replace"), strict=False))
        return json.loads(re.sub("[\ud800-\udfff]", "\ufffd", text), parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None


class _AsWritten(dict[str, Any]):
    """A JSON object that is written out again with any key that it repeats."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def parsed_call(name: str, arguments: Json) -> Call:
    """Make the record of a call whose arguments are already parsed."""
    return Call(name, strictjson.dumps(arguments), arguments)


def are_same_calls(written: Iterable[ToolCall], parsed: Iterable[Call]) -> bool:
    """Whether both have the same names and arguments, in the same order."""
    return [(call.name, call.arguments) for call in written] == [(call.name, call.arguments) for call in parsed]


def flags_with(step: Step, flag: str) -> tuple[str, ...]:
    """Return the reply's flags and one more, sorted as they are stored."""
    return tuple(sorted({*step.flags, flag}))


def reasoning_field(message: Json) -> str | None:
    """Return the name of the field that holds a message's reasoning, or None if it has no reasoning."""
    for name in REASONING_FIELDS:
        if message.get(name):
            return name
    return None


def call_entries(message: Json) -> list[Json]:
    """Return the JSON object of each call in a message. A call that is not an object becomes an empty one."""
    entries = message.get("tool_calls") or message.get("function_call") or []
    if not isinstance(entries, list):
        entries = [entries]
    return [entry if isinstance(entry, dict) else {} for entry in entries]


def _function_of(entry: Json) -> Json:
    """Return the object that holds a call's name and arguments, which some servers do not nest."""
    function = entry.get("function", entry)
    return function if isinstance(function, dict) else {}


def _as_text(value: Any) -> str:
    """Return a text as it is, null as an empty text, and any other value as JSON."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    return strictjson.dumps(value)


def _arguments_as_written(payload: bytes) -> list[str]:
    """Return each call's arguments as JSON text, with the repeated keys and NaN that decoding the body has dropped.

    Each text is then checked alone, so that one broken call does not fail another.
    """
    body = json.loads(payload.decode(errors="replace"), strict=False, object_pairs_hook=_AsWritten)
    entries = call_entries(body["choices"][0]["message"])
    return [strictjson.dumps(_function_of(entry).get("arguments")) for entry in entries]


def _read_call(function: Json, written: str | None, flags: set[str]) -> Call:
    """Read one call, which gets an error unless its arguments are a JSON object. Quirks are added to `flags`."""
    name = function["name"] if isinstance(function.get("name"), str) else ""
    given = function.get("arguments")
    raw = _as_text(given)
    try:
        if isinstance(given, dict):
            flags.add("arguments_object")
            strictjson.loads(written or raw)  # raises for a repeated key or a NaN
        arguments = strictjson.loads(raw) if raw.strip() else {}
        if isinstance(arguments, str):
            arguments = strictjson.loads(arguments)
            flags.add("arguments_double_encoded")
    except ValueError as error:
        return Call(name, raw, error=f"the arguments are not valid JSON: {error}")
    if not isinstance(arguments, dict):
        return Call(name, raw, error="the arguments are not a JSON object")
    return Call(name, raw, arguments)


def _read_calls(message: Json, payload: bytes | None, flags: set[str]) -> tuple[Call, ...]:
    """Read a message's calls, and remove their ids from it. Quirks are added to `flags`."""
    entries = call_entries(message)
    ids = {str(entry.pop("id", None) or "") for entry in entries}
    if "" in ids or len(ids) < len(entries):
        flags.add("call_ids_unusable")
    functions = [_function_of(entry) for entry in entries]
    has_objects = any(isinstance(function.get("arguments"), dict) for function in functions)
    written = _arguments_as_written(payload) if payload and has_objects else []
    return tuple(_read_call(function, text, flags) for function, text in zip_longest(functions, written))


def _join_parts(content: Any) -> str:
    """Return a message's content as one text. Any parts that hold reasoning are put between `<think>` tags."""
    if not isinstance(content, list):
        return _as_text(content)
    texts = []
    for part in content:
        if not isinstance(part, dict):
            texts.append(_join_parts(part))
        elif part.get("type") in REASONING_FIELDS:
            thought = _join_parts(part.get(part["type"]) or part.get("text"))
            texts.append(f"<think>{thought}</think>")
        else:
            texts.append(_join_parts(part.get("text")))
    return "".join(texts)


def _token_count(usage: Any, name: str) -> int:
    """Return a count from the server's usage report, or 0 if it is missing or absurd."""
    count = usage.get(name) if isinstance(usage, dict) else None
    if type(count) is int and 0 <= count < 2**40:
        return count
    return 0


def read_message(message: Json, payload: bytes | None = None, finish_reason: Any = None, usage: Any = None) -> Step:
    """Read an assistant message. The ids of its calls are removed from it."""
    flags: set[str] = set()
    calls = _read_calls(message, payload, flags)
    text, inline_reasoning = split_reasoning(_join_parts(message.get("content")))
    field = reasoning_field(message)
    separate_reasoning = _join_parts(message[field]) if field else ""
    reasoning = "\n".join(filter(None, [separate_reasoning, inline_reasoning]))
    if reasoning and not calls and not text.strip():
        flags.add("stranded_in_reasoning")
    if finish_reason == "tool_calls" and not calls:
        flags.add("calls_dropped")
    return Step(
        message=message,
        text=text,
        reasoning=reasoning,
        calls=calls,
        finish_reason=finish_reason if isinstance(finish_reason, str) else None,
        flags=tuple(sorted(flags)),
        prompt_tokens=_token_count(usage, "prompt_tokens"),
        completion_tokens=_token_count(usage, "completion_tokens"),
    )


def _after_reasoning(generated: str, reasoning: str) -> str | None:
    """Return what the model wrote after its reasoning, or None if the reasoning cannot be found in `generated`.

    A call that the model only thought about must not count.
    """
    if not reasoning:
        return re.sub(r"\A\s*<think>\s*</think>", "", generated)
    if reasoning not in generated:
        return None
    _, _, after = generated.partition(reasoning)
    return re.sub(r"\A\s*</[\w:]+>", "", after)


def _restore_text(step: Step, generated: str) -> Step:
    """Put back a call that the server's parser removed. Any other difference is special tokens or spacing."""
    if count_call_marks(generated) <= count_call_marks(step.reasoning + step.text):
        return step
    if step.reasoning and step.reasoning in generated:
        _, _, generated = generated.partition(step.reasoning)
    text, _ = split_reasoning(generated)
    flags = {*step.flags, "text_restored"} - {"stranded_in_reasoning"}
    return replace(step, text=text, flags=tuple(sorted(flags)))


def with_calls_from_text(reply: Reply) -> Reply:
    """Read the calls from a reply's text, for a server that has no parser.

    A broken call stays in the text, as it would with a parser.
    """
    rest, written = extract_calls(reply.step.text)
    if reply.step.calls or not written:
        return reply
    calls = tuple(parsed_call(call.name, call.arguments) for call in written)
    step = replace(reply.step, text=rest, calls=calls, flags=flags_with(reply.step, FROM_TEXT))
    return replace(reply, step=step)


def _cached_tokens(body: Json) -> int | None:
    """Return how many tokens of the prompt came from the server's cache, or None if it does not say."""
    match body:
        case {"usage": {"prompt_tokens_details": {"cached_tokens": int()} as details}}:
            return _token_count(details, "cached_tokens")
        case {"timings": {"cache_n": int()} as timings}:  # an older llama-server
            return _token_count(timings, "cache_n")
    return None


def _finish_reason(choice: Json) -> Any:
    """Return why the reply ended, in lower case and without any prefix."""
    reason = choice.get("finish_reason")
    if isinstance(reason, str):
        _, _, reason = reason.lower().rpartition(": ")  # Gemini says "function_call_filter: MALFORMED_FUNCTION_CALL"
    return reason


def _fault_of_finish_reason(reason: Any) -> Fault | None:
    """Return the fault that a finish reason stands for, or None if the reply ended or reached the token limit."""
    if reason in _FILTERED:
        return Fault("filtered", "the server's content filter withheld the reply")
    if reason in _BROKEN_CALL:
        return Fault("unparsable", f"the server could not parse the reply (finish_reason: {reason})")
    if reason and reason not in ENDED and reason not in _TOKEN_LIMIT_REASONS:
        shown = excerpt(str(reason), 40)
        return Fault("server_error", f"the server did not finish the reply (finish_reason: {shown})", retry=True)
    return None


def _is_too_deep(message: Json, payload: bytes) -> bool:
    """Whether the message is nested too deeply to store. Counting brackets first spares most replies the walk."""
    brackets = payload.count(b"[") + payload.count(b"{")
    return brackets > strictjson.MAX_DEPTH and strictjson.too_deep(message)


def read_reply(status: int, payload: bytes, max_tokens: int, context: int | None = None) -> Reply | Fault:
    """Read the response to a chat request as a reply, or as the fault that it reports.

    A reply that reaches `max_tokens`, or fills a `context` of that many tokens, counts as cut off.
    """
    body = decode_body(payload)
    match body:
        case {"choices": [dict() as choice, *_]} if status == 200 and not body.get("error"):
            reason = _finish_reason(choice)
        case _ if status == 400 and _LIMIT_AS_AN_ERROR in payload:
            return Reply(Step({}, finish_reason="length"), cut_off=True)
        case _:
            return read_fault(status, body, payload.decode(errors="replace"))

    if choice.get("error"):
        return read_fault(status, {"error": choice["error"]}, "")
    if fault := _fault_of_finish_reason(reason):
        return fault
    message = choice.get("message")
    if not isinstance(message, dict):
        return read_fault(status, body, payload.decode(errors="replace"))
    if _is_too_deep(message, payload):
        return Fault("unparsable", "the reply is nested too deeply to store")

    step = read_message(message, payload, reason, body.get("usage"))
    written = None
    generated = choice.get(GENERATED_TEXT)
    if isinstance(generated, str):
        written = _after_reasoning(generated, step.reasoning)
        if not step.calls:
            step = _restore_text(step, generated)
    # The tokens are counted too, since some parsers close a call that the limit cut short, and report it as whole.
    is_at_limit = step.completion_tokens >= max_tokens or reason in _TOKEN_LIMIT_REASONS
    fills_context = context is not None and step.prompt_tokens + step.completion_tokens >= context
    return Reply(step, is_at_limit or fills_context, _cached_tokens(body), written)
