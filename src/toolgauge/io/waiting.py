"""Wait for a coroutine from plain code, also where an event loop is running already, as in a notebook."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")


def _on_another_thread(job: Coroutine[Any, Any, T]) -> T:
    """Run the job in a new thread's event loop, and cancel it if the caller is interrupted."""
    started = Future[asyncio.Task[T]]()

    async def main() -> T:
        task = asyncio.create_task(job)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(copy_context().run, asyncio.run, main())
        try:
            return outcome.result()
        finally:
            # After an interrupt, the job must stop its engine before the caller goes on.
            task = started.result()
            with suppress(RuntimeError):  # The job has ended, and its loop is closed.
                task.get_loop().call_soon_threadsafe(task.cancel)


def _is_in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def run_to_end(job: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine and return its result. Unlike `asyncio.run`, this also works inside a running event loop."""
    if _is_in_a_loop():
        return _on_another_thread(job)
    return asyncio.run(job)
