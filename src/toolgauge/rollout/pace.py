"""One pace for all of a run's requests, which a server's rate limit slows down."""

import asyncio
import time

FIRST_GAP_S = 0.05
_LONGEST_GAP_S = 60.0
_LONGEST_PAUSE_S = 5.0  # unless the server asks for more
_SPEED_UP = 0.95  # of the gap, after each reply


class Pace:
    """Spaces requests out once the server has answered with a 429.

    The gap between them doubles each time the limit is met, and each reply narrows it. While the server goes on
    refusing, as it does until a minute's quota is renewed, one request at a time tries again.
    """

    def __init__(self) -> None:
        self._gap_s = 0.0
        self._next_at = 0.0  # when the next request may be sent
        self._slowed_at = 0.0  # when the gap was last widened
        self._limited_since: float | None = None  # the first 429 since the last reply
        self._queue = asyncio.Lock()

    @property
    def _pause_s(self) -> float:
        """The wait between tries while every request is refused. It grows for as long as that lasts."""
        if self._limited_since is None:
            return 0
        return min(time.monotonic() - self._limited_since, _LONGEST_PAUSE_S)

    async def wait(self) -> None:
        """Return when the next request may be sent."""
        if not self._gap_s and self._limited_since is None:
            return
        async with self._queue:
            # Another 429 may move the time on while this request sleeps.
            while (left_s := self._next_at - time.monotonic()) > 0:
                await asyncio.sleep(left_s)
            self._next_at = time.monotonic() + max(self._gap_s, self._pause_s)

    def slow_down(self, sent_at: float, asked_s: float) -> float:
        """Slow down after a 429, which asked for a wait of `asked_s` and refused a request sent at `sent_at`.

        Returns how long the run will have gone without a reply when that wait is over.
        """
        now = time.monotonic()
        if self._limited_since is None:
            self._limited_since = now
            # A request that was already on its way says nothing of the new pace.
            if sent_at >= self._slowed_at:
                self._gap_s = min(max(2 * self._gap_s, FIRST_GAP_S), _LONGEST_GAP_S)
                self._slowed_at = now
        self._next_at = max(self._next_at, now + max(asked_s, self._gap_s, self._pause_s))
        return self._next_at - self._limited_since

    def speed_up(self) -> None:
        """Narrow the gap after a response that is not a 429, and drop it once it is tiny."""
        self._limited_since = None
        self._gap_s *= _SPEED_UP
        if self._gap_s < FIRST_GAP_S / 100 and self._next_at < time.monotonic():
            self._gap_s = 0.0
