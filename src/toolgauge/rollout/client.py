"""The one HTTP client: bounded retries, and a watch for a server that has died."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple, NoReturn
from urllib.parse import urljoin

import aiohttp
import msgspec
from yarl import URL

from toolgauge.config.schema import Rollout
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import Reply, read_reply
from toolgauge.errors import EngineError

FIRST_BACKOFF_S = 0.5
MAX_WAIT_S = 60.0
PROBE_EVERY_S = 5.0
DEAD_AFTER_S = 30.0
_SHORTEST_SECRET = 6  # a placeholder such as "x" or "EMPTY" would garble the message


class Exchange(NamedTuple):
    outcome: Reply | Fault
    status: int
    payload: bytes
    latency_s: float = 0.0  # of the attempt that was answered, without the retries before it


def retry_delay(attempt: int, retry_after: str | None) -> float:
    backoff = min(FIRST_BACKOFF_S * 2.0 ** min(attempt, 10), 8) * random.uniform(0.75, 1)
    try:
        asked = float(retry_after or 0)
    except ValueError:
        try:
            asked = parsedate_to_datetime(retry_after or "").timestamp() - time.time()
        except ValueError:
            asked = 0
    return min(max(backoff, asked), MAX_WAIT_S)


def may_pass(status: int) -> bool:
    return status in (0, 408, 429) or status >= 500


class Client:
    def __init__(self, base_url: str, model: str, key: str | None, rules: Rollout, context: int | None) -> None:
        self.base_url, self.model = base_url.rstrip("/"), model
        self.requests = self.retries = 0
        self._chat = URL(f"{self.base_url}/chat/completions")
        self._opening = b'{"model":' + msgspec.json.encode(model) + b","
        self._key, self._rules, self._context = key, rules, context
        self._heard_at = time.monotonic()
        self._faults: list[tuple[float, str]] = []  # since the last reply
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=rules.timeout_s),
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {}),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    def read(self, status: int, payload: bytes, max_tokens: int) -> Exchange:
        return Exchange(read_reply(status, payload, max_tokens, self._context), status, payload)

    async def ask(self, body: bytes, max_tokens: int) -> Exchange:
        """Send a request, which lacks only the model's name."""
        attempt = 0
        while True:
            self.requests += 1
            status, payload, retry_after, sent = 0, b"", None, time.perf_counter()
            try:
                data = self._opening + body[1:]
                async with self._session.post(self._chat, data=data, allow_redirects=False) as response:
                    payload, status = await response.read(), response.status
                    retry_after = response.headers.get("Retry-After")
            except TimeoutError:
                limit = f"rollout.timeout_s={self._rules.timeout_s:g}"
                outcome: Reply | Fault = Fault("timeout", f"no reply within {limit}", retry=True)
            except (aiohttp.ClientError, OSError) as error:
                outcome = Fault("server_error", f"the connection failed ({type(error).__name__})", retry=True)
            else:
                latency_s = time.perf_counter() - sent
                outcome = read_reply(status, payload, max_tokens, self._context)
                if isinstance(outcome, Fault) and self._key and len(self._key) >= _SHORTEST_SECRET:
                    # Some servers quote the key in their errors.
                    payload = payload.replace(self._key.encode(), b"[key]")
                    outcome = read_reply(status, payload, max_tokens, self._context)

            if isinstance(outcome, Reply) or not outcome.retry:
                self._heard()
                return Exchange(outcome, status, payload, latency_s)
            if status != 429:  # a server that limits us is alive
                self._faults.append((time.monotonic(), outcome.message))
            if attempt == self._rules.max_retries:
                return Exchange(outcome, status, payload)
            await asyncio.sleep(retry_delay(attempt, retry_after))
            attempt += 1
            self.retries += 1

    async def get(self, path: str) -> tuple[int, object]:
        """The status and JSON of a small page, or status 0 if nothing answered."""
        return await self._fetch("GET", path, None, PROBE_EVERY_S)

    async def post(self, path: str, request: object) -> tuple[int, object]:
        """Like `get`, and tried again after a fault that may pass."""
        attempt = 0
        while True:
            status, page = await self._fetch("POST", path, request, self._rules.timeout_s)
            if not may_pass(status) or attempt == self._rules.max_retries:
                return status, page
            await asyncio.sleep(retry_delay(attempt, None))
            attempt += 1

    async def _fetch(self, method: str, path: str, body: object, limit_s: float) -> tuple[int, object]:
        url, timeout = urljoin(f"{self.base_url}/", path), aiohttp.ClientTimeout(total=limit_s)
        try:
            async with self._session.request(
                method, url, json=body, timeout=timeout, allow_redirects=False
            ) as response:
                payload = await response.read()
        except (aiohttp.ClientError, OSError):
            return 0, None
        try:
            return response.status, msgspec.json.decode(payload)
        except ValueError:
            return response.status, None

    async def _can_reply(self) -> bool:
        """Tells a server that fails on a few prompts from one that fails on all."""
        request = {"model": self.model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        timeout = aiohttp.ClientTimeout(total=2 * PROBE_EVERY_S)
        with suppress(aiohttp.ClientError, OSError):
            async with self._session.post(self._chat, json=request, timeout=timeout, allow_redirects=False) as response:
                if isinstance(read_reply(response.status, await response.read(), 1), Reply):
                    self._heard()
        return not self._faults

    def _heard(self) -> None:
        self._heard_at = time.monotonic()
        self._faults.clear()

    async def watch(self, check_process: Callable[[], None]) -> NoReturn:
        """Raise once the server is dead. A slow one, which still answers /health, is left to work."""
        while True:
            await asyncio.sleep(PROBE_EVERY_S / 5)
            check_process()
            if time.monotonic() - self._heard_at > PROBE_EVERY_S:
                status, _ = await self.get("/health")
                if status not in (0, 502, 503, 504):
                    self._heard_at = time.monotonic()
            # More faults than one request's retries can explain.
            many = len(self._faults) > self._rules.max_retries + 1
            failing = many and time.monotonic() - self._faults[0][0] > DEAD_AFTER_S and not await self._can_reply()
            if failing or time.monotonic() - self._heard_at > DEAD_AFTER_S:
                last = f" Last fault: {self._faults[-1][1]}." if self._faults else ""
                raise EngineError(
                    f"The server at {self.base_url} has stopped answering.{last} "
                    "Bring it back and run again; the replies so far are kept."
                )
