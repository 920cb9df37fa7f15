"""Put a stream of the Responses API or of Anthropic's Messages together into the body of an unstreamed response."""

from typing import NamedTuple

from toolgauge.conversation.reply import decode_body
from toolgauge.core.messages import from_text
from toolgauge.core.records import Json

# For each type of Anthropic's deltas, the field that holds its text.
_TEXT_FIELD_BY_DELTA_TYPE = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def error_body(message: str) -> Json:
    """Return the body that is recorded in place of a response that cannot be."""
    return {"error": {"message": message}}


class _EventStream:
    """What the two kinds of stream share: parsing each event, and stopping at the first error."""

    def __init__(self) -> None:
        self._body: Json | None = None

    def add_event(self, field: bytes, data: bytes) -> None:
        """Take one line of the stream."""
        has_failed = self._body is not None and bool(self._body.get("error"))
        if field != b"data" or data == b"[DONE]" or has_failed:
            return
        event = decode_body(data)
        if not isinstance(event, dict):
            self._body = error_body("an event of the stream is not JSON")
        elif event.get("type") == "error" or event.get("error"):
            self._body = {"error": event.get("error") or event}
        else:
            self._add(event)

    def _add(self, event: Json) -> None:
        """Take an event that is not an error, and set `_body` if it is the last."""
        raise NotImplementedError

    def body(self) -> Json:
        """Return the whole response, or an error if the stream failed or has not ended."""
        return self._body or error_body("the stream broke off")


def _is_a_call(item: object) -> bool:
    return isinstance(item, dict) and str(item.get("type")).endswith("_call")


def _count_calls(items: list[Json]) -> int:
    return sum(1 for item in items if _is_a_call(item))


class ResponsesStream(_EventStream):
    """A stream of OpenAI's Responses API.

    Its last event repeats the whole response, though some servers leave some or all of the items out of that.
    """

    def __init__(self) -> None:
        super().__init__()
        self._streamed_items: list[Json] = []
        self._calls_begun = 0

    def _add(self, event: Json) -> None:
        match event:
            case {"type": "response.output_item.added", "item": item} if _is_a_call(item):
                self._calls_begun += 1
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._streamed_items.append(item)
            case {"type": "response.completed" | "response.incomplete" | "response.failed", "response": dict(response)}:
                status = response.get("status") or event["type"].removeprefix("response.")
                self._body = response | {"status": status} | self._output(response.get("output") or [])

    def _output(self, repeated_items: list[Json]) -> Json:
        """Return the `output` from whichever source has every call, or an `error` if neither has."""
        calls_streamed = _count_calls(self._streamed_items)
        calls_repeated = _count_calls(repeated_items)
        if max(calls_streamed, calls_repeated) < self._calls_begun:
            return error_body("the stream began a call that it never finished")
        if repeated_items and calls_repeated >= calls_streamed:
            return {"output": repeated_items}
        return {"output": self._streamed_items}


class _ContentBlock(NamedTuple):
    """A block of an Anthropic message: the fields that it started with, and the pieces of text that followed."""

    start: Json
    pieces: list[str]

    def add_delta(self, delta: Json) -> None:
        """Append the text of a delta. One of an unknown type adds nothing."""
        text_field = _TEXT_FIELD_BY_DELTA_TYPE.get(str(delta.get("type")), "")
        self.pieces.append(str(delta.get(text_field, "")))

    def finished(self) -> Json:
        """Return the block as an unstreamed response has it."""
        text = "".join(self.pieces)
        kind = str(self.start.get("type"))
        if kind in ("text", "thinking"):
            return self.start | {kind: str(self.start.get(kind) or "") + text}
        if text:
            return self.start | {"input": from_text(text)}
        return self.start


class MessagesStream(_EventStream):
    """A stream of Anthropic's Messages API."""

    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {"role": "assistant"}
        self._blocks: dict[int, _ContentBlock] = {}

    def _add(self, event: Json) -> None:
        match event:
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)} if (
                index not in self._blocks
            ):
                self._blocks[index] = _ContentBlock(start=block, pieces=[])
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)} if index in self._blocks:
                self._blocks[index].add_delta(delta)
            case {"type": "content_block_start" | "content_block_delta"}:
                self._body = error_body("the stream's events do not show which block they belong to")
            case {"type": "message_delta", "delta": dict(delta)}:
                self._message |= delta
            case {"type": "message_stop"} if self._message.get("stop_reason"):
                content = [block.finished() for block in self._blocks.values()]
                self._body = self._message | {"content": content}
