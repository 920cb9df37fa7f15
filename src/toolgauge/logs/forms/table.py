"""Every form of record that `import` knows: how it is recognised, and how it is read, if it is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolgauge.core.messages import Message, from_text, present
from toolgauge.logs.forms.datasets import EXPECTED_CALL_COLUMNS, expected_calls, question_of
from toolgauge.logs.forms.dialects import is_message
from toolgauge.logs.forms.requests import CONSTRAINT_FIELDS
from toolgauge.logs.forms.responses import body_of

RECORD_MARK = "toolgauge_record"  # The first field of each line that `toolgauge record` writes.
RECORD_VERSION = 1
_USUAL_MESSAGE_FIELDS = ("messages", "conversations", "conversation", "input")


@dataclass(frozen=True, kw_only=True)
class Logged:
    """The parts of one record, found but not yet parsed.

    Attributes:
        messages: The request's messages.
        request: The object that holds the system prompt and the tools.
        response: The response, if there is one.
        settings: The fields that were sent to the model's server.
        expected: The calls that the record says are right, in place of a response.
        is_exact: Whether the log has each request as it was sent, so that earlier replies have records of their own.
    """

    messages: Any
    request: Message
    response: Any
    settings: Message = field(default_factory=dict)
    expected: list[Any] | None = None
    is_exact: bool = False


class Form(NamedTuple):
    """One form of record. Both of its functions take a record, and the user's --messages-key or None."""

    name: str
    recognises: Callable[[Message, str | None], bool]
    read: Callable[[Message, str | None], Logged] | None = None  # Without it, the form is refused by name.


def _value_at(fields: Message, messages_key: str) -> Any:
    """Return the field of this name, or else the one at a dotted path such as `input.messages`, or None."""
    path = [messages_key] if messages_key in fields else messages_key.split(".")
    value: Any = fields
    for name in path:
        if not isinstance(value, dict):
            return None
        value = from_text(value.get(name))
    return value


def find_messages(fields: Message, messages_key: str | None) -> Any:
    """Return the messages of a record or a request, or None.

    Without a `messages_key`, they are under one of the usual names, or are the only list of messages that it has.
    """
    if messages_key:
        return _value_at(fields, messages_key)
    for name in _USUAL_MESSAGE_FIELDS:
        if fields.get(name):
            return fields[name]
    message_lists = [value for value in fields.values() if isinstance(value, list) and value and is_message(value[0])]
    return message_lists[0] if len(message_lists) == 1 else None


def _body_under(record: Message, *names: str) -> Message | None:
    """Return the object or the HTTP body in the first of these fields that is set. None if that holds neither."""
    for name in names:
        if record.get(name):
            body = body_of(record[name])
            return present(body) if isinstance(body, dict) else None
    return None


def _request_of(record: Message) -> Message | None:
    return _body_under(record, "request", "responses_create_params")


def _litellm_settings(record: Message) -> Message | None:
    return _body_under(record, "model_parameters", "proxy_server_request")


# Readers


def _find_parts(
    record: Message, messages_key: str | None, request: Message, settings: Message, *, is_exact: bool
) -> Logged:
    """Find a record's messages, response and expected calls, once its form's reader has found the request."""
    expected = expected_calls(record)
    messages = find_messages(request, messages_key) or find_messages(record, messages_key)
    if not messages and expected is not None:
        messages = question_of(record)
    is_itself_the_response = "choices" in record or "output" in record
    response = record if is_itself_the_response else record.get("response")
    return Logged(
        messages=messages, request=request, response=response, settings=settings, expected=expected, is_exact=is_exact
    )


def _read_exchange(record: Message, messages_key: str | None) -> Logged:
    """Read a record that holds a request, and perhaps its response."""
    request = _request_of(record) or {}
    # The field in which the user says that the messages are is not an unknown setting.
    messages_field, _, _ = (messages_key or "").partition(".")
    settings = {name: value for name, value in request.items() if name != messages_field}
    return _find_parts(record, messages_key, request, settings, is_exact=RECORD_MARK in record)


def _read_recorders_log(record: Message, messages_key: str | None) -> Logged:
    """Read a line of `toolgauge record`. Raises ValueError if it is of another version."""
    version = record[RECORD_MARK]
    if str(version) == str(RECORD_VERSION):
        return _read_exchange(record, messages_key)
    if type(version) is int:
        raise ValueError("a newer toolgauge has recorded it")
    raise ValueError(f"its {RECORD_MARK} is damaged")


def _read_litellm(record: Message, messages_key: str | None) -> Logged:
    """Read a record of LiteLLM, which keeps a request's settings apart from its messages."""
    settings = _litellm_settings(record) or {}
    request = settings | (_request_of(record) or record)
    return _find_parts(record, messages_key, request, settings, is_exact=True)


def _read_row(record: Message, messages_key: str | None) -> Logged:
    """Read a row of a dataset, whose columns hold the messages and the tools."""
    settings = {name: record[name] for name in CONSTRAINT_FIELDS if name in record}
    return _find_parts(record, messages_key, record, settings, is_exact=False)


# Recognisers


def _has_any(*names: str) -> Callable[[Message, str | None], bool]:
    """Return a recogniser of the records that have one of these fields, or whose request has."""

    def recognises(record: Message, _messages_key: str | None) -> bool:
        if not record.keys().isdisjoint(names):
            return True
        request = _request_of(record)
        return request is not None and not request.keys().isdisjoint(names)

    return recognises


def _is_recorders_log(record: Message, _messages_key: str | None) -> bool:
    return RECORD_MARK in record


def _is_from_litellm(record: Message, _messages_key: str | None) -> bool:
    return _litellm_settings(record) is not None


def _has_a_request(record: Message, _messages_key: str | None) -> bool:
    return _request_of(record) is not None


def _has_messages(record: Message, messages_key: str | None) -> bool:
    return bool(find_messages(record, messages_key))


def _is_from_jaeger(record: Message, _messages_key: str | None) -> bool:
    match record:
        case {"data": [{"traceID": _}, *_]} | {"traceID": _}:
            return True
    return False


# A record has the first form that recognises it. Spans are not here, since a trace is read whole: see `traces.py`.
FORMS = (
    Form("a log of `toolgauge record`", _is_recorders_log, _read_recorders_log),
    # These have messages too, and so would pass for a form further down.
    Form("a Langfuse trace", _has_any("parentObservationId")),
    Form("a request to Bedrock's Converse or to Gemini", _has_any("toolConfig", "inferenceConfig")),
    Form("an exchange with Gemini", _has_any("contents")),
    Form("a case file already", _has_any("expect")),
    Form("a log of LiteLLM", _is_from_litellm, _read_litellm),
    Form("a request and its response", _has_a_request, _read_exchange),
    Form("a row with its expected calls", _has_any(*EXPECTED_CALL_COLUMNS), _read_row),
    Form("saved messages", _has_messages, _read_row),
    Form("a Langfuse trace", _has_any("observations")),
    Form("an exchange with Gemini", _has_any("candidates")),
    Form("a LangSmith run", _has_any("dotted_order", "run_type")),
    Form("a case file already", _has_any("cases")),
    Form("a cassette of HTTP exchanges", _has_any("interactions")),
    Form("an HTTP archive", _has_any("log")),
    Form("OpenTelemetry's logs, and not its spans", _has_any("resourceLogs")),
    Form("a trace in Jaeger's own JSON, and not in OTLP's", _is_from_jaeger),
    Form("a span in Zipkin's JSON, and not in OTLP's", _has_any("localEndpoint")),
    Form("a span in the Agents SDK's own form", _has_any("span_data")),
)


def form_of(record: Message, messages_key: str | None) -> Form | None:
    """Return the first of FORMS that recognises a record, or None."""
    for form in FORMS:
        if form.recognises(record, messages_key):
            return form
    return None


def read_record(record: Message, messages_key: str | None) -> Logged:
    """Find the parts of a record. Raises ValueError if its form is not read, or if it has no messages."""
    form = form_of(record, messages_key)
    if form:
        if form.read is None:
            raise ValueError(f"it seems to be {form.name}, which is not read")
        logged = form.read(record, messages_key)
        if logged.messages:
            return logged
    raise ValueError("it has no messages; name their key with --messages-key")
