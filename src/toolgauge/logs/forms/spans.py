"""Find the spans in a trace's record, and tell which are calls to a model or to a tool."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from toolgauge.core.messages import Message, from_text

_MODEL_OPERATIONS = ("LLM", "chat", "generate_content", "text_completion")
_TOOL_OPERATIONS = ("TOOL", "execute_tool")
# Past this many attributes on a span, OpenTelemetry's SDKs drop some in silence.
_DEFAULT_ATTRIBUTE_LIMIT = 128
_OTLP_ERROR_CODE = "2"
# Tracers that keep a call's messages in an attribute of their own, each by that attribute.
_UNSUPPORTED_TRACERS = {
    "gcp.vertex.agent.llm_request": "Google ADK's",
    "ai.prompt.messages": "the Vercel AI SDK's",
    "langfuse.observation.input": "Langfuse's",
    "mlflow.spanInputs": "MLflow's",
    "request_data": "Logfire's",
}


class Span(NamedTuple):
    """One span of a trace."""

    place: str
    trace_id: str
    start: str  # Its start time, as text that sorts in order.
    attributes: Message
    failed: bool
    has_lost_attributes: bool

    @property
    def kind(self) -> Literal["model", "tool"] | None:
        """Whether the span is a call to a model, a call to a tool, or neither.

        An agent's span is neither. It has messages too, but its last reply did not directly follow its first request.
        """
        attributes = self.attributes
        operation = (
            attributes.get("openinference.span.kind")
            or attributes.get("gen_ai.operation.name")
            or attributes.get("llm.request.type")
        )
        if operation in _TOOL_OPERATIONS or attributes.get("traceloop.span.kind") == "tool":
            return "tool"
        if operation in _MODEL_OPERATIONS:
            return "model"
        if not operation and "gen_ai.prompt.0.role" in attributes:
            return "model"
        return None

    @property
    def unsupported_tracer(self) -> str | None:
        """The tracer whose own attribute holds the span's messages, such as "MLflow's", or None."""
        for attribute, tracer in _UNSUPPORTED_TRACERS.items():
            if from_text(self.attributes.get(attribute)):
                return tracer
        return None


def unsupported_tracer_problem(spans: Iterable[Span]) -> str | None:
    """Say that the messages are in an unsupported tracer's attributes, if any span's are."""
    for span in spans:
        if tracer := span.unsupported_tracer:
            return f"its messages are in {tracer} own attributes, which are not read"
    return None


def why_no_model_call(spans: Iterable[Span]) -> str:
    """Explain why these spans hold no call to a model that can be read."""
    return unsupported_tracer_problem(spans) or "no span is a call to a model, in GenAI's or OpenInference's attributes"


def _objects_under(parent: Message, *names: str) -> list[Message]:
    """Return the objects in the first of these members that is a list."""
    for name in names:
        if isinstance(parent.get(name), list):
            return [item for item in parent[name] if isinstance(item, dict)]
    return []


def _otlp_value(value: Any) -> Any:
    """Unwrap a value, which OTLP wraps in the name of its type, as in {"stringValue": "hello"}."""
    match value:
        case {"arrayValue": dict(array)}:
            return [_otlp_value(item) for item in _objects_under(array, "values")]
        case {"kvlistValue": dict(pairs)}:
            return _otlp_dict(_objects_under(pairs, "values"))
        case {"intValue": str(digits)} if digits.removeprefix("-").isdecimal():
            return int(digits)
        case dict():
            return next(iter(value.values()), None)
    return value


def _otlp_dict(pairs: list[Message]) -> Message:
    """Turn OTLP's list of keys and values into a dict."""
    return {str(pair.get("key")): _otlp_value(pair.get("value")) for pair in pairs}


def _trace_id(span: Message) -> str:
    context = from_text(span.get("context"))
    if isinstance(context, dict):
        return str(context.get("trace_id"))
    return str(span.get("traceId", span.get("trace_id")))


def _has_error_status(span: Message) -> bool:
    status = from_text(span.get("status"))
    if isinstance(status, dict):
        status = status.get("code", status.get("status_code"))
    code = str(status).upper()
    return code == _OTLP_ERROR_CODE or code.endswith("ERROR")


def _read_span(span: Message, place: str) -> Span:
    """Read a span as OTLP has it, or as an SDK prints it."""
    attributes = from_text(span.get("attributes"))
    if not isinstance(attributes, dict):
        attributes = _otlp_dict(_objects_under(span, "attributes"))
    start = span.get("startTimeUnixNano") or span.get("start_time") or ""
    return Span(
        place=place,
        trace_id=_trace_id(span),
        start=str(start).zfill(20),
        attributes=attributes,
        failed=_has_error_status(span) or "error.type" in attributes,
        has_lost_attributes=bool(span.get("droppedAttributesCount")) or len(attributes) == _DEFAULT_ATTRIBUTE_LIMIT,
    )


def _otlp_spans(resources: list[Message]) -> Iterator[Message]:
    for resource in resources:
        for scope in _objects_under(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans"):
            yield from _objects_under(scope, "spans")


def spans_in(record: Any, place: str) -> list[Span] | None:
    """Return the spans of a record, or None if it is neither a span nor an OTLP document."""
    record = from_text(record)
    if not isinstance(record, dict):
        return None
    resources = _objects_under(record, "resourceSpans", "resource_spans", "batches")
    if resources:
        return [_read_span(span, f"{place}, span {number}") for number, span in enumerate(_otlp_spans(resources), 1)]
    names_a_trace = "context" in record or "traceId" in record or "trace_id" in record
    if names_a_trace and "attributes" in record and "name" in record:
        return [_read_span(record, place)]
    return None
