"""Start an engine under a lease, or join the one that is there."""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NoReturn

import aiohttp

from toolgauge.config.schema import Config
from toolgauge.engines import watchdog
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.engines.lease import EngineLease, claiming, lease_folder
from toolgauge.errors import EngineError
from toolgauge.io import processes
from toolgauge.io.console import notice
from toolgauge.io.crash_log import describe_crash
from toolgauge.io.files import try_lock, write_text
from toolgauge.io.secrets import HIDDEN, pattern_for

_REMIND_EVERY_S = 30
_SILENT_DEATH = "Its log names no error. The system may have ended it for lack of memory."


@dataclass(frozen=True)
class Server:
    """An engine's process that this run started, or shares with other jobs."""

    engine: ResolvedEngine
    lease: EngineLease
    port: int
    config: Config

    @property
    def base_url(self) -> str:
        """The address of its OpenAI-compatible API."""
        return f"http://127.0.0.1:{self.port}/v1"

    def check(self) -> None:
        """Raise `EngineError` if the process has died."""
        if not self.lease.running:
            self.fail("has died")

    def _log(self) -> str:
        """Read the engine's log, with every secret hidden."""
        log = (self.lease / "engine.log").read_bytes()
        if secrets := pattern_for(self.config.secrets):
            log = secrets.sub(HIDDEN.encode(), log)
        return log.decode(errors="replace")

    def keep_log(self) -> str:
        """Copy the log out of the lease, which is about to go, and say where it is."""
        kept = self.config.rollout.cache / "logs" / f"{self.engine.name}-{self.engine.identity}.log"
        try:
            write_text(kept, self._log())
        except OSError as error:
            return f"The engine's log could not be kept ({error.strerror})."
        return f"The engine's log is in {kept}."

    def fail(self, what: str) -> NoReturn:
        """Raise `EngineError` with the cause from the engine's log. `what` completes "The vllm engine ..."."""
        log = self._log()
        raise EngineError(
            f"The {self.engine.name} engine {what}. {describe_crash(log, _SILENT_DEATH)}\n{self.keep_log()}\n"
            f"{self.engine.advise(log) or 'Fix the cause.'} Then run again; the replies so far are kept."
        )


async def _lock(path: Path, *, shared: bool = False) -> IO[str]:
    """Wait for a file lock, and return the open file that holds it.

    It polls, since another job may hold the lock for as long as a model takes to load, and Ctrl-C must still work.
    """
    while (lock := try_lock(path, shared=shared)) is None:
        await asyncio.sleep(0.1)
    return lock


def free_port() -> int:
    """Return a port on loopback that nothing is listening on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


async def _is_healthy(session: aiohttp.ClientSession, server: Server) -> bool:
    try:
        async with session.get(f"http://127.0.0.1:{server.port}/health") as response:
            return response.status == 200
    except (aiohttp.ClientError, OSError):
        return False


async def _wait_for_health(server: Server, limit_s: float) -> None:
    """Wait until the server is ready. Raises `EngineError` if it dies first, or takes too long."""
    started = time.monotonic()
    reminded = started
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as session:
        while time.monotonic() < started + limit_s:
            server.check()
            if await _is_healthy(session, server):
                return
            now = time.monotonic()
            if now - reminded > _REMIND_EVERY_S:
                reminded = now
                log = server.lease / "engine.log"
                notice(f"The engine is still starting after {now - started:.0f} s. Its log is {log}.")
            await asyncio.sleep(0.2)
    server.fail(f"was not ready within engine.startup_timeout_s={limit_s:g}")


async def _start(config: Config, engine: ResolvedEngine, lease: EngineLease, adapters: Sequence[str]) -> Server:
    """Start the engine under a watchdog, wait until it is ready, and leave its address for other jobs."""
    assert engine.launch is not None
    launch = engine.launch(Path(tempfile.mkdtemp(dir=lease.path)), adapters)
    server = Server(engine, lease, free_port(), config)
    command = [*launch.command, "--host", "127.0.0.1", "--port", str(server.port)]
    with await _lock(lease / "watchdog") as lock, (lease / "engine.log").open("w") as log:
        processes.start(
            [sys.executable, "-m", watchdog.__name__, str(lease.path), *command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=launch.folder,
            env=launch.environment,
            pass_fds=[lock.fileno()],
        ).wait()
    await _wait_for_health(server, config.engine.startup_timeout_s)
    if engine.weights_changed():
        raise EngineError("The checkpoint changed while it was loading. Run again once it is written.")
    models = [engine.served_name, *launch.other_models]
    state = {"identity": engine.server_identity, "models": models, "port": server.port}
    (lease / "ready.json").write_text(json.dumps(state))
    return server


async def _join(config: Config, engine: ResolvedEngine, lease: EngineLease) -> Server | None:
    """Return the server that this job needs, starting it if need be. None while an earlier job may want another."""
    ready = lease / "ready.json"
    state = json.loads(ready.read_text()) if ready.exists() and lease.running else {}
    if state.get("identity") == engine.server_identity and engine.served_name in state["models"]:
        return Server(engine, lease, state["port"], config)
    if not lease.is_next:
        return None
    for occupied in lease.overlapping():
        with await _lock(occupied / "use"):  # wait for the last model's jobs, then free its memory
            occupied.stop()
    other_jobs_adapters = set(lease.adapters) - {config.model.lora}
    if other_jobs_adapters:
        try:
            return await _start(config, engine, lease, lease.adapters)
        except EngineError:
            notice("The engine did not start with all of the sweep's adapters, so it is started for this job alone.")
            lease.stop()
    return await _start(config, engine, lease, ())


@asynccontextmanager
async def serving(config: Config, engine: ResolvedEngine, shared: EngineLease | None) -> AsyncIterator[Server]:
    """Provide a running server for this engine.

    Under a sweep's `shared` lease it is left running for the next job. Otherwise it is stopped at the end.
    """
    with ExitStack() as stack:
        lease = shared or stack.enter_context(claiming(stack.enter_context(lease_folder())))
        while True:
            with await _lock(lease / "start"):
                if server := await _join(config, engine, lease):
                    stack.enter_context(await _lock(lease / "use", shared=True))
                    break
            await asyncio.sleep(0.25)
        yield server
