"""One pace for all of a run's requests, which a server's rate limit slows down."""

import asyncio
import time

FIRST_GAP_S = 0.05
_LONGEST_GAP_S = 60.0
_SPEED_UP = 0.95  # of the gap, after each reply


class Pace:
    """After a 429, requests leave one by one, with a gap that each 429 doubles and each reply narrows."""

    def __init__(self) -> None:
        self._gap_s = 0.0
        self._next_at = 0.0
        self._slowed_at = 0.0
        self._limited_since: float | None = None
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        """Return when the next request may be sent."""
        if not self._gap_s:
            return
        async with self._queue:
            while (left_s := self._next_at - time.monotonic()) > 0:
                await asyncio.sleep(left_s)
            self._next_at = time.monotonic() + self._gap_s

    def slow_down(self, sent_at: float, asked_s: float) -> float:
        """Take in a 429 that asks for a wait of `asked_s`.

        Returns how long the run will have gone without a reply when that wait is over.
        """
        now = time.monotonic()
        # Requests that were already on their way say nothing of the new pace.
        if sent_at >= self._slowed_at:
            self._gap_s = min(max(2 * self._gap_s, FIRST_GAP_S), _LONGEST_GAP_S)
            self._slowed_at = now
        self._next_at = max(self._next_at, now + max(asked_s, self._gap_s))
        self._limited_since = self._limited_since or now
        return self._next_at - self._limited_since

    def speed_up(self) -> None:
        """Take in a reply."""
        self._limited_since = None
        self._gap_s *= _SPEED_UP
        if self._gap_s < FIRST_GAP_S / 100 and self._next_at < time.monotonic():
            self._gap_s = 0.0
