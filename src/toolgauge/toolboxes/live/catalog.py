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
from toolgauge.toolboxes.live.connection import Listing
from toolgauge.toolboxes.live.servers import Server
from toolgauge.toolboxes.live.session import Live, Session


class LiveCatalog(NamedTuple):
    listed: list[Json]  # as the servers gave them, with their annotations
    catalog: Catalog
    owners: dict[str, int]
    files: tuple[Path, ...]


async def _listings(live: Live) -> list[Listing]:
    session = Session(live)
    try:
        return await session.list_tools()
    finally:
        await session.close()


def _owners(servers: Sequence[Server], listings: Sequence[Listing]) -> dict[str, int]:
    owners: dict[str, int] = {}
    for at, listing in enumerate(listings):
        for tool in listing.tools:
            if (first := owners.setdefault(tool["name"], at)) != at:
                raise InputError(
                    f"The servers {servers[first].name} and {servers[at].name} both have a tool called "
                    f"{excerpt(tool['name'])}. Choose one of them, with `live.servers` or --server."
                )
    return owners


def ask_for_tools(live: Live) -> LiveCatalog:
    try:
        listings = wait_for(_listings(live))
    except ToolFault as fault:
        raise InputError(f"{fault}\nFix the server or its config, and run again.") from None
    listed, names = [tool for each in listings for tool in each.tools], ", ".join(each.name for each in live.servers)
    if not listed:
        raise InputError(f"There is no tool in {names}. Add one.")
    owners = _owners(live.servers, listings)
    try:
        catalog = catalog_of(listed)
    except CatalogError as error:
        name = excerpt(listed[int(error.place[0])]["name"])
        raise InputError(f"The tool {name} of {names} cannot be used: {str(error).partition(': ')[2]}.") from None
    files = (path for own, listing in zip(live.servers, listings, strict=True) for path in (*own.files, *listing.files))
    return LiveCatalog(listed, catalog, owners, tuple(dict.fromkeys(files)))
