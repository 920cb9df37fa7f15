"""Convert logged messages to OpenAI's form, from Responses items, Anthropic blocks, ShareGPT or Hermes tags."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from toolgauge.core.catalog import read_call, read_object
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt

Message = dict[str, Any]
# A field that toolgauge adds to a logged reply or result, to say why the reply cannot serve as an expected answer.
DOUBT = "toolgauge.doubt"

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "function_call": "assistant",
    "tool": "tool",
    "function": "tool",
    "observation": "tool",
    "function_response": "tool",
    "ipython": "tool",
    # An app that writes a call and its result out as text sends them as the assistant's and the user's messages.
    "tool-call": "assistant",
    "tool-response": "user",
}
_REASONING = ("reasoning", "thinking", "redacted_thinking")
_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
_RESULT_PARTS = ("text", "input_text", "output_text", "image", "image_url", "input_image")
_ARGUMENT_FIELDS = ("arguments", "input", "parameters", "args")
_OPENS_JSON = re.compile(r"\s*[{\[]")
SAYS_ERROR = re.compile(
    r"""\W{0,8}(?:
    errors?\b | an[ ]error[ ]occurred | traceback[ ]\( | mcp[ ]error | [\w.]{0,80}(?:error|exception)[:(>]
    | (?:tool[ ])?(?:call[ ]|execution[ ]|request[ ])?fail(?:ed|ure)\b | fatal: | unable[ ]to\b | could[ ]?n[o']t\b
    | invalid\b | not[ ]found\b | (?:permission|access)[ ]denied | unauthori[sz]ed\b | timed[ ]out\b
    | (?:error|status|success|ok)['"]:[ ](?:['"](?:error|fail)|False)   # a dict as Python prints it
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_NAMES_OF_ERRORS = ("error", "errors", "iserror", "errormessage", "errorcode", "err", "errmsg", "exception")
_NAMES_OF_STATUSES = ("status", "statuscode", "state", "outcome", "result", "type")
# MCP's blocks, and some frameworks, wrap a tool's result in one of these fields.
_NAMES_OF_WRAPPERS = ("content", "text", "result", "output", "message", "detail")
_FAILED_STATUSES = ("error", "failed", "failure", "fail", "timeout", "denied", "invalid", "not_found")
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)


def present(fields: Message) -> Message:
    """Drop the nulls and NaNs by which a table marks a field as missing."""
    # Only NaN is unequal to itself.
    return {name: value for name, value in fields.items() if value is not None and value == value}


def from_text(value: Any) -> Any:
    """Parse a list or an object that was saved as a string. Return any other value as it is."""
    if isinstance(value, str) and _OPENS_JSON.match(value):
        with suppress(ValueError):
            return strictjson.loads(value, allow_nan=True)
    return value


def _is_failed_status(value: Any) -> bool:
    if type(value) is int:
        return 400 <= value < 600  # HTTP's error codes
    return isinstance(value, str) and value.lower() in _FAILED_STATUSES


def _is_failure_in(fields: Message) -> bool:
    """Whether an object has a field that reports an error, however that field's name is spelt."""
    normalised = {name.lower().replace("_", ""): value for name, value in fields.items()}
    if any(normalised.get(name) for name in _NAMES_OF_ERRORS):
        return True
    if normalised.get("success") is False or normalised.get("ok") is False:
        return True
    if any(_is_failed_status(normalised.get(name)) for name in _NAMES_OF_STATUSES):
        return True
    return any(is_failure(normalised.get(name)) for name in _NAMES_OF_WRAPPERS)


def is_failure(result: Any) -> bool:
    """Whether a tool's result may be an error. A record whose own status is `failed` counts as one too."""
    match from_text(result):
        case dict(fields):
            return _is_failure_in(fields)
        case [dict(only_item)]:
            return _is_failure_in(only_item)
        case [{"type": "text"}, *_] as blocks:
            return any(map(is_failure, blocks))
        case str(text):
            return bool(SAYS_ERROR.match(text)) or text.endswith("Fix the errors and try again.")
    return False


def text_of(content: Any) -> str:
    """Return the text of a message's content, which may be a string, a list of parts, None or other JSON.

    Raises ValueError for an image or a file, since the reply would make no sense without it.
    """
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if not isinstance(content, list):
        return strictjson.dumps(content)
    texts = []
    for part in content:
        if not isinstance(part, dict):
            texts.append(text_of(part))
            continue
        kind = part.get("type", "text")
        if kind in _TEXT_PARTS:
            texts.append(text_of(part.get("text", part.get("refusal"))))
        elif kind not in (*_REASONING, "tool_use", "tool_result"):
            raise ValueError(f"a message holds a part that is not text ({excerpt(str(kind), 30)})")
    return "\n".join(texts)


def _result_text(content: Any) -> str:
    """Return a tool's result as text. A list may be message parts, or data, which is written as JSON."""
    if not isinstance(content, list):
        return text_of(content)
    are_all_parts = all(type(item) is dict and item.get("type") in _RESULT_PARTS for item in content)
    if content and are_all_parts:
        return text_of(content)
    return strictjson.dumps(content)


def split_tags(text: str, tag: str) -> tuple[str, list[str]]:
    """Return the text outside every `<tag>...</tag>`, and the text inside each of them."""
    outside, *blocks = text.split(f"<{tag}>")
    pieces = [outside]
    bodies = []
    for block in blocks:
        body, _, after = block.partition(f"</{tag}>")
        bodies.append(body.strip())
        pieces.append(after)
    return "".join(pieces).strip(), bodies


def _written_arguments(body: Message) -> Any:
    """Return a call's arguments as the log has them, or an empty object if it has none."""
    for field in _ARGUMENT_FIELDS:
        if body.get(field) is not None:
            return body[field] or {}
    if any(isinstance(value, dict) for value in body.values()):  # They may be under a field that we do not know.
        raise ValueError("a recorded call has no `arguments`")
    return {}


def _call(entry: Any) -> Message:
    """Convert one call to OpenAI's form. Its id is empty if the log gives none."""
    if isinstance(entry, str):
        try:
            entry = strictjson.loads(entry)
        except ValueError:
            raise ValueError("a recorded call is not valid JSON") from None
    if not isinstance(entry, dict):
        raise ValueError("a recorded call is not a JSON object")
    body = entry["function"] if isinstance(entry.get("function"), dict) else entry
    call = read_call({"name": body.get("name"), "arguments": _written_arguments(body)})
    arguments = strictjson.dumps(call.arguments)
    read_object(arguments, "a recorded call's `arguments`")  # This refuses NaN: a log may hold it, but no case file.
    call_id = str(entry.get("call_id") or entry.get("id") or "")
    return {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _blocks(content: Any, kind: str) -> list[Message]:
    """Return the blocks of this type, if the content is a list of Anthropic's blocks."""
    if type(content) is not list:
        return []
    return [block for block in content if type(block) is dict and block.get("type") == kind]


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def _reply(item: Message, written_role: str, content: Any) -> Message:
    """Convert a reply without its reasoning. Its calls may be in a field, in blocks, in tags, or be its whole text."""
    calls: list[Any] = [*_as_list(item.get("tool_calls") or item.get("function_call")), *_blocks(content, "tool_use")]
    text = _THOUGHT.sub("", text_of(content) or text_of(item.get("refusal")))
    if "<tool_call>" in text and not calls:
        text, calls = split_tags(text, "tool_call")
    elif written_role == "function_call":  # In ShareGPT, the text is one call or a list of calls.
        is_list = text.lstrip().startswith("[")
        calls = _as_list(strictjson.loads(text)) if is_list else [text]
        text = ""
    reply: Message = {"role": "assistant", "content": text}
    if calls:
        reply["tool_calls"] = [_call(call) for call in calls]
    return reply


def _result(content: Any, call_id: Any = None) -> Message:
    return {"role": "tool", "tool_call_id": str(call_id or ""), "content": _result_text(content)}


def _marked(message: Message, source: Message) -> Message:
    """Return the message with the `DOUBT` field of the item that it came from, if that has one."""
    if source.get(DOUBT):
        return message | {DOUBT: source[DOUBT]}
    return message


def _user_or_system_messages(role: str, content: Any) -> Iterator[Message]:
    """Yield the tool results that Anthropic's form keeps inside a message, and then the message's text."""
    results = _blocks(content, "tool_result")
    for block in results:
        yield _marked(_result(block.get("content"), block.get("tool_use_id")), block)
    text = text_of(content)
    if text or not results:
        yield {"role": role, "content": text}


def _convert(item: Any) -> Iterator[Message]:
    """Yield the messages that one logged item stands for: none for reasoning, and several for several results."""
    if not isinstance(item, dict):
        raise ValueError("a message is not an object")
    kind = item.get("type")
    written_role = str(item.get("role", item.get("from"))).lower()
    role = _ROLES.get(written_role)
    content = item.get("content", item.get("value"))
    if kind == "function_call":
        yield _marked({"role": "assistant", "content": "", "tool_calls": [_call(item)]}, item)
    elif kind == "function_call_output":
        yield _marked(_result(item.get("output"), item.get("call_id")), item)
    elif role is None:
        if kind not in _REASONING:
            raise ValueError(f"a message has the unknown role or type {excerpt(str(kind or written_role), 30)}")
    elif role == "assistant":
        yield _marked(_reply(item, written_role, content), item)
    elif role != "system" and isinstance(content, str) and content.lstrip().startswith("<tool_response>"):
        _, results = split_tags(content, "tool_response")
        yield from map(_result, results)
    elif role == "tool":
        yield _marked(_result(content, item.get("tool_call_id")), item)
    else:
        yield from _user_or_system_messages(role, content)


def _extended(reply: Message, more: Message) -> Message:
    """Add the text and the calls of `more` to the reply, and return it."""
    reply["content"] = "\n".join(text for text in (reply["content"], more["content"]) if text)
    if "tool_calls" in more:
        reply.setdefault("tool_calls", []).extend(more["tool_calls"])
    return _marked(reply, more)


def joined_messages(items: Iterable[Any]) -> Iterator[Message]:
    """Convert logged items to OpenAI's messages, and join replies that follow one another into one.

    Some forms log a reply's text and each of its calls as separate items. Raises ValueError for an unknown item.
    """
    reply: Message | None = None
    for item in items:
        for message in _convert(item):
            if message["role"] == "assistant":
                reply = _extended(reply, message) if reply else message
                continue
            if reply:
                yield reply
                reply = None
            yield message
    if reply:
        yield reply


def _results_of(message: Message, waiting: list[str]) -> list[Message]:
    """Split a message that lists one result for each waiting call, as ShareGPT does for parallel calls."""
    if len(waiting) > 1 and not message["tool_call_id"] and message["content"].startswith("["):
        wrapped = strictjson.load_object(f'{{"list": {message["content"]}}}') or {}
        results = wrapped.get("list", [])
        if len(results) == len(waiting):
            return [_marked(_result(result), message) for result in results]
    return [message]


def _paired_results(message: Message, waiting: list[str]) -> Iterator[Message]:
    """Yield each result with its call's id, and take that id out of `waiting`.

    A result whose id names no waiting call answers the first one.
    """
    for result in _results_of(message, waiting):
        if not waiting:
            raise ValueError("a tool's result has no call before it")
        call_id = result["tool_call_id"]
        if call_id not in waiting:
            call_id = waiting[0]
        waiting.remove(call_id)
        yield result | {"tool_call_id": call_id}


def read_messages(items: Iterable[Any], position: int = 0, *, answered: bool = False) -> Iterator[Message]:
    """Convert logged items to messages that a server would accept, in which each call has an id and a result.

    Raises ValueError at the first message that no server would accept.

    Args:
        items: The logged items, in any known form.
        position: The number of messages before these. Missing ids are made from it.
        answered: Whether even the calls of the last reply must have their results.
    """
    waiting: list[str] = []  # the ids of the calls that have no result yet
    for message_number, message in enumerate(joined_messages(items), position):
        if message["role"] == "tool":
            yield from _paired_results(message, waiting)
            continue
        if waiting:
            raise ValueError("a call has no result after it")
        for call_number, call in enumerate(message.get("tool_calls", ())):
            if not call["id"] or call["id"] in waiting:
                # Mistral's chat templates demand an id of nine letters and digits.
                call["id"] = f"h{message_number:04d}n{call_number:03d}"
            waiting.append(call["id"])
        yield message
    if waiting and answered:
        raise ValueError("a call has no result after it")
