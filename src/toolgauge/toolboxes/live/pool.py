"""The live sessions of one run. When the run ends, so do they."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from toolgauge.core.resources import Resources
from toolgauge.io.hashing import digest
from toolgauge.toolboxes.background import wait_for
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.connection import Connection, ServerLaunch
from toolgauge.toolboxes.live.python_connection import PythonConnection, PythonHost
from toolgauge.toolboxes.live.scratch import Scratch
from toolgauge.toolboxes.live.servers import ServerConfig
from toolgauge.toolboxes.live.session import Session


class SessionPool:
    """Starts and ends the sessions of one run.

    A session serves one episode, and is never reused. The pool keeps one spare, which starts while the model works.

    Call every method but `close` on the tools' event loop.
    """

    def __init__(self) -> None:
        self.scratch = Scratch()
        self._open: set[Session] = set()
        self._ending: set[asyncio.Task[None]] = set()
        self._spare: Session | None = None
        self._hosts: dict[str, PythonHost] = {}

    def _host(self, config: LiveConfig, server: ServerConfig) -> PythonHost:
        """Return the run's host process for these Python functions, and start it if this is its first use."""
        writable = [self.scratch.root, *config.writable] if config.is_confined else None
        key = digest(server.name, server.functions, server.env, str(writable))
        if key not in self._hosts:
            self._hosts[key] = PythonHost(server, self.scratch.new_folder(), writable)
        return self._hosts[key]

    def _connect(self, config: LiveConfig, position: int, launch: ServerLaunch) -> Connection:
        """Start the server at this position in the config, or connect to it."""
        if launch.server.functions:
            return PythonConnection(launch, self._host(config, config.servers[position]))
        from toolgauge.toolboxes.live.mcp_connection import McpConnection  # the SDK is slow to import, and optional

        return McpConnection(launch)

    def _start(self, config: LiveConfig) -> Session:
        session = Session(config, self.scratch.new_folder(), partial(self._connect, config))
        self._open.add(session)
        return session

    def _end(self, session: Session) -> None:
        """End the session in the background, so that the next episode need not wait."""
        if session in self._open:
            self._open.remove(session)
            ending = asyncio.create_task(session.end())
            self._ending.add(ending)
            ending.add_done_callback(self._ending.discard)

    def _keep_as_spare(self, session: Session) -> None:
        if self._spare:
            self._end(self._spare)
        self._spare = session

    @asynccontextmanager
    async def session(self, config: LiveConfig) -> AsyncIterator[Session]:
        """A new session for one job, such as listing the tools."""
        session = self._start(config)
        try:
            yield session
        finally:
            self._end(session)

    def take(self, config: LiveConfig) -> Session:
        """A session for an episode: the spare, if there is one. Hand it to `give_back` afterwards."""
        if config.lock_names:  # it cannot start before its turn, so a spare would save no time
            return self._start(config)
        if self._spare and self._spare.config is config:
            session = self._spare
            self._spare = None
        else:
            session = self._start(config)
        self._keep_as_spare(self._start(config))
        return session

    def give_back(self, session: Session) -> None:
        """End an episode's session, or keep it as the spare if no call has reached it.

        An unused session is as good as new, and is further on with starting than the current spare.
        """
        if session.is_used or session.config.lock_names:
            self._end(session)
        else:
            self._keep_as_spare(session)

    async def _end_all(self) -> None:
        for session in list(self._open):
            self._end(session)
        await asyncio.gather(*self._ending, return_exceptions=True)

    def close(self) -> None:
        """End every session and host, and remove the scratch folder."""
        try:
            wait_for(self._end_all())
        finally:
            self.scratch.close()
            for host in self._hosts.values():
                host.close()


def pool_of(resources: Resources) -> SessionPool:
    """Return the run's one pool, which is made on first use and closed with the run."""
    return resources.started(SessionPool, SessionPool)
