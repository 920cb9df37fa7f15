"""`toolgauge tools`: write a catalog of a server's tools, with their annotations, for recorded cases."""

import json
from argparse import Namespace
from pathlib import Path

from toolgauge.core.metric import counted
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notice, write_line
from toolgauge.io.files import expanded
from toolgauge.io.outputs import Output
from toolgauge.io.text import read_text
from toolgauge.toolboxes.live.catalog import ask_for_tools
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.pool import pool_of
from toolgauge.toolboxes.live.scratch import Scratch
from toolgauge.toolboxes.live.servers import mcp_servers, python_server
from toolgauge.toolboxes.live.workspace import WORKSPACE_VARIABLE, Workspace


def _live_config(arguments: Namespace, scratch: Scratch) -> LiveConfig:
    """Describe the servers to start, with a workspace if one is given or the config needs one."""
    if arguments.server and not arguments.mcp:
        raise InputError("--server chooses among the servers of --mcp. Remove it.")
    config = expanded(arguments.mcp) if arguments.mcp else None
    workspace = None
    if arguments.workspace:
        workspace = Workspace(expanded(arguments.workspace), scratch)
    elif config and WORKSPACE_VARIABLE in read_text(config):
        workspace = Workspace(scratch.new_folder(), scratch)
    source = workspace.source if workspace else None
    if config:
        return LiveConfig(servers=mcp_servers(config, arguments.server, source), workspace=workspace)
    return LiveConfig(servers=[python_server(arguments.python, Path.cwd(), {}, source)], workspace=workspace)


def main(arguments: Namespace) -> None:
    """Ask the servers for their tools, and write the catalog to a file or to standard output."""
    output = Output(expanded(arguments.output), None, arguments.force) if arguments.output else None
    with Resources() as resources:
        pool = pool_of(resources)
        answer = ask_for_tools(_live_config(arguments, pool.scratch), pool)
    # Escaped for a terminal, since a server's words could otherwise drive it.
    text = json.dumps({"tools": answer.listed}, indent=2, ensure_ascii=output is None)
    if output:
        with output.writing() as partial:
            partial.write_text(text + "\n", encoding="utf-8")
    else:
        write_line(text)
    read_only = len(answer.catalog.marked or ())
    found = f"Found {counted(len(answer.listed), 'tool')}."
    if read_only:
        notice(f"{found} {read_only} of them are marked as read-only, and any other may write.")
    else:
        notice(f"{found} None is marked as read-only, so any of them may write.")
