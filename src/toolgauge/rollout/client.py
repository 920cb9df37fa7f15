"""The one HTTP client: bounded retries, and a watch for a server that has died."""

import asyncio
import random
import re
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import NamedTuple, NoReturn
from urllib.parse import urljoin

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from toolgauge.config.schema import Config
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import Reply, read_reply
from toolgauge.core.records import Json
from toolgauge.errors import EngineError
from toolgauge.io.console import notice
from toolgauge.io.proxy import proxy_for
from toolgauge.io.secrets import HIDDEN, pattern_for, secrets_in, shown_url
from toolgauge.io.variables import with_variables
from toolgauge.rollout.pace import Pace
from toolgauge.rollout.request import RequestFormat
from toolgauge.rollout.wire import MAX_REPLY_BYTES, ReplyTooLargeError, read_body

FIRST_BACKOFF_S = 0.5
MAX_WAIT_S = 60.0
PROBE_EVERY_S = 5.0
DEAD_AFTER_S = 30.0
_NEVER_A_WORD = 16  # a shorter key, such as "ollama", may also be something that a model says
_RETRY_DELAY = re.compile(rb'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_encode = msgspec.json.Encoder().encode


class Exchange(NamedTuple):
    outcome: Reply | Fault
    status: int
    payload: bytes
    latency_s: float = 0.0  # of the attempt that was answered, without the retries before it
    first_token_s: float | None = None
    after_5xx: bool = False


def asked_wait_s(retry_after: str | None, payload: bytes = b"") -> float:
    """How long the server asks us to wait, in its Retry-After header or, as Gemini does, in its body."""
    if in_body := _RETRY_DELAY.search(payload):
        return float(in_body[1])
    try:
        return float(retry_after or 0)
    except ValueError:
        try:
            return parsedate_to_datetime(retry_after or "").timestamp() - time.time()
        except ValueError:
            return 0


def retry_delay(attempt: int, retry_after: str | None) -> float:
    backoff = min(FIRST_BACKOFF_S * 2.0 ** min(attempt, 10), 8) * random.uniform(0.75, 1)
    return min(max(backoff, asked_wait_s(retry_after)), MAX_WAIT_S)


def may_pass(status: int) -> bool:
    return status in (0, 408, 429) or status >= 500


class Client:
    def __init__(self, base_url: str, key: str | None, config: Config, context: int | None) -> None:
        self._base_url = with_variables(base_url.rstrip("/"))
        self.shown_url = shown_url(base_url.rstrip("/"), key)
        self.requests = self.retries = 0
        self._chat = URL(f"{self._base_url}/chat/completions")
        self._rules, self._max_tokens, self._context = config.rollout, config.token_limit(None), context
        secrets = [*secrets_in(self._base_url, key), *config.secrets]
        self._in_errors = pattern_for(secrets)
        self._in_replies = pattern_for(each for each in secrets if len(each) >= _NEVER_A_WORD)
        self._pace = Pace()
        self._has_met_rate_limit = False
        self._heard_at = time.monotonic()
        self._faults: list[tuple[float, str]] = []  # since the last reply
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self._rules.timeout_s),
            headers={"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {}),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(base_url),
        )

    async def close(self) -> None:
        await self._session.close()

    def _without_keys(self, payload: bytes) -> bytes:
        return self._in_replies.sub(HIDDEN.encode(), payload) if self._in_replies else payload

    def read(self, status: int, payload: bytes, max_tokens: int, request_format: RequestFormat) -> Exchange:
        """Some servers quote the key, so it is hidden before anything is shown or kept."""
        payload = self._without_keys(payload)
        outcome = read_reply(status, payload, max_tokens, self._context)
        if isinstance(outcome, Fault) and self._in_errors:
            payload = self._in_errors.sub(HIDDEN.encode(), payload)
            outcome = read_reply(status, payload, max_tokens, self._context)
        if isinstance(outcome, Fault) and outcome.refused_field:
            field = outcome.refused_field
            if without_it := request_format.without(field, outcome.message, self._max_tokens):
                overrides = without_it.overrides_from(request_format)
                outcome = replace(outcome, fix=f"The server refuses the field {field}. Add: {overrides}")
        return Exchange(outcome, status, payload)

    async def _attempt(self, request: Json, request_format: RequestFormat) -> tuple[Exchange, str | None]:
        """With the server's Retry-After, if it gave one."""
        data = _encode(request_format.as_sent(request))
        sent = time.perf_counter()
        try:
            async with self._session.post(self._chat, data=data, allow_redirects=False) as response:
                payload, first_token_at = await read_body(response, request.get("tools", ()))
        except TimeoutError:
            fault = Fault("timeout", f"no reply within rollout.timeout_s={self._rules.timeout_s:g}", retry=True)
        except ReplyTooLargeError:
            fault = Fault("server_error", f"the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
        except (aiohttp.ClientError, OSError) as error:
            fault = Fault("server_error", f"the connection failed ({type(error).__name__})", retry=True)
        else:
            latency_s = time.perf_counter() - sent
            exchange = self.read(response.status, payload, request["max_tokens"], request_format)
            exchange = exchange._replace(latency_s=latency_s, first_token_s=first_token_at and first_token_at - sent)
            return exchange, response.headers.get("Retry-After")
        return Exchange(fault, 0, b""), None

    async def _attempt_within_rate_limit(
        self, request: Json, request_format: RequestFormat
    ) -> tuple[Exchange, str | None]:
        """A 429 is no fault of one request, so it slows them all and uses up no retry."""
        while True:
            await self._pace.wait()
            self.requests += 1
            sent_at = time.monotonic()
            exchange, retry_after = await self._attempt(request, request_format)
            outcome = exchange.outcome
            if not (isinstance(outcome, Fault) and outcome.is_rate_limit):
                self._pace.speed_up()
                return exchange, retry_after
            if not self._has_met_rate_limit:
                self._has_met_rate_limit = True
                notice("The server limits the rate of requests, so the run slows down.")
            self.retries += 1
            stalled_s = self._pace.slow_down(sent_at, asked_wait_s(retry_after, exchange.payload))
            if stalled_s > self._rules.timeout_s:
                raise EngineError(
                    f"The server's rate limit allows no request within rollout.timeout_s={self._rules.timeout_s:g}. "
                    f"{outcome.message}\nRun again when the limit has lifted; the replies so far are kept."
                )

    async def ask(self, request: Json, request_format: RequestFormat) -> Exchange:
        attempt, after_5xx = 0, False
        while True:
            exchange, retry_after = await self._attempt_within_rate_limit(request, request_format)
            if isinstance(exchange.outcome, Reply) or not exchange.outcome.retry:
                self._heard()
                return exchange._replace(after_5xx=True) if after_5xx else exchange
            after_5xx |= exchange.status >= 500 or exchange.status == 200  # a gateway wraps its 5xx in a 200
            self._faults.append((time.monotonic(), exchange.outcome.message))
            if attempt == self._rules.max_retries:
                return exchange
            await asyncio.sleep(retry_delay(attempt, retry_after))
            attempt += 1
            self.retries += 1

    async def get(self, path: str) -> tuple[int, object]:
        """The status and JSON of a small page, or status 0 if nothing answered."""
        return await self._fetch("GET", path, None, PROBE_EVERY_S)

    async def post(self, path: str, request: object, *, retry: bool = True) -> tuple[int, object]:
        """Like `get`, and tried again after a fault that may pass.

        Without `retry`, it is still sent twice if nothing answers: llama-server drops a connection after a stream.
        """
        attempt = 0
        while True:
            status, page = await self._fetch("POST", path, request, self._rules.timeout_s)
            again = may_pass(status) if retry else status == attempt == 0
            if not again or attempt == self._rules.max_retries:
                return status, page
            await asyncio.sleep(retry_delay(attempt, None))
            attempt += 1

    async def _fetch(self, method: str, path: str, body: object, limit_s: float) -> tuple[int, object]:
        url, timeout = urljoin(f"{self._base_url}/", path), aiohttp.ClientTimeout(total=limit_s)
        try:
            async with self._session.request(
                method, url, json=body, timeout=timeout, allow_redirects=False
            ) as response:
                payload, _ = await read_body(response)
        except (aiohttp.ClientError, OSError, ReplyTooLargeError):
            return 0, None
        try:
            return response.status, msgspec.json.decode(self._without_keys(payload))
        except ValueError:
            return response.status, None

    async def _can_reply(self, request_format: RequestFormat) -> bool:
        """Tells a server that fails on a few prompts from one that fails on all."""
        request = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        with suppress(TimeoutError):
            exchange, _ = await asyncio.wait_for(self._attempt(request, request_format), 2 * PROBE_EVERY_S)
            if isinstance(exchange.outcome, Reply):
                self._heard()
        return not self._faults

    def _heard(self) -> None:
        self._heard_at = time.monotonic()
        self._faults.clear()

    async def watch(self, check_process: Callable[[], None], current_format: Callable[[], RequestFormat]) -> NoReturn:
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
            failing = (
                many
                and time.monotonic() - self._faults[0][0] > DEAD_AFTER_S
                and not await self._can_reply(current_format())
            )
            if failing or time.monotonic() - self._heard_at > DEAD_AFTER_S:
                last = f" Last fault: {self._faults[-1][1]}." if self._faults else ""
                raise EngineError(
                    f"The server at {self.shown_url} has stopped answering.{last} "
                    "Bring it back and run again; the replies so far are kept."
                )
