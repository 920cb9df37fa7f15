"""Find the reply in a logged response, and say whether it can be a key."""

import re
from typing import Any

from toolgauge.conversation.reply import ENDED
from toolgauge.core.messages import DOUBT, Message, from_text, is_failure
from toolgauge.io.console import excerpt

_ENDED_IN_A_CALL = ENDED[1:5]
_ENDINGS = ("finish_reason", "stop_reason", "done_reason", "finishReason", "stopReason")
_UNFINISHED = ("incomplete", "cancelled", "in_progress", "queued", "interrupted", "suspended")
_NOT_WORDS = re.compile(r"""\s*(?:\[?\{['"]|<(?:!doctype|html)|[45]\d\d\b)""", re.IGNORECASE)
CUT_OFF = "the recorded reply was cut off, refused or left unfinished"


def check_succeeded(fields: Message) -> None:
    """For a response, and for the record around it."""
    for name in ("status", "status_code", "statusCode", "http_status", "response_status"):
        status = fields.get(name)
        status = str(status.get("code") if isinstance(status, dict) else status).lower()
        if re.match(r"[345]\d\d\b", status):
            raise ValueError(f"the request failed with HTTP {status[:3]}")
        if status in ("failure", "failed", "error", "timeout"):
            raise ValueError("the request failed")
    if error := fields.get("error") or fields.get("error_str") or fields.get("exception"):
        said = error.get("message") if isinstance(error, dict) else error
        raise ValueError("the request failed" + (f" ({excerpt(said)})" if isinstance(said, str) else ""))


def doubt_of(fields: Message, *, has_calls: bool = True) -> str | None:
    """What the way that a reply ended says against it."""
    # vLLM's `stop_reason`, beside a `finish_reason`, is the token that it stopped at.
    ending = next((str(fields[name]).lower() for name in _ENDINGS if fields.get(name)), "stop")
    states = (str(fields.get(name)) for name in ("status", "state"))
    if ending not in ENDED or fields.get("done") is False or any(each in _UNFINISHED for each in states):
        return CUT_OFF
    return "the reply ended in a call that the log has lost" if ending in _ENDED_IN_A_CALL and not has_calls else None


def body_of(value: Any) -> Any:
    """Of one side of an HTTP exchange, which may have been saved as text."""
    value = from_text(value)
    return from_text(value.get("body", value)) if isinstance(value, dict) else value


def _ended(message: Message, around: Message) -> list[Any]:
    ending = {name: around[name] for name in (*_ENDINGS, "done") if around.get(name) is not None}
    return [{"role": "assistant", **message, **ending}]


def reply_in(response: Any) -> list[Any]:
    """The reply's items, or none if nothing was logged. Raises ValueError for a response that is no sound reply."""
    for part in (from_text(response), body := body_of(response)):
        if isinstance(part, dict):
            check_succeeded(part)
    match body:
        case None:
            return []
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            check_succeeded(choice)
            return _ended(message, choice)
        case {"message": dict(message)}:
            return _ended(message, body)
        case {"output": [_, *_] as items} if doubt_of(body):
            return [each | {DOUBT: CUT_OFF} if isinstance(each, dict) else each for each in items]
        case {"output": [_, *_] as items} | ([_, *_] as items):
            return list(items)
        case {"role": "assistant"} | {"type": "ai"}:
            return [body]
        case str() if body.lstrip().startswith(("data:", "event:")):
            raise ValueError("the response is an event stream, which `toolgauge record` would have put together")
        case str() if body is not response or _NOT_WORDS.match(body) or is_failure(body):
            raise ValueError("the response's body is not a JSON object")
        case str():
            return [{"role": "assistant", "content": body}]
    raise ValueError("the response holds no reply")
