"""Find the reply in a logged response, and say whether it can be an expected answer."""

import re
from typing import Any

from toolgauge.conversation.reply import ENDED
from toolgauge.core.messages import DOUBT, Message, from_text, is_failure
from toolgauge.io.console import excerpt

CUT_OFF = "the recorded reply was cut off, refused or left unfinished"

_STATUS_FIELDS = ("status", "status_code", "statusCode", "http_status", "response_status")
_FINISH_REASON_FIELDS = ("finish_reason", "stop_reason", "done_reason", "finishReason", "stopReason")
_FINISH_REASONS_OF_A_CALL = ("tool_calls", "tool_call", "tool_use", "function_call")
_UNFINISHED_STATES = ("incomplete", "cancelled", "in_progress", "queued", "interrupted", "suspended")
# The start of broken JSON, of an HTML page or of an HTTP error, none of which is a model's words.
_NOT_WORDS = re.compile(r"""\s*(?:\[?\{['"]|<(?:!doctype|html)|[45]\d\d\b)""", re.IGNORECASE)


def check_succeeded(fields: Message) -> None:
    """Raise ValueError if a response, or the record around it, says that the request failed."""
    for name in _STATUS_FIELDS:
        value = fields.get(name)
        if isinstance(value, dict):
            value = value.get("code")
        if value is None:
            continue
        status = str(value).lower()
        if re.match(r"[345]\d\d\b", status):
            raise ValueError(f"the request failed with HTTP {status[:3]}")
        if status in ("failure", "failed", "error", "timeout"):
            raise ValueError("the request failed")

    error = fields.get("error") or fields.get("error_str") or fields.get("exception")
    if not error:
        return
    message = error.get("message") if isinstance(error, dict) else error
    if isinstance(message, str):
        raise ValueError(f"the request failed ({excerpt(message)})")
    raise ValueError("the request failed")


def _finish_reason(fields: Message) -> str:
    """Return the first finish reason that is given, in lower case, or "stop".

    The order matters: vLLM's `stop_reason`, beside a `finish_reason`, is the token that it stopped at.
    """
    for name in _FINISH_REASON_FIELDS:
        if fields.get(name):
            return str(fields[name]).lower()
    return "stop"


def skip_reason_of_ending(fields: Message, *, has_calls: bool = True) -> str | None:
    """Return why the way that a reply ended keeps it from being an expected answer, or None if it does not."""
    finish_reason = _finish_reason(fields)
    is_unfinished = (
        fields.get("done") is False
        or fields.get("status") in _UNFINISHED_STATES
        or fields.get("state") in _UNFINISHED_STATES
    )
    if finish_reason not in ENDED or is_unfinished:
        return CUT_OFF
    if finish_reason in _FINISH_REASONS_OF_A_CALL and not has_calls:
        return "the reply ended in a call that the log has lost"
    return None


def body_of(value: Any) -> Any:
    """Return the body of a request or a response, which may stand under `body` and may have been saved as text."""
    value = from_text(value)
    if isinstance(value, dict):
        return from_text(value.get("body", value))
    return value


def _with_ending(message: Message, container: Message) -> Message:
    """Copy into a reply the fields that say how it ended, from the choice or the response that holds it."""
    ending = {name: container[name] for name in (*_FINISH_REASON_FIELDS, "done") if container.get(name) is not None}
    return {"role": "assistant", **message, **ending}


def _marked_as_cut_off(item: Any) -> Any:
    return item | {DOUBT: CUT_OFF} if isinstance(item, dict) else item


def _reply_in_text(text: str, *, is_http_body: bool) -> Message:
    """Take a response that is plain text for the model's words. Raises ValueError if it seems to be anything else."""
    if text.lstrip().startswith(("data:", "event:")):
        raise ValueError("the response is an event stream, which `toolgauge record` would have put together")
    if is_http_body or _NOT_WORDS.match(text) or is_failure(text):
        raise ValueError("the response's body is not a JSON object")
    return {"role": "assistant", "content": text}


def reply_in(response: Any) -> list[Any]:
    """Return the items of the reply in a response, or none if no response was logged.

    Raises ValueError if the request failed, or if the response holds no reply.
    """
    body = body_of(response)
    for part in (from_text(response), body):
        if isinstance(part, dict):
            check_succeeded(part)
    match body:
        case None:
            return []
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            check_succeeded(choice)
            return [_with_ending(message, choice)]
        case {"message": dict(message)}:
            return [_with_ending(message, body)]
        case {"output": [_, *_] as items} if skip_reason_of_ending(body):
            return [_marked_as_cut_off(item) for item in items]
        case {"output": [_, *_] as items} | ([_, *_] as items):
            return list(items)
        case {"role": "assistant"} | {"type": "ai"}:
            return [body]
        case str():
            return [_reply_in_text(body, is_http_body=body is not response)]
    raise ValueError("the response holds no reply")
