"""Ask servers which tools they have."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from toolgauge.core.catalog import CatalogError, ToolCatalog, catalog_of
from toolgauge.core.records import Json
from toolgauge.core.toolbox import ToolFault
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt
from toolgauge.toolboxes.background import wait_for
from toolgauge.toolboxes.live.config import LiveConfig, ServedTool
from toolgauge.toolboxes.live.connection import Listing
from toolgauge.toolboxes.live.imports import LOG_WHAT_IS_LOADED, with_their_neighbours
from toolgauge.toolboxes.live.pool import SessionPool


class LiveCatalog(NamedTuple):
    listed: list[Json]  # the tools as the servers gave them, with their annotations
    catalog: ToolCatalog
    tools: dict[str, ServedTool]
    instructions: str  # of all the servers, for the model
    files: tuple[Path, ...]  # the user's code, whose change may change the tools
    installed_files: tuple[Path, ...]


async def _listings(config: LiveConfig, pool: SessionPool) -> list[Listing]:
    async with pool.session(config) as session:
        return await session.list_tools()


def _listings_with_imports(config: LiveConfig, pool: SessionPool) -> list[Listing]:
    """An MCP server is asked to log what it loads. That would bury its error, so after a fault it is started again."""
    servers = [
        server if server.functions else replace(server, env=LOG_WHAT_IS_LOADED | dict(server.env))
        for server in config.servers
    ]
    if any(not (server.functions or server.url) for server in servers):
        try:
            return wait_for(_listings(replace(config, servers=servers), pool))
        except ToolFault as fault:
            if fault.timed_out:
                raise ToolFault(str(fault).partition(". ")[0] + ".") from None
    return wait_for(_listings(config, pool))


def _named_apart(config: LiveConfig, listings: Sequence[Listing]) -> Iterator[tuple[Json, ServedTool]]:
    """As in an editor, a name that two servers have gets each server's name before it."""
    servers_with = Counter(name for listing in listings for name in {tool["name"] for tool in listing.tools})
    for position, listing in enumerate(listings):
        prefix = re.sub(r"\W+", "_", config.servers[position].name)
        for tool in listing.tools:
            name = tool["name"]
            is_local = (tool.get("annotations") or {}).get("openWorldHint") is False
            listed = tool | {"name": f"{prefix}_{name}"} if servers_with[name] > 1 else tool
            yield listed, ServedTool(position, name, is_local)


def ask_for_tools(config: LiveConfig, pool: SessionPool) -> LiveCatalog:
    """Start the servers once, and list their tools. No tool is called."""
    try:
        listings = _listings_with_imports(config, pool)
    except ToolFault as fault:
        raise InputError(f"{fault}\nFix the server or its config, and run again.") from None
    server_names = ", ".join(server.name for server in config.servers)
    named = list(_named_apart(config, listings))
    listed = [tool for tool, _ in named]
    if not listed:
        raise InputError(f"There is no tool in {server_names}. Add one.")
    try:
        catalog = catalog_of(listed)
    except CatalogError as error:
        tool = excerpt(listed[int(error.place[0])]["name"])
        _, _, problem = str(error).partition(": ")
        raise InputError(f"The tool {tool} of {server_names} cannot be used: {problem}.") from None
    files = [file for server in config.servers for file in server.files]
    files += (file for listing in listings for file in listing.files)
    # A file in the scratch folder belongs to the copy of the workspace.
    files = [file for file in files if not file.is_relative_to(pool.scratch.root)]
    return LiveCatalog(
        listed=listed,
        catalog=catalog,
        tools={tool["name"]: served for tool, served in named},
        instructions="\n\n".join(filter(None, (listing.instructions.strip() for listing in listings))),
        files=tuple(with_their_neighbours(files)),
        installed_files=tuple(file for listing in listings for file in listing.installed_files),
    )
