"""Read a log as conversations, whichever program recorded it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

from toolgauge.conversation.markup import count_attempts
from toolgauge.core.catalog import Tools
from toolgauge.core.messages import Message, from_text, present
from toolgauge.errors import InputError
from toolgauge.logs.containers import Skip, files_in, records_of
from toolgauge.logs.forms.datasets import drop_padding, failing_grade_column, unread_answer_column
from toolgauge.logs.forms.dialects import is_message
from toolgauge.logs.forms.requests import Constraints, check_has_its_history, constraints_of
from toolgauge.logs.forms.spans import Span, spans_in, why_no_model_call
from toolgauge.logs.forms.table import find_messages, form_of, read_record
from toolgauge.logs.forms.traces import exchanges_by_trace
from toolgauge.logs.record_parts import describe_error, messages_of, pop_skip_reasons, pop_system_and_tools

CALL_AS_TEXT = "a reply holds a call that is still text"


@dataclass(frozen=True)
class ReadOptions:
    """What the user has said on how to read a log."""

    messages_key: str | None = None  # The field of a record that holds its messages.
    tools: Tools = ()  # The tools of a conversation that names none.
    ignored_fields: Collection[str] = ()  # The fields that had no effect on the reply.


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """One recorded conversation, in the same shape whatever form the log had.

    Attributes:
        place: Where it stands in the log.
        system: Its system prompt.
        tools: The tools that were offered.
        messages: The messages that follow the system prompt.
        unread: Why the messages stop short, if they do.
        skip_reasons: Why a reply cannot be an expected answer, by the reply's position.
        should_call: Whether a call is due, if the record gives that label in place of a reply.
        first_reply: The position before which replies were given to the model, and not written by it.
        is_exact: Whether the log has each request as it was sent, so that earlier replies have records of their own.
        has_expected_calls: Whether the record says which reply is right. The earlier replies are then only history.
        must_call: Whether the request had `tool_choice: required`.
        trace: The id of its trace, if it comes from one.
        cluster: The cluster of its example, if it comes from a run.
    """

    place: str
    system: str | None
    tools: Tools
    messages: list[Message]
    unread: str | None = None
    skip_reasons: Mapping[int, str] = field(default_factory=dict)
    should_call: bool | None = None
    first_reply: int = 0
    is_exact: bool = False
    has_expected_calls: bool = False
    must_call: bool = False
    trace: str | None = None
    cluster: str | None = None


def _skip_reason_in_columns(record: Message, ignored: Collection[str], *, has_response: bool) -> str | None:
    """Return what a dataset's other columns say against the replies of a row that has no expected calls."""
    columns = {name: value for name, value in record.items() if name not in ignored}
    if name := failing_grade_column(columns, ignored):
        return f"its {name} marks it as less than a full success (if it does not, add --ignore-field {name})"
    if has_response:
        return None
    if name := unread_answer_column(columns):
        return f"its right reply seems to be in {name}, which is not read (if it is not, add --ignore-field {name})"
    return None


def _should_call(record: Message, expected: list[Any] | None) -> bool | None:
    """Return whether a call is due, if the record says so in place of giving the reply."""
    if expected == []:
        return False
    label = str(record.get("should_call_tool")).lower()
    if label in ("true", "false"):
        return label == "true"
    return None


def _skip_reasons(
    messages: list[Message], reason_for_all: str | None, constraints: Constraints, *, has_expected_calls: bool
) -> dict[int, str]:
    """Return why each reply cannot be an expected answer, by position. This removes the marks from `messages`."""
    skip_reasons = pop_skip_reasons(messages)
    if reason_for_all:
        # The position after the last message stands for a label that is given in place of a reply.
        return skip_reasons | dict.fromkeys(range(len(messages) + 1), reason_for_all)
    if constraints.one_call_only and not has_expected_calls:
        with_calls = [position for position, message in enumerate(messages) if "tool_calls" in message]
        return dict.fromkeys(with_calls, constraints.one_call_only) | skip_reasons
    return skip_reasons


def _exclude_calls_left_as_text(recorded: Recorded) -> Recorded:
    """Keep any reply whose call was never parsed from becoming a case, in which every call would be wrong.

    The conversation is cut at such a reply. One in a request's history is only marked, as it is just sent again.
    """
    tool_names = tuple(tool["function"]["name"] for tool in recorded.tools)
    skip_reasons = dict(recorded.skip_reasons)
    for position, message in enumerate(recorded.messages):
        is_text_reply = position > 0 and message["role"] == "assistant" and "tool_calls" not in message
        if is_text_reply and count_attempts(message["content"], tool_names, has_called=True):
            if position >= recorded.first_reply:
                earlier_messages = recorded.messages[:position]
                return replace(recorded, messages=earlier_messages, skip_reasons=skip_reasons, unread=CALL_AS_TEXT)
            skip_reasons[position] = CALL_AS_TEXT
    return replace(recorded, skip_reasons=skip_reasons)


def _as_fields(record: Any) -> Message:
    """Return a record as a dict of the fields that have a value. A bare list is taken for its messages."""
    record = from_text(record)
    if isinstance(record, list):
        return {"messages": record}
    if not isinstance(record, dict):
        raise ValueError("it is not an object or a list of messages")
    return present(record)


def _conversation_in(record: Message, place: str, options: ReadOptions) -> Recorded:
    """Read one record. Raises ValueError or TypeError if it cannot be read."""
    logged = read_record(record, options.messages_key)
    check_has_its_history(record)
    check_has_its_history(logged.request)
    messages, from_response, unread = messages_of(logged, record)
    system, tools = pop_system_and_tools(logged.request, record, messages)
    # A request that is known to have offered no tool gave the model no chance to call one, so it gets none.
    if not tools and not logged.is_exact:
        tools = options.tools
    drop_padding(messages, tools)

    has_response = from_response > 0
    has_expected_calls = logged.expected is not None
    constraints = constraints_of(logged.settings, options.ignored_fields, len(tools))
    reason_for_all = constraints.forced
    if not reason_for_all and not has_expected_calls:
        reason_for_all = _skip_reason_in_columns(record, options.ignored_fields, has_response=has_response)
    skip_reasons = _skip_reasons(messages, reason_for_all, constraints, has_expected_calls=has_expected_calls)

    first_reply = 0
    if has_response or logged.is_exact or has_expected_calls:
        first_reply = max(len(messages) - from_response, 0)

    recorded = Recorded(
        place=place,
        system=system,
        tools=tools,
        messages=messages,
        unread=unread,
        skip_reasons=skip_reasons,
        should_call=_should_call(record, logged.expected),
        first_reply=first_reply,
        is_exact=logged.is_exact,
        has_expected_calls=has_expected_calls,
        must_call=constraints.must_call,
    )
    return _exclude_calls_left_as_text(recorded)


def _read_or_skip(record: Any, place: str, options: ReadOptions, skip: Skip) -> Recorded | None:
    """Read one record, or report why it cannot be read and return None."""
    try:
        return _conversation_in(_as_fields(record), place, options)
    except (ValueError, TypeError) as error:
        skip("the record cannot be read", place, describe_error(error))
        return None


def holds_conversations(record: Any, place: str) -> bool:
    """Return whether a file that begins with this record is a log."""
    if isinstance(record, list) or is_message(record) or spans_in(record, place) is not None:
        return True
    return isinstance(record, dict) and form_of(record, None) is not None


def _read_traces(spans: list[Span], options: ReadOptions, skip: Skip) -> Iterator[Recorded]:
    """Yield a conversation for each call to a model among the spans."""
    for trace_id, exchanges in exchanges_by_trace(spans, options.tools, skip):
        # If the tracer records tools at all, a request that has none really offered none.
        has_tools = any(exchange["request"]["tools"] for _, exchange in exchanges)
        trace_options = replace(options, messages_key=None, tools=() if has_tools else options.tools)
        for place, exchange in exchanges:
            recorded = _read_or_skip(exchange, place, trace_options, skip)
            if recorded is None:
                continue
            first_reply = len(recorded.messages) if recorded.unread else recorded.first_reply
            yield replace(recorded, first_reply=first_reply, is_exact=True, trace=trace_id)


def _read_file(path: Path, options: ReadOptions, skip: Skip) -> Iterator[Recorded]:
    """Yield the conversations of one file. Those of its traces come last, since a trace is read whole."""
    records = records_of(path, skip)
    first = next(records, None)
    if first is None:
        return
    first_place, first_record = first
    is_one_conversation = is_message(first_record) and find_messages(first_record, options.messages_key) is None
    if is_one_conversation:
        later_messages = [message for _, message in records]
        first = (first_place, [first_record, *later_messages])

    has_spans = False
    useful_spans: list[Span] = []
    for place, record in chain([first], records):
        spans = spans_in(record, place)
        if spans is not None:
            has_spans = True
            useful_spans.extend(span for span in spans if span.kind or span.unsupported_tracer)
        elif recorded := _read_or_skip(record, place, options, skip):
            yield recorded
    if has_spans and all(span.kind != "model" for span in useful_spans):
        skip("the trace cannot be read", str(path), why_no_model_call(useful_spans))
    yield from _read_traces(useful_spans, options, skip)


def read_log(path: Path, options: ReadOptions, skip: Skip) -> Iterator[Recorded]:
    """Yield the conversations of a file, or of a folder of files.

    A file that cannot be read raises InputError. One inside a folder is only reported to `skip`.
    """
    if not path.is_dir():
        yield from _read_file(path, options, skip)
        return
    for file in files_in(path, skip):
        try:
            yield from _read_file(file, options, skip)
        except InputError as error:
            problem = str(error).removeprefix(str(file)).lstrip(", ")
            skip("the file cannot be read", str(file), problem)
