"""Pass each request to the one upstream server, and its response back as it arrives."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from yarl import URL

from toolgauge.errors import InputError
from toolgauge.io.proxy import is_this_machine, proxy_for
from toolgauge.logs.recorder.exchange import ProxiedExchange, api_of
from toolgauge.logs.recorder.log import Log

# These headers describe one connection, so they are not passed on to the next.
_HOP_BY_HOP_HEADERS = {
    "connection",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "host",
    "expect",
}
_READABLE_ENCODINGS = {"gzip", "deflate", "identity"}
_SHUTDOWN_TIMEOUT_S = 2.0
# A body up to this size is sent in one write with the headers, which arrives sooner than a stream.
_MAX_BUFFERED_BYTES = 1 << 20


def _http_url(text: str) -> URL | None:
    """Parse an HTTP or HTTPS URL with a host, or return None."""
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        return None
    return None


def upstream_of(given: str, port: int) -> URL:
    """Parse --upstream for a recorder that listens on `port`. Raises InputError if it cannot be used."""
    url = _http_url(given)
    if url is None:
        raise InputError("--upstream must be the server's URL, such as http://127.0.0.1:8080/v1.")
    if url.user or url.password or url.query_string:
        raise InputError("--upstream must hold no login and no query. The app sends its own key, which is passed on.")
    if url.port == port and is_this_machine(url.host or ""):
        raise InputError(f"--upstream is this recorder's own port, {port}. Choose another --port.")
    return url


def _end_to_end_headers(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP_HEADERS]


def _accepts_only_readable_encodings(request: web.BaseRequest) -> bool:
    """Return whether the recorder could decompress any response that the app accepts. Brotli it cannot."""
    for entry in request.headers.get("Accept-Encoding", "gzip").split(","):
        encoding, _, _weight = entry.partition(";")
        if encoding.strip() not in _READABLE_ENCODINGS:
            return False
    return True


def _headers_for_upstream(request: web.BaseRequest, *, is_recorded: bool) -> list[tuple[str, str]]:
    """Return the headers to pass on. They ask for no compression if the response could not be read for the log."""
    headers = _end_to_end_headers(request.headers)
    if not is_recorded or _accepts_only_readable_encodings(request):
        return headers
    return [(name, "identity" if name.lower() == "accept-encoding" else value) for name, value in headers]


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": f"toolgauge record: {message}"}}, status=status)


def _is_from_a_web_page(request: web.BaseRequest) -> bool:
    """Return whether a page in a browser made the request.

    A browser names the page that asks. A page whose own name leads to loopback shows in the Host header.
    """
    if "Origin" in request.headers or request.headers.get("Sec-Fetch-Site", "none") != "none":
        return True
    host = request.headers.get("Host", "").rsplit(":", 1)[0].lower()
    return host not in ("127.0.0.1", "localhost")


async def _request_chunks(request: web.BaseRequest, exchange: ProxiedExchange | None) -> AsyncIterator[bytes]:
    """Yield the request's body as it arrives, and add it to the exchange."""
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    async for chunk in request.content.iter_any():
        if exchange:
            exchange.add_to_request(chunk)
        yield chunk


async def _relay_response(
    request: web.BaseRequest, upstream_response: aiohttp.ClientResponse, exchange: ProxiedExchange | None
) -> web.StreamResponse:
    """Send the upstream's response to the app as it arrives, and add it to the exchange."""
    response = web.StreamResponse(
        status=upstream_response.status,
        reason=upstream_response.reason,
        headers=_end_to_end_headers(upstream_response.headers),
    )
    if exchange:
        exchange.begin_response(upstream_response.status, upstream_response.headers)
    try:
        await response.prepare(request)
        async for chunk in upstream_response.content.iter_any():
            try:
                await response.write(chunk)
            finally:
                if exchange:
                    exchange.add_to_response(chunk)
    except (aiohttp.ClientError, OSError):
        # The connection is closed, so that the app sees a broken response as broken.
        if request.transport:
            request.transport.close()
    return response


class _Proxy:
    """The server's request handler."""

    def __init__(self, session: aiohttp.ClientSession, upstream: URL, log: Log) -> None:
        self._session = session
        self._origin = upstream.origin()
        self._log = log

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Pass one request on, unless it has to be refused, and record it if it is for a chat API."""
        if _is_from_a_web_page(request):
            return _refusal(403, "only a program on this machine may use it, at 127.0.0.1, and no web page.")
        is_websocket = request.headers.get("Upgrade", "").lower() == "websocket"
        if is_websocket or not request.raw_path.startswith("/"):
            return _refusal(400, "it takes plain HTTP requests. Make it the app's base URL, and turn WebSockets off.")
        api = api_of(request.method, request.path)
        exchange = ProxiedExchange(api, request.headers, request.query) if api else None
        try:
            return await self._pass_on(request, exchange)
        finally:
            # This also runs when the app hangs up, as SDKs do at a stream's last event.
            if exchange:
                self._record(exchange)

    def _record(self, exchange: ProxiedExchange) -> None:
        try:
            self._log.add(exchange.line())
        except (ValueError, RecursionError) as error:
            self._log.lose(str(error))

    async def _pass_on(self, request: web.BaseRequest, exchange: ProxiedExchange | None) -> web.StreamResponse:
        """Send a request to the upstream and relay its response, or answer 502 if it cannot be reached."""
        headers = _headers_for_upstream(request, is_recorded=exchange is not None)
        url = URL(f"{self._origin}{request.raw_path}", encoded=True)
        chunks = _request_chunks(request, exchange)
        body: AsyncIterator[bytes] | bytes | None = None
        if 0 < (request.content_length or 0) <= _MAX_BUFFERED_BYTES:
            body = b"".join([chunk async for chunk in chunks])
        elif request.body_exists:
            body = chunks
        try:
            upstream_response = await self._session.request(
                request.method, url, headers=headers, data=body, allow_redirects=False
            )
        except (aiohttp.ClientError, OSError) as error:
            # The rest of the request is still read, so that it can be recorded.
            async for _ in chunks:
                pass
            return _refusal(502, f"{self._origin} did not answer ({type(error).__name__}).")
        async with upstream_response:
            return await _relay_response(request, upstream_response, exchange)


def _upstream_session(upstream: URL) -> aiohttp.ClientSession:
    """Return a client that changes nothing: it adds no headers, keeps no cookies and decompresses no response."""
    return aiohttp.ClientSession(
        # llama-server drops a connection after a stream, and only TLS makes a new one slow.
        connector=aiohttp.TCPConnector(limit=0, force_close=upstream.scheme == "http"),
        timeout=aiohttp.ClientTimeout(total=None),
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        proxy=proxy_for(str(upstream)),
    )


async def _listen(runner: web.ServerRunner, port: int) -> int:
    """Start to listen on loopback, and return the port, which the system chooses if `port` is 0."""
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
    except (OSError, OverflowError):
        raise InputError(f"Port {port} cannot be used, or is taken. Choose another --port.") from None
    _host, bound_port = runner.addresses[0]
    return int(bound_port)


@asynccontextmanager
async def serving(upstream: URL, port: int, log: Log) -> AsyncIterator[int]:
    """Run the proxy for as long as the context lasts, and yield its port. Raises InputError if that is taken."""
    async with _upstream_session(upstream) as session:
        proxy = _Proxy(session, upstream, log)
        server = web.Server(proxy.handle, handler_cancellation=True, auto_decompress=False, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=_SHUTDOWN_TIMEOUT_S)
        await runner.setup()
        try:
            yield await _listen(runner, port)
        finally:
            await runner.cleanup()
            await asyncio.sleep(0)  # This lets the requests that were cancelled write their lines.
