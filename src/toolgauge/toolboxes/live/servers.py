"""How to reach each server: from an MCP config as Claude Code, Cursor or VS Code write it, or for Python functions."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote

from msgspec import Struct

from toolgauge.errors import InputError, install_hint, suggest
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.files import expanded
from toolgauge.io.secrets import secrets_in, secrets_of
from toolgauge.io.text import read_text
from toolgauge.toolboxes.live import python_host
from toolgauge.toolboxes.live.workspace import VARIABLE

Variables = dict[str, str | int | float | bool | None]
_ANY_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_A_WORD = re.compile("[A-Z_]{1,12}")
_EDITORS_FOLDERS = (".cursor", ".vscode")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")
_LARGEST_CONFIG = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Server:
    """All variables are written out, but for the workspace's."""

    name: str
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    written_cwd: str = ""  # empty unless its config has one
    url: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    is_python: bool = False
    secrets: tuple[str, ...] = field(default=(), repr=False)
    files: tuple[Path, ...] = ()  # of the user's, whose change may change its tools

    @property
    def settings(self) -> tuple[str, ...]:
        return (*self.command[1:], *self.env.values(), self.written_cwd)


class _Entry(Struct, rename="camel"):
    """Each editor has further keys of its own, which mean nothing here."""

    type: str | None = None
    command: str | None = None
    args: list[str | int | float] = []
    env: Variables = {}
    env_file: str | None = None
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    disabled: bool = False


class _Expander:
    def __init__(self, where: str, project: Path, inputs: Sequence[Any], has_workspace: bool) -> None:
        self._where, self._has_workspace = where, has_workspace
        self._inputs = {each.get("id"): each for each in inputs if isinstance(each, dict)}
        self._known = {
            "workspaceFolder": str(project),
            "workspaceFolderBasename": project.name,
            "userHome": str(Path.home()),
            "pathSeparator": "/",
            "/": "/",
        }
        self.used: dict[str, str] = {}

    def refuse(self, problem: str) -> NoReturn:
        raise InputError(f"{self._where}: {problem}")

    def _value(self, found: re.Match[str]) -> str:
        if found[0] == VARIABLE:
            if not self._has_workspace:
                self.refuse(f"it names {VARIABLE}, and there is none. Name a folder in `live.workspace`.")
            return VARIABLE
        if found[1] in self._known:
            return self._known[found[1]]
        name, has_default, default = found[1].removeprefix("env:").partition(":-")
        label = name
        if name.startswith("input:"):  # an editor would ask for it
            asked = self._inputs.get(name := name.removeprefix("input:"), {})
            has_default, default = "yes" if "default" in asked else "", str(asked.get("default"))
            name = re.sub(r"\W", "_", name).upper()
            label = f"{name}_password" if asked.get("password") else name
        if not re.fullmatch(r"\w+", name):
            self.refuse(f"only an editor knows {excerpt(found[0])}. Write its value, or a variable of the environment.")
        if not has_default and name not in os.environ:
            self.refuse(f"{found[0]} needs the environment variable {name}, which is not set. Set it.")
        self.used[label] = os.environ.get(name) or default
        return self.used[label]

    def __call__(self, value: object) -> str:
        return _ANY_VARIABLE.sub(self._value, value) if isinstance(value, str) else strictjson.dumps(value)

    def each_of(self, variables: Mapping[str, object]) -> dict[str, str]:
        return {name: self(value) for name, value in variables.items() if value is not None}

    def secrets(self, *settings: object) -> tuple[str, ...]:
        """A word such as a project's key is no secret, and hiding it would spoil every id that begins with it."""
        sure, likely = (secrets_of({name: [self.used, *settings]}) for name in ("settings", "command"))
        passwords = (unquote(each.partition(":")[2]) for each in sure)  # a login in a URL is found as a whole
        found = [*sure, *(each for each in likely if not _A_WORD.fullmatch(each))]
        return (*found, *secrets_of({"password": list(passwords)}))


def _http_server(name: str, entry: _Entry, expand: _Expander) -> Server:
    url, headers = expand(entry.url), expand.each_of(entry.headers)
    if entry.type == "sse" or not re.match("https?://[^/]", url):
        expand.refuse("only stdio and streamable HTTP are spoken here. Give the URL of its streamable HTTP endpoint.")
    # Nothing says that a header is not a key.
    passed = [each for key, each in headers.items() if key.lower() not in _PLAIN_HEADERS]
    secrets = (*expand.secrets(url, {"token": passed}), *secrets_in(url))
    return Server(name=name, url=url, headers=headers, secrets=secrets)


def _stdio_server(name: str, entry: _Entry, expand: _Expander, project: Path, workspace: Path | None) -> Server:
    from dotenv import dotenv_values

    env, written = expand.each_of(entry.env), expand(entry.cwd or "")
    if entry.env_file:
        if not (path := project / expand(entry.env_file)).is_file():
            expand.refuse(f"its envFile {path} is not a file. Make it, or remove that key.")
        env = {key: each for key, each in dotenv_values(path, encoding="utf-8-sig").items() if each is not None} | env
    cwd = written or (VARIABLE if workspace else "")
    cwd = cwd if cwd.startswith(VARIABLE) else str(project / cwd)
    home = project if cwd.startswith(VARIABLE) else Path(cwd)

    def placed(word: str) -> str:
        """An editor starts a server in the project, so a script's path starts from there."""
        is_data = workspace and os.path.lexists(workspace / word)
        return str(home / word) if _is_file(home / word) and not is_data else word

    program, arguments = expand(entry.command), [placed(expand(each)) for each in entry.args]
    if not program.startswith(VARIABLE):
        found = shutil.which(home / expanded(program) if "/" in program else program, path=env.get("PATH"))
        if not found:
            expand.refuse(f"there is no program {excerpt(program)}. Install it, or give its path in `command`.")
        program = str(Path(found).absolute())  # a link must stay, as that of a virtual environment does
    named = [Path(each) for each in (*arguments, *[program] * ("/" in str(entry.command))) if each.startswith("/")]
    return Server(
        name=name,
        command=(program, *arguments),
        env=env,
        cwd=cwd,
        written_cwd=written,
        secrets=expand.secrets(arguments, env),
        files=tuple(each for each in named if _is_script(each)),
    )


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (this one never raises)


def _is_script(path: Path) -> bool:
    """Any other file among a server's arguments may be its database, which changes."""
    return path.suffix in _SCRIPTS and _is_file(path)


def _config_values(path: Path) -> Any:
    if not all(map(find_spec, ("mcp", "json5", "dotenv"))):
        raise InputError(f"MCP servers need the extra `mcp`. {install_hint('mcp')}")
    import json5

    text = read_text(path)
    try:
        return strictjson.loads(text)
    except ValueError:
        if len(text) > _LARGEST_CONFIG:
            raise InputError(f"{path} is not JSON. Give a config such as .mcp.json.") from None
    try:  # VS Code allows comments and trailing commas, which only this slower reader takes
        return json5.loads(text, allow_duplicate_keys=False)
    except (ValueError, RecursionError) as error:
        problem = excerpt(str(error).replace("<string>:", "line "), 120)
        raise InputError(f"{path} is not JSON, even with comments: {problem}. Correct it.") from None


def mcp_servers(path: Path, chosen: Sequence[str], workspace: Path | None) -> list[Server]:
    """`chosen` names the servers to take. If it is empty, they are all those that are not disabled."""
    match values := _config_values(path):
        case {"mcpServers": dict(entries)} | {"servers": dict(entries)} if entries:
            pass
        case {"mcp": {"servers": dict(entries)}} if entries:
            values = values["mcp"]
        case _:
            raise InputError(f"{path} names no server under `mcpServers` or `servers`. Add one.")
    for name in (name for name in chosen if name not in entries):
        raise InputError(f"{path} has no server {excerpt(name)}. {suggest(name, entries)}")
    folder = path.absolute().parent
    project, servers = folder.parent if folder.name in _EDITORS_FOLDERS else folder, []
    for name in dict.fromkeys(chosen or entries):
        inputs = values["inputs"] if isinstance(values.get("inputs"), list) else []
        expand = _Expander(f"{path}, server {excerpt(name)}", project, inputs, workspace is not None)
        try:
            entry = convert(entries[name], _Entry, "server")
        except ConversionError as error:
            expand.refuse(str(error).removeprefix("server."))
        if entry.disabled and not chosen:
            continue
        if bool(entry.url) == bool(entry.command):
            expand.refuse("it needs either a `command` or a `url`.")
        is_remote = bool(entry.url)
        servers.append(
            _http_server(name, entry, expand) if is_remote else _stdio_server(name, entry, expand, project, workspace)
        )
    if not servers:
        raise InputError(f"Every server in {path} is disabled. Enable one.")
    return servers


def python_server(target: str, project: Path, variables: Variables, workspace: Path | None) -> Server:
    """The module is looked for in `project`, then in the current folder, and then among the installed ones."""
    expand = _Expander(excerpt(target), project := project.absolute(), [], workspace is not None)
    if not re.fullmatch(r"[\w./-]+:[\w.]+", target):
        expand.refuse("write MODULE:NAME, where NAME is a list of functions, as in shop.tools:TOOLS.")
    module, _, name = target.partition(":")
    folders = [str(project), str(Path.cwd())]
    if "/" in module or module.endswith(".py"):
        folders.insert(0, os.path.normpath((project / module).parent))
        module = Path(module).name.removesuffix(".py")
    env = {key: os.environ[key] for key in os.environ.keys() & {"PYTHONPATH"}} | expand.each_of(variables)
    guarded = [str(workspace), str(project.resolve())] if workspace else []
    order = strictjson.dumps({"target": f"{module}:{name}", "folders": folders, "guarded": guarded})
    return Server(
        name=target,
        command=(sys.executable, "-P", "-B", python_host.__file__, order),
        env=env,
        cwd=VARIABLE if workspace else str(project),
        is_python=True,
        secrets=expand.secrets(env),
    )
