"""Verifiers 0.4, where a module exports a taskset, and may export the harness that plays it."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Any

import aiohttp
import msgspec
import pydantic
import verifiers.v1 as vf
from verifiers.v1.runtimes import ProgramResult

from toolgauge.adapters import messages_after
from toolgauge.api.environment import Environment, find_named_task, load_environment
from toolgauge.core.records import Example, Json


@cache
def _environment(source: str) -> Environment:
    """Load an environment once in each process. `source` holds the arguments of `load_environment`, as JSON."""
    return load_environment(**json.loads(source))


class Data(vf.TaskData):
    """What it takes to rebuild an example in any process. It holds no expected answer."""

    source: str
    index: int
    tool_policy: str | None = None


def _rebuild(data: Data) -> tuple[Environment, Example]:
    """Return the environment and the example that a task's data stands for."""
    environment = _environment(data.source)
    return environment, environment.dataset[data.index]


class ExampleTask(vf.Task[Data]):
    """One of our examples, which Verifiers calls a task."""

    @vf.reward
    async def task_reward(self, trace: Any) -> float:
        """Score a rollout: return its reward, and record its success and the metrics that apply."""
        environment, example = _rebuild(self.data)
        replies = [message.model_dump(exclude_none=True) for message in trace.assistant_messages]
        was_cut_off = bool(trace.calls) and trace.calls[-1].finish_reason == "length"
        score = environment.score(example, replies, truncated=was_cut_off)
        metrics = {name: value for name, value in score.metrics.items() if value is not None}
        trace.record_metrics(metrics | {"success": float(score.success)})
        return float(score.reward)


class HarnessConfig(vf.HarnessConfig):
    """The settings of our harness, which adds none to those of Verifiers."""


class Harness(vf.Harness[HarnessConfig]):
    """Our own turn loop. The tools are pure functions, so they need neither a sandbox nor a tool server."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Data
    ) -> Any:
        """Play one example against the model's endpoint, until it ends or a reply is cut off."""
        environment, example = _rebuild(data)
        replies: list[Json] = []
        messages = [
            {"role": "system", "content": data.system_prompt},
            *example.history,
            {"role": "user", "content": data.prompt},
        ]
        headers = {"Authorization": f"Bearer {secret}"}
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session:
            while request := environment.next_request(example, replies):
                if replies:
                    messages += [replies[-1], *messages_after(replies[-1], request)]
                request |= {"model": ctx.model, "messages": messages}
                async with session.post(f"{endpoint}/chat/completions", json=request) as response:
                    if not response.ok:
                        return ProgramResult(exit_code=1, stdout="", stderr=await response.text())
                    completion = await response.json()
                choice = completion["choices"][0]
                replies.append(choice["message"])
                if choice.get("finish_reason") == "length":
                    break
        return ProgramResult(exit_code=0, stdout="", stderr="")


def _setting_types(id: str) -> dict[str, Any]:
    """Return the type of each setting that `load_environment` takes for this task, by name."""
    _, task = find_named_task(id)
    types: dict[str, Any] = {"seed": int, "tools": bool}
    for field in msgspec.structs.fields(task.settings):
        if field.name != "max_tokens":
            types[field.name] = field.type
    return types


def _task_data(example: Example, source: str) -> Data:
    return Data(
        id=example.example_id,
        name=example.family,
        prompt=example.turns[0],
        system_prompt=example.system,
        source=source,
        index=example.index,
        tool_policy=example.tool_policy,
    )


@cache
def plugins(id: str) -> dict[str, type]:
    """Return the classes that a task's entry module exports, `Taskset` and `Harness`, by name."""
    setting_types = _setting_types(id)
    # None leaves a setting at our own default, and we check the rest ourselves.
    fields: dict[str, Any] = {name: (setting_type | None, None) for name, setting_type in setting_types.items()}
    config = pydantic.create_model("TasksetConfig", __base__=vf.TasksetConfig, **fields)

    class Taskset(vf.Taskset[ExampleTask, config]):
        """The examples of one of our tasks."""

        def load(self) -> Iterator[ExampleTask]:
            """Yield each example, as the settings of this taskset generate them."""
            settings = self.config.model_dump(include=set(setting_types), exclude_none=True)
            source = json.dumps({"id": id, **settings})
            for example in _environment(source).dataset:
                yield ExampleTask(_task_data(example, source), self.config.task)

    return {"Taskset": Taskset, "Harness": Harness}
