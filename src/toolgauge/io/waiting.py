"""Wait for a coroutine from plain code, also where an event loop is running already, as in a notebook."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")


def _on_another_thread(job: Coroutine[Any, Any, T]) -> T:
    started = Future[asyncio.Task[T]]()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(job))
        return await task

    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(copy_context().run, asyncio.run, main())
        try:
            return done.result()
        finally:  # after an interrupt, the job must stop its engine before the caller goes on
            with suppress(RuntimeError):  # its loop has closed
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)


def _is_in_a_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False


def run_to_end(job: Coroutine[Any, Any, T]) -> T:
    return _on_another_thread(job) if _is_in_a_loop() else asyncio.run(job)
