"""The fields that the user adds to each request or leaves out, and a reply's bytes as they arrive."""

import shlex
import time
from dataclasses import dataclass
from functools import cached_property

import aiohttp
import msgspec

from toolgauge.config.schema import Config
from toolgauge.conversation.stream import Stream
from toolgauge.core.records import Json
from toolgauge.io.hashing import digest

MAX_REPLY_BYTES = 16 << 20
_MAX_STREAM_BYTES = 16 * MAX_REPLY_BYTES  # each token comes wrapped in an event
_NEWER_LIMIT = "max_completion_tokens"


class ReplyTooLargeError(Exception):
    pass


@dataclass(frozen=True)
class Shape:
    extra: Json
    omit: tuple[str, ...]
    stream: bool

    @classmethod
    def of(cls, config: Config) -> "Shape":
        return cls(config.sampling.extra_body or {}, config.sampling.omitted, config.rollout.stream)

    @cached_property
    def key(self) -> str:
        """For the journal. It is empty for a plain request, whose replies an earlier release may have kept."""
        return digest(self.extra, sorted(self.omit), self.stream) if self.extra or self.omit or self.stream else ""

    def apply(self, request: Json) -> Json:
        fields: Json = request | ({"stream_options": {"include_usage": True}} if self.stream else {})
        for name, value in self.extra.items():
            own = fields.get(name)
            fields[name] = own | value if isinstance(own, dict) and isinstance(value, dict) else value
        for name in {"max_tokens", _NEWER_LIMIT} & self.extra.keys():
            if isinstance(fields[name], int):  # a task's own limit, or a probe's, still holds
                fields[name] = min(fields[name], request["max_tokens"])
        return {name: value for name, value in fields.items() if name not in self.omit}

    def how_to_drop(self, field: str, said: str, max_tokens: int) -> str | None:
        """The exact overrides, with those that are set already. None if the field is not sent."""
        if field in self.omit:
            return None
        if field == "chat_template_kwargs":
            return "Set model.thinking=null, which leaves chat_template_kwargs out."
        words = [f"sampling.omit=[{','.join([*self.omit, field])}]"]
        if field == "max_tokens" and _NEWER_LIMIT in said:
            key = f"sampling.extra_body.{_NEWER_LIMIT}={max_tokens}"
            words.append(key if self.extra else f"sampling.extra_body={{{_NEWER_LIMIT}:{max_tokens}}}")
        return f"The server refuses the field {field}. Add: {shlex.join(words)}"


async def _read_stream(response: aiohttp.ClientResponse) -> tuple[bytes, float | None]:
    stream, pending, size, first_token_at = Stream(), bytearray(), 0, None
    async for chunk in response.content.iter_any():
        size += len(chunk)
        pending += chunk
        if size > _MAX_STREAM_BYTES or len(pending) > MAX_REPLY_BYTES:
            raise ReplyTooLargeError
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                stream.add_line(bytes(line))
        if first_token_at is None and stream.has_output:
            first_token_at = time.perf_counter()
    stream.add_line(bytes(pending))
    return msgspec.json.encode(stream.body()), first_token_at


async def read_body(response: aiohttp.ClientResponse) -> tuple[bytes, float | None]:
    """The body, put together if it came as a stream, and then also the time of its first token."""
    first_token_at = None
    if response.content_type == "text/event-stream" and response.status == 200:
        payload, first_token_at = await _read_stream(response)
    elif (response.content_length or 0) > MAX_REPLY_BYTES:
        raise ReplyTooLargeError
    else:
        chunks, size = [], 0
        while size <= MAX_REPLY_BYTES and (chunk := await response.content.readany()):
            chunks.append(chunk)
            size += len(chunk)
        payload = b"".join(chunks)
    if len(payload) > MAX_REPLY_BYTES:
        raise ReplyTooLargeError
    return payload, first_token_at
