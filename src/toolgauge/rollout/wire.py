"""A reply's bytes as they arrive."""

import time
from collections.abc import Sequence

import aiohttp
import msgspec

from toolgauge.conversation.events import EventSplitter
from toolgauge.conversation.stream import Stream
from toolgauge.core.records import Json

MAX_REPLY_BYTES = 16 << 20
_MAX_STREAM_BYTES = 16 * MAX_REPLY_BYTES  # each token comes wrapped in an event


class ReplyTooLargeError(Exception):
    pass


async def _read_stream(response: aiohttp.ClientResponse, tools: Sequence[Json]) -> tuple[bytes, float | None]:
    stream = Stream([tool["function"]["name"] for tool in tools])
    splitter = EventSplitter()
    size = 0
    first_token_at = None
    async for chunk in response.content.iter_any():
        size += len(chunk)
        if size > _MAX_STREAM_BYTES or splitter.pending_bytes + len(chunk) > MAX_REPLY_BYTES:
            raise ReplyTooLargeError
        for event in splitter.feed(chunk):
            stream.add_event(*event)
        if first_token_at is None and stream.has_output:
            first_token_at = time.perf_counter()
    for event in splitter.finish():
        stream.add_event(*event)
    return msgspec.json.encode(stream.body()), first_token_at


async def read_body(response: aiohttp.ClientResponse, tools: Sequence[Json] = ()) -> tuple[bytes, float | None]:
    """The body, put together if it came as a stream, and then also the time of its first token."""
    first_token_at = None
    if response.content_type == "text/event-stream" and response.status == 200:
        payload, first_token_at = await _read_stream(response, tools)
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
