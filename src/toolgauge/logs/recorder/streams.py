"""Streams of the Responses API and of Anthropic's Messages, as the bodies that the server would have sent whole."""

from toolgauge.conversation.reply import decode_body
from toolgauge.core.messages import from_text
from toolgauge.core.records import Json

_BROKE_OFF = {"error": {"message": "the stream broke off"}}
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class _Events:
    def __init__(self) -> None:
        self._body: Json | None = None

    def add_event(self, field: bytes, data: bytes) -> None:
        if field != b"data" or data == b"[DONE]" or (self._body and self._body.get("error")):
            return
        event = decode_body(data)
        if not isinstance(event, dict):
            self._body = {"error": {"message": "an event of the stream is not JSON"}}
        elif event.get("type") == "error" or event.get("error"):
            self._body = {"error": event.get("error") or event}
        else:
            self._add(event)

    def _add(self, event: Json) -> None:
        raise NotImplementedError

    def body(self) -> Json:
        return self._body or _BROKE_OFF


def _is_a_call(item: object) -> bool:
    return isinstance(item, dict) and str(item.get("type")).endswith("_call")


class ResponsesStream(_Events):
    """Its last event repeats the whole response, though some servers leave some or all of the items out of that."""

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._calls_begun = 0

    def _add(self, event: Json) -> None:
        match event:
            case {"type": "response.output_item.added", "item": item} if _is_a_call(item):
                self._calls_begun += 1
            case {"type": "response.output_item.done", "item": dict(item)}:
                self._items.append(item)
            case {"type": "response.completed" | "response.incomplete" | "response.failed", "response": dict(whole)}:
                ending = {"status": whole.get("status") or event["type"].removeprefix("response.")}
                self._body = whole | ending | self._output(whole.get("output") or [])

    def _output(self, repeated: list[Json]) -> Json:
        """The items from whichever source has every call."""
        calls_streamed = sum(map(_is_a_call, self._items))
        calls_repeated = sum(map(_is_a_call, repeated))
        if max(calls_streamed, calls_repeated) < self._calls_begun:
            return {"error": {"message": "the stream began a call that it never finished"}}
        return {"output": repeated if repeated and calls_repeated >= calls_streamed else self._items}


class MessagesStream(_Events):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {"role": "assistant"}
        self._blocks: dict[int, tuple[Json, list[str]]] = {}

    def _add(self, event: Json) -> None:
        match event:
            case {"type": "content_block_start", "index": int(index), "content_block": dict(block)} if (
                index not in self._blocks
            ):
                self._blocks[index] = block, []
            case {"type": "content_block_delta", "index": int(index), "delta": dict(delta)} if index in self._blocks:
                self._blocks[index][1].append(str(delta.get(_PIECES.get(str(delta.get("type")), ""), "")))
            case {"type": "content_block_start" | "content_block_delta"}:
                self._body = {"error": {"message": "the stream's events do not show which block they belong to"}}
            case {"type": "message_delta", "delta": dict(delta)}:
                self._message |= delta
            case {"type": "message_stop"} if self._message.get("stop_reason"):
                content = [_whole(block, "".join(pieces)) for block, pieces in self._blocks.values()]
                self._body = self._message | {"content": content}


def _whole(block: Json, text: str) -> Json:
    kind = str(block.get("type"))
    if kind in ("text", "thinking"):
        return block | {kind: str(block.get(kind) or "") + text}
    return block | {"input": from_text(text)} if text else block
