"""Split a stream of server-sent events, whose bytes arrive in pieces of any size."""

from typing import NamedTuple


class Event(NamedTuple):
    """One line of the stream. Model servers never spread an event's data over several."""

    field: bytes  # such as b"data"
    data: bytes


def _events(lines: list[bytearray]) -> list[Event]:
    """Read each line that holds data as an event."""
    events = []
    for line in lines:
        field, _, data = bytes(line).strip().partition(b":")
        if data.strip():
            events.append(Event(field, data.strip()))
    return events


class EventSplitter:
    """Collects the chunks of a stream, and returns each event once its line is complete."""

    def __init__(self) -> None:
        self._pending = bytearray()

    @property
    def pending_bytes(self) -> int:
        """The size of the unfinished line that it holds."""
        return len(self._pending)

    def feed(self, chunk: bytes) -> list[Event]:
        """Add a chunk, and return the events that it completes."""
        self._pending += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._pending = self._pending.split(b"\n")
        return _events(lines)

    def finish(self) -> list[Event]:
        """Return the last event, if the stream ended without a line feed."""
        return self.feed(b"\n")
