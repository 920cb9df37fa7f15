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
from toolgauge.toolboxes.live.connection import INHERITED_VARIABLES, Connection, Launch, Listing, ToolResult
from toolgauge.toolboxes.live.scratch import tracked
from toolgauge.toolboxes.live.servers import ServerConfig
from toolgauge.toolboxes.live.workspace import WORKSPACE_VARIABLE

_LONGEST_LINE = 256 << 20


class PythonHost:
    """It ends when `close` is called, or else with the run's scratch folder."""

    def __init__(self, server: ServerConfig, folder: Path, writable: list[Path] | None) -> None:
        """`writable` must hold all that any episode may write to, since a child can only narrow it."""
        self.libraries: list[str] = []  # to import before the next fork
        self._control, theirs = socket.socketpair()
        log = folder / "host.log"
        inherited = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        own = {name: value.replace(WORKSPACE_VARIABLE, str(folder)) for name, value in server.env.items()}
        # A set must come out in the same order each time, or no request would repeat.
        environment = inherited | {"PYTHONHASHSEED": "0", "TMPDIR": str(folder)} | own
        command = confined(server.command, None if writable is None else writable_paths(server, writable))
        with theirs, log.open("ab") as output:
            self._process = processes.start(
                tracked(command, log),
                stdin=theirs.fileno(),
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=environment,
            )

    def new_connection(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        return ours

    def close(self) -> None:
        self._control.close()
        self._process.kill()
        self._process.wait()


class PythonConnection(Connection):
    def __init__(self, launch: Launch, host: PythonHost) -> None:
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
        self._writer.write(msgspec.json.encode(request) + b"\n")
        line = await self._reader.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return msgspec.json.decode(line)

    async def _list(self) -> Listing:
        reply = await self._ask(None)
        self._host.libraries = reply["libraries"]
        return Listing(reply["tools"], tuple(map(Path, reply["files"])), tuple(map(Path, reply["installed_files"])))

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        value = await self._ask([name, arguments])
        return ToolResult(value, value)
