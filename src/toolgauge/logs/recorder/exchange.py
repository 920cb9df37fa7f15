"""Turn one request and its response into a line of the log, with API keys left out."""

import time
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

from toolgauge.conversation.events import Event, EventSplitter
from toolgauge.conversation.reply import decode_body
from toolgauge.conversation.stream import Stream
from toolgauge.core.records import Json
from toolgauge.io.secrets import HIDDEN, pattern_for, without_secrets
from toolgauge.logs.forms.requests import CONSTRAINT_FIELDS, CONVERSATION_FIELDS
from toolgauge.logs.forms.table import RECORD_MARK, RECORD_VERSION
from toolgauge.logs.recorder.streams import MessagesStream, ResponsesStream, error_body

MAX_BODY_BYTES = 32 << 20
_TOO_LARGE = f"over {MAX_BODY_BYTES >> 20} MiB"
_GZIP_OR_ZLIB_HEADER = 47  # The `wbits` with which zlib accepts either.
_RECORDED_APIS = ("chat/completions", "responses", "messages")
_RECORDED_RESPONSE_FIELDS = ("choices", "output", "role", "content", "stop_reason", "status", "error")
_FIELDS_WITHOUT_SECRETS = (*CONVERSATION_FIELDS, *CONSTRAINT_FIELDS)
_WORDS_IN_SECRET_NAMES = ("auth", "key", "token", "secret", "cookie")
_MIN_API_KEY_LENGTH = 16  # A shorter one, such as "ollama", may also be something that a user says.


def api_of(method: str, path: str) -> str | None:
    """Return which chat API a request is for, or None if it is only passed on and not recorded."""
    path = path.rstrip("/")
    # The Assistants API has a /messages of its own, under /threads/.
    if method != "POST" or "/threads/" in path:
        return None
    for api in _RECORDED_APIS:
        if path.endswith(f"/{api}"):
            return api
    return None


class _Body:
    """What has arrived of an HTTP body, decompressed. `problem` says why it cannot be recorded, if it cannot."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        self.data = bytearray()
        self.problem: str | None = None
        self._decompressor = None
        encoding = headers.get("Content-Encoding", "").lower()
        if encoding in ("gzip", "deflate"):
            self._decompressor = zlib.decompressobj(_GZIP_OR_ZLIB_HEADER)
        elif encoding not in ("", "identity"):
            self.problem = encoding

    def add(self, chunk: bytes) -> None:
        """Append the next piece of the body, as it was sent."""
        if self.problem:
            return
        if self._decompressor is None:
            self.data += chunk
        else:
            try:
                self.data += self._decompressor.decompress(chunk, MAX_BODY_BYTES + 1)
            except zlib.error:
                self.problem = "a damaged encoding"
        if len(self.data) > MAX_BODY_BYTES:
            self.data.clear()
            self.problem = _TOO_LARGE

    def take(self) -> bytes:
        """Return what has arrived since the last call, and forget it."""
        data = bytes(self.data)
        self.data.clear()
        return data


def _only_fields(body: Json, names: tuple[str, ...]) -> Json:
    return {name: body[name] for name in names if body.get(name) is not None}


def _without_tool_settings(tool: Any) -> Any:
    """Strip a provider's built-in tool of its settings. They may hold an API key, as for a remote MCP server."""
    is_built_in = isinstance(tool, dict) and not tool.keys() & {"function", "parameters", "input_schema", "tools"}
    if is_built_in:
        return _only_fields(tool, ("type", "name", "description"))
    return tool


def _without_api_keys(request: Json) -> Json:
    """Hide the secrets in a request's settings and tools.

    Every field stays, since `import` must know of any that could have forced the reply.
    """
    fields = {name: value for name, value in request.items() if value is not None}
    settings = {name: value for name, value in fields.items() if name not in _FIELDS_WITHOUT_SECRETS}
    # Under the name `extra_body`, whatever looks like an API key is taken for one.
    fields |= without_secrets(settings, "extra_body")
    if isinstance(fields.get("tools"), list):
        fields["tools"] = [_without_tool_settings(tool) for tool in fields["tools"]]
    return fields


def _api_keys_in(headers: Mapping[str, str], query: Mapping[str, str]) -> list[str]:
    """Return the values of the headers and the query that seem to be secrets, without a word such as "Bearer"."""
    api_keys = []
    for name, value in (*headers.items(), *query.items()):
        if any(word in name.lower() for word in _WORDS_IN_SECRET_NAMES):
            _, _, api_key = value.rpartition(" ")
            if len(api_key) >= _MIN_API_KEY_LENGTH:
                api_keys.append(api_key)
    return api_keys


class ProxiedExchange:
    """One request and its response, collected piece by piece as they pass through the proxy."""

    def __init__(self, api: str, headers: Mapping[str, str], query: Mapping[str, str]) -> None:
        self._api = api
        self._time = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self._api_keys = _api_keys_in(headers, query)
        self._request_body = _Body(headers)
        self._response_body = _Body({})
        self._parsed_request: Any = None
        self._status = 502  # What the app is told if the upstream never answers.
        self._is_stream = False
        self._splitter = EventSplitter()
        self._stream: Stream | ResponsesStream | MessagesStream | None = None

    def add_to_request(self, chunk: bytes) -> None:
        """Take the next piece of the request's body."""
        self._request_body.add(chunk)

    def begin_response(self, status: int, headers: Mapping[str, str]) -> None:
        """Take the status and the headers of the upstream's response."""
        self._status = status
        self._response_body = _Body(headers)
        self._is_stream = headers.get("Content-Type", "").startswith("text/event-stream")

    def add_to_response(self, chunk: bytes) -> None:
        """Take the next piece of the response's body. A stream's events are put together as they arrive."""
        self._response_body.add(chunk)
        if self._is_stream:
            self._add_events(self._splitter.feed(self._response_body.take()))
            if self._splitter.pending_bytes > MAX_BODY_BYTES:
                self._response_body.problem = _TOO_LARGE

    def line(self) -> bytes:
        """Return the exchange as a line of the log. Raises ValueError if the request cannot be read."""
        request = self._request()
        if request is None or self._request_body.problem:
            problem = self._request_body.problem or "it does not parse"
            raise ValueError(f"the request is not a JSON object ({problem})")
        # The body of a refusal may quote a part of the API key, so only its status is kept.
        response = self._response(request) if self._status < 300 else None
        record = {
            RECORD_MARK: RECORD_VERSION,
            "time": self._time,
            "api": self._api,
            "status": self._status,
            "request": _without_api_keys(request),
            "response": response,
        }
        line = msgspec.json.encode(record)
        api_key_pattern = pattern_for(self._api_keys)
        if api_key_pattern:
            line = api_key_pattern.sub(HIDDEN.encode(), line)
        return line + b"\n"

    def _request(self) -> Json | None:
        """Return the request's body, which is parsed once, or None unless it is a JSON object."""
        if self._parsed_request is None and self._request_body.data:
            self._parsed_request = decode_body(self._request_body.take())
        return self._parsed_request if isinstance(self._parsed_request, dict) else None

    def _open_stream(self) -> Stream | ResponsesStream | MessagesStream:
        """Return the object that puts this API's events together."""
        if self._api == "responses":
            return ResponsesStream()
        if self._api != "chat/completions":
            return MessagesStream()
        request = self._request() or {}
        try:
            tool_names = [str(tool["function"]["name"]) for tool in request["tools"]]
        except (TypeError, KeyError):
            return Stream()
        return Stream(tool_names)

    def _add_events(self, events: list[Event]) -> None:
        try:
            for event in events:
                if self._stream is None:
                    self._stream = self._open_stream()
                self._stream.add_event(event.field, event.data)
        except Exception as error:  # Whatever a server sends, the app must get the rest of it.
            self._response_body.problem = f"an event raised {type(error).__name__}"

    def _response(self, request: Json) -> Json:
        """Return the fields of the response that are recorded, or an error if it did not arrive whole."""
        self._add_events(self._splitter.finish())
        if self._stream is None:
            body = decode_body(self._response_body.take())
        elif request.get("n") in (None, 1):
            body = self._stream.body()
        else:
            return error_body("the stream holds several replies")
        problem = self._response_body.problem
        if problem or not isinstance(body, dict):
            return error_body(f"the reply is not whole JSON ({problem or 'it broke off'})")
        return _only_fields(body, _RECORDED_RESPONSE_FIELDS)
