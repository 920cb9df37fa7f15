"""Put a streamed reply together, as the body that the server would have sent whole."""

from typing import Any

from toolgauge.conversation.reply import decode_body
from toolgauge.core.records import Json
from toolgauge.io.strictjson import load_object

_TEXTS = ("content", "reasoning", "reasoning_content", "thinking", "refusal", "name", "arguments")


def _merge(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        old = whole.get(name)
        if name in _TEXTS and isinstance(value, str) and isinstance(old, str):
            whole[name] = old if name == "name" and value == old else old + value  # some repeat the name
        elif isinstance(value, dict) and isinstance(old, dict):
            _merge(old, value)
        elif isinstance(value, list) and isinstance(old, list):
            old += value
        elif value or not old:
            whole[name] = value if value is not None or name not in whole else old


def _starts_another(call: Json, part: Json) -> bool:
    """Some servers give every call the same index, or none."""
    old, new = call.get("function"), part.get("function")
    if not (isinstance(old, dict) and isinstance(new, dict) and new.get("name")):
        return False
    if part.get("id") and call.get("id"):
        return bool(part["id"] != call["id"])
    is_whole = isinstance(old.get("arguments"), str) and load_object(old["arguments"]) is not None
    return is_whole and (new["name"] != old.get("name") or str(new.get("arguments")).startswith("{"))


class Stream:
    """Takes the lines of an event stream."""

    def __init__(self) -> None:
        self._message: Json = {"role": "assistant", "content": None}
        self._choice: Json = {}
        self._calls: list[Json] = []
        self._latest: dict[str, Json] = {}  # by index
        self._usage: Any = None
        self._error: Json | None = None
        self._done = self.has_output = False

    def add_line(self, line: bytes) -> None:
        field, _, data = line.strip().partition(b":")
        if field not in (b"data", b"error") or not data.strip():
            return
        event = decode_body(data)
        if data.strip() == b"[DONE]":
            self._done = True
        elif not isinstance(event, dict):
            self._error = self._error or {"error": {"message": "an event of the stream is not JSON"}}
        elif field == b"error" or event.get("error") or event.get("object") == "error":
            self._error = self._error or {"error": event.get("error") or event}
        else:
            self._usage = event.get("usage") or self._usage
            match event.get("choices"):
                case [dict(choice), *_]:
                    self._add_choice(choice)

    def _add_choice(self, choice: Json) -> None:
        delta = choice.pop("delta", None)
        _merge(self._choice, choice)
        if not isinstance(delta, dict):
            return
        calls = delta.pop("tool_calls", None)
        self.has_output |= bool(calls) or any(delta.get(name) for name in (*_TEXTS, "function_call"))
        _merge(self._message, delta)
        for part in (each for each in calls if isinstance(each, dict)) if isinstance(calls, list) else ():
            index = str(part.pop("index", None))
            call = self._latest.get(index)
            if call is None or _starts_another(call, part):
                self._calls.append(call := {})
                self._latest[index] = call
            _merge(call, part)

    def body(self) -> Json:
        """An error, if the stream had one or broke off."""
        if self._error:
            return self._error
        if not (self._choice.get("finish_reason") or self._choice.get("error")):
            how = "ended without a finish_reason" if self._done else "broke off"
            return {"error": {"message": f"the stream {how}"}}
        message = self._message | ({"tool_calls": self._calls} if self._calls else {})
        return {"choices": [self._choice | {"message": message}], "usage": self._usage}
