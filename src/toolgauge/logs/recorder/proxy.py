"""Pass each request to the one upstream, and its reply back as it arrives."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from yarl import URL

from toolgauge.errors import InputError
from toolgauge.io.proxy import is_this_machine, proxy_for
from toolgauge.logs.recorder.exchange import Exchange, api_of
from toolgauge.logs.recorder.log import Log

_OF_ONE_HOP = {
    "connection",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "host",
    "expect",
}
_UNPACKED = {"gzip", "deflate", "identity"}
_FINISHING_S = 2.0
_SENT_WHOLE = 1 << 20  # bytes; one write with the headers is sooner there than a stream


def upstream_of(given: str, port: int) -> URL:
    try:
        url = URL(given)
        is_sound = url.scheme in ("http", "https") and bool(url.host and url.port)
    except ValueError:
        is_sound = False
    if not is_sound:
        raise InputError("--upstream must be the server's URL, such as http://127.0.0.1:8080/v1.")
    if url.user or url.password or url.query_string:
        raise InputError("--upstream must hold no login and no query. The app sends its own key, which is passed on.")
    if url.port == port and is_this_machine(url.host or ""):
        raise InputError(f"--upstream is this recorder's own port, {port}. Choose another --port.")
    return url


def _passed_on(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OF_ONE_HOP]


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": f"toolgauge record: {message}"}}, status=status)


def _is_from_a_page(request: web.BaseRequest) -> bool:
    """A browser names the page that asks. A page whose own name leads to loopback shows in Host."""
    host = request.headers.get("Host", "").rsplit(":", 1)[0].lower()
    is_typed = request.headers.get("Sec-Fetch-Site", "none") == "none"
    return "Origin" in request.headers or not is_typed or host not in ("127.0.0.1", "localhost")


async def _body(request: web.BaseRequest, exchange: Exchange | None) -> AsyncIterator[bytes]:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    async for chunk in request.content.iter_any():
        if exchange:
            exchange.asked.add(chunk)
        yield chunk


class _Proxy:
    def __init__(self, session: aiohttp.ClientSession, upstream: URL, log: Log) -> None:
        self._session, self._origin, self._log = session, upstream.origin(), log

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if _is_from_a_page(request):
            return _refusal(403, "only a program on this machine may use it, at 127.0.0.1, and no web page.")
        if not request.raw_path.startswith("/") or request.headers.get("Upgrade", "").lower() == "websocket":
            return _refusal(400, "it takes plain HTTP requests. Make it the app's base URL, and turn WebSockets off.")
        api = api_of(request.method, request.path)
        exchange = Exchange(api, request.headers, request.query) if api else None
        try:
            return await self._pass_on(request, exchange)
        finally:  # also when the app hangs up, as SDKs do at a stream's last event
            if exchange:
                self._record(exchange)

    def _record(self, exchange: Exchange) -> None:
        try:
            self._log.add(exchange.line())
        except (ValueError, RecursionError) as error:
            self._log.lose(str(error))

    async def _pass_on(self, request: web.BaseRequest, exchange: Exchange | None) -> web.StreamResponse:
        headers = _passed_on(request.headers)
        accepted = {
            each.partition(";")[0].strip() for each in request.headers.get("Accept-Encoding", "gzip").split(",")
        }
        if exchange and not accepted <= _UNPACKED:  # a reply in Brotli could not be read for the log
            headers = [(name, "identity" if name.lower() == "accept-encoding" else value) for name, value in headers]
        url = URL(f"{self._origin}{request.raw_path}", encoded=True)
        rest = _body(request, exchange)
        body: AsyncIterator[bytes] | bytes | None = rest if request.body_exists else None
        if 0 < (request.content_length or 0) <= _SENT_WHOLE:
            body = b"".join([chunk async for chunk in rest])
        try:
            reply = await self._session.request(request.method, url, headers=headers, data=body, allow_redirects=False)
        except (aiohttp.ClientError, OSError) as error:
            async for _ in rest:
                pass
            return _refusal(502, f"{self._origin} did not answer ({type(error).__name__}).")
        async with reply:
            response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=_passed_on(reply.headers))
            if exchange:
                exchange.begin_reply(reply.status, reply.headers)
            try:
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    try:
                        await response.write(chunk)
                    finally:
                        if exchange:
                            exchange.add_to_reply(chunk)
            except (aiohttp.ClientError, OSError):
                if request.transport:  # so that the app sees a broken reply as broken
                    request.transport.close()
            return response


@asynccontextmanager
async def serving(upstream: URL, port: int, log: Log) -> AsyncIterator[int]:
    """Yields the port."""
    async with aiohttp.ClientSession(
        # llama-server drops a connection after a stream, and only TLS makes a new one slow.
        connector=aiohttp.TCPConnector(limit=0, force_close=upstream.scheme == "http"),
        timeout=aiohttp.ClientTimeout(total=None),
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        proxy=proxy_for(str(upstream)),
    ) as session:
        handle = _Proxy(session, upstream, log).handle
        server = web.Server(handle, handler_cancellation=True, auto_decompress=False, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=_FINISHING_S)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, "127.0.0.1", port).start()
            except (OSError, OverflowError):
                raise InputError(f"Port {port} cannot be used, or is taken. Choose another --port.") from None
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()
            await asyncio.sleep(0)  # which lets the requests that were cancelled write their lines
