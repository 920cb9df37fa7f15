"""The office's tools as an MCP server over stdio: python server.py FOLDER"""

import functools
import os
import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from office import TOOLS


def with_its_reasons(function):
    """The SDK passes on the words of a ToolError, and hides those of any other exception."""

    @functools.wraps(function)
    def tool(**arguments):
        try:
            return function(**arguments)
        except ValueError as error:
            raise ToolError(str(error)) from None

    return tool


os.chdir(sys.argv[1])
server = MCPServer("office")
for function in TOOLS:
    annotations = ToolAnnotations(read_only_hint=hasattr(function, "read_only"))
    server.add_tool(with_its_reasons(function), annotations=annotations)
server.run()
