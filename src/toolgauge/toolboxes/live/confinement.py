"""Where a server may write, and how to tell that it tried to write elsewhere."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from toolgauge.toolboxes.live import landlock
from toolgauge.toolboxes.live.servers import ServerConfig

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/shm")  # Python's multiprocessing needs the last
_CONTAINER_PROGRAMS = ("docker", "podman", "nerdctl", "docker-compose")
_NPM_PROGRAMS = ("npx", "npm")
_UV_PROGRAMS = ("uvx", "uv")
# The kernel tells only the writer. These are the words in which Python, Node, Rust, SQLite, Go and shells pass it on.
_REFUSED_WRITE = re.compile(
    r"\[Errno 13\]|\bEACCES\b|os error 13|readonly database|unable to open database|/\S*: [Pp]ermission denied"
)


def _caches_of_the_launcher(server: ServerConfig) -> list[Path]:
    """The folders in which npx and uvx keep what they fetch."""
    program = Path(server.command[0]).name
    env = server.env
    home = Path(env.get("HOME") or Path.home())
    if program in _NPM_PROGRAMS:
        return [Path(env.get("npm_config_cache") or env.get("NPM_CONFIG_CACHE") or home / ".npm")]
    if program in _UV_PROGRAMS:
        cache = env.get("UV_CACHE_DIR") or Path(env.get("XDG_CACHE_HOME") or home / ".cache", "uv")
        return [Path(cache), Path(env.get("XDG_DATA_HOME") or home / ".local/share", "uv")]
    return []


def writable_paths(server: ServerConfig, episode_paths: Sequence[Path]) -> list[str]:
    """List where a confined server may write: these paths, its launcher's caches and a few devices.

    `episode_paths` are the copy, the temporary folder, the log, and what `live.writable` names.
    """
    caches = _caches_of_the_launcher(server)
    for cache in caches:
        cache.mkdir(parents=True, exist_ok=True)  # a rule can be made only for what exists
    return [*map(str, (*episode_paths, *caches)), *_DEVICES]


def confined(command: Sequence[str], writable: list[str] | None) -> list[str]:
    """Wrap the command so that it can write only to these paths. If `writable` is None, it stays as it is."""
    if writable is None:
        return list(command)
    return [sys.executable, "-I", "-S", landlock.__file__, json.dumps(writable), *command]


def runs_in_a_container(server: ServerConfig) -> bool:
    """Whether the server's command starts a container, whose writes a daemon makes and no rule of ours binds."""
    for argument in server.command:
        words = argument.split()  # an argument may be a whole command, as after `sh -c`
        if words and Path(words[0]).name in _CONTAINER_PROGRAMS:
            return True
    return False


def tells_of_a_refused_write(text: str) -> bool:
    """Whether a tool's result or log has the words in which programs report a refused write."""
    return bool(_REFUSED_WRITE.search(text))
