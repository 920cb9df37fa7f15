"""A few small requests that tell a misconfigured server from a weak model.

A check fails only on evidence that no model, however weak, could produce through a sound server.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from toolgauge.config import Config
from toolgauge.console import excerpt
from toolgauge.errors import EngineError
from toolgauge.interface import Tool, string_parameters
from toolgauge.records import Json, Step
from toolgauge.rollout import markup
from toolgauge.rollout.client import Client
from toolgauge.rollout.faults import Fault
from toolgauge.rollout.reply import Reply

_SHORT = 16
_OPEN_QUESTION = "Write a long story about anything you like. Begin with an unusual name."
_TOOL = Tool("get_code", "Get the code of a door.", string_parameters(door="The door's name."), lambda *_: None)


@dataclass(frozen=True)
class Needs:
    """What the run is about to ask of the server."""

    config: Config
    sampling: Json  # the fields that every request carries
    native_tools: bool
    forced_calls: bool
    longest: Callable[[], dict[str, Json]]  # each task's longest first request


def _say(text: str) -> Json:
    return {"role": "user", "content": text}


def _round_trip(door: str, id_: str, code: int) -> list[Json]:
    function = {"name": _TOOL.name, "arguments": f'{{"door": "{door}"}}'}
    return [
        _say(f"Use the tool to get the code of the {door} door."),
        {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": id_, "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": id_, "content": f'{{"code": {code}}}'},
    ]


class Preflight:
    def __init__(self, client: Client, needs: Needs, report: Callable[[str], None]) -> None:
        self._client, self._needs, self._report = client, needs, report

    async def run(self, *, check_name: bool) -> str:
        """Raise on the first fault. Returns a greedy reply, by which other weights may be noticed."""
        if check_name:
            await self._check_name()
        signature = await self._check_plain_reply()
        if self._needs.native_tools:
            await self._check_tools()
        if self._needs.forced_calls:
            await self._check_forcing()
        await self._check_sampling(signature)
        await self._check_context()
        return signature

    async def _send(self, **request: object) -> Reply | Fault:
        body = {**self._needs.sampling, "temperature": 0.0, "seed": 0, "max_tokens": _SHORT, **request}
        outcome, _, _ = await self._client.ask(msgspec.json.encode(body), body["max_tokens"])
        return outcome

    def _accept(self, outcome: Reply | Fault, probe: str) -> Reply:
        if isinstance(outcome, Reply):
            return outcome
        if outcome.kind == "unparsable":
            return Reply(Step({}), cut_off=True)  # the model's doing, which proves nothing either way
        fix = outcome.fix or "Check engine.base_url and the server's log."
        if outcome.kind == "context_overflow":
            fix = "The context is too short: raise model.max_model_len, or the server's own limit."
        raise EngineError(f"The server at {self._client.base_url} failed {probe}: {outcome.message}\n{fix}")

    async def _ask(self, probe: str, **request: object) -> Reply:
        return self._accept(await self._send(**request), probe)

    async def _check_name(self) -> None:
        match await self._client.get("models"):
            case 200, {"data": [_, *_] as listed}:
                names = [str(entry.get("id")) for entry in listed if isinstance(entry, dict)]
                if self._client.model not in names and f"{self._client.model}:latest" not in names:
                    raise EngineError(
                        f"The server has no model {self._client.model!r}; it lists {excerpt(', '.join(names), 300)}. "
                        "Name one with model=custom model.name=NAME."
                    )
                self._report("the server lists the model")

    async def _check_plain_reply(self) -> str:
        reply = await self._ask("a plain request", messages=[_say(_OPEN_QUESTION)])
        step = reply.step
        self._refuse_stranded(reply)
        if step.reasoning and self._needs.config.model.thinking is False:
            raise EngineError(
                "The server ignores model.thinking=false (chat_template_kwargs.enable_thinking): the reply has "
                "reasoning, or its answer is filed as reasoning. Fix the server's chat template or reasoning "
                "parser, or set model.thinking=true."
            )
        if min(step.completion_tokens or _SHORT * 9, len(step.text.split())) > 2 * _SHORT:
            raise EngineError("The server ignores sampling.max_tokens. Upgrade it, or use another engine.")
        self._report("a plain request is answered, within max_tokens")
        return step.reasoning + step.text

    def _refuse_stranded(self, reply: Reply) -> None:
        if "stranded_in_reasoning" in reply.step.flags and not reply.cut_off:
            raise EngineError(
                "The reply's answer is stranded in its reasoning, which is never scored. Set model.thinking "
                "(enable_thinking) to true or false explicitly, and check the server's reasoning parser."
            )

    async def _check_tools(self) -> None:
        # With a worked example first, even a very small model makes the call.
        shown = [
            *_round_trip("red", "c0000n000", 4172),
            {"role": "assistant", "content": "The code is 4172."},
        ]
        asked, *answered = _round_trip("blue", "c0004n000", 9058)
        offer = {"tools": [_TOOL.schema], "tool_choice": "auto"}
        room = 512 if self._needs.config.model.thinking else 64
        reply = await self._ask("a request with tools", messages=[*shown, asked], max_tokens=room, **offer)
        step = reply.step
        self._refuse_stranded(reply)
        if not step.calls and markup.holds_whole_call(step.text):
            raise EngineError(
                f"The model made a call and the server left it as text: {excerpt(step.text, 160)}\n"
                "Its tool parser is missing or wrong. Set model.tool_parser, or on your own vLLM "
                "--enable-auto-tool-choice --tool-call-parser NAME (hermes for JSON in <tool_call>, "
                "qwen3_coder for <function=...>), or use tool_mode=prompted."
            )
        back = await self._ask("a request with a tool result", messages=[*shown, asked, *answered], **offer)
        if step.calls:
            self._report("a tool call is parsed, and its result is accepted")
            return
        bare = await self._ask("a request without tools", messages=[*shown, asked], max_tokens=1)
        if 0 < bare.step.prompt_tokens == step.prompt_tokens != back.step.prompt_tokens:
            raise EngineError(
                "The tools never reach the model: the prompt is as long with them as without. Use a chat "
                "template that knows tools (model.chat_template=hermes), or use tool_mode=prompted."
            )
        self._report("tools are accepted; the model made no call, so the parser is untested")

    async def _check_forcing(self) -> None:
        offer = {"tools": [_TOOL.schema], "tool_choice": "required"}
        reply = await self._ask("a forced call", messages=[_say("Say hello.")], max_tokens=64, **offer)
        if not reply.step.calls and not reply.cut_off:
            raise EngineError("The server ignores tool_choice=required. Leave `required` out of tool_mode.")
        self._report("tool_choice=required " + ("forces a call" if reply.step.calls else "is accepted"))

    async def _sample(self, temperature: float, seed: int) -> str:
        request = {"messages": [_say(_OPEN_QUESTION)], "temperature": temperature, "top_p": 1.0, "seed": seed}
        step = (await self._ask("a sampling request", **request)).step
        return step.reasoning + step.text

    async def _check_sampling(self, greedy: str) -> None:
        # Batching can flip a near tie, so it takes three different replies to prove anything.
        if self._needs.config.sampling.temperature == 0:
            if (second := await self._sample(0, 1)) != greedy and await self._sample(0, 2) not in (
                greedy,
                second,
            ):
                raise EngineError("The server samples although sampling.temperature=0. Check its defaults.")
            self._report("temperature 0 gives a repeatable reply")
            return
        texts = [await self._sample(1.5, seed) for seed in (1, 2, 3)]
        if len({greedy, *texts}) == 1:
            raise EngineError(
                "The server ignores sampling.temperature: hot samples equal the greedy reply. "
                "Set sampling.temperature=0, or use another engine."
            )
        if (again := await self._sample(1.5, 1)) != texts[0] and await self._sample(1.5, 1) not in (
            texts[0],
            again,
        ):
            raise EngineError("The server ignores sampling.seed. Set sampling.temperature=0, or use another engine.")
        self._report("temperature and seed take effect")

    async def _check_context(self) -> None:
        requests = self._needs.longest()
        outcomes = await asyncio.gather(*(self._send(**request | {"max_tokens": 1}) for request in requests.values()))
        limit = await self._listed_context() or self._needs.config.model.max_model_len
        for (task, request), outcome in zip(requests.items(), outcomes, strict=True):
            if isinstance(outcome, Fault) and outcome.kind == "context_overflow":
                problem = outcome.message
            else:
                prompt = self._accept(outcome, f"the longest {task} prompt").step.prompt_tokens
                if limit is None or prompt + request["max_tokens"] <= limit:
                    continue
                problem = f"{prompt} tokens and {request['max_tokens']} for the reply, in a context of {limit}"
            raise EngineError(
                f"The context is too short for the longest {task} prompt ({problem}). Raise "
                "model.max_model_len or the server's own limit, or lower shots or max_tokens."
            )
        self._report("the longest prompt of each task fits the context")

    async def _listed_context(self) -> int | None:
        match await self._client.get("models"):
            case 200, {"data": [*listed]}:
                for entry in listed:
                    match entry:
                        case {"id": self._client.model, "max_model_len": int(limit)}:
                            return limit
        return None
