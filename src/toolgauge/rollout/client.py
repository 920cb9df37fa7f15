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
# A shorter secret, such as the API key "ollama", may also be a word that a model says, so replies keep it.
_SHORTEST_SECRET_IN_REPLIES = 16
_RETRY_DELAY = re.compile(rb'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_encode = msgspec.json.Encoder().encode


class Exchange(NamedTuple):
    """What came of one chat request. Its status is 0 if nothing answered."""

    outcome: Reply | Fault
    status: int
    payload: bytes
    latency_s: float = 0.0  # of the attempt that was answered, without the retries before it
    first_token_s: float | None = None
    after_5xx: bool = False  # whether an earlier attempt met an error of the server


class _FailedAttempt(NamedTuple):
    at: float  # by `time.monotonic`
    message: str


def asked_wait_s(retry_after: str | None, payload: bytes = b"") -> float:
    """Return how long the server asks us to wait, in its Retry-After header or, as Gemini does, in its body."""
    if in_body := _RETRY_DELAY.search(payload):
        return float(in_body[1])
    if not retry_after:
        return 0
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):  # the header may also give a date
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def retry_delay(attempt: int, retry_after: str | None) -> float:
    """Return the seconds to wait before a retry: a jittered backoff, or longer if the server asks for that."""
    doubled_s = FIRST_BACKOFF_S * 2.0 ** min(attempt, 10)
    backoff_s = min(doubled_s, 8) * random.uniform(0.75, 1)
    wanted_s = max(backoff_s, asked_wait_s(retry_after))
    return min(wanted_s, MAX_WAIT_S)


def is_transient(status: int) -> bool:
    """Whether a request that got this status may succeed if it is sent again. Status 0 means that nothing answered."""
    return status in (0, 408, 429) or status >= 500


class Client:
    """Sends requests to one OpenAI-compatible server, and hides any secret that the server quotes back."""

    def __init__(self, base_url: str, key: str | None, config: Config, context: int | None) -> None:
        self._base_url = with_variables(base_url.rstrip("/"))
        self.shown_url = shown_url(base_url.rstrip("/"), key)
        self.requests = 0
        self.retries = 0
        self._chat_url = URL(f"{self._base_url}/chat/completions")
        self._settings = config.rollout
        self._max_tokens = config.token_limit(None)
        self._context = context

        secrets = [*secrets_in(self._base_url, key), *config.secrets]
        self._secrets_in_errors = pattern_for(secrets)
        self._secrets_in_replies = pattern_for(
            secret for secret in secrets if len(secret) >= _SHORTEST_SECRET_IN_REPLIES
        )

        self._pace = Pace()
        self._has_met_rate_limit = False
        self._heard_at = time.monotonic()  # when the server last gave a sign of life
        self._failures: list[_FailedAttempt] = []  # since the last reply

        headers = {"Content-Type": "application/json"}
        if key:
            headers["Authorization"] = f"Bearer {key}"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=self._settings.timeout_s),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=proxy_for(base_url),
        )

    async def close(self) -> None:
        """Close its connections."""
        await self._session.close()

    def _without_secrets(self, payload: bytes) -> bytes:
        """Hide the secrets that are too long to be an ordinary word."""
        if self._secrets_in_replies is None:
            return payload
        return self._secrets_in_replies.sub(HIDDEN.encode(), payload)

    def read(self, status: int, payload: bytes, max_tokens: int, request_format: RequestFormat) -> Exchange:
        """Read a response as a reply or a fault. If the server refused a field, the fault says what to set.

        Some servers quote the API key, so secrets are hidden before anything is shown or kept.
        """
        payload = self._without_secrets(payload)
        outcome = read_reply(status, payload, max_tokens, self._context)
        if isinstance(outcome, Fault) and self._secrets_in_errors:
            payload = self._secrets_in_errors.sub(HIDDEN.encode(), payload)
            outcome = read_reply(status, payload, max_tokens, self._context)
        if isinstance(outcome, Fault) and outcome.refused_field:
            field = outcome.refused_field
            if without_it := request_format.without(field, outcome.message, self._max_tokens):
                overrides = without_it.overrides_from(request_format)
                outcome = replace(outcome, fix=f"The server refuses the field {field}. Add: {overrides}")
        return Exchange(outcome, status, payload)

    async def _attempt(self, request: Json, request_format: RequestFormat) -> tuple[Exchange, str | None]:
        """Send a request once. Return the exchange, and the server's Retry-After header if it gave one."""
        data = _encode(request_format.as_sent(request))
        sent_at = time.perf_counter()
        try:
            async with self._session.post(self._chat_url, data=data, allow_redirects=False) as response:
                payload, first_token_at = await read_body(response, request.get("tools", ()))
        except TimeoutError:
            fault = Fault("timeout", f"no reply within rollout.timeout_s={self._settings.timeout_s:g}", retry=True)
        except ReplyTooLargeError:
            fault = Fault("server_error", f"the reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB")
        except (aiohttp.ClientError, OSError) as error:
            fault = Fault("server_error", f"the connection failed ({type(error).__name__})", retry=True)
        else:
            latency_s = time.perf_counter() - sent_at
            first_token_s = None if first_token_at is None else first_token_at - sent_at
            exchange = self.read(response.status, payload, request["max_tokens"], request_format)
            exchange = exchange._replace(latency_s=latency_s, first_token_s=first_token_s)
            return exchange, response.headers.get("Retry-After")
        return Exchange(fault, 0, b""), None

    async def _attempt_within_rate_limit(
        self, request: Json, request_format: RequestFormat
    ) -> tuple[Exchange, str | None]:
        """Like `_attempt`, but wait and send the request again for as long as the server answers with a 429.

        A 429 is no fault of one request, so it slows them all and uses up no retry.
        """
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
            if stalled_s > self._settings.timeout_s:
                raise EngineError(
                    f"The server's rate limit allows no request within rollout.timeout_s={self._settings.timeout_s:g}. "
                    f"{outcome.message}\nRun again when the limit has lifted; the replies so far are kept."
                )

    async def ask(self, request: Json, request_format: RequestFormat) -> Exchange:
        """Send a chat request, with up to `rollout.max_retries` retries, and return the last exchange."""
        attempt = 0
        after_5xx = False
        while True:
            exchange, retry_after = await self._attempt_within_rate_limit(request, request_format)
            if isinstance(exchange.outcome, Reply) or not exchange.outcome.retry:
                self._note_answer()
                return exchange._replace(after_5xx=True) if after_5xx else exchange
            if exchange.status >= 500 or exchange.status == 200:  # a gateway wraps its 5xx in a 200
                after_5xx = True
            self._failures.append(_FailedAttempt(time.monotonic(), exchange.outcome.message))
            if attempt == self._settings.max_retries:
                return exchange
            await asyncio.sleep(retry_delay(attempt, retry_after))
            attempt += 1
            self.retries += 1

    async def get(self, path: str) -> tuple[int, object]:
        """Fetch a small page, and return its status and its JSON.

        The status is 0 if nothing answered, and the JSON is None if the page is not JSON.
        """
        return await self._fetch("GET", path, None, PROBE_EVERY_S)

    async def post(self, path: str, request: object, *, retry: bool = True) -> tuple[int, object]:
        """Post JSON, and return what `get` would. The request is sent again after a transient fault.

        Without `retry`, it is still sent twice if nothing answers: llama-server drops a connection after a stream.
        """
        attempt = 0
        while True:
            status, page = await self._fetch("POST", path, request, self._settings.timeout_s)
            is_first_unanswered = status == 0 and attempt == 0
            should_resend = is_transient(status) if retry else is_first_unanswered
            if not should_resend or attempt == self._settings.max_retries:
                return status, page
            await asyncio.sleep(retry_delay(attempt, None))
            attempt += 1

    async def _fetch(self, method: str, path: str, body: object, limit_s: float) -> tuple[int, object]:
        url = urljoin(f"{self._base_url}/", path)
        timeout = aiohttp.ClientTimeout(total=limit_s)
        try:
            async with self._session.request(
                method, url, json=body, timeout=timeout, allow_redirects=False
            ) as response:
                payload, _ = await read_body(response)
        except (aiohttp.ClientError, OSError, ReplyTooLargeError):
            return 0, None
        try:
            return response.status, msgspec.json.decode(self._without_secrets(payload))
        except ValueError:
            return response.status, None

    def _note_answer(self) -> None:
        """Note that the server has answered a chat request, which clears the failures before it."""
        self._heard_at = time.monotonic()
        self._failures.clear()

    async def _can_reply(self, request_format: RequestFormat) -> bool:
        """Whether the server answers a tiny request, or any other in the meantime.

        This tells a server that fails on a few prompts from one that fails on all.
        """
        request = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
        with suppress(TimeoutError):
            exchange, _ = await asyncio.wait_for(self._attempt(request, request_format), 2 * PROBE_EVERY_S)
            if isinstance(exchange.outcome, Reply):
                self._note_answer()
        return not self._failures

    @property
    def _has_failed_for_long(self) -> bool:
        """Whether there have long been only failures, and more of them than one request's retries can explain."""
        if len(self._failures) <= self._settings.max_retries + 1:
            return False
        return time.monotonic() - self._failures[0].at > DEAD_AFTER_S

    @property
    def _silent_s(self) -> float:
        """The seconds since the server last gave a sign of life."""
        return time.monotonic() - self._heard_at

    async def watch(self, check_process: Callable[[], None], current_format: Callable[[], RequestFormat]) -> NoReturn:
        """Raise once the server is dead. A slow one, which still answers /health, is left to work."""
        while True:
            await asyncio.sleep(PROBE_EVERY_S / 5)
            check_process()
            if self._silent_s > PROBE_EVERY_S:
                status, _ = await self.get("/health")
                if status not in (0, 502, 503, 504):
                    self._heard_at = time.monotonic()
            fails_every_request = self._has_failed_for_long and not await self._can_reply(current_format())
            if fails_every_request or self._silent_s > DEAD_AFTER_S:
                last_fault = f" Last fault: {self._failures[-1].message}." if self._failures else ""
                raise EngineError(
                    f"The server at {self.shown_url} has stopped answering.{last_fault} "
                    "Bring it back and run again; the replies so far are kept."
                )
