"""A catalog of a server's tools, with their annotations, for recorded cases."""

import json
from argparse import Namespace
from pathlib import Path

from toolgauge.core.metric import counted
from toolgauge.errors import InputError
from toolgauge.io.console import notice, write_line
from toolgauge.io.files import expanded, write_text
from toolgauge.io.text import read_text
from toolgauge.toolboxes.live.catalog import ask_for_tools
from toolgauge.toolboxes.live.janitor import new_folder
from toolgauge.toolboxes.live.servers import mcp_servers, python_server
from toolgauge.toolboxes.live.session import Live
from toolgauge.toolboxes.live.workspace import VARIABLE, Workspace


def _live(arguments: Namespace) -> Live:
    if arguments.server and not arguments.mcp:
        raise InputError("--server chooses among the servers of --mcp. Remove it.")
    config = expanded(arguments.mcp) if arguments.mcp else None
    workspace = None
    if arguments.workspace or (config and VARIABLE in read_text(config)):
        workspace = Workspace(expanded(arguments.workspace) if arguments.workspace else new_folder())
    own = workspace.source if workspace else None
    if config:
        return Live(servers=mcp_servers(config, arguments.server, own), workspace=workspace)
    return Live(servers=[python_server(arguments.python, Path.cwd(), {}, own)], workspace=workspace)


def main(arguments: Namespace) -> None:
    output = expanded(arguments.output) if arguments.output else None
    if output and output.is_dir():
        raise InputError(f"{output} is a folder. Name a file, such as tools.json.")
    if output and output.exists() and not arguments.force:
        raise InputError(f"{output} exists. Add --force to replace it, or name another file.")
    found = ask_for_tools(_live(arguments))
    # Escaped for a terminal, since a server's words could otherwise drive it.
    text = json.dumps({"tools": found.listed}, indent=2, ensure_ascii=output is None)
    if output:
        write_text(output, text + "\n")
    else:
        write_line(text)
    reads = len(found.catalog.marked or ())
    notice(
        f"Found {counted(len(found.listed), 'tool')}. {reads} of them are marked as read-only, and any other may write."
    )
