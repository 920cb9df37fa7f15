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
    return load_environment(**json.loads(source))


class Data(vf.TaskData):
    """Enough to rebuild the example in any process, and no key."""

    source: str
    index: int
    tool_policy: str | None = None

    @property
    def ours(self) -> tuple[Environment, Example]:
        environment = _environment(self.source)
        return environment, environment.dataset[self.index]


class Task(vf.Task[Data]):
    @vf.reward
    async def task_reward(self, trace: Any) -> float:
        environment, example = self.data.ours
        replies = [message.model_dump(exclude_none=True) for message in trace.assistant_messages]
        cut = any(call.finish_reason == "length" for call in trace.calls[-1:])
        score = environment.score(example, replies, truncated=cut)
        known = {name: value for name, value in score.metrics.items() if value is not None}
        trace.record_metrics(known | {"success": float(score.success)})
        return float(score.reward)


class HarnessConfig(vf.HarnessConfig):
    pass


class Harness(vf.Harness[HarnessConfig]):
    """Our own turn loop. The tools are pure functions, so they need neither a sandbox nor a tool server."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Data
    ) -> Any:
        environment, example = data.ours
        replies: list[Json] = []
        messages = [
            {"role": "system", "content": data.system_prompt},
            *example.history,
            {"role": "user", "content": data.prompt},
        ]
        headers = {"Authorization": f"Bearer {secret}"}
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session:
            while request := environment.next_request(example, replies):
                messages += [replies[-1], *messages_after(replies[-1], request)] if replies else []
                request |= {"model": ctx.model, "messages": messages}
                async with session.post(f"{endpoint}/chat/completions", json=request) as response:
                    if not response.ok:
                        return ProgramResult(exit_code=1, stdout="", stderr=await response.text())
                    choice = (await response.json())["choices"][0]
                replies.append(choice["message"])
                if choice.get("finish_reason") == "length":
                    break
        return ProgramResult(exit_code=0, stdout="", stderr="")


@cache
def plugins(id: str) -> dict[str, type]:
    settings = msgspec.structs.fields(find_named_task(id)[1].settings)
    kinds = {"seed": int, "tools": bool} | {each.name: each.type for each in settings if each.name != "max_tokens"}
    # None leaves a setting at our own default, and we check the rest ourselves.
    fields: dict[str, Any] = {name: (kind | None, None) for name, kind in kinds.items()}
    config = pydantic.create_model("TasksetConfig", __base__=vf.TasksetConfig, **fields)

    class Taskset(vf.Taskset[Task, config]):
        def load(self) -> Iterator[Task]:
            source = json.dumps({"id": id, **self.config.model_dump(include=set(kinds), exclude_none=True)})
            for example in _environment(source).dataset:
                facts: dict[str, Any] = {"id": example.example_id, "name": example.family, "index": example.index}
                facts["tool_policy"] = example.tool_policy
                yield Task(
                    Data(prompt=example.turns[0], system_prompt=example.system, source=source, **facts),
                    self.config.task,
                )

    return {"Taskset": Taskset, "Harness": Harness}
