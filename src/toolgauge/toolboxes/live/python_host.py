"""The process from which a user's Python functions run. It imports nothing else of toolgauge, so that it starts fast.

It forks a child for each episode, and imports the installed libraries that the first child needed, so that later ones
find them loaded. The user's own modules are imported by each child, since they may open the workspace as they load.

Its stdin is a socket, on which it is sent a new socket for each episode. The first line on that has the child's
settings. The child then answers each line with one: `null` asks for the tools, and `[NAME, ARGUMENTS]` calls one.
"""

import asyncio
import contextlib
import importlib
import inspect
import json
import os
import runpy
import signal
import socket
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any, BinaryIO, cast

from pydantic import validate_call
from pydantic_core import to_json

# By their paths, since importing them by name would load toolgauge.
_landlock = runpy.run_path(str(Path(__file__).with_name("landlock.py")))
_schemas = runpy.run_path(str(Path(__file__).with_name("python_schemas.py")))
_STDLIB = str(Path(os.__file__).parent)


def _is_installed(file: str) -> bool:
    return "site-packages" in Path(file).parts or "dist-packages" in Path(file).parts or file.startswith(_STDLIB)


def _imports(target: str) -> dict[str, list[str]]:
    """The files of the user's own modules, and the names and files of the installed ones."""
    package = target.replace(":", ".").partition(".")[0]
    files = []
    libraries = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or file == __file__ or not Path(file).is_file():
            continue
        if name.partition(".")[0] == package or not _is_installed(file):
            files.append(file)
        else:
            libraries[name] = file
    return {"files": files, "libraries": list(libraries), "installed_files": list(libraries.values())}


async def _awaited(result: Any) -> Any:
    """Await an async function's result, or collect an async generator's items into a list."""
    if inspect.isasyncgen(result):
        return [item async for item in result]
    return await result


def _serve(channel: BinaryIO, target: str) -> None:
    """Import the functions at MODULE:NAME, and answer each line on the channel until it closes."""
    functions = _schemas["functions_at"](target)
    runner = asyncio.Runner()

    def answer(name: str, arguments: dict[str, Any]) -> bytes:
        try:
            result = validate_call(functions[name])(**arguments)
            if inspect.iscoroutine(result) or inspect.isasyncgen(result):
                result = runner.run(_awaited(result))
            return to_json(result, inf_nan_mode="strings", serialize_unknown=True)
        except Exception as error:
            return to_json({"error": traceback.format_exception_only(error)[0].strip()})

    channel.write(b"null\n")  # which says that it is ready
    channel.flush()
    for line in channel:
        request = json.loads(line)
        if request is None:
            tools = list(map(_schemas["described"], functions.values()))
            channel.write(to_json({"tools": tools, **_imports(target)}) + b"\n")
        else:
            name, arguments = request
            channel.write(answer(name, arguments) + b"\n")
        channel.flush()


def _become_an_episodes_server(settings: dict[str, Any]) -> None:
    """Give a new child its own process group, log, folder and environment, and confine it."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    Path(settings["pid_file"]).write_text(str(os.getpid()))
    # What the functions print goes to the log, and they find nothing to read.
    log = os.open(settings["log"], os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(settings["cwd"])
    os.environ.update(settings["env"])
    tempfile.tempdir = None
    sys.path[:0] = settings["import_folders"]
    if settings["writable"] is not None:
        _landlock["confine"](settings["writable"])


def _preload(libraries: list[str]) -> None:
    """Import these libraries, so that later children find them loaded.

    A library that fails here is left to each child, which shows its error.
    """
    for name in libraries:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def _fork_for_each_episode() -> None:
    """Fork a child for each socket that arrives on stdin, until stdin closes."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that the kernel reaps them
    control = socket.socket(fileno=0)
    while True:
        _, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not descriptors:
            return
        with socket.socket(fileno=descriptors[0]) as connection, connection.makefile("rwb") as channel:
            line = channel.readline()
            if not line.endswith(b"\n"):  # the episode has ended already
                continue
            settings = json.loads(line)
            _preload(settings["libraries"])
            if os.fork() == 0:
                try:
                    _become_an_episodes_server(settings)
                    _serve(cast(BinaryIO, channel), settings["target"])
                except BaseException:
                    traceback.print_exc()
                finally:
                    sys.stderr.flush()
                    os._exit(0)


if __name__ == "__main__":
    _fork_for_each_episode()
