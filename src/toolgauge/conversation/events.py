"""Split a stream of server-sent events, whose bytes arrive in pieces of any size."""

from typing import NamedTuple


class Event(NamedTuple):
    """One line of the stream. Model servers never spread an event's data over several."""

    field: bytes  # such as b"data"
    data: bytes


def _events(lines: list[bytearray]) -> list[Event]:
    parts = (bytes(line).strip().partition(b":") for line in lines)
    return [Event(field, data.strip()) for field, _, data in parts if data.strip()]


class EventSplitter:
    def __init__(self) -> None:
        self._pending = bytearray()

    @property
    def pending_bytes(self) -> int:
        return len(self._pending)

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that this piece completes."""
        self._pending += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._pending = self._pending.split(b"\n")
        return _events(lines)

    def finish(self) -> list[Event]:
        """The last event, if the stream ended without a line feed."""
        return self.feed(b"\n")
