"""Read the body of an HTTP response, whole or streamed, up to a limit on its size."""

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
    """The body of a response is larger than `MAX_REPLY_BYTES`."""


async def _read_stream(response: aiohttp.ClientResponse, tools: Sequence[Json]) -> tuple[bytes, float | None]:
    """Put a streamed reply together. Return its body, and the time at which its first token arrived."""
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


async def _read_whole(response: aiohttp.ClientResponse) -> bytes:
    """Read a body that is not a stream, and stop as soon as it is over the limit."""
    if (response.content_length or 0) > MAX_REPLY_BYTES:
        raise ReplyTooLargeError
    chunks = []
    size = 0
    while size <= MAX_REPLY_BYTES:
        chunk = await response.content.readany()
        if not chunk:
            break
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


async def read_body(response: aiohttp.ClientResponse, tools: Sequence[Json] = ()) -> tuple[bytes, float | None]:
    """Return the body of a response and, if it was streamed, the `perf_counter` time of its first token.

    A stream is put together as the body that the server would have sent whole. `tools` are those of the request.
    Raises ReplyTooLargeError for a body that is over the limit.
    """
    first_token_at = None
    if response.content_type == "text/event-stream" and response.status == 200:
        payload, first_token_at = await _read_stream(response, tools)
    else:
        payload = await _read_whole(response)
    if len(payload) > MAX_REPLY_BYTES:
        raise ReplyTooLargeError
    return payload, first_token_at
