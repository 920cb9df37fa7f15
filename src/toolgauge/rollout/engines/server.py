"""Start an engine in a slot, or join the one that is there."""

import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NoReturn

import aiohttp

from toolgauge.config import Config
from toolgauge.console import notice
from toolgauge.errors import EngineError
from toolgauge.files import try_lock
from toolgauge.rollout.engines.launch import prepare
from toolgauge.rollout.engines.slot import Slot, engine_slot
from toolgauge.rollout.engines.target import Target, identify_weights

_LOG_LINES = 25


@dataclass(frozen=True)
class Server:
    name: str
    slot: Slot
    port: int
    cache: Path

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def check(self) -> None:
        if not self.slot.running:
            self.fail("has died")

    def fail(self, what: str) -> NoReturn:
        log = (self.slot / "engine.log").read_text(errors="replace")
        message = f"The {self.name} engine {what}. Its log ends:\n" + "\n".join(log.splitlines()[-_LOG_LINES:])
        with suppress(OSError):
            self.cache.mkdir(parents=True, exist_ok=True)
            (self.cache / "engine-failure.log").write_text(log)
            message += f"\nThe whole log is in {self.cache / 'engine-failure.log'}."
        raise EngineError(f"{message}\nMend the cause and run again; the replies so far are kept.")


async def _lock(path: Path, *, shared: bool = False) -> IO[str]:
    while (lock := try_lock(path, shared=shared)) is None:
        await asyncio.sleep(0.1)
    return lock


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


async def _wait_for_health(server: Server, limit_s: float) -> None:
    deadline = time.monotonic() + limit_s
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as session:
        while time.monotonic() < deadline:
            server.check()
            with suppress(aiohttp.ClientError, OSError):
                async with session.get(f"http://127.0.0.1:{server.port}/health") as response:
                    if response.status == 200:
                        return
            await asyncio.sleep(0.2)
    server.fail(f"was not ready within engine.startup_timeout_s={limit_s:g}")


async def _start(config: Config, target: Target, slot: Slot) -> Server:
    notice(f"Starting {target.engine} with {target.subject} ...")
    server = Server(target.engine, slot, _free_port(), config.rollout.cache)
    command, environment, folder = prepare(config, target, Path(tempfile.mkdtemp(dir=slot.path)), server.port)
    with await _lock(slot / "warden") as lock, (slot / "engine.log").open("w") as log:
        subprocess.run(
            [sys.executable, "-m", "toolgauge.rollout.engines.warden", str(slot.path), *command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=folder,
            env=environment,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            check=False,
        )
    await _wait_for_health(server, config.engine.startup_timeout_s)
    loaded = (target.revision, target.lora_revision)
    if any(str(part).startswith("files:") for part in loaded) and identify_weights(config) != loaded:
        raise EngineError("The checkpoint changed while it was loading. Run again once it is written.")
    (slot / "ready.json").write_text(json.dumps({"identity": target.identity, "port": server.port}))
    return server


async def _join(config: Config, target: Target, slot: Slot) -> Server | None:
    """The engine that this job needs, or None while an earlier job may still want another."""
    ready = slot / "ready.json"
    state = json.loads(ready.read_text()) if ready.exists() and slot.running else {}
    if state.get("identity") == target.identity:
        return Server(target.engine, slot, state["port"], config.rollout.cache)
    if not slot.is_next:
        return None
    with await _lock(slot / "use"):  # wait for the last model's jobs, then free its memory
        slot.stop()
    return await _start(config, target, slot)


@asynccontextmanager
async def serving(config: Config, target: Target, shared: Slot | None) -> AsyncIterator[Server]:
    with ExitStack() as stack:
        slot = shared or stack.enter_context(engine_slot())
        while True:
            with await _lock(slot / "start"):
                if server := await _join(config, target, slot):
                    stack.enter_context(await _lock(slot / "use", shared=True))
                    break
            await asyncio.sleep(0.25)
        yield server
