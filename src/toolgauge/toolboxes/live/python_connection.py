"""Our side of `python_host`: one host for a run, and a connection to a child of it for each episode."""

import asyncio
import os
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec

from toolgauge.core.records import Json
from toolgauge.io import processes
from toolgauge.toolboxes.live.confinement import confined, writable_paths
from toolgauge.toolboxes.live.connection import INHERITED_VARIABLES, Connection, Listing, ServerLaunch, ToolResult
from toolgauge.toolboxes.live.scratch import tracked
from toolgauge.toolboxes.live.servers import ServerConfig
from toolgauge.toolboxes.live.workspace import WORKSPACE_VARIABLE

_LONGEST_LINE = 256 << 20


class PythonHost:
    """The process that forks a server of Python functions for each episode.

    It ends when `close` is called, or else with the run's scratch folder.
    """

    def __init__(self, server: ServerConfig, folder: Path, writable: list[Path] | None) -> None:
        """Start the host.

        `writable` must hold all that any episode may write to, since a child can only narrow it.
        """
        self.libraries: list[str] = []  # to import before the next fork
        self._control, host_end = socket.socketpair()
        log = folder / "host.log"
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        configured = {name: value.replace(WORKSPACE_VARIABLE, str(folder)) for name, value in server.env.items()}
        # With a fixed hash seed, a tool's set has the same order each time. Otherwise no request would repeat.
        environment = inherited | {"PYTHONHASHSEED": "0", "TMPDIR": str(folder)} | configured
        allowed_paths = None if writable is None else writable_paths(server, writable)
        command = confined(server.command, allowed_paths)
        with host_end, log.open("ab") as output:
            self._process = processes.start(
                tracked(command, log),
                stdin=host_end.fileno(),
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=environment,
            )

    def new_connection(self) -> socket.socket:
        """Return a new socket to the host, which forks a child to serve it."""
        our_end, child_end = socket.socketpair()
        with child_end:
            socket.send_fds(self._control, [b"."], [child_end.fileno()])
        return our_end

    def close(self) -> None:
        """Kill the host, and wait for it to end."""
        self._control.close()
        self._process.kill()
        self._process.wait()


class PythonConnection(Connection):
    """The connection to one episode's child of the host. They exchange lines of JSON."""

    def __init__(self, launch: ServerLaunch, host: PythonHost) -> None:
        self._host = host
        super().__init__(launch)

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        server = self.server
        assert server.functions
        connection = self._host.new_connection()
        self._reader, self._writer = await asyncio.open_unix_connection(sock=connection, limit=_LONGEST_LINE)
        settings = {
            "target": server.functions.target,
            "import_folders": server.functions.import_folders,
            "libraries": self._host.libraries,
            "cwd": server.cwd,
            "env": server.env,
            "log": str(self.log),
            "pid_file": str(self.log.with_suffix(".pid")),
            "writable": self._writable,
        }
        self._host.libraries = []
        try:
            await self._ask(settings)  # it replies once it has imported the functions
            yield
        finally:
            self._writer.close()  # the session then ends its whole group

    async def _ask(self, request: object) -> Any:
        """Send one line of JSON, and return the reply. Raises EOFError if the child has ended."""
        self._writer.write(msgspec.json.encode(request) + b"\n")
        line = await self._reader.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return msgspec.json.decode(line)

    async def _list(self) -> Listing:
        reply = await self._ask(None)
        self._host.libraries = reply["libraries"]
        return Listing(
            tools=reply["tools"],
            files=tuple(map(Path, reply["files"])),
            installed_files=tuple(map(Path, reply["installed_files"])),
        )

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        value = await self._ask([name, arguments])
        return ToolResult(value, value)
