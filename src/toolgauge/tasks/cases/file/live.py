"""Read a case file's `live` block. That starts its servers once, to ask for their tools."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from toolgauge.core.catalog import ToolCatalog, Tools
from toolgauge.io.console import excerpt
from toolgauge.io.files import expanded
from toolgauge.io.schema import Place, walk
from toolgauge.tasks.cases.case import CallPattern, Route, RouteCall, schemas_by_name
from toolgauge.tasks.cases.file.calls import check_tool_exists, checked_sample
from toolgauge.tasks.cases.file.syntax import Refuse, WrittenLive, WrittenLiveCall
from toolgauge.tasks.cases.match.patterns import REST, as_list, matcher_of
from toolgauge.toolboxes.live import landlock
from toolgauge.toolboxes.live.catalog import LiveCatalog, ask_for_tools
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.confinement import runs_in_a_container
from toolgauge.toolboxes.live.pool import SessionPool
from toolgauge.toolboxes.live.servers import ServerConfig, mcp_servers, python_server
from toolgauge.toolboxes.live.session import TOOLS_MUST_STAY
from toolgauge.toolboxes.live.state import Outcome
from toolgauge.toolboxes.live.workspace import Workspace

_HINT_READ_ONLY = "If it only reads, list it in the file's `read_only`"
_HINT_CONFINE = "If you accept that a tool may then write anywhere, add `confine: false` to `live`."


@dataclass(frozen=True)
class LiveFile:
    """The live tools of one case file."""

    config: LiveConfig
    written: WrittenLive
    listing: LiveCatalog  # every tool that the servers have
    catalog: ToolCatalog  # the tools that a model is offered
    named_files: tuple[Path, ...]  # the config, the code and the workspace, whose change may change a result
    refuse: Refuse
    # The reader fills this in: for each case with a route, where each of its turns stands in the file.
    turn_places: dict[str, list[Place]] = field(default_factory=dict)
    # And the rehearsal fills this in: for each case that it has played, the state that each turn leaves.
    outcomes: dict[str, tuple[Outcome, ...]] = field(default_factory=dict)

    def narrowed_to(self, catalog: ToolCatalog, refuse: Refuse) -> ToolCatalog:
        """Check a user's catalog against the live tools, and mark those of its tools that only read.

        Such a catalog may offer only some of the live tools, or describe them differently.
        """
        names = schemas_by_name(catalog.tools)
        for name in names:
            check_tool_exists(name, self.listing.catalog.tools, ("tools",), refuse)
        return ToolCatalog(catalog.tools, self.config.read_only_tools.intersection(names))


def may_change_state(route: Route, config: LiveConfig) -> bool:
    """Whether the route has a call that may write and is not meant to fail."""
    return any(config.may_write(call.name) and not call.fails for call in route.calls)


# Calls that are really made


def _plain_call(written: WrittenLiveCall, tools: Tools, place: Place, refuse: Refuse) -> RouteCall:
    """Read a call that must have plain values, and check it against its tool's schema."""
    arguments = written.arguments or {}
    for path, value in walk(arguments):
        is_rest = path[-1:] == (REST,)
        if matcher_of(value) or is_rest:
            problem = "this call is really made, so it takes values and no matchers. Write a plain value."
            refuse((*place, "arguments", *path), problem)
    checked = checked_sample(CallPattern(written.name, arguments), tools, place, refuse)
    return RouteCall(checked.name, checked.arguments)


def runnable_call(
    written: WrittenLiveCall, tools: Tools, config: LiveConfig, place: Place, refuse: Refuse
) -> RouteCall:
    """Read a call of a route or of `live.reset`, and refuse it if its tool may not run."""

    def refuse_unknown_tool(place: Place, problem: str) -> NoReturn:
        refuse(place, f"{problem} {TOOLS_MUST_STAY}")

    has_mcp_server = any(not server.functions for server in config.servers)
    if has_mcp_server:
        check_tool_exists(written.name, tools, place, refuse_unknown_tool)
    call = _plain_call(written, tools, place, refuse)
    if not config.may_run(call.name):
        refuse(
            place, f"{call.name} may write, so it runs only with `live.workspace` or `live.writes`. {_HINT_READ_ONLY}."
        )
    return call


def reading_call(written: WrittenLiveCall, tools: Tools, config: LiveConfig, place: Place, refuse: Refuse) -> RouteCall:
    """Read a call of a `check` or of `live.state`, and refuse it if its tool may write."""
    call = _plain_call(written, tools, place, refuse)
    if config.may_write(call.name):
        refuse(place, f"{call.name} may write, and so cannot show the state. {_HINT_READ_ONLY}.")
    return call


# The workspace


def _workspace(name: str, folder: Path, pool: SessionPool, refuse: Refuse) -> Workspace:
    """Open the folder or archive that `live.workspace` names."""
    path = folder / name
    place = ("live", "workspace")
    if not os.path.exists(path):  # noqa: PTH110 (this one never raises)
        refuse(place, f"{excerpt(str(path), 200)} does not exist. A path starts from the file's folder.")
    if any(private.resolve().is_relative_to(path.resolve()) for private in (folder, Path.cwd())):
        refuse(place, "the workspace holds the cases or the runs, which a model could read. Give it its own folder.")
    return Workspace(path, pool.scratch)


# Confinement


def _writable(written: WrittenLive, folder: Path, workspace: Workspace | None, refuse: Refuse) -> list[Path]:
    """Return the paths of `live.writable`. Each must exist, and lie apart from the workspace."""
    paths = [(folder / expanded(name)).resolve() for name in as_list(written.writable)]
    for position, path in enumerate(paths):
        place = ("live", "writable", position)
        if not path.exists():
            refuse(place, f"{excerpt(str(path), 200)} does not exist. Make it first.")
        if workspace and (workspace.source.is_relative_to(path) or path.is_relative_to(workspace.source)):
            refuse(place, "this would let a tool write to the workspace itself. Name a place apart from it.")
    return paths


def _check_can_be_confined(config: LiveConfig, refuse: Refuse) -> None:
    """Refuse tools that should be confined if this machine has no Landlock. Call it before any server starts."""
    starts_a_process = any(not server.url for server in config.servers)
    if config.is_confined and starts_a_process and not landlock.is_available():
        problem = "tools are confined by Landlock, which needs Linux 6.2 or later and is missing here."
        refuse(("live",), f"{problem} {_HINT_CONFINE}")


def _check_writes_go_to_the_copy(config: LiveConfig, refuse: Refuse) -> None:
    """Refuse a tool that may write, if it runs on an HTTP server or in a container that should be confined.

    The kernel confines only the processes that we start.
    """
    for name, tool in config.tools.items():
        server = config.servers[tool.server]
        if not config.may_write(name):
            continue
        can_write = f"the server {server.name} can write, with {name}, and"
        if server.url:
            problem = f"{can_write} an HTTP server has no workspace. Test it in a file with `writes: true`."
            refuse(("live", "workspace"), problem)
        if config.is_confined and runs_in_a_container(server):
            refuse(("live", "workspace"), f"{can_write} a container's writes cannot be confined. {_HINT_CONFINE}")


# The whole block


def _ignore_pattern(expression: str, place: Place, refuse: Refuse) -> re.Pattern[str]:
    """Compile one regular expression of `live.ignore`."""
    try:
        pattern = re.compile(expression)
    except re.error as error:
        refuse(place, f"this is not a regular expression ({error}). Correct it.")
    has_a_backspace = "\b" in expression  # which double quotes make of \b
    if pattern.search("") or has_a_backspace:
        refuse(place, "this expression must match at least one character. Correct it, and put it in single quotes.")
    return pattern


def _servers(written: WrittenLive, folder: Path, workspace: Workspace | None, refuse: Refuse) -> list[ServerConfig]:
    """Return how to start or reach each server that `live.mcp` and `live.python` name."""
    if not (written.mcp or written.python):
        refuse(("live",), "`live` needs `mcp: CONFIG` or `python: MODULE:NAME`.")
    if written.servers and not written.mcp:
        refuse(("live", "servers"), "`servers` goes with `mcp`. Remove it.")
    if written.env and not written.python:
        refuse(("live", "env"), "`env` goes with `python`. Remove it.")
    original = workspace.source if workspace else None
    servers = []
    if written.mcp:
        servers += mcp_servers(folder / written.mcp, as_list(written.servers), original)
    if written.python:
        servers.append(python_server(written.python, folder, written.env, original))
    return servers


def _offered_tools(tools: Tools, written: WrittenLive, is_named_by_a_case: Callable[[str], bool]) -> Tools:
    """Return the tools that the model is offered.

    A tool that only `live.state` uses is left out. It is there for the test, and would show the model every answer.
    """
    state_tools = {read.name for read in written.state}
    offered_anyway = {read.name for read in written.state if read.offered}
    hidden = {name for name in state_tools - offered_anyway if not is_named_by_a_case(name)}
    return tuple(tool for tool in tools if tool["function"]["name"] not in hidden)


def _with_state_settings(config: LiveConfig, written: WrittenLive, tools: Tools, refuse: Refuse) -> LiveConfig:
    """Add the settings that say how the state is reset, read and compared, and how long a result may be."""
    state_reads = [
        reading_call(call, tools, config, ("live", "state", position), refuse)
        for position, call in enumerate(written.state)
    ]
    reset_calls = [
        runnable_call(call, tools, config, ("live", "reset", position), refuse)
        for position, call in enumerate(written.reset)
    ]
    ignore = [
        _ignore_pattern(expression, ("live", "ignore", position), refuse)
        for position, expression in enumerate(as_list(written.ignore))
    ]
    return replace(
        config,
        state_reads=state_reads,
        reset_calls=reset_calls,
        ignore=ignore,
        ignore_files=as_list(written.ignore_files),
        ignore_keys=as_list(written.ignore_keys),
        max_result_chars=written.max_result_chars,
    )


def read_live(
    written: WrittenLive,
    read_only: Sequence[str],
    is_named_by_a_case: Callable[[str], bool],
    folder: Path,
    pool: SessionPool,
    refuse: Refuse,
) -> LiveFile:
    """Read and check the `live` block, starting its servers once to list their tools.

    `read_only` is the case file's list of tools that only read, and `folder` is the folder that the file is in.
    """
    if written.workspace and written.writes:
        refuse(("live", "writes"), "`writes` is for tools without a workspace. Remove one of the two.")
    workspace = None if written.workspace is None else _workspace(written.workspace, folder, pool, refuse)
    config = LiveConfig(
        servers=_servers(written, folder, workspace, refuse),
        workspace=workspace,
        timeout_s=written.timeout_s,
        writes=written.writes,
        is_confined=written.confine and not written.writes,
        writable=_writable(written, folder, workspace, refuse),
    )
    if config.writable and not config.is_confined:
        refuse(("live", "writable"), "these tools are not confined, so `writable` has no effect. Remove it.")
    _check_can_be_confined(config, refuse)

    listing = ask_for_tools(config, pool)
    tools = listing.catalog.tools
    for position, name in enumerate(read_only):
        check_tool_exists(name, tools, ("read_only", position), refuse)
    read_only_tools = frozenset(read_only) | (listing.catalog.marked or frozenset())
    config = replace(config, tools=listing.tools, read_only_tools=read_only_tools)
    if workspace:
        _check_writes_go_to_the_copy(config, refuse)

    config = _with_state_settings(config, written, tools, refuse)
    named_files = [folder / written.mcp] if written.mcp else []
    named_files += listing.files
    if workspace:
        named_files += workspace.files
    offered = _offered_tools(tools, written, is_named_by_a_case)
    return LiveFile(
        config=config,
        written=written,
        listing=listing,
        catalog=ToolCatalog(offered, read_only_tools.intersection(schemas_by_name(offered))),
        named_files=tuple(named_files),
        refuse=refuse,
    )
