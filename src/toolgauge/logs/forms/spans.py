"""Traces as requests and responses: OpenTelemetry's GenAI attributes, current and older, and OpenInference's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from toolgauge.core.messages import DOUBT, Message, from_text, joined_messages
from toolgauge.logs.containers import Placed, Skip
from toolgauge.logs.forms.dialects import FAILED, plain_messages

_MODEL_CALLS = ("chat", "generate_content", "text_completion")
_USUAL_LIMIT = 128  # of attributes on a span, past which OpenTelemetry's SDKs drop some in silence


class Span(NamedTuple):
    place: str
    trace: str
    start: str
    attributes: Message
    failed: bool
    is_cut: bool

    @property
    def kind(self) -> str | None:
        """An agent's span has messages too, but its last reply did not directly follow its first request."""
        given = self.attributes
        stated = (
            given.get("openinference.span.kind") or given.get("gen_ai.operation.name") or given.get("llm.request.type")
        )
        if stated in ("TOOL", "execute_tool") or given.get("traceloop.span.kind") == "tool":
            return "tool"
        return "model" if stated in ("LLM", *_MODEL_CALLS) or (not stated and "gen_ai.prompt.0.role" in given) else None


def _objects(value: Any, *names: str) -> list[Message]:
    listed: list[Any] = next((value[name] for name in names if isinstance(value.get(name), list)), [])
    return [each for each in listed if isinstance(each, dict)]


def _value(value: Any) -> Any:
    """OTLP wraps each value in the name of its type."""
    match value:
        case {"arrayValue": dict(inner)}:
            return list(map(_value, _objects(inner, "values")))
        case {"kvlistValue": dict(inner)}:
            return _pairs(_objects(inner, "values"))
        case {"intValue": str(digits)} if digits.removeprefix("-").isdecimal():
            return int(digits)
    return next(iter(value.values()), None) if isinstance(value, dict) else value


def _pairs(listed: list[Message]) -> Message:
    return {str(each.get("key")): _value(each.get("value")) for each in listed}


def _span(span: Message, place: str) -> Span:
    given, context, status = (from_text(span.get(name)) for name in ("attributes", "context", "status"))
    attributes = given if isinstance(given, dict) else _pairs(_objects(span, "attributes"))
    trace = context.get("trace_id") if isinstance(context, dict) else span.get("traceId", span.get("trace_id"))
    code = str(status.get("code", status.get("status_code")) if isinstance(status, dict) else status).upper()
    return Span(
        place,
        str(trace),
        str(span.get("startTimeUnixNano") or span.get("start_time") or "").zfill(20),
        attributes,
        failed=code == "2" or code.endswith("ERROR") or "error.type" in attributes,
        is_cut=bool(span.get("droppedAttributesCount")) or len(attributes) == _USUAL_LIMIT,
    )


def spans_in(record: Any, place: str) -> list[Span] | None:
    """None if the record is neither a span nor an OTLP document."""
    if not isinstance(record := from_text(record), dict):
        return None
    if resources := _objects(record, "resourceSpans", "resource_spans", "batches"):
        scopes = (s for r in resources for s in _objects(r, "scopeSpans", "scope_spans", "instrumentationLibrarySpans"))
        listed = (span for scope in scopes for span in _objects(scope, "spans"))
        return [_span(span, f"{place}, span {number}") for number, span in enumerate(listed, 1)]
    is_span = "attributes" in record and "name" in record and record.keys() & {"context", "traceId", "trace_id"}
    return [_span(record, place)] if is_span else None


def _listed(attributes: Message, prefix: str, first: tuple[int, ...] | None = (0,)) -> list[Message]:
    """The members of a list that was flattened into `prefix.N.name`. It must begin at one of `first`, and be whole."""
    found: dict[int, Message] = defaultdict(dict)
    for key, value in attributes.items():
        number, _, name = key[len(prefix) + 1 :].partition(".")
        if key.startswith(f"{prefix}.") and number.isdecimal():
            found[int(number)][name.removeprefix("message.")] = value
    if found and first and (min(found) not in first or max(found) - min(found) >= len(found)):
        raise ValueError(f"the span lacks some of {prefix}")
    return [found[number] for number in sorted(found)]


def _message(flat: Message) -> Message:
    calls = [
        {name.rpartition(".")[2]: value for name, value in call.items()} for call in _listed(flat, "tool_calls", None)
    ]
    if legacy := flat.get("function_call_name") or flat.get("function_call.name"):
        calls.append(
            {
                "name": legacy,
                "arguments": flat.get("function_call_arguments_json") or flat.get("function_call.arguments"),
            }
        )
    parts = [
        {name.rpartition(".")[2]: value for name, value in each.items()} for each in _listed(flat, "contents", None)
    ]
    parts = [each for each in parts if each.get("type") != "tool_use" or not calls]
    content = parts or flat.get("content")
    if isinstance(content, str) and content.startswith('[{"type"') and isinstance(blocks := from_text(content), list):
        content = blocks  # the older attributes keep a list of parts as JSON
    kept = {name: flat.get(name) for name in ("role", "tool_call_id", "finish_reason", "refusal")}
    return kept | {"content": content, "tool_calls": calls}


def _document(attributes: Message, name: str) -> Any:
    value = from_text(attributes.get(name))
    if isinstance(value, str) and name != "gen_ai.system_instructions":
        raise ValueError(f"{name} is not whole JSON, as a limit on the length of attributes would leave it")
    return value


def _exchange(span: Span) -> Message:
    given = span.attributes
    if span.is_cut:
        raise ValueError("the span has lost attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
    settings = _document(given, "llm.invocation_parameters")
    request = dict(settings) if isinstance(settings, dict) else {}
    # OpenInference keeps place 0 for the instructions of the Responses API, also where there are none.
    flat = _listed(given, "llm.input_messages", (0, 1)) or _listed(given, "gen_ai.prompt")
    messages = _document(given, "gen_ai.input.messages") or list(map(_message, flat))
    flat = _listed(given, "llm.output_messages") or _listed(given, "gen_ai.completion")
    reply = _document(given, "gen_ai.output.messages") or list(map(_message, flat))
    if not (messages and isinstance(messages, list) and isinstance(reply, list)):
        raise ValueError("the span has no messages; turn on the capture of content in the tracer")
    if not (reply or span.failed):
        raise ValueError("the span has no reply")
    if isinstance(system := _document(given, "gen_ai.system_instructions"), list):
        messages = [{"role": "system", "parts": system}, *messages]
    elif system:
        request["system"] = system
    if system or any(isinstance(each, dict) and each.get("role") == "system" for each in messages[:1]):
        request.pop("instructions", None)  # OpenInference has them among the settings too
    tools = (
        _document(given, "gen_ai.tool.definitions")
        or [each.get("tool.json_schema") for each in _listed(given, "llm.tools")]
        or _listed(given, "llm.request.functions")
        or request.get("tools")
    )
    match _document(given, "model_request_parameters"):  # pydantic-ai's, which shows a call that is forced
        case {"allow_text_output": False}:
            request["tool_choice"] = "required"
    endings = from_text(given.get("gen_ai.response.finish_reasons")) or [given.get("llm.finish_reason")]
    ending = endings[0] if isinstance(endings, list) else endings
    has_choices = (isinstance(endings, list) and len(endings) > 1) or "llm.output_messages.0.message.role" not in given
    reply = [each for each in reply if isinstance(each, dict)][: 1 if has_choices or request.get("n", 1) != 1 else None]
    if reply:
        reply[-1] = reply[-1] | {"finish_reason": reply[-1].get("finish_reason") or ending}
    return {
        "request": request | {"messages": messages, "tools": tools},
        "response": [each | {"role": each.get("role") or "assistant"} for each in reply],
        "status": "failed" if span.failed else None,
    }


def _blame(tool: Span, earlier: list[Placed]) -> None:
    """Mark the latest reply that made this call, since the next request may not show that it failed."""
    names = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    name = next((tool.attributes[each] for each in names if each in tool.attributes), None)
    for _, exchange in reversed(earlier):
        with suppress(ValueError):
            replies = joined_messages(plain_messages(exchange["response"]))
            if any(name in (None, c["function"]["name"]) for each in replies for c in each.get("tool_calls", ())):
                exchange["response"][-1][DOUBT] = FAILED
                return


def exchanges_of(spans: Iterable[Span], skip: Skip) -> Iterator[tuple[str, list[Placed]]]:
    """Each trace, with its calls to a model in the order in which they began."""
    traces: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        traces[span.trace].append(span)
    for trace, own in traces.items():
        exchanges: list[Placed] = []
        for span in sorted(own, key=lambda each: each.start):
            try:
                if span.kind == "model":
                    exchanges.append((span.place, _exchange(span)))
                elif span.failed:
                    _blame(span, exchanges)
            except ValueError as error:
                skip("the span cannot be read", span.place, str(error))
        yield trace, exchanges
