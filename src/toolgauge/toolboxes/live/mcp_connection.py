"""An MCP server, through the official SDK. Only this module imports it, and only when a server is first needed."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from toolgauge.core.records import Json
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.toolboxes.live.connection import INHERITED_VARIABLES, Connection, Listing, ToolResult
from toolgauge.toolboxes.live.scratch import tracked

_MOST_PAGES = 1000
_NOT_THE_TOOLS_ANSWER = (types.REQUEST_TIMEOUT, types.PARSE_ERROR, types.INVALID_REQUEST)

# The SDK logs a traceback for what it also reports to us, and an HTTP client logs its URLs.
for _name in ("mcp", "client", "httpx2"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            description = f": {block.description}" if block.description else ""
            return f"[A link to {block.name}, at {block.uri}{description}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[The contents of {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=resource):
            return f"[{resource.uri} is {resource.mime_type or 'binary'} data, which cannot be shown as text]"
    return f"[The tool returned {block.type} data ({block.mime_type}), which cannot be shown as text]"


def _failure(reason: str) -> ToolResult:
    return ToolResult({"error": reason}, {"error": reason})


def result_of(reply: types.CallToolResult) -> ToolResult:
    """The model is shown the text. The state is read from the structured content, where that says more."""
    structured = reply.structured_content
    text = "\n".join(map(_as_text, reply.content))
    if structured is not None and not reply.content:
        text = strictjson.dumps(structured)
    if reply.is_error:
        return _failure(text or "The tool failed, and gave no reason.")
    # Servers wrap a plain text in an object too, and that adds nothing.
    if not isinstance(structured, dict) or all(isinstance(value, str) for value in structured.values()):
        return ToolResult(text, text)
    # A list that has no object around it comes wrapped in one, under `result`.
    return ToolResult(text, structured["result"] if structured.keys() == {"result"} else structured)


class McpConnection(Connection):
    _status = 0  # of the latest HTTP request that carried a message

    async def _on_message(self, message: object) -> None:
        if isinstance(message, ValidationError):
            junk = message.errors()[0]["input"]
            if str(junk).strip():
                where = "in its reply" if self.server.url else "on stdout, where it should use stderr"
                self.give_up(f'wrote what is not MCP {where}: "{excerpt(self._hide(str(junk)))}"')
        elif isinstance(message, Exception):
            self.give_up(self._describe(message))

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    def _describe(self, error: BaseException) -> str:
        if self._status > 400:
            return f"answered with HTTP status {self._status}"
        return super()._describe(error)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        server = self.server
        async with AsyncExitStack() as stack:
            if server.url:
                hooks = {"response": [self._on_response]}
                http = httpx2.AsyncClient(headers=dict(server.headers), timeout=None, event_hooks=hooks)
                transport = streamable_http_client(server.url, http_client=await stack.enter_async_context(http))
            else:
                unwanted = sorted({*DEFAULT_INHERITED_ENV_VARS} - {*INHERITED_VARIABLES, *server.env})
                program, *arguments = tracked(server.command, self.log, unwanted)
                # A server in Python would otherwise write its bytecode into the user's folder.
                env = {"PYTHONDONTWRITEBYTECODE": "1", **server.env}
                parameters = StdioServerParameters(command=program, args=arguments, env=env, cwd=server.cwd)
                transport = stdio_client(parameters, stack.enter_context(self.log.open("a")))
            client = Client(transport, message_handler=self._on_message, validate_tool_results=False, cache=None)
            self._client = await stack.enter_async_context(client)
            yield

    async def _list(self) -> Listing:
        tools: list[Json] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in page.tools]
            cursor = page.next_cursor
            if not cursor:
                return Listing(tools)
        raise ValueError(f"its list of tools has no end after {_MOST_PAGES:,} pages")

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        try:
            return result_of(await self._client.call_tool(name, arguments))
        except MCPError as error:
            if isinstance(error, ConnectionClosedError) or error.code in _NOT_THE_TOOLS_ANSWER or self._status > 400:
                raise
            # Some servers refuse a call with an error of the protocol, where others mark their result.
            return _failure(error.message)
