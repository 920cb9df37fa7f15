"""The one event loop that tools run on, in a thread of its own, so that any driver can wait for them."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
_starting = threading.Lock()


@cache
def _loop_of(process: int) -> asyncio.AbstractEventLoop:
    """Start the tools' event loop for this process, once.

    All async tools share one loop, so that they can share a client. A forked process needs its own.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="toolgauge tools", daemon=True).start()
    return loop


def submit(job: Coroutine[Any, Any, T]) -> Future[T]:
    """Start the job on the tools' event loop, and return a future that any thread may wait for."""
    with _starting:
        return asyncio.run_coroutine_threadsafe(job, _loop_of(os.getpid()))


def wait_for(job: Coroutine[Any, Any, T]) -> T:
    """Run the job on the tools' event loop, and block until it has returned or raised."""
    future = submit(job)
    try:
        return future.result()
    finally:
        future.cancel()  # so that the job does not run on after Ctrl-C
