"""A conversation as chat messages, cleaned so that no server can refuse them."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from toolgauge.conversation import markup
from toolgauge.conversation.reply import FROM_TEXT, REASONING_FIELDS, call_entries, read_message, reasoning_field
from toolgauge.conversation.tool_prompt import DEFAULT_TOOL_PROMPT, system_prompt_with_tools
from toolgauge.core.records import Call, Episode, Example, Json, Step, ToolMode, Turn
from toolgauge.io.strictjson import dumps

NO_REPLY = "(no reply)"  # strict servers refuse an assistant's message with neither text nor calls
AS_WRITTEN = "as_written"  # our own field of a message: its text, before the calls were taken out
_USUAL_FIELDS = {"role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio", *REASONING_FIELDS}
_USUAL_CALL_FIELDS = {"id", "type", "function", "index", "name", "arguments"}
_SHOWN_FIELDS = {"name", "description", "parameters"}
_NOT_IN_A_NAME = re.compile(r"[^\w.-]", re.ASCII)


def _as_offered(schema: Json) -> Json:
    """Reduce a tool's schema to the fields that servers pass to the model.

    BFCL's tools have a `response` too, which no tool mode may show.
    """
    function = schema["function"]
    if function.keys() <= _SHOWN_FIELDS:
        return schema
    return schema | {"function": {name: value for name, value in function.items() if name in _SHOWN_FIELDS}}


def opening(
    system: str | None, schemas: Sequence[Json], mode: ToolMode, tool_prompt: str = DEFAULT_TOOL_PROMPT
) -> tuple[list[Json], list[Json]]:
    """Return the messages that open a request, and the tools to offer through the API.

    There is one system message or none. In `prompted` mode it lists the tools, and the API is offered none.
    """
    offered = [_as_offered(schema) for schema in schemas]
    if offered and mode == "prompted":
        return [{"role": "system", "content": system_prompt_with_tools(system, offered, tool_prompt)}], []
    if system is None:
        return [], offered
    return [{"role": "system", "content": system}], offered


def _results_as_text(results: Iterable[str]) -> Json:
    """Make the user message that carries tool results where the API's tool messages are not used."""
    return {"role": "user", "content": "\n".join(map(markup.write_result, results))}


def _earlier_messages(messages: Sequence[Json], mode: ToolMode) -> list[Json]:
    """Return an example's own history in the form that `mode` needs.

    Without native tools, its calls and results become text, which any server takes.
    """
    if mode in ("auto", "required"):
        return list(messages)
    rewritten: list[Json] = []
    for are_results, group in groupby(messages, lambda message: message["role"] == "tool"):
        if are_results:
            rewritten.append(_results_as_text(message["content"] for message in group))
        else:
            rewritten.extend(calls_as_text(message) for message in group)
    return rewritten


def calls_as_text(message: Json) -> Json:
    """Return the message with its calls written into its text, in `<tool_call>` tags."""
    if not message.get("tool_calls"):
        return message
    step = read_message(copy.deepcopy(message))
    calls = [markup.write_call(call.name, call.arguments or {}) for call in step.calls]
    return {"role": "assistant", "content": "\n".join([step.text, *calls]).strip()}


def name_in_history(call: Call) -> str:
    """Return the tool name under which a call is sent back to the server.

    The name of a rejected call is cleaned, since the model may have made up one that a strict server refuses.
    """
    if call.ran:
        return call.name
    return _NOT_IN_A_NAME.sub("_", call.name[:64]) or "unnamed"


def _unusual_fields(fields: Json, usual: set[str]) -> Json:
    """Return the fields that have a value and are not among the usual ones."""
    return {name: value for name, value in fields.items() if value and name not in usual}


def with_servers_state(message: Json, step: Step) -> Json:
    """Add the fields that a server put on its reply and its calls, such as a signature, and may want back."""
    for call, received in zip(message.get("tool_calls", ()), call_entries(step.message), strict=False):
        call.update(_unusual_fields(received, _USUAL_CALL_FIELDS))
    content = step.message.get("content")
    if FROM_TEXT in step.flags and "<tool_call>" in str(content):
        message[AS_WRITTEN] = None
        if isinstance(content, str):
            message[AS_WRITTEN], _ = markup.split_reasoning(content)
    return message | _unusual_fields(step.message, _USUAL_FIELDS)


def result_text(call: Call, *, recorded: bool) -> str:
    """Return what the model is told of a call: its result or its error, as JSON.

    A `recorded` result that is text goes as it is, since that is what the real tool said.
    """
    if recorded and isinstance(call.result, str):
        return call.result
    if call.ran:
        return dumps(call.result)
    return dumps({"error": call.error})


def round_of_calls(step: Step, mode: ToolMode, position: int, *, recorded: bool = False) -> list[Json]:
    """Return the messages for a reply with calls: the reply itself, and then the results.

    `position` is the reply's place in the history, from which its calls get their ids.
    """
    results = [result_text(call, recorded=recorded) for call in step.calls]
    reply: Json = {"role": "assistant", "content": step.text}
    if step.reasoning:
        reply[reasoning_field(step.message) or "reasoning_content"] = step.reasoning

    if mode == "prompted":
        calls = [markup.write_call(name_in_history(call), call.arguments or {}) for call in step.calls]
        reply["content"] = "\n".join([step.text, *calls]).strip()
        return [reply, _results_as_text(results)]

    reply["tool_calls"] = []
    messages = [reply]
    for number, call in enumerate(step.calls):
        # Nine letters and digits, which is the only form that Mistral's templates accept.
        call_id = f"c{position:04d}n{number:03d}"
        function = {"name": name_in_history(call), "arguments": dumps(call.arguments or {})}
        reply["tool_calls"].append({"id": call_id, "type": "function", "function": function})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": results[number]})
    return messages


class History:
    """The messages after the system prompt.

    The turn loop adds to it as it goes, and `chat_by_turn` rebuilds it from a stored episode.
    """

    def __init__(self, example: Example, mode: ToolMode, recorded: bool, shots: Sequence[Json] = ()) -> None:
        self._example = example
        self._mode = mode
        self._recorded = recorded
        self.messages = [*shots, *_earlier_messages(example.history, mode)]

    def open_turn(self, index: int) -> None:
        """Add the user's message of a turn, unless the example's own history already holds it."""
        is_in_history = index == 0 and self._example.resumes
        if not is_in_history:
            self.messages.append({"role": "user", "content": self._example.turns[index]})

    def add_calls(self, step: Step) -> None:
        """Add a reply with calls, and their results."""
        reply, *results = round_of_calls(step, self._mode, len(self.messages), recorded=self._recorded)
        self.messages += [with_servers_state(reply, step), *results]

    def close_turn(self, text: str) -> None:
        """Add the reply that ends a turn, with a placeholder if it is blank."""
        self.messages.append({"role": "assistant", "content": text if text.strip() else NO_REPLY})


def offered_tools(example: Example, turn: Turn) -> list[Json]:
    """Return the schemas of the tools that a turn offered, in the order in which it offered them."""
    by_name = {schema["function"]["name"]: schema for schema in example.tools}
    return [by_name[name] for name in turn.offered]


def _add_stored_reply(history: History, step: Step) -> None:
    """Add a stored reply with its reasoning, and without any other field of the server's."""
    if step.calls:
        only_reasoning = {name: step.message.get(name) for name in REASONING_FIELDS}
        history.add_calls(replace(step, message=only_reasoning))
        return
    history.close_turn(step.text)
    if step.reasoning:
        history.messages[-1]["reasoning_content"] = step.reasoning


def chat_by_turn(
    example: Example, episode: Episode, mode: ToolMode, recorded: bool
) -> Iterator[tuple[int, list[Json]]]:
    """Rebuild a stored episode as chat messages, without the server's own fields.

    After each turn, it yields the position of that turn's first reply, and all the messages so far.
    """
    history = History(replace(example, history=copy.deepcopy(example.history)), mode, recorded)
    for turn in episode.turns:
        history.open_turn(turn.index)
        first_reply = len(history.messages)
        last_reply = first_reply
        for step in turn.steps:
            last_reply = len(history.messages)
            _add_stored_reply(history, step)
        if turn is episode.turns[-1]:
            # The calls that end the conversation were never answered, so their results are left out.
            yield first_reply, history.messages[: last_reply + 1]
        else:
            yield first_reply, list(history.messages)
