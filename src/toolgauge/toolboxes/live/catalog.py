"""Ask servers which tools they have."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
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
from toolgauge.toolboxes.live.servers import ServerConfig


class LiveCatalog(NamedTuple):
    """The tools of all of a config's servers together, and the files that those are made from."""

    listed: list[Json]  # the tools as the servers gave them, with their annotations
    catalog: ToolCatalog
    tools: dict[str, ServedTool]
    instructions: str  # of all the servers, for the model
    files: tuple[Path, ...]  # the user's code, whose change may change the tools
    installed_files: tuple[Path, ...]


async def _listings(config: LiveConfig, pool: SessionPool) -> list[Listing]:
    async with pool.session(config) as session:
        return await session.list_tools()


def _logging_its_imports(server: ServerConfig) -> ServerConfig:
    """Have an MCP server log the files that it loads. Our own host of Python functions reports them by itself."""
    if server.functions:
        return server
    return replace(server, env=LOG_WHAT_IS_LOADED | dict(server.env))


def _listings_with_imports(config: LiveConfig, pool: SessionPool) -> list[Listing]:
    """List each server's tools, with the files that it loaded.

    The log of those files would bury a server's error. So after a fault it is started again without that log.
    """
    starts_an_mcp_server = any(not server.functions and not server.url for server in config.servers)
    if starts_an_mcp_server:
        servers = [_logging_its_imports(server) for server in config.servers]
        try:
            return wait_for(_listings(replace(config, servers=servers), pool))
        except ToolFault as fault:
            if fault.timed_out:  # a second try would take as long, so the fault is reported without its log
                first_sentence, _, _ = str(fault).partition(". ")
                raise ToolFault(f"{first_sentence}.") from None
    return wait_for(_listings(config, pool))


def _with_unique_names(config: LiveConfig, listings: Sequence[Listing]) -> Iterator[tuple[Json, ServedTool]]:
    """Yield each tool under a name that no other server's tool has, with where it is served.

    As in an editor, a name that two servers share gets each server's name before it.
    """
    server_counts: Counter[str] = Counter()
    for listing in listings:
        server_counts.update({tool["name"] for tool in listing.tools})
    for position, listing in enumerate(listings):
        prefix = re.sub(r"\W+", "_", config.servers[position].name)
        for tool in listing.tools:
            name = tool["name"]
            annotations = tool.get("annotations") or {}
            served = ServedTool(position, name, is_local=annotations.get("openWorldHint") is False)
            if server_counts[name] > 1:
                yield tool | {"name": f"{prefix}_{name}"}, served
            else:
                yield tool, served


def _user_files(config: LiveConfig, listings: Sequence[Listing], pool: SessionPool) -> list[Path]:
    """List the user's own code that the servers are made from."""
    files: list[Path] = []
    for server in config.servers:
        files += server.files
    for listing in listings:
        files += listing.files
    # A file in the scratch folder belongs to the copy of the workspace.
    return with_their_neighbours(file for file in files if not file.is_relative_to(pool.scratch.root))


def ask_for_tools(config: LiveConfig, pool: SessionPool) -> LiveCatalog:
    """Start the servers once, and list their tools. No tool is called."""
    try:
        listings = _listings_with_imports(config, pool)
    except ToolFault as fault:
        raise InputError(f"{fault}\nFix the server or its config, and run again.") from None
    server_names = ", ".join(server.name for server in config.servers)
    named = list(_with_unique_names(config, listings))
    listed = [tool for tool, _ in named]
    if not listed:
        raise InputError(f"There is no tool in {server_names}. Add one.")
    try:
        catalog = catalog_of(listed)
    except CatalogError as error:
        tool = excerpt(listed[int(error.place[0])]["name"])
        _, _, problem = str(error).partition(": ")
        raise InputError(f"The tool {tool} of {server_names} cannot be used: {problem}.") from None
    instructions = [listing.instructions.strip() for listing in listings]
    return LiveCatalog(
        listed=listed,
        catalog=catalog,
        tools={tool["name"]: served for tool, served in named},
        instructions="\n\n".join(filter(None, instructions)),
        files=tuple(_user_files(config, listings, pool)),
        installed_files=tuple(chain.from_iterable(listing.installed_files for listing in listings)),
    )
