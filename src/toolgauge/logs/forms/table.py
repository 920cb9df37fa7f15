"""Every form of record that `import` knows: how it is recognised, and how it is read, if it is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolgauge.core.messages import Message, from_text, present
from toolgauge.logs.forms.datasets import EXPECTED, expected_calls, question_of
from toolgauge.logs.forms.dialects import is_message
from toolgauge.logs.forms.requests import CONSTRAINTS
from toolgauge.logs.forms.responses import body_of

RECORD_MARK = "toolgauge_record"  # the first key of each line that `toolgauge record` writes
RECORD_VERSION = 1
_MESSAGE_KEYS = ("messages", "conversations", "conversation", "input")


@dataclass(frozen=True, kw_only=True)
class Logged:
    """The parts of one record, as it has them."""

    messages: Any
    request: Message  # where its system prompt and its tools are
    response: Any
    settings: Message = field(default_factory=dict)  # the fields that were sent to the model's server
    expected: list[Any] | None = None  # the calls that the record says are right, in place of a response
    is_exact: bool = False  # the log has each request as it was sent, so earlier replies have records of their own


class Form(NamedTuple):
    """Both functions take a record, and the key of its messages if the user gave one."""

    name: str
    recognises: Callable[[Message, str | None], bool]
    read: Callable[[Message, str | None], Logged] | None = None  # without it, the form is refused by name


def find_messages(fields: Message, key: str | None) -> Any:
    if key:
        found: Any = fields
        for name in [key] if key in fields else key.split("."):
            found = from_text(found.get(name)) if isinstance(found, dict) else None
        return found
    if usual_key := next((name for name in _MESSAGE_KEYS if fields.get(name)), None):
        return fields[usual_key]
    lists = [value for value in fields.values() if isinstance(value, list) and value and is_message(value[0])]
    return lists[0] if len(lists) == 1 else None


def _body_under(record: Message, *names: str) -> Message | None:
    """The first of these members, which is an object or one side of an HTTP exchange."""
    body = body_of(next((record[name] for name in names if record.get(name)), None))
    return present(body) if isinstance(body, dict) else None


def _request_of(record: Message) -> Message | None:
    return _body_under(record, "request", "responses_create_params")


def _litellm_settings(record: Message) -> Message | None:
    return _body_under(record, "model_parameters", "proxy_server_request")


# Readers


def _logged(record: Message, key: str | None, request: Message, settings: Message, *, is_exact: bool) -> Logged:
    expected = expected_calls(record)
    messages = find_messages(request, key) or find_messages(record, key)
    if not messages and expected is not None:
        messages = question_of(record)
    response = record if record.keys() & {"choices", "output"} else record.get("response")
    return Logged(
        messages=messages, request=request, response=response, settings=settings, expected=expected, is_exact=is_exact
    )


def read_exchange(record: Message, key: str | None) -> Logged:
    request = _request_of(record) or {}
    settings = {name: value for name, value in request.items() if name != (key or "").partition(".")[0]}
    return _logged(record, key, request, settings, is_exact=RECORD_MARK in record)


def _read_own_log(record: Message, key: str | None) -> Logged:
    version = record[RECORD_MARK]
    if str(version) == str(RECORD_VERSION):
        return read_exchange(record, key)
    raise ValueError("a newer toolgauge has recorded it" if type(version) is int else f"its {RECORD_MARK} is damaged")


def _read_litellm(record: Message, key: str | None) -> Logged:
    settings = _litellm_settings(record) or {}
    return _logged(record, key, settings | (_request_of(record) or record), settings, is_exact=True)


def _read_row(record: Message, key: str | None) -> Logged:
    settings = {name: record[name] for name in CONSTRAINTS if name in record}
    return _logged(record, key, record, settings, is_exact=False)


# Recognisers


def _has_any(*names: str) -> Callable[[Message, str | None], bool]:
    """Recognise a record by a key that it, or its request, has."""
    return lambda record, _: (
        not record.keys().isdisjoint(names) or not (_request_of(record) or {}).keys().isdisjoint(names)
    )


def _is_from_jaeger(record: Message, _: str | None) -> bool:
    match record:
        case {"data": [{"traceID": _}, *_]} | {"traceID": _}:
            return True
    return False


# The first that recognises a record has it. Spans are not here, since a trace is read whole: see `spans.py`.
FORMS = (
    Form("a log of `toolgauge record`", lambda record, _: RECORD_MARK in record, _read_own_log),
    # These have messages too, and so would pass for a form further down.
    Form("a Langfuse trace", _has_any("parentObservationId")),
    Form("a request to Bedrock's Converse or to Gemini", _has_any("toolConfig", "inferenceConfig")),
    Form("an exchange with Gemini", _has_any("contents")),
    Form("a case file already", _has_any("expect")),
    Form("a log of LiteLLM", lambda record, _: _litellm_settings(record) is not None, _read_litellm),
    Form("a request and its response", lambda record, _: _request_of(record) is not None, read_exchange),
    Form("a row with its expected calls", _has_any(*EXPECTED), _read_row),
    Form("saved messages", lambda record, key: bool(find_messages(record, key)), _read_row),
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


def form_of(record: Message, key: str | None) -> Form | None:
    return next((form for form in FORMS if form.recognises(record, key)), None)


def read_record(record: Message, key: str | None) -> Logged:
    """Raises ValueError for a form that is not read."""
    form = form_of(record, key)
    if form and not form.read:
        raise ValueError(f"it seems to be {form.name}, which is not read")
    logged = form.read(record, key) if form and form.read else None
    if logged is None or not logged.messages:
        raise ValueError("it has no messages; name their key with --messages-key")
    return logged
