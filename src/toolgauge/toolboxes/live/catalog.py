"""Ask servers which tools they have."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from toolgauge.core.catalog import Catalog, CatalogError, catalog_of
from toolgauge.core.records import Json
from toolgauge.core.toolbox import ToolFault
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt
from toolgauge.toolboxes.background import wait_for
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.connection import Listing
from toolgauge.toolboxes.live.pool import SessionPool
from toolgauge.toolboxes.live.servers import ServerConfig


class LiveCatalog(NamedTuple):
    listed: list[Json]  # the tools as the servers gave them, with their annotations
    catalog: Catalog
    server_of_tool: dict[str, int]  # a position among the servers
    files: tuple[Path, ...]  # the user's code, whose change may change the tools


async def _listings(config: LiveConfig, pool: SessionPool) -> list[Listing]:
    async with pool.session(config) as session:
        return await session.list_tools()


def _server_of_each_tool(servers: Sequence[ServerConfig], listings: Sequence[Listing]) -> dict[str, int]:
    server_of_tool: dict[str, int] = {}
    for position, listing in enumerate(listings):
        for tool in listing.tools:
            first = server_of_tool.setdefault(tool["name"], position)
            if first != position:
                raise InputError(
                    f"The servers {servers[first].name} and {servers[position].name} both have a tool called "
                    f"{excerpt(tool['name'])}. Choose one of them, with `live.servers` or --server."
                )
    return server_of_tool


def ask_for_tools(config: LiveConfig, pool: SessionPool) -> LiveCatalog:
    """Start the servers once, and list their tools. No tool is called."""
    try:
        listings = wait_for(_listings(config, pool))
    except ToolFault as fault:
        raise InputError(f"{fault}\nFix the server or its config, and run again.") from None
    server_names = ", ".join(server.name for server in config.servers)
    listed = [tool for listing in listings for tool in listing.tools]
    if not listed:
        raise InputError(f"There is no tool in {server_names}. Add one.")
    server_of_tool = _server_of_each_tool(config.servers, listings)
    try:
        catalog = catalog_of(listed)
    except CatalogError as error:
        tool = excerpt(listed[int(error.place[0])]["name"])
        _, _, problem = str(error).partition(": ")
        raise InputError(f"The tool {tool} of {server_names} cannot be used: {problem}.") from None
    files: list[Path] = []
    for server, listing in zip(config.servers, listings, strict=True):
        files += [*server.files, *listing.files]
    return LiveCatalog(listed, catalog, server_of_tool, tuple(dict.fromkeys(files)))
