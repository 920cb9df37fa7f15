"""Recorded messages of any form as OpenAI's: Responses items, Anthropic blocks, ShareGPT, or Hermes tags in text."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from toolgauge.core.catalog import read_call, read_object
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt

Message = dict[str, Any]
DOUBT = "toolgauge.doubt"  # our own mark on a logged reply or result: why that reply cannot be a key

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    # A call and its result that an app writes out as text. It sends them under these roles.
    "tool-call": "assistant",
    "tool-response": "user",
    **dict.fromkeys(("assistant", "gpt", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response", "ipython"), "tool"),
}
_REASONING = ("reasoning", "thinking", "redacted_thinking")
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
_FAILED_STATUSES = ("error", "failed", "failure", "fail", "timeout", "denied", "invalid", "not_found")
_THOUGHT = re.compile(r"\A\s*<think>.*?</think>\s*", re.DOTALL)


def present(fields: Message) -> Message:
    """Without the nulls and NaNs by which a table says that a field is missing."""
    return {name: each for name, each in fields.items() if each is not None and each == each}


def from_text(value: Any) -> Any:
    """A list or an object, if it was saved as a string, and else the value as it is."""
    if isinstance(value, str) and _OPENS_JSON.match(value):
        with suppress(ValueError):
            return strictjson.loads(value, allow_nan=True)
    return value


def _is_failed_status(value: Any) -> bool:
    if type(value) is int:
        return 400 <= value < 600  # HTTP's
    return isinstance(value, str) and value.lower() in _FAILED_STATUSES


def _is_failure_in(fields: Message) -> bool:
    named = {name.lower().replace("_", ""): value for name, value in fields.items()}
    if any(named.get(name) for name in _NAMES_OF_ERRORS) or any(named.get(name) is False for name in ("success", "ok")):
        return True
    if any(_is_failed_status(named.get(name)) for name in _NAMES_OF_STATUSES):
        return True
    # MCP's blocks, and frameworks that wrap a tool's own result.
    return any(is_failure(named.get(name)) for name in ("content", "text", "result", "output", "message", "detail"))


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
    """Raises ValueError for an image or a file, without which the reply would make no sense."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else "" if content is None else strictjson.dumps(content)
    texts = []
    for part in content:
        kind = part.get("type", "text") if isinstance(part, dict) else "text"
        if kind in ("text", "input_text", "output_text", "refusal"):
            texts.append(text_of(part.get("text", part.get("refusal")) if isinstance(part, dict) else part))
        elif kind not in (*_REASONING, "tool_use", "tool_result"):
            raise ValueError(f"a message holds a part that is not text ({excerpt(str(kind), 30)})")
    return "\n".join(texts)


def _result_text(content: Any) -> str:
    """A result may be data, which is not a list of parts even if it is a list."""
    kinds = ("text", "input_text", "output_text", "image", "image_url", "input_image")
    is_parts = (
        isinstance(content, list) and content and all(type(p) is dict and p.get("type") in kinds for p in content)
    )
    return text_of(content) if is_parts or not isinstance(content, list) else strictjson.dumps(content)


def split_tags(text: str, tag: str) -> tuple[str, list[str]]:
    """The text outside these tags, and what each of them holds."""
    before, *blocks = text.split(f"<{tag}>")
    parts = [block.partition(f"</{tag}>") for block in blocks]
    return "".join([before, *(after for *_, after in parts)]).strip(), [body.strip() for body, *_ in parts]


def _call(entry: Any) -> Message:
    if isinstance(entry, str):
        try:
            entry = strictjson.loads(entry)
        except ValueError:
            raise ValueError("a recorded call is not valid JSON") from None
    if not isinstance(entry, dict):
        raise ValueError("a recorded call is not a JSON object")
    body = entry["function"] if isinstance(entry.get("function"), dict) else entry
    keys = [key for key in ("arguments", "input", "parameters", "args") if body.get(key) is not None]
    if not keys and any(isinstance(each, dict) for each in body.values()):
        raise ValueError("a recorded call has no `arguments`")
    written = body[keys[0]] if keys else None
    name, arguments = read_call({"name": body.get("name"), "arguments": written or {}})
    function = {"name": name, "arguments": strictjson.dumps(arguments)}
    read_object(function["arguments"], "a recorded call's `arguments`")  # a log may hold NaN, and no case file does
    return {"id": str(entry.get("call_id") or entry.get("id") or ""), "type": "function", "function": function}


def _blocks(content: Any, kind: str) -> list[Message]:
    return (
        [each for each in content if type(each) is dict and each.get("type") == kind] if type(content) is list else []
    )


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _reply(item: Message, role: str, content: Any) -> Message:
    entries: list[Any] = [*_as_list(item.get("tool_calls") or item.get("function_call")), *_blocks(content, "tool_use")]
    text = _THOUGHT.sub("", text_of(content) or text_of(item.get("refusal")))
    if "<tool_call>" in text and not entries:
        text, entries = split_tags(text, "tool_call")
    elif role == "function_call":
        text, entries = "", _as_list(strictjson.loads(text)) if text.lstrip().startswith("[") else [text]
    reply: Message = {"role": "assistant", "content": text}
    return reply | ({"tool_calls": list(map(_call, entries))} if entries else {})


def _result(content: Any, call_id: Any = None) -> Message:
    return {"role": "tool", "tool_call_id": str(call_id or ""), "content": _result_text(content)}


def _marked(message: Message, source: Message) -> Message:
    return message | {DOUBT: source[DOUBT]} if source.get(DOUBT) else message


def _convert(item: Any) -> Iterator[Message]:
    if not isinstance(item, dict):
        raise ValueError("a message is not an object")
    kind, written = item.get("type"), str(item.get("role", item.get("from"))).lower()
    role, content = _ROLES.get(written), item.get("content", item.get("value"))
    if kind == "function_call":
        yield _marked({"role": "assistant", "content": "", "tool_calls": [_call(item)]}, item)
    elif kind == "function_call_output":
        yield _marked(_result(item.get("output"), item.get("call_id")), item)
    elif role is None:
        if kind not in _REASONING:
            raise ValueError(f"a message has the unknown role or type {excerpt(str(kind or written), 30)}")
    elif role == "assistant":
        yield _marked(_reply(item, written, content), item)
    elif role != "system" and isinstance(content, str) and content.lstrip().startswith("<tool_response>"):
        yield from map(_result, split_tags(content, "tool_response")[1])
    elif role == "tool":
        yield _marked(_result(content, item.get("tool_call_id")), item)
    else:
        results = _blocks(content, "tool_result")
        yield from (_marked(_result(block.get("content"), block.get("tool_use_id")), block) for block in results)
        if (text := text_of(content)) or not results:
            yield {"role": role, "content": text}


def joined_messages(items: Iterable[Any]) -> Iterator[Message]:
    """Some forms give a reply's text and each of its calls an item of their own."""
    reply: Message | None = None
    for message in (message for item in items for message in _convert(item)):
        if reply and message["role"] == "assistant":
            reply["content"] = "\n".join(filter(None, [reply["content"], message["content"]]))
            if "tool_calls" in message:
                reply.setdefault("tool_calls", []).extend(message["tool_calls"])
            reply = _marked(reply, message)
            continue
        if reply:
            yield reply
        reply = message if message["role"] == "assistant" else None
        if not reply:
            yield message
    if reply:
        yield reply


def _results_of(message: Message, waiting: list[str]) -> list[Message]:
    """ShareGPT lists the results of parallel calls in one message."""
    if len(waiting) > 1 and not message["tool_call_id"] and message["content"].startswith("["):
        listed = (strictjson.load_object(f'{{"list": {message["content"]}}}') or {}).get("list", [])
        if len(listed) == len(waiting):
            return [_marked(_result(each), message) for each in listed]
    return [message]


def read_messages(items: Iterable[Any], position: int = 0, *, answered: bool = False) -> Iterator[Message]:
    """Every call gets an id and a result. Raises ValueError at the first message that no server would take.

    `position` is the number of messages before these, from which the ids that are missing are made.
    `answered` says that even the last calls must have their results.
    """
    waiting: list[str] = []
    for at, message in enumerate(joined_messages(items), position):
        if message["role"] == "tool":
            for result in _results_of(message, waiting):
                if not waiting:
                    raise ValueError("a tool's result has no call before it")
                given = result["tool_call_id"]
                yield result | {"tool_call_id": waiting.pop(waiting.index(given) if given in waiting else 0)}
            continue
        if waiting:
            raise ValueError("a call has no result after it")
        for number, call in enumerate(message.get("tool_calls", ())):
            if not call["id"] or call["id"] in waiting:
                call["id"] = f"h{at:04d}n{number:03d}"  # nine letters and digits, as Mistral's templates demand
            waiting.append(call["id"])
        yield message
    if waiting and answered:
        raise ValueError("a call has no result after it")
