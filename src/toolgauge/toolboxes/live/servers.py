"""How to reach each server: from an MCP config as Claude Code, Cursor or VS Code write it, or for Python functions."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from toolgauge.errors import InputError, install_hint, suggest
from toolgauge.io.console import excerpt
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.files import expanded, is_file
from toolgauge.io.secrets import secrets_in
from toolgauge.io.text import read_text
from toolgauge.toolboxes.live.variables import VariableExpander
from toolgauge.toolboxes.live.workspace import WORKSPACE_VARIABLE

WrittenVariables = dict[str, str | int | float | bool | None]
_EDITORS_FOLDERS = (".cursor", ".vscode")  # a config in one of these belongs to the folder above
_HEADERS_WITHOUT_SECRETS = ("accept", "content-type", "user-agent")
SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")
_LARGEST_CONFIG = 1 << 20  # characters; the JSON5 reader is slow


class PythonFunctions(NamedTuple):
    """Where a user's Python functions are, and the folders in which to look for their module."""

    target: str  # MODULE:NAME
    import_folders: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ServerConfig:
    """One server, with either a `command` or a `url`. Every variable but `${workspace}` is filled in."""

    name: str
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    functions: PythonFunctions | None = None  # if so, it is our own host for them, and does not speak MCP
    secrets: tuple[str, ...] = field(default=(), repr=False)
    files: tuple[Path, ...] = ()  # the user's scripts, whose change may change its tools


class _WrittenServer(Struct, rename="camel"):
    """One entry of an MCP config. Each editor has further fields of its own, which mean nothing here."""

    type: str | None = None
    command: str | None = None
    args: list[str | int | float] = []
    env: WrittenVariables = {}
    env_file: str | None = None
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    disabled: bool = False


def _http_server(name: str, written: _WrittenServer, variables: VariableExpander) -> ServerConfig:
    url = variables.expand(written.url)
    headers = variables.expand_values(written.headers)
    if written.type == "sse" or not re.match("https?://[^/]", url):
        variables.refuse("only stdio and streamable HTTP are supported. Give the URL of its streamable HTTP endpoint.")
    # Any other header may be an API key.
    possible_keys = [value for header, value in headers.items() if header.lower() not in _HEADERS_WITHOUT_SECRETS]
    secrets = (*variables.secrets(url, {"token": possible_keys}), *secrets_in(url))
    return ServerConfig(name=name, url=url, headers=headers, secrets=secrets)


def _environment(written: _WrittenServer, variables: VariableExpander, project: Path) -> dict[str, str]:
    """Return a server's variables: those of its `envFile`, overridden by its `env`."""
    from dotenv import dotenv_values

    from_config = variables.expand_values(written.env)
    if not written.env_file:
        return from_config
    path = project / variables.expand(written.env_file)
    if not path.is_file():
        variables.refuse(f"its envFile {path} is not a file. Make it, or remove `envFile`.")
    from_file = dotenv_values(path, encoding="utf-8-sig")
    return {name: value for name, value in from_file.items() if value is not None} | from_config


def _with_full_path(argument: str, scripts_folder: Path, workspace: Path | None) -> str:
    """Make an argument absolute if it is the relative path of a script, and not of data in the workspace.

    An editor starts a server in the project's folder, but we start it in the copy.
    """
    names_data = workspace is not None and os.path.lexists(workspace / argument)
    if is_file(scripts_folder / argument) and not names_data:
        return str(scripts_folder / argument)
    return argument


def _find_program(program: str, scripts_folder: Path, search_path: str | None, variables: VariableExpander) -> str:
    """Return the absolute path of a server's program, which is refused if it cannot be found."""
    if program.startswith(WORKSPACE_VARIABLE):
        return program
    name_or_path = scripts_folder / expanded(program) if "/" in program else program
    executable = shutil.which(name_or_path, path=search_path)
    if not executable:
        variables.refuse(f"there is no program {excerpt(program)}. Install it, or give its path in `command`.")
    return str(Path(executable).absolute())  # not resolved, since a virtual environment's Python must stay a link


def _stdio_server(
    name: str, written: _WrittenServer, variables: VariableExpander, project: Path, workspace: Path | None
) -> ServerConfig:
    """Build the config of a server that we start. With a workspace, it starts in the copy by default."""
    env = _environment(written, variables, project)
    written_cwd = variables.expand(written.cwd or "")
    starts_in_copy = written_cwd.startswith(WORKSPACE_VARIABLE) if written_cwd else workspace is not None
    if starts_in_copy:
        cwd = written_cwd or WORKSPACE_VARIABLE
        scripts_folder = project
    else:
        scripts_folder = project / written_cwd
        cwd = str(scripts_folder)
    arguments = [_with_full_path(variables.expand(argument), scripts_folder, workspace) for argument in written.args]
    program = _find_program(variables.expand(written.command), scripts_folder, env.get("PATH"), variables)
    possible_scripts = list(arguments)
    if "/" in str(written.command):  # a program that is given by its path may be the user's script too
        possible_scripts.append(program)
    paths = [Path(word) for word in possible_scripts if word.startswith("/")]
    return ServerConfig(
        name=name,
        command=(program, *arguments),
        env=env,
        cwd=cwd,
        secrets=variables.secrets(arguments, env),
        # Any other file among its arguments may be its database, which changes.
        files=tuple(path for path in paths if path.suffix in SCRIPT_SUFFIXES and is_file(path)),
    )


def _read_config(path: Path) -> Any:
    """Parse an MCP config as JSON5, since VS Code allows comments and trailing commas."""
    if not all(map(find_spec, ("mcp", "json5", "dotenv"))):
        raise InputError(f"MCP servers need the extra `mcp`. {install_hint('mcp')}")
    import json5

    text = read_text(path)
    if len(text) > _LARGEST_CONFIG:
        raise InputError(f"{path} is over the limit of {_LARGEST_CONFIG >> 20} MiB. Give a config such as .mcp.json.")
    try:
        return json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        problem = excerpt(str(error).replace("<string>:", "line "), 120)
        raise InputError(f"{path} is not JSON, even with comments: {problem}. Correct it.") from None


def _servers_and_inputs(path: Path) -> tuple[dict[str, Any], list[Any]]:
    """Return an MCP config's servers by name, and the inputs that VS Code would ask its user for."""
    match _read_config(path):
        case ({"mcpServers": dict(servers)} | {"servers": dict(servers)}) as section if servers:
            pass
        case {"mcp": {"servers": dict(servers)} as section} if servers:  # in VS Code's settings.json
            pass
        case _:
            raise InputError(f"{path} names no server under `mcpServers` or `servers`. Add one.")
    inputs = section.get("inputs")
    if not isinstance(inputs, list):
        inputs = []
    return servers, inputs


def mcp_servers(path: Path, chosen: Sequence[str], workspace: Path | None) -> list[ServerConfig]:
    """The servers of an MCP config that are named in `chosen`, or else all that are not disabled."""
    entries, inputs = _servers_and_inputs(path)
    for name in chosen:
        if name not in entries:
            raise InputError(f"{path} has no server {excerpt(name)}. {suggest(name, entries)}")
    folder = path.absolute().parent
    project = folder.parent if folder.name in _EDITORS_FOLDERS else folder
    servers = []
    for name in dict.fromkeys(chosen or entries):
        variables = VariableExpander(f"{path}, server {excerpt(name)}", project, inputs, workspace is not None)
        try:
            written = convert(entries[name], _WrittenServer, "server")
        except ConversionError as error:
            variables.refuse(str(error).removeprefix("server."))
        if written.disabled and not chosen:
            continue
        if bool(written.url) == bool(written.command):
            variables.refuse("it needs either a `command` or a `url`.")
        if written.url:
            servers.append(_http_server(name, written, variables))
        else:
            servers.append(_stdio_server(name, written, variables, project, workspace))
    if not servers:
        raise InputError(f"Every server in {path} is disabled. Enable one.")
    return servers


def python_server(target: str, project: Path, env: WrittenVariables, workspace: Path | None) -> ServerConfig:
    """Build the config of a host process for the functions at MODULE:NAME.

    The module is looked for in `project`, then in the current folder, and then among the installed ones.
    """
    from toolgauge.toolboxes.live import python_host  # it loads pydantic, which no other kind of tool needs

    project = project.absolute()
    variables = VariableExpander(excerpt(target), project, [], workspace is not None)
    if not re.fullmatch(r"[\w./-]+:[\w.]+", target):
        variables.refuse("write MODULE:NAME, where NAME is a list of functions, as in shop.tools:TOOLS.")
    module, _, name = target.partition(":")
    import_folders = [str(project), str(Path.cwd())]
    if "/" in module or module.endswith(".py"):
        import_folders.insert(0, os.path.normpath((project / module).parent))
        module = Path(module).name.removesuffix(".py")
    inherited = {"PYTHONPATH": os.environ["PYTHONPATH"]} if "PYTHONPATH" in os.environ else {}
    environment = inherited | variables.expand_values(env)
    return ServerConfig(
        name=target,
        command=(sys.executable, "-P", "-B", python_host.__file__),
        env=environment,
        cwd=WORKSPACE_VARIABLE if workspace else str(project),
        functions=PythonFunctions(f"{module}:{name}", tuple(import_folders)),
        secrets=variables.secrets(environment),
    )
