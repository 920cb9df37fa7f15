"""A conversation as chat messages, cleaned so that no server can refuse them."""

import copy
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from toolgauge.conversation import markup
from toolgauge.conversation.reply import FROM_TEXT, REASONING_FIELDS, call_entries, read_message
from toolgauge.conversation.tool_prompt import DEFAULT_TOOL_PROMPT, system_prompt_with_tools
from toolgauge.core.records import Call, Episode, Example, Json, Step, ToolMode, Turn
from toolgauge.io.strictjson import dumps

NO_REPLY = "(no reply)"  # strict servers refuse an assistant's message with neither text nor calls
AS_WRITTEN = "as_written"  # our own field of a message: its text, before the calls were taken out
_OWN_FIELDS = {"role", "content", "tool_calls", "function_call", "refusal", "annotations", "audio", *REASONING_FIELDS}
_OWN_CALL_FIELDS = {"id", "type", "function", "index", "name", "arguments"}
_SHOWN_FIELDS = {"name", "description", "parameters"}
_NOT_IN_A_NAME = re.compile(r"[^\w.-]", re.ASCII)


def _as_offered(schema: Json) -> Json:
    """Servers pass only these fields of a tool to the model. BFCL's have a `response` too, which no mode may show."""
    function = schema["function"]
    if function.keys() <= _SHOWN_FIELDS:
        return schema
    return schema | {"function": {name: value for name, value in function.items() if name in _SHOWN_FIELDS}}


def opening(
    system: str | None, schemas: Sequence[Json], mode: ToolMode, tool_prompt: str = DEFAULT_TOOL_PROMPT
) -> tuple[list[Json], list[Json]]:
    """The system message, if there is one, and the tools to offer natively."""
    schemas = [_as_offered(schema) for schema in schemas]
    if schemas and mode == "prompted":
        return [{"role": "system", "content": system_prompt_with_tools(system, schemas, tool_prompt)}], []
    return [] if system is None else [{"role": "system", "content": system}], list(schemas)


def _earlier_messages(messages: Sequence[Json], mode: ToolMode) -> list[Json]:
    """An example's own history. Without native tools, its calls and results are text, which any server takes."""
    if mode in ("auto", "required"):
        return list(messages)
    written: list[Json] = []
    for is_result, group in groupby(messages, lambda message: message["role"] == "tool"):
        if is_result:
            written.append({"role": "user", "content": "\n".join(markup.write_result(m["content"]) for m in group)})
        else:
            written += map(calls_as_text, group)
    return written


def calls_as_text(message: Json) -> Json:
    if not message.get("tool_calls"):
        return message
    step = read_message(copy.deepcopy(message))
    calls = (markup.write_call(call.name, call.arguments or {}) for call in step.calls)
    return {"role": "assistant", "content": "\n".join([step.text, *calls]).strip()}


def name_in_history(call: Call) -> str:
    """A name that the model made up may be one that a strict server refuses."""
    return call.name if call.ran else _NOT_IN_A_NAME.sub("_", call.name[:64]) or "unnamed"


def with_servers_state(message: Json, step: Step) -> Json:
    """Add the fields that a server put on its reply and its calls, such as a signature, and may want back."""

    def others(fields: Json, own: set[str]) -> Json:
        return {name: value for name, value in fields.items() if value and name not in own}

    for call, sent in zip(message.get("tool_calls", ()), call_entries(step.message), strict=False):
        call.update(others(sent, _OWN_CALL_FIELDS))
    if FROM_TEXT in step.flags and "<tool_call>" in str(content := step.message.get("content")):
        message[AS_WRITTEN] = markup.split_reasoning(content)[0] if isinstance(content, str) else None
    return message | others(step.message, _OWN_FIELDS)


def result_text(call: Call, *, recorded: bool) -> str:
    """What the model is told of a call."""
    if recorded and isinstance(call.result, str):
        return call.result
    return dumps(call.result if call.ran else {"error": call.error})


def round_of_calls(step: Step, mode: ToolMode, position: int, *, recorded: bool = False) -> list[Json]:
    """A reply with calls, and their results. `position` is its place in the history.

    A `recorded` result that is text goes as it is, since that is what the real tool said.
    """
    calls = [(name_in_history(call), call.arguments or {}) for call in step.calls]
    results = [result_text(call, recorded=recorded) for call in step.calls]
    message: Json = {"role": "assistant", "content": step.text}
    if step.reasoning:
        field = next((name for name in REASONING_FIELDS if step.message.get(name)), "reasoning_content")
        message[field] = step.reasoning
    if mode == "prompted":
        message["content"] = "\n".join([step.text, *(markup.write_call(*call) for call in calls)]).strip()
        return [message, {"role": "user", "content": "\n".join(map(markup.write_result, results))}]
    # Nine letters and digits, which is the only form that Mistral's templates accept.
    ids = [f"c{position:04d}n{number:03d}" for number in range(len(calls))]
    message["tool_calls"] = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": dumps(arguments)}}
        for id_, (name, arguments) in zip(ids, calls, strict=True)
    ]
    return [
        message,
        *({"role": "tool", "tool_call_id": id_, "content": text} for id_, text in zip(ids, results, strict=True)),
    ]


class History:
    """The messages after the system prompt. The turn loop adds to it as it goes, and a stored episode is replayed."""

    def __init__(self, example: Example, mode: ToolMode, recorded: bool, shots: Sequence[Json] = ()) -> None:
        self._example, self._mode, self._recorded = example, mode, recorded
        self.messages = [*shots, *_earlier_messages(example.history, mode)]

    def open_turn(self, index: int) -> None:
        if index or not self._example.resumes:
            self.messages.append({"role": "user", "content": self._example.turns[index]})

    def add_calls(self, step: Step) -> None:
        reply, *results = round_of_calls(step, self._mode, len(self.messages), recorded=self._recorded)
        self.messages += [with_servers_state(reply, step), *results]

    def close_turn(self, text: str) -> None:
        self.messages.append({"role": "assistant", "content": text if text.strip() else NO_REPLY})


def offered_tools(example: Example, turn: Turn) -> list[Json]:
    by_name = {schema["function"]["name"]: schema for schema in example.tools}
    return [by_name[name] for name in turn.offered]


def chat_by_turn(
    example: Example, episode: Episode, mode: ToolMode, recorded: bool
) -> Iterator[tuple[int, list[Json]]]:
    """After each turn: where its first reply stands, and all the messages so far, without the server's own fields."""
    history = History(replace(example, history=copy.deepcopy(example.history)), mode, recorded)
    for turn in episode.turns:
        history.open_turn(turn.index)
        first_reply = last_reply = len(history.messages)
        for step in turn.steps:
            last_reply = len(history.messages)
            if step.calls:
                history.add_calls(replace(step, message={name: step.message.get(name) for name in REASONING_FIELDS}))
            else:
                history.close_turn(step.text)
                history.messages[-1] |= {"reasoning_content": step.reasoning} if step.reasoning else {}
        # The calls that end the conversation were never answered.
        yield first_reply, history.messages[: last_reply + 1 if turn is episode.turns[-1] else None]
