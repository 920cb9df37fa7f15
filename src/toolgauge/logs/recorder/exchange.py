"""One request and its reply, as a line of the log. Keys are left out of it."""

import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from toolgauge.conversation.events import Event, EventSplitter
from toolgauge.conversation.reply import decode_body
from toolgauge.conversation.stream import Stream
from toolgauge.core.records import Json
from toolgauge.io.secrets import HIDDEN, pattern_for, without_secrets
from toolgauge.logs.forms.requests import CONSTRAINTS, CONVERSATION
from toolgauge.logs.forms.table import RECORD_MARK, RECORD_VERSION
from toolgauge.logs.recorder.streams import MessagesStream, ResponsesStream

MAX_BODY_BYTES = 32 << 20
_TOO_LARGE = f"over {MAX_BODY_BYTES >> 20} MiB"
_APIS = ("chat/completions", "responses", "messages")
_OF_A_REPLY = ("choices", "output", "role", "content", "stop_reason", "status", "error")
_HOLDS_A_KEY = ("auth", "key", "token", "secret", "cookie")
_NEVER_A_WORD = 16  # a shorter key, such as "ollama", may also be something that a user says


def api_of(method: str, path: str) -> str | None:
    """None for a route that is passed on and not recorded."""
    path = path.rstrip("/")
    is_chat = method == "POST" and "/threads/" not in path  # the Assistants API has a /messages of its own
    return next((api for api in _APIS if is_chat and path.endswith(f"/{api}")), None)


class _Body:
    """What has arrived of one, unpacked."""

    def __init__(self, encoding: str) -> None:
        self.data, self.problem = bytearray(), None if encoding in ("", "identity", "gzip", "deflate") else encoding
        self._unpack = zlib.decompressobj(47) if encoding in ("gzip", "deflate") else None  # 47 takes either header

    def add(self, chunk: bytes) -> None:
        if self.problem:
            return
        try:
            self.data += self._unpack.decompress(chunk, MAX_BODY_BYTES + 1) if self._unpack else chunk
        except zlib.error:
            self.problem = "a damaged encoding"
        if len(self.data) > MAX_BODY_BYTES:
            self.data.clear()
            self.problem = _TOO_LARGE

    def take(self) -> bytes:
        """What has arrived since the last call."""
        data = bytes(self.data)
        self.data.clear()
        return data


def _kept(body: Json, names: tuple[str, ...]) -> Json:
    return {name: body[name] for name in names if body.get(name) is not None}


def _without_settings(tool: Any) -> Any:
    """A provider's own tool may hold a key, as one for a remote MCP server does."""
    is_own = isinstance(tool, dict) and not tool.keys() & {"function", "parameters", "input_schema", "tools"}
    return _kept(tool, ("type", "name", "description")) if is_own else tool


def _without_keys(request: Json) -> Json:
    """Every field stays, since `import` must know of any that could have forced the reply."""
    kept = {name: value for name, value in request.items() if value is not None}
    settings = {name: value for name, value in kept.items() if name not in (*CONVERSATION, *CONSTRAINTS)}
    kept |= without_secrets(settings, "extra_body")  # under that name, whatever looks like a key is taken for one
    if isinstance(kept.get("tools"), list):
        kept["tools"] = list(map(_without_settings, kept["tools"]))
    return kept


class Exchange:
    def __init__(self, api: str, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        self._api, self._time = api, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        named = (*headers.items(), *query.items())
        given = (value.rpartition(" ")[2] for name, value in named if any(w in name.lower() for w in _HOLDS_A_KEY))
        self._keys = [each for each in given if len(each) >= _NEVER_A_WORD]
        self.asked, self._reply = _Body(headers.get("Content-Encoding", "").lower()), _Body("")
        self._request: Any = None
        self._status = 502
        self._is_stream = False
        self._splitter = EventSplitter()
        self._stream: Stream | ResponsesStream | MessagesStream | None = None

    def _read_request(self) -> Json | None:
        if self._request is None and self.asked.data:
            self._request = decode_body(self.asked.take())
        return self._request if isinstance(self._request, dict) else None

    def begin_reply(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._reply = status, _Body(headers.get("Content-Encoding", "").lower())
        self._is_stream = headers.get("Content-Type", "").startswith("text/event-stream")

    def _open_stream(self) -> Stream | ResponsesStream | MessagesStream:
        if self._api != "chat/completions":
            return ResponsesStream() if self._api == "responses" else MessagesStream()
        with suppress(TypeError, KeyError):
            return Stream([str(tool["function"]["name"]) for tool in (self._read_request() or {})["tools"]])
        return Stream()

    def _add_events(self, events: list[Event]) -> None:
        try:
            for event in events:
                self._stream = self._stream or self._open_stream()
                self._stream.add_event(*event)
        except Exception as error:  # whatever a server sends, the app must get the rest of it
            self._reply.problem = f"an event raised {type(error).__name__}"

    def add_to_reply(self, chunk: bytes) -> None:
        self._reply.add(chunk)
        if self._is_stream:
            self._add_events(self._splitter.feed(self._reply.take()))
            if self._splitter.pending_bytes > MAX_BODY_BYTES:
                self._reply.problem = _TOO_LARGE

    def _response(self, request: Json) -> Json:
        self._add_events(self._splitter.finish())
        if self._stream and request.get("n") not in (None, 1):
            return {"error": {"message": "the stream holds several replies"}}
        body = self._stream.body() if self._stream else decode_body(self._reply.take())
        if self._reply.problem or not isinstance(body, dict):
            return {"error": {"message": f"the reply is not whole JSON ({self._reply.problem or 'it broke off'})"}}
        return _kept(body, _OF_A_REPLY)

    def line(self) -> bytes:
        """Raises ValueError if the request cannot be read."""
        if (request := self._read_request()) is None or self.asked.problem:
            raise ValueError(f"the request is not a JSON object ({self.asked.problem or 'it does not parse'})")
        # The body of a refusal may quote a part of the key, so only its status is kept.
        response = self._response(request) if self._status < 300 else None
        head = {RECORD_MARK: RECORD_VERSION, "time": self._time, "api": self._api, "status": self._status}
        line = msgspec.json.encode(head | {"request": _without_keys(request), "response": response})
        keys = pattern_for(self._keys)
        return (keys.sub(HIDDEN.encode(), line) if keys else line) + b"\n"
