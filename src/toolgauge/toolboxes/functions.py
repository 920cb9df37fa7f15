"""A task's own functions, in this process: its tools, or its `answer_calls`."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Any

import msgspec

from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Call, Example, Json, Step
from toolgauge.core.toolbox import Calls, Toolbox
from toolgauge.errors import InputError, located
from toolgauge.io.console import excerpt
from toolgauge.toolboxes.background import submit


async def _outcome(result: Awaitable[Any]) -> tuple[Any, str | None]:
    try:
        return await result, None
    except Exception as error:
        return None, located(error)  # here, where the traceback still starts at the tool


def _storable(value: Any) -> Any:
    """A tool may keep what JSON cannot hold in its world, such as a set or a tuple key."""
    if isinstance(value, dict):
        return {key if isinstance(key, str) else repr(key): _storable(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [*map(_storable, value if isinstance(value, list | tuple) else sorted(value, key=repr))]
    return value if type(value) in (str, int, float, bool, type(None)) else type(value).__name__


class TaskTools(Toolbox):
    """Runs `Tool.run` on a copy of the example's world."""

    def __init__(self, bound: BoundTask, example: Example) -> None:
        self._bound, self._example, self.waits = bound, example, bound.has_async_tools
        self._world: Json = msgspec.json.decode(msgspec.json.encode(example.world))
        self._running: Future[tuple[Any, str | None]] | None = None

    def _run(self, call: Call) -> Any:
        try:
            result, fault = self._bound.tools[call.name].run(self._world, call.arguments or {}), None
            if inspect.isawaitable(result):
                self._running = submit(_outcome(result))
                result, fault = self._running.result()
            if fault is None:
                return msgspec.to_builtins(result, str_keys=True)
        except Exception as error:
            fault = located(error)
        raise InputError(
            f"Tool {call.name} of task {self._bound.name} raised {fault} on {excerpt(call.raw)}. "
            'A tool should return {"error": ...} when it cannot serve a call.'
        )

    def call(self, asked: Calls) -> Sequence[Any] | None:
        return [self._run(call) if call.ran and call.arguments is not None else None for call in asked.calls]

    def state(self) -> Json | None:
        if self._world == self._example.world:
            return None
        stored: Json = _storable(self._world)
        return None if stored == _storable(self._example.world) else stored

    def close(self) -> None:
        if self._running:
            self._running.cancel()


class GivenResults(TaskTools):
    """The task's `answer_calls` answers the model. Only a call of the harness runs a tool."""

    def __init__(
        self, bound: BoundTask, example: Example, answer: Callable[[Example, Sequence[Step]], Sequence[Any] | None]
    ) -> None:
        super().__init__(bound, example)
        self._answer = answer

    def call(self, asked: Calls) -> Sequence[Any] | None:
        if asked.ends_turn:
            return super().call(asked)
        try:
            if (results := self._answer(self._example, asked.replies)) is None:
                return None
            given = zip(asked.calls, msgspec.to_builtins(results, str_keys=True), strict=True)
            return [each if call.ran else None for call, each in given]
        except Exception as error:
            raise InputError(
                f"answer_calls of task {self._bound.name} failed with {located(error)}. "
                "It must return one result for each call, or None."
            ) from error
