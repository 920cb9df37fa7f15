"""Toolboxes that run a task's own functions in this process: its tools, or its `answer_calls`."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Any, NoReturn

import msgspec

from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Call, Example, Json, Step
from toolgauge.core.toolbox import Calls, Toolbox
from toolgauge.errors import InputError, located
from toolgauge.io.console import excerpt
from toolgauge.toolboxes.background import submit

AnswerCalls = Callable[[Example, Sequence[Step]], Sequence[Any] | None]


async def _result_or_error(result: Awaitable[Any]) -> tuple[Any, str | None]:
    """Await an async tool, and return its result and None, or else None and its error.

    The error is put into words here, where its traceback still starts at the tool.
    """
    try:
        return await result, None
    except Exception as error:
        return None, located(error)


def _storable(value: Any) -> Any:
    """Convert a world to plain JSON.

    A tool may keep there what JSON cannot hold, such as a set or a tuple key.
    """
    if isinstance(value, dict):
        return {key if isinstance(key, str) else repr(key): _storable(member) for key, member in value.items()}
    if isinstance(value, set | frozenset):
        return [_storable(item) for item in sorted(value, key=repr)]
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    if value is None or type(value) in (str, int, float, bool):
        return value
    return type(value).__name__


class TaskTools(Toolbox):
    """Runs `Tool.run` on a copy of the example's world."""

    def __init__(self, bound: BoundTask, example: Example) -> None:
        self.waits = bound.has_async_tools
        self._bound = bound
        self._example = example
        self._world: Json = msgspec.json.decode(msgspec.json.encode(example.world))
        self._running: Future[tuple[Any, str | None]] | None = None

    def _refuse(self, call: Call, error: str) -> NoReturn:
        raise InputError(
            f"Tool {call.name} of task {self._bound.name} raised {error} on {excerpt(call.raw)}. "
            'A tool should return {"error": ...} when it cannot serve a call.'
        ) from None

    def _run(self, call: Call) -> Any:
        """Run one call, and return its result as plain JSON. Raises InputError if the tool raises."""
        async_error = None
        try:
            result = self._bound.tools[call.name].run(self._world, call.arguments or {})
            if inspect.isawaitable(result):
                self._running = submit(_result_or_error(result))
                result, async_error = self._running.result()
            result = msgspec.to_builtins(result, str_keys=True)
        except Exception as error:
            self._refuse(call, located(error))
        if async_error:
            self._refuse(call, async_error)
        return result

    def call(self, asked: Calls) -> Sequence[Any] | None:
        """Run each valid call in order. A call that was rejected gets None."""
        results = []
        for call in asked.calls:
            is_valid = call.ran and call.arguments is not None
            results.append(self._run(call) if is_valid else None)
        return results

    def state(self) -> Json | None:
        """Return the world as JSON, or None if the calls have not changed it."""
        if self._world == self._example.world:
            return None
        stored: Json = _storable(self._world)
        return None if stored == _storable(self._example.world) else stored

    def close(self) -> None:
        """Cancel the async tool that is running, if one is."""
        if self._running:
            self._running.cancel()


class GivenResults(TaskTools):
    """Answers the model's calls with the task's `answer_calls`. Only a call of the harness runs a tool."""

    def __init__(self, bound: BoundTask, example: Example, answer_calls: AnswerCalls) -> None:
        super().__init__(bound, example)
        self._answer_calls = answer_calls

    def call(self, asked: Calls) -> Sequence[Any] | None:
        """Return what `answer_calls` gives for these calls. Raises InputError if that fails."""
        if asked.ends_turn:
            return super().call(asked)
        try:
            results = self._answer_calls(self._example, asked.replies)
            if results is None:
                return None
            results = msgspec.to_builtins(results, str_keys=True)
            return [result if call.ran else None for call, result in zip(asked.calls, results, strict=True)]
        except Exception as error:
            raise InputError(
                f"answer_calls of task {self._bound.name} failed with {located(error)}. "
                "It must return one result for each call, or None."
            ) from error
