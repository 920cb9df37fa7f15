"""Traces as requests and responses: OpenTelemetry's GenAI attributes, current and older, and OpenInference's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from toolgauge.core.catalog import Tools
from toolgauge.core.messages import DOUBT, Message, from_text, joined_messages
from toolgauge.io.console import excerpt
from toolgauge.logs.containers import Placed, Skip
from toolgauge.logs.forms.dialects import FAILED, plain_messages

_MODEL_CALLS = ("chat", "generate_content", "text_completion")
_USUAL_LIMIT = 128  # of attributes on a span, past which OpenTelemetry's SDKs drop some in silence

# Tracers that keep a call's messages in an attribute of their own, each by that attribute.
_UNREAD_FORMS = {
    "gcp.vertex.agent.llm_request": "Google ADK's",
    "ai.prompt.messages": "the Vercel AI SDK's",
    "langfuse.observation.input": "Langfuse's",
    "mlflow.spanInputs": "MLflow's",
    "request_data": "Logfire's",
}
_COUNTS_OF_TOOLS = (".tools.declared", ".tools.count", ".tool_count")
_REQUEST_PREFIX = "gen_ai.request."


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

    @property
    def unread_form(self) -> str | None:
        """Whose attributes hold its messages, if they are not read."""
        return next((owner for name, owner in _UNREAD_FORMS.items() if from_text(self.attributes.get(name))), None)


def _in_an_unread_form(spans: Iterable[Span]) -> str | None:
    owner = next((span.unread_form for span in spans if span.unread_form), None)
    return owner and f"its messages are in {owner} own attributes, which are not read"


def why_no_model_call(spans: Iterable[Span]) -> str:
    return _in_an_unread_form(spans) or "no span is a call to a model, in GenAI's or OpenInference's attributes"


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


def _settings(attributes: Message) -> Message:
    """The fields of the request, as far as the span shows them."""
    settings = {
        name.removeprefix(_REQUEST_PREFIX): value
        for name, value in attributes.items()
        if name.startswith(_REQUEST_PREFIX)
    }
    if isinstance(invocation := _document(attributes, "llm.invocation_parameters"), dict):
        settings |= invocation
    if previous := settings.pop("previous_response.id", None):
        settings["previous_response_id"] = previous
    if attributes.get("gen_ai.output.type", "text") != "text":
        settings["response_format"] = attributes["gen_ai.output.type"]
    match _document(attributes, "model_request_parameters"):  # pydantic-ai's, which shows a call that is forced
        case {"allow_text_output": False}:
            settings["tool_choice"] = "required"
    return settings


def _name_if_it_has_no_schema(tool: Any) -> str | None:
    tool = from_text(tool)
    body = tool.get("function", tool) if isinstance(tool, dict) else {"name": tool}
    if not isinstance(body, dict) or body.keys() & {"parameters", "input_schema", "inputSchema"}:
        return None
    return str(body.get("name"))


def _tools(attributes: Message, settings: Message, catalog: Tools) -> Any:
    """The tools that the request offered. A span may have only their names, or only the first few of them."""
    tools = (
        _document(attributes, "gen_ai.tool.definitions")
        or [tool.get("tool.json_schema") for tool in _listed(attributes, "llm.tools")]
        or _listed(attributes, "llm.request.functions")
        or settings.get("tools")
    )
    if not (tools and isinstance(tools, list)):
        return tools
    counts = (str(value) for name, value in attributes.items() if name.endswith(_COUNTS_OF_TOOLS))
    offered = max((int(count) for count in counts if count.isdecimal()), default=0)
    if offered > len(tools):
        if len(catalog) != offered:
            raise ValueError(f"the span has only {len(tools)} of the {offered} tools; give all of them with --tools")
        return list(catalog)
    names = list(map(_name_if_it_has_no_schema, tools))
    if None in names:
        return tools
    by_name = {tool["function"]["name"]: tool for tool in catalog}
    if missing := [str(name) for name in names if name not in by_name]:
        raise ValueError(f"the span has no schema for the tool {excerpt(missing[0])}; give the schemas with --tools")
    return [by_name[name] for name in names]


def _messages(attributes: Message, request: Message, trace: list[Span]) -> list[Any]:
    """This moves a system prompt that is plain text into `request`."""
    # OpenInference keeps place 0 for the instructions of the Responses API, also where there are none.
    flat = _listed(attributes, "llm.input_messages", (0, 1)) or _listed(attributes, "gen_ai.prompt")
    messages = _document(attributes, "gen_ai.input.messages") or list(map(_message, flat))
    if not (messages and isinstance(messages, list)):
        not_captured = "the span has no messages; turn on the capture of content in the tracer"
        raise ValueError(_in_an_unread_form(trace) or not_captured)
    system = _document(attributes, "gen_ai.system_instructions")
    if isinstance(system, list):
        messages = [{"role": "system", "parts": system}, *messages]
    elif system:
        request["system"] = system
    if system or (isinstance(messages[0], dict) and messages[0].get("role") == "system"):
        request.pop("instructions", None)  # OpenInference has them among the settings too
    return list(messages)


def _reply(span: Span, request: Message) -> list[Message]:
    attributes = span.attributes
    flat = _listed(attributes, "llm.output_messages") or _listed(attributes, "gen_ai.completion")
    written = _document(attributes, "gen_ai.output.messages") or list(map(_message, flat))
    if not isinstance(written, list) or not (written or span.failed):
        raise ValueError("the span has no reply")
    reply = [item for item in written if isinstance(item, dict)]
    endings = from_text(attributes.get("gen_ai.response.finish_reasons")) or [attributes.get("llm.finish_reason")]
    endings = endings if isinstance(endings, list) else [endings]
    # OpenInference lists the items of one reply. The others list choices, of which the app took the first.
    lists_choices = len(endings) > 1 or "llm.output_messages.0.message.role" not in attributes
    if lists_choices or request.get("n", 1) != 1:
        reply = reply[:1]
    if reply:
        reply[-1] = reply[-1] | {"finish_reason": reply[-1].get("finish_reason") or endings[0]}
    return [item | {"role": item.get("role") or "assistant"} for item in reply]


def _exchange(span: Span, trace: list[Span], catalog: Tools) -> Message:
    if span.is_cut:
        raise ValueError("the span has lost attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
    request = _settings(span.attributes)
    request["messages"] = _messages(span.attributes, request, trace)
    request["tools"] = _tools(span.attributes, request, catalog)
    return {"request": request, "response": _reply(span, request), "status": "failed" if span.failed else None}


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


def exchanges_of(spans: Iterable[Span], catalog: Tools, skip: Skip) -> Iterator[tuple[str, list[Placed]]]:
    """Each trace, with its calls to a model in the order in which they began."""
    traces: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        traces[span.trace].append(span)
    for trace, own in traces.items():
        exchanges: list[Placed] = []
        for span in sorted(own, key=lambda each: each.start):
            try:
                if span.kind == "model":
                    exchanges.append((span.place, _exchange(span, own, catalog)))
                elif span.kind == "tool" and span.failed:
                    _blame(span, exchanges)
            except ValueError as error:
                skip("the span cannot be read", span.place, str(error))
        yield trace, exchanges
