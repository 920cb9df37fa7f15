"""An MCP server, through the official SDK. Only this module imports it, and only when a server is first needed."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
import httpx2
import mcp_types as types
from mcp import Client, StdioServerParameters
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from toolgauge.core.catalog import is_only_for_the_app
from toolgauge.core.records import Json
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import walk
from toolgauge.toolboxes.live.confinement import confined
from toolgauge.toolboxes.live.connection import INHERITED_VARIABLES, Connection, Listing, ToolResult
from toolgauge.toolboxes.live.imports import loaded_files
from toolgauge.toolboxes.live.scratch import tracked
from toolgauge.toolboxes.live.state import as_data

_MOST_PAGES = 1000
_CODES_OF_THE_PROTOCOL = range(-32768, -31999)
_RESOURCE_NOT_FOUND = -32002
_WHOLE_LOG = 64 << 20

# The SDK logs a traceback for what it also reports to us, and an HTTP client logs its URLs.
for _name in ("mcp", "client", "httpx2"):
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


def _as_text(block: types.ContentBlock) -> str:
    """Return a block of a result as text. Binary data becomes a notice that says what it is."""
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


def _is_for_the_model(block: types.ContentBlock) -> bool:
    audience = block.annotations.audience if block.annotations else None
    return not audience or "assistant" in audience


def _repeats(text: str, structured: object) -> bool:
    """Whether each value of the structured content appears in the text, as it is or as JSON."""
    if as_data(text) == structured:
        return True
    for _, value in walk(structured):
        if type(value) in (str, int, float):
            forms = (str(value), json.dumps(value), strictjson.dumps(value))
            if not any(form in text for form in forms):
                return False
    return True


def _is_the_tools_answer(error: MCPError) -> bool:
    """Whether an MCP error is a tool's refusal of the call, and not a fault of the server.

    Some servers refuse a call with an error, where others mark their result. The protocol's own errors are faults.
    """
    return error.code in (types.INVALID_PARAMS, _RESOURCE_NOT_FOUND) or error.code not in _CODES_OF_THE_PROTOCOL


def result_of(reply: types.CallToolResult) -> ToolResult:
    """Convert an MCP reply to a result. The model gets its text, and any structured content that says more."""
    structured = reply.structured_content
    blocks = list(filter(_is_for_the_model, reply.content))
    text = "\n".join(map(_as_text, blocks))
    # Structured content repeats an image or a block for the user too, and neither is for the model.
    is_all_text = len(blocks) == len(reply.content) and all(block.type == "text" for block in blocks)
    if structured is not None and is_all_text:
        text_repeats_it = bool(blocks) and _repeats(text, structured)
        if not text_repeats_it:
            text = f"{text}\n{strictjson.dumps(structured)}".removeprefix("\n")
    if reply.is_error:
        return _failure(text or "The tool failed, and gave no reason.")
    # Servers wrap a plain text in an object too, and that adds nothing.
    if not isinstance(structured, dict) or all(isinstance(value, str) for value in structured.values()):
        return ToolResult(text, text)
    # A list that has no object around it comes wrapped in one, under `result`.
    if structured.keys() == {"result"}:
        return ToolResult(text, structured["result"])
    return ToolResult(text, structured)


class McpConnection(Connection):
    """The connection to one MCP server, over stdio or streamable HTTP."""

    _status = 0  # of the latest HTTP request that carried a message

    async def _on_message(self, message: object) -> None:
        """Handle what the server sends unasked: note a change of its tools, and give up on anything malformed."""
        if isinstance(message, types.ToolListChangedNotification):
            self.may_have_other_tools = True
        elif isinstance(message, ValidationError):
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
        if isinstance(error, MCPError) and not self._is_a_closed_connection(error):
            return f"answered with the error {error.code}: {excerpt(self._hide(error.message), 200)}"
        return super()._describe(error)

    def _is_a_closed_connection(self, error: BaseException) -> bool:
        closed = ConnectionClosedError | anyio.BrokenResourceError | anyio.ClosedResourceError
        return isinstance(error, closed) or super()._is_a_closed_connection(error)

    async def _decline(self, context: object, params: object) -> types.ErrorData:
        """Give up on a server that asks the user or the client's model a question.

        Nobody is there to answer, and the tool's failure after that would not be the model's.
        """
        what = "the user" if "Elicit" in type(params).__name__ else "the client's model"
        self.give_up(f"asked {what} a question, which a run cannot answer. Set it up so that it need not ask")
        return types.ErrorData(code=types.INVALID_REQUEST, message="There is nobody to ask.")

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
                program, *arguments = tracked(confined(server.command, self._writable), self.log, unwanted)
                # A server in Python would otherwise write its bytecode into the user's folder.
                env = {"PYTHONDONTWRITEBYTECODE": "1", **server.env}
                parameters = StdioServerParameters(command=program, args=arguments, env=env, cwd=server.cwd)
                transport = stdio_client(parameters, stack.enter_context(self.log.open("a")))
            client = Client(
                transport,
                message_handler=self._on_message,
                elicitation_callback=self._decline,
                sampling_callback=self._decline,
                validate_tool_results=False,
                cache=None,
            )
            self._client = await stack.enter_async_context(client)
            yield

    async def _pages(self) -> AsyncIterator[list[types.Tool]]:
        """Yield each page of the server's list of tools.

        An empty cursor is a cursor too. A server that means the end by it answers with its first page again.
        """
        cursor = None
        first_page = None
        for _ in range(_MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            if cursor == "" and page.tools == first_page:
                return
            first_page = first_page or page.tools
            yield page.tools
            repeats_the_empty_cursor = cursor == "" and page.next_cursor == ""
            if page.next_cursor is None or repeats_the_empty_cursor:
                return
            cursor = page.next_cursor
        raise ValueError(f"its list of tools has no end after {_MOST_PAGES:,} pages")

    async def _list(self) -> Listing:
        tools: list[Json] = []
        try:
            async for page in self._pages():
                tools += (tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for tool in page)
        except MCPError as error:
            if error.code != types.METHOD_NOT_FOUND:  # which is what a server without tools says
                raise
        files, installed_files = loaded_files(self.logged_since(0, _WHOLE_LOG))
        # `catalog_of` drops these too, but only from the catalog. The listing also decides which tools may run, which
        # names two servers share, and what `toolgauge tools` writes.
        visible = [tool for tool in tools if not is_only_for_the_app(tool)]
        return Listing(visible, files, installed_files, self._client.instructions or "")

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        try:
            return result_of(await self._client.call_tool(name, arguments))
        except MCPError as error:
            if self._status > 400 or not _is_the_tools_answer(error):
                raise
            return _failure(error.message)
