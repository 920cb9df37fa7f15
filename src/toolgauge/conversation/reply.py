"""Read a server's reply, whatever its dialect, without repairing what the model wrote."""

import json
import re
from itertools import zip_longest
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolgauge.conversation.faults import Fault, read_fault
from toolgauge.conversation.markup import count_call_marks, extract_calls, split_reasoning
from toolgauge.core.records import Call, Json, Step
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
FROM_TEXT = "calls_read_from_text"
_TOKEN_LIMIT_REASONS = ("length", "max_tokens", "max_output_tokens", "model_length", "repetition")
_FILTERED = ("content_filter", "safety", "recitation", "prohibited_content", "blocklist", "sensitive")
_LIMIT_AS_AN_ERROR = b"max_tokens or model output limit was reached"  # OpenAI's, in place of a cut reply
_BROKEN_CALL = ("malformed_function_call", "unexpected_tool_call")


class Reply(Struct, frozen=True):
    step: Step
    cut_off: bool = False
    cached_tokens: int | None = None  # kept out of the step, since it depends on what else was asked
    written: str | None = None  # what the model wrote after its reasoning, if the server lets us see that


def decode_body(payload: bytes) -> Any:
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


def call_entries(message: Json) -> list[Json]:
    listed = message.get("tool_calls") or message.get("function_call") or []
    return [entry if isinstance(entry, dict) else {} for entry in (listed if isinstance(listed, list) else [listed])]


def _function_of(entry: Json) -> Json:
    function = entry.get("function", entry)
    return function if isinstance(function, dict) else {}


def _arguments_as_written(payload: bytes) -> list[str]:
    """Decoding the body has dropped repeated keys and NaN. Each call is read again alone, so none fails another."""
    body = json.loads(payload.decode(errors="replace"), strict=False, object_pairs_hook=_AsWritten)
    entries = call_entries(body["choices"][0]["message"])
    return [strictjson.dumps(_function_of(entry).get("arguments")) for entry in entries]


def _read_call(function: Json, written: str | None, flags: set[str]) -> Call:
    name = function["name"] if isinstance(function.get("name"), str) else ""
    given = function.get("arguments")
    raw = given if isinstance(given, str) else "" if given is None else strictjson.dumps(given)
    try:
        if isinstance(given, dict):
            flags.add("arguments_object")
            strictjson.loads(written or raw)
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
    entries = call_entries(message)
    ids = {str(entry.pop("id", None) or "") for entry in entries}
    if "" in ids or len(ids) < len(entries):
        flags.add("call_ids_unusable")
    functions = list(map(_function_of, entries))
    has_objects = any(isinstance(function.get("arguments"), dict) for function in functions)
    written = _arguments_as_written(payload) if payload and has_objects else []
    return tuple(_read_call(function, text, flags) for function, text in zip_longest(functions, written))


def _join_parts(content: Any) -> str:
    if not isinstance(content, list):
        return content if isinstance(content, str) else "" if content is None else strictjson.dumps(content)
    texts = []
    for part in content:
        if not isinstance(part, dict):
            texts.append(_join_parts(part))
        elif part.get("type") in REASONING_FIELDS:
            texts.append(f"<think>{_join_parts(part.get(part['type']) or part.get('text'))}</think>")
        else:
            texts.append(_join_parts(part.get("text")))
    return "".join(texts)


def _count(usage: Any, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count < 2**40 else 0


def read_message(message: Json, payload: bytes | None = None, finish_reason: Any = None, usage: Any = None) -> Step:
    """Read an assistant message. The ids of its calls are removed from it."""
    flags: set[str] = set()
    calls = _read_calls(message, payload, flags)
    text, inline = split_reasoning(_join_parts(message.get("content")))
    field = next((message[name] for name in REASONING_FIELDS if message.get(name)), "")
    reasoning = "\n".join(filter(None, [_join_parts(field), inline]))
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
        prompt_tokens=_count(usage, "prompt_tokens"),
        completion_tokens=_count(usage, "completion_tokens"),
    )


def _after_reasoning(generated: str, reasoning: str) -> str | None:
    """None if the reasoning cannot be found in it. A call that the model only thought about must not count."""
    if not reasoning:
        return re.sub(r"\A\s*<think>\s*</think>", "", generated)
    _, found, after = generated.partition(reasoning)
    return re.sub(r"\A\s*</[\w:]+>", "", after) if found else None


def _restore_text(step: Step, generated: str) -> Step:
    """Put back a call that the server's parser removed. Any other difference is special tokens or spacing."""
    if count_call_marks(generated) <= count_call_marks(step.reasoning + step.text):
        return step
    _, found, after = generated.partition(step.reasoning) if step.reasoning else ("", "", "")
    flags = {*step.flags, "text_restored"} - {"stranded_in_reasoning"}
    return replace(step, text=split_reasoning(after if found else generated)[0], flags=tuple(sorted(flags)))


def with_calls_from_text(reply: Reply) -> Reply:
    """For a server that has no parser. A broken call stays in the text, as it would with one."""
    step, (rest, written) = reply.step, extract_calls(reply.step.text)
    if step.calls or not written:
        return reply
    calls = tuple(Call(each.name, strictjson.dumps(each.arguments), each.arguments) for each in written)
    return replace(reply, step=replace(step, text=rest, calls=calls, flags=tuple(sorted({*step.flags, FROM_TEXT}))))


def _cached_tokens(body: Json) -> int | None:
    match body:
        case {"usage": {"prompt_tokens_details": {"cached_tokens": int()} as details}}:
            return _count(details, "cached_tokens")
        case {"timings": {"cache_n": int()} as timings}:  # an older llama-server
            return _count(timings, "cache_n")
    return None


def read_reply(status: int, payload: bytes, max_tokens: int, context: int | None = None) -> Reply | Fault:
    body = decode_body(payload)
    match body:
        case {"choices": [dict() as choice, *_]} if status == 200 and not body.get("error"):
            reason = choice.get("finish_reason")
        case _ if status == 400 and _LIMIT_AS_AN_ERROR in payload:
            return Reply(Step({}, finish_reason="length"), cut_off=True)
        case _:
            return read_fault(status, body, payload.decode(errors="replace"))
    if choice.get("error"):
        return read_fault(status, {"error": choice["error"]}, "")
    if isinstance(reason, str):
        reason = reason.lower().rpartition(": ")[2]  # Gemini says "function_call_filter: MALFORMED_FUNCTION_CALL"
    if reason in _FILTERED:
        return Fault("filtered", "the server's content filter withheld the reply")
    if reason in _BROKEN_CALL:
        return Fault("unparsable", f"the server could not parse the reply (finish_reason: {reason})")
    if reason and reason not in (*ENDED, *_TOKEN_LIMIT_REASONS):
        shown = excerpt(str(reason), 40)
        return Fault("server_error", f"the server did not finish the reply (finish_reason: {shown})", retry=True)
    if not isinstance(message := choice.get("message"), dict):
        return read_fault(status, body, payload.decode(errors="replace"))
    if payload.count(b"[") + payload.count(b"{") > strictjson.MAX_DEPTH and strictjson.too_deep(message):
        return Fault("unparsable", "the reply is nested too deeply to store")
    step = read_message(message, payload, reason, body.get("usage"))
    written = None
    if isinstance(generated := choice.get(GENERATED_TEXT), str):
        written = _after_reasoning(generated, step.reasoning)
        step = step if step.calls else _restore_text(step, generated)
    # Some parsers close a call that the limit cut short, and then report it as whole.
    at_limit = step.completion_tokens >= max_tokens or reason in _TOKEN_LIMIT_REASONS
    full = context is not None and step.prompt_tokens + step.completion_tokens >= context
    return Reply(step, at_limit or full, _cached_tokens(body), written)
