"""Turn spans into requests and responses, by OpenTelemetry's GenAI attributes (old or new) or OpenInference's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from toolgauge.core.catalog import Tools
from toolgauge.core.messages import DOUBT, Message, from_text, joined_messages
from toolgauge.io.console import excerpt
from toolgauge.logs.containers import PlacedRecord, Skip
from toolgauge.logs.forms.dialects import CALL_FAILED, plain_messages
from toolgauge.logs.forms.spans import Span, unsupported_tracer_problem

_REQUEST_PREFIX = "gen_ai.request."
_SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
_TOOL_COUNT_SUFFIXES = (".tools.declared", ".tools.count", ".tool_count")
_TOOL_NAME_ATTRIBUTES = ("gen_ai.tool.name", "tool.name", "traceloop.entity.name")


def _unflatten(attributes: Message, prefix: str, first_indexes: tuple[int, ...] | None = (0,)) -> list[Message]:
    """Rebuild a list of objects that was flattened into attributes named `prefix.INDEX.name`.

    Raises ValueError if the list has a gap, or begins at none of `first_indexes`. With None, neither is checked.
    """
    start = f"{prefix}."
    members: dict[int, Message] = defaultdict(dict)
    for attribute, value in attributes.items():
        if not attribute.startswith(start):
            continue
        index, _, name = attribute.removeprefix(start).partition(".")
        if index.isdecimal():
            members[int(index)][name.removeprefix("message.")] = value
    indexes = sorted(members)
    if indexes and first_indexes:
        has_gap = indexes[-1] - indexes[0] >= len(indexes)
        if has_gap or indexes[0] not in first_indexes:
            raise ValueError(f"the span lacks some of {prefix}")
    return [members[index] for index in indexes]


def _nested_list(flat_message: Message, name: str) -> list[Message]:
    """Rebuild a list inside a message, naming each field by its last part: `tool_call.function.name` is `name`."""
    items = []
    for item in _unflatten(flat_message, name, first_indexes=None):
        items.append({field.rpartition(".")[2]: value for field, value in item.items()})
    return items


def _calls_of(flat_message: Message) -> list[Message]:
    calls = _nested_list(flat_message, "tool_calls")
    legacy_name = flat_message.get("function_call_name") or flat_message.get("function_call.name")
    if legacy_name:
        arguments = flat_message.get("function_call_arguments_json") or flat_message.get("function_call.arguments")
        calls.append({"name": legacy_name, "arguments": arguments})
    return calls


def _content_of(flat_message: Message, *, has_calls: bool) -> Any:
    parts = _nested_list(flat_message, "contents")
    if has_calls:  # Such parts only repeat the calls.
        parts = [part for part in parts if part.get("type") != "tool_use"]
    content = parts or flat_message.get("content")
    if isinstance(content, str) and content.startswith('[{"type"'):
        return from_text(content)  # The older attributes keep a list of parts as JSON.
    return content


def _unflatten_message(flat_message: Message) -> Message:
    """Rebuild one message from its attributes."""
    message = {name: flat_message.get(name) for name in ("role", "tool_call_id", "finish_reason", "refusal")}
    calls = _calls_of(flat_message)
    message["content"] = _content_of(flat_message, has_calls=bool(calls))
    message["tool_calls"] = calls
    return message


def _json_attribute(attributes: Message, name: str) -> Any:
    """Parse an attribute that holds JSON, or return None if it is missing. Raises ValueError if it does not parse."""
    value = from_text(attributes.get(name))
    if isinstance(value, str):
        raise ValueError(f"{name} is not whole JSON, as a limit on the length of attributes would leave it")
    return value


def _request_settings(attributes: Message) -> Message:
    """Return the fields of the request, as far as the span shows them."""
    settings = {
        name.removeprefix(_REQUEST_PREFIX): value
        for name, value in attributes.items()
        if name.startswith(_REQUEST_PREFIX)
    }
    invocation_parameters = _json_attribute(attributes, "llm.invocation_parameters")
    if isinstance(invocation_parameters, dict):
        settings |= invocation_parameters
    if previous_id := settings.pop("previous_response.id", None):
        settings["previous_response_id"] = previous_id
    if attributes.get("gen_ai.output.type", "text") != "text":
        settings["response_format"] = attributes["gen_ai.output.type"]
    # This attribute is pydantic-ai's, and shows whether a call was forced.
    pydantic_parameters = _json_attribute(attributes, "model_request_parameters")
    if isinstance(pydantic_parameters, dict) and pydantic_parameters.get("allow_text_output") is False:
        settings["tool_choice"] = "required"
    return settings


def _name_if_it_has_no_schema(tool: Any) -> str | None:
    """Return the name of a tool that the span only names, or None if the span has more of it."""
    tool = from_text(tool)
    if not isinstance(tool, dict):
        return str(tool)
    function = tool.get("function", tool)
    if not isinstance(function, dict) or function.keys() & {"parameters", "input_schema", "inputSchema"}:
        return None
    return str(function.get("name"))


def _stated_tool_count(attributes: Message) -> int:
    """Return how many tools the span says were offered, or 0 if it does not say."""
    counts = [str(value) for name, value in attributes.items() if name.endswith(_TOOL_COUNT_SUFFIXES)]
    return max((int(count) for count in counts if count.isdecimal()), default=0)


def _request_tools(attributes: Message, settings: Message, catalog: Tools) -> Any:
    """Return the tools that the request offered.

    A span may have only their names, or only the first few of them. They then come from the user's `catalog`,
    and ValueError is raised if that lacks them too.
    """
    tools = (
        _json_attribute(attributes, "gen_ai.tool.definitions")
        or [tool.get("tool.json_schema") for tool in _unflatten(attributes, "llm.tools")]
        or _unflatten(attributes, "llm.request.functions")
        or settings.get("tools")
    )
    if not tools or not isinstance(tools, list):
        return tools

    offered = _stated_tool_count(attributes)
    if offered > len(tools):
        if len(catalog) != offered:
            raise ValueError(f"the span has only {len(tools)} of the {offered} tools; give all of them with --tools")
        return list(catalog)

    names = [_name_if_it_has_no_schema(tool) for tool in tools]
    if None in names:
        return tools
    tool_by_name = {tool["function"]["name"]: tool for tool in catalog}
    for name in names:
        if name not in tool_by_name:
            raise ValueError(f"the span has no schema for the tool {excerpt(str(name))}; give the schemas with --tools")
    return [tool_by_name[name] for name in names]


def _messages_in(attributes: Message, json_attribute: str, flat_messages: list[Message]) -> Any:
    """Return the messages that an attribute holds as JSON, or else those that were flattened."""
    return _json_attribute(attributes, json_attribute) or [_unflatten_message(message) for message in flat_messages]


def _add_messages(request: Message, attributes: Message, trace: list[Span]) -> None:
    """Put the span's input messages and system prompt into `request`. Raises ValueError if it has no messages."""
    # OpenInference keeps index 0 for the instructions of the Responses API, also where there are none.
    flat_messages = _unflatten(attributes, "llm.input_messages", (0, 1)) or _unflatten(attributes, "gen_ai.prompt")
    messages = _messages_in(attributes, "gen_ai.input.messages", flat_messages)
    if not messages or not isinstance(messages, list):
        not_captured = "the span has no messages; turn on the capture of content in the tracer"
        raise ValueError(unsupported_tracer_problem(trace) or not_captured)

    system = from_text(attributes.get(_SYSTEM_INSTRUCTIONS))  # It may be plain text, or a list of parts.
    if isinstance(system, list):
        messages = [{"role": "system", "parts": system}, *messages]
    elif system:
        request["system"] = system
    opens_with_system = isinstance(messages[0], dict) and messages[0].get("role") == "system"
    if system or opens_with_system:
        request.pop("instructions", None)  # OpenInference has the system prompt among the settings too.
    request["messages"] = list(messages)


def _finish_reasons(attributes: Message) -> list[Any]:
    """Return the finish reason of each choice. There is at least one, which may be None."""
    reasons = from_text(attributes.get("gen_ai.response.finish_reasons"))
    if not reasons:
        return [attributes.get("llm.finish_reason")]
    return reasons if isinstance(reasons, list) else [reasons]


def _reply_of(span: Span, request: Message) -> list[Message]:
    """Return the items of the model's reply. Raises ValueError if a span that did not fail has none."""
    attributes = span.attributes
    flat_messages = _unflatten(attributes, "llm.output_messages") or _unflatten(attributes, "gen_ai.completion")
    output = _messages_in(attributes, "gen_ai.output.messages", flat_messages)
    if not isinstance(output, list) or not (output or span.failed):
        raise ValueError("the span has no reply")
    reply = [item for item in output if isinstance(item, dict)]

    finish_reasons = _finish_reasons(attributes)
    # OpenInference lists the items of one reply. The others list choices, of which the app took the first.
    is_open_inference = "llm.output_messages.0.message.role" in attributes
    has_several_choices = len(finish_reasons) > 1 or request.get("n", 1) != 1
    if has_several_choices or not is_open_inference:
        reply = reply[:1]
    if reply and not reply[-1].get("finish_reason"):
        reply[-1] = reply[-1] | {"finish_reason": finish_reasons[0]}
    return [item | {"role": item.get("role") or "assistant"} for item in reply]


def _exchange_of(span: Span, trace: list[Span], catalog: Tools) -> Message:
    """Return a call to a model as a record with a request and a response. Raises ValueError if it is incomplete."""
    if span.has_lost_attributes:
        raise ValueError("the span has lost attributes; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT")
    request = _request_settings(span.attributes)
    _add_messages(request, span.attributes, trace)
    request["tools"] = _request_tools(span.attributes, request, catalog)
    return {"request": request, "response": _reply_of(span, request), "status": "failed" if span.failed else None}


def _tool_name(tool_span: Span) -> Any:
    for attribute in _TOOL_NAME_ATTRIBUTES:
        if attribute in tool_span.attributes:
            return tool_span.attributes[attribute]
    return None


def _calls_tool(reply: list[Message], tool_name: Any) -> bool:
    """Return whether a reply calls this tool, or any tool if the name is None. One that is unreadable calls none."""
    try:
        for message in joined_messages(plain_messages(reply)):
            for call in message.get("tool_calls", ()):
                if tool_name is None or call["function"]["name"] == tool_name:
                    return True
    except ValueError:
        return False
    return False


def _mark_failed_call(tool_span: Span, earlier_exchanges: list[PlacedRecord]) -> None:
    """Mark the latest reply that called a tool which failed, since the next request may not show the failure."""
    tool_name = _tool_name(tool_span)
    for _, exchange in reversed(earlier_exchanges):
        if _calls_tool(exchange["response"], tool_name):
            exchange["response"][-1][DOUBT] = CALL_FAILED
            return


def exchanges_by_trace(spans: Iterable[Span], catalog: Tools, skip: Skip) -> Iterator[tuple[str, list[PlacedRecord]]]:
    """Yield each trace's id with its calls to a model, as records, in the order in which they began."""
    traces: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        traces[span.trace_id].append(span)
    for trace_id, trace in traces.items():
        exchanges: list[PlacedRecord] = []
        for span in sorted(trace, key=lambda span: span.start):
            try:
                if span.kind == "model":
                    exchanges.append((span.place, _exchange_of(span, trace, catalog)))
                elif span.kind == "tool" and span.failed:
                    _mark_failed_call(span, exchanges)
            except ValueError as error:
                skip("the span cannot be read", span.place, str(error))
        yield trace_id, exchanges
