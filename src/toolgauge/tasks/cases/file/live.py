"""Read a case file's `live` block. That starts its servers once, to ask for their tools."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from toolgauge.core.catalog import Catalog, Tools
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place, walk
from toolgauge.tasks.cases.case import CallPattern, Route, RouteCall, schemas_by_name
from toolgauge.tasks.cases.file.calls import check_tool_exists, checked_sample
from toolgauge.tasks.cases.file.syntax import Refuse, WrittenLive, WrittenLiveCall
from toolgauge.tasks.cases.match.patterns import REST, as_list, matcher_of
from toolgauge.toolboxes.live.catalog import ask_for_tools
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.pool import SessionPool
from toolgauge.toolboxes.live.servers import ServerConfig, mcp_servers, python_server
from toolgauge.toolboxes.live.state import Outcome
from toolgauge.toolboxes.live.workspace import WORKSPACE_VARIABLE, Workspace

# After these flags, a path is where uv or npm finds the server's code, and not where the server works.
_FLAGS_OF_A_LAUNCHER = ("--directory", "--project", "--prefix", "--from", "--with", "-C")
_ABSOLUTE_PATH = re.compile(r"(?:^|(?<=[=:,]))/[^=:,]*")  # alone, after `--flag=`, or in a list
_MARK_IT = "If it only reads, list it in the file's `read_only`"


@dataclass(frozen=True)
class LiveFile:
    """The live tools of one case file."""

    config: LiveConfig
    catalog: Catalog
    named_files: tuple[Path, ...]  # the config, the code and the workspace, whose change may change a result
    refuse: Refuse
    # The reader fills this in: for each case with a route, where each of its turns stands in the file.
    turn_places: dict[str, list[Place]] = field(default_factory=dict)
    # And the rehearsal fills this in: for each case that it has played, the state that each turn leaves.
    outcomes: dict[str, tuple[Outcome, ...]] = field(default_factory=dict)

    def narrowed_to(self, catalog: Catalog, refuse: Refuse) -> Catalog:
        """A catalog of the user's may offer only some of the live tools, or describe them otherwise."""
        names = schemas_by_name(catalog.tools)
        for name in names:
            check_tool_exists(name, self.catalog.tools, ("tools",), refuse)
        return Catalog(catalog.tools, self.config.read_only_tools.intersection(names))


def may_change_state(route: Route, config: LiveConfig) -> bool:
    return any(config.may_write(call.name) and not call.fails for call in route.calls)


# Calls that are really made


def _plain_call(written: WrittenLiveCall, tools: Tools, place: Place, refuse: Refuse) -> RouteCall:
    arguments = written.arguments or {}
    for path, value in walk(arguments):
        if matcher_of(value) or path[-1:] == (REST,):
            problem = "this call is really made, so it takes values and no matchers. Write one."
            refuse((*place, "arguments", *path), problem)
    checked = checked_sample(CallPattern(written.name, arguments), tools, place, refuse)
    return RouteCall(checked.name, checked.arguments)


def runnable_call(
    written: WrittenLiveCall, tools: Tools, config: LiveConfig, place: Place, refuse: Refuse
) -> RouteCall:
    """Read a call of a route, or of `live.reset`."""
    call = _plain_call(written, tools, place, refuse)
    if not config.may_run(call.name):
        refuse(place, f"{call.name} may write, so it runs only with `live.workspace` or `live.writes`. {_MARK_IT}.")
    return call


def reading_call(written: WrittenLiveCall, tools: Tools, config: LiveConfig, place: Place, refuse: Refuse) -> RouteCall:
    """Read a call of a `check`, or of `live.state`."""
    call = _plain_call(written, tools, place, refuse)
    if config.may_write(call.name):
        refuse(place, f"{call.name} may write, and so cannot show the state. {_MARK_IT}.")
    return call


# The workspace


def _workspace(name: str, folder: Path, pool: SessionPool, refuse: Refuse) -> Workspace:
    path = folder / name
    place = ("live", "workspace")
    if not os.path.exists(path):  # noqa: PTH110 (this one never raises)
        refuse(place, f"{excerpt(str(path), 200)} does not exist. A path starts from the file's folder.")
    if any(ours.resolve().is_relative_to(path.resolve()) for ours in (folder, Path.cwd())):
        refuse(place, "it holds the cases or the runs, which a model could read. Give it its own folder.")
    return Workspace(path, pool.scratch)


def _why_it_may_miss_the_copy(server: ServerConfig, original: Path) -> str | None:
    """Why an MCP server might write to the user's own workspace and not to its copy, with the fix."""
    if server.url:
        return "an HTTP server has no workspace. Test it in a file with `writes: true`."
    if not any(WORKSPACE_VARIABLE in setting for setting in server.settings):
        return f"its config does not name {WORKSPACE_VARIABLE}. Put that in place of its folder."
    if not server.cwd.startswith(WORKSPACE_VARIABLE):
        return f"its `cwd` is not in {WORKSPACE_VARIABLE}. Remove `cwd`, so that it starts there."
    for setting in server.settings:
        for path in _ABSOLUTE_PATH.findall(setting):
            if Path(os.path.realpath(path)).is_relative_to(original):
                return f"its config names {path} itself. Start that path with {WORKSPACE_VARIABLE}."
    for word_before, word in pairwise(server.command):
        is_its_own_path = word.startswith("/") and word_before not in _FLAGS_OF_A_LAUNCHER
        if is_its_own_path and original.is_relative_to(os.path.realpath(word)):
            return f"its config names {word}, which holds the workspace. Remove that."
    return None


def _check_servers_use_the_copy(config: LiveConfig, workspace: Workspace, refuse: Refuse) -> None:
    """Python functions need no check here, since their host refuses to write to the original."""
    for position, server in enumerate(config.servers):
        own_tools = (tool for tool, owner in config.server_of_tool.items() if owner == position)
        writing_tool = next(filter(config.may_write, own_tools), None)
        if writing_tool is None or server.is_python:
            continue
        if problem := _why_it_may_miss_the_copy(server, workspace.source):
            refuse(("live", "workspace"), f"the server {server.name} can write, with {writing_tool}, and {problem}")


# The whole block


def _ignore_pattern(expression: str, place: Place, refuse: Refuse) -> re.Pattern[str]:
    try:
        pattern = re.compile(expression)
    except re.error as error:
        refuse(place, f"this is not a regular expression ({error}). Correct it.")
    has_a_backspace = "\b" in expression  # which double quotes make of \b
    if pattern.search("") or has_a_backspace:
        refuse(place, "it must match at least one character. Correct it, in single quotes.")
    return pattern


def _servers(written: WrittenLive, folder: Path, workspace: Workspace | None, refuse: Refuse) -> list[ServerConfig]:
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


def read_live(
    written: WrittenLive, read_only: Sequence[str], folder: Path, pool: SessionPool, refuse: Refuse
) -> LiveFile:
    """`read_only` is the file's list of such tools, and `folder` is the file's folder."""
    if written.workspace and written.writes:
        refuse(("live", "writes"), "`writes` is for tools without a workspace. Remove one of the two.")
    workspace = None if written.workspace is None else _workspace(written.workspace, folder, pool, refuse)
    servers = _servers(written, folder, workspace, refuse)
    config = LiveConfig(servers=servers, workspace=workspace, timeout_s=written.timeout_s, writes=written.writes)

    listing = ask_for_tools(config, pool)
    tools = listing.catalog.tools
    for position, name in enumerate(read_only):
        check_tool_exists(name, tools, ("read_only", position), refuse)
    read_only_tools = frozenset(read_only) | (listing.catalog.marked or frozenset())
    config = replace(config, server_of_tool=listing.server_of_tool, read_only_tools=read_only_tools)
    if workspace:
        _check_servers_use_the_copy(config, workspace, refuse)

    state = [reading_call(call, tools, config, ("live", "state", at), refuse) for at, call in enumerate(written.state)]
    reset = [runnable_call(call, tools, config, ("live", "reset", at), refuse) for at, call in enumerate(written.reset)]
    ignore = [_ignore_pattern(text, ("live", "ignore", at), refuse) for at, text in enumerate(as_list(written.ignore))]
    config = replace(
        config,
        state_reads=state,
        reset_calls=reset,
        ignore=ignore,
        ignore_files=as_list(written.ignore_files),
        ignore_keys=as_list(written.ignore_keys),
        max_result_chars=written.max_result_chars,
    )
    named_files = [folder / written.mcp] if written.mcp else []
    named_files += listing.files
    if workspace:
        named_files += workspace.files
    return LiveFile(config, Catalog(tools, read_only_tools), tuple(named_files), refuse)
