"""A few small requests that tell a misconfigured server from a weak model.

A check stops the run only where the scores would be false, on evidence that no model, however weak,
could produce through a sound server. Anything less is a warning.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from toolgauge.config.schema import Config
from toolgauge.conversation import markup
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.history import opening, round_of_calls
from toolgauge.conversation.reply import REASONING_FIELDS, Reply
from toolgauge.core.records import Call, Json, Step, ToolMode
from toolgauge.core.task import Tool, string_parameters
from toolgauge.engines.endpoint import listed_models
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.errors import EngineError
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.rollout.adapting import EMPTIED_FIX, AdaptingClient, is_emptied

HOW_TO_SKIP = "rollout.preflight=false skips these checks."
_SHORT = 16
_MOST_REFUSALS = 10
_OPEN_QUESTION = "Write a long story about anything you like. Begin with an unusual name."
_TOOL = Tool("get_code", "Get the code of a door.", string_parameters(door="The door's name."), lambda *_: None)
_NO_TOOLS_FIX = "Use tool_mode=prompted, or a chat template that supports tools (model.chat_template)."


@dataclass(frozen=True)
class Needs:
    """What the run is about to ask of the server."""

    config: Config
    sampling: Json  # the fields that every request carries
    modes: set[ToolMode]  # those in which tools are offered
    longest: Callable[[], dict[str, Json]]  # each task's longest request that is known beforehand
    schemas: Sequence[Json] = ()  # the user's own tools, to be tried one by one


def _stop(message: str) -> NoReturn:
    raise EngineError(f"{message}\nIf you are sure that the server is sound, {HOW_TO_SKIP}")


def _say(text: str) -> Json:
    return {"role": "user", "content": text}


def _ask_for(door: str) -> Json:
    return _say(f"Use the tool to get the code of the {door} door.")


def _look_up(door: str, code: object, mode: ToolMode, position: int) -> list[Json]:
    call = Call(_TOOL.name, arguments={"door": door}, result={"code": code})
    return round_of_calls(Step({}, calls=(call,)), mode, position)


def _invite_call(mode: ToolMode) -> list[Json]:
    """With a worked example first, even a very small model makes the call."""
    answer = {"role": "assistant", "content": "The code is 4172."}
    return [_ask_for("red"), *_look_up("red", 4172, mode, 0), answer, _ask_for("blue")]


def _is_stranded(reply: Reply) -> bool:
    """Whether the server, and not the model's own tags, filed a whole finished reply as reasoning."""
    by_server = any(reply.step.message.get(name) for name in REASONING_FIELDS)
    return by_server and "stranded_in_reasoning" in reply.step.flags and not reply.cut_off


def _is_trained_form(text: str) -> bool:
    """A weak model often drops the tags round its JSON. Only Llama is trained to, and it says "parameters"."""
    bare = strictjson.load_object(text.strip().strip("[]"))
    return bare is None or bare == {"name": _TOOL.name, "parameters": {"door": "blue"}}


class Preflight:
    def __init__(self, model: AdaptingClient, engine: ResolvedEngine, needs: Needs, passed: Callable[[str], None]):
        self._model, self._engine, self._needs, self._passed = model, engine, needs, passed
        self._warn = model.warn

    async def run(self) -> str:
        """Raise on the first fault. Returns a greedy reply, by which other weights may be noticed."""
        modes = self._needs.modes
        listing = (await self._model.client.get("models"))[1]
        if self._engine.base_url:
            self._check_name(listed_models(listing))
        plain = await self._check_plain_reply()
        await self._check_system_prompt(plain)
        if modes & {"auto", "required"}:
            await self._check_tools()
        if self._needs.schemas:
            await self._check_schemas()
        if "required" in modes:
            await self._check_forcing()
        if "prompted" in modes and not self._engine.parser_keeps_text:
            await self._check_prompted()
        await self._check_sampling(plain.reasoning + plain.text)
        await self._check_context(listing)
        return plain.reasoning + plain.text

    async def _send(self, **request: object) -> Reply | Fault:
        body = {**self._needs.sampling, "temperature": 0.0, "seed": 0, "max_tokens": _SHORT, **request}
        return (await self._model.ask(body)).outcome

    def _accept(self, outcome: Reply | Fault, probe: str, if_refused: str | None = None) -> Reply:
        if isinstance(outcome, Reply):
            return outcome
        if outcome.kind == "unparsable":
            return Reply(Step({}), cut_off=True)  # the model's doing, which proves nothing either way
        look = "Check engine.base_url and the server's log." if self._engine.base_url else "Check the engine's log."
        fix = outcome.fix or if_refused or look
        if outcome.kind == "context_overflow":
            fix = "The context is too short: raise model.max_model_len, or the server's own limit."
        _stop(f"The server at {self._model.client.base_url} failed {probe}: {outcome.message}\n{fix}")

    async def _ask(self, probe: str, if_refused: str | None = None, **request: object) -> Reply:
        return self._accept(await self._send(**request), probe, if_refused)

    @property
    def _room_for_a_call(self) -> int:
        return 512 if self._needs.config.model.thinking else 64

    def _check_name(self, names: list[str]) -> None:
        name, listing = self._engine.served_name, excerpt(", ".join(names), 300)
        if name in names or f"{name}:latest" in names:
            self._passed("the server lists the model")
        elif len(names) == 1:  # llama-server, for one, answers to any name
            self._warn(f"The server lists only {listing}. If it answers, that model is measured under the name {name}.")
        elif names:
            _stop(f"The server has no model {name!r}; it lists {listing}. Choose one with model.name=NAME.")

    async def _check_plain_reply(self) -> Step:
        reply = await self._ask("a plain request", messages=[_say(_OPEN_QUESTION)])
        step = reply.step
        if _OPEN_QUESTION in step.text and 0 < step.completion_tokens < len(step.text.split()):
            _stop("The server's replies include the prompt. Fix its response parser, or use another engine.")
        if step.reasoning:
            await self._check_reasoning()
        if min(step.completion_tokens or _SHORT * 9, len(step.text.split())) > 2 * _SHORT:
            self._warn("The server ignores max_tokens. A reply that runs past the limit counts as truncated.")
        self._passed("a plain request is answered")
        return step

    async def _check_reasoning(self) -> None:
        reply = await self._ask("a short question", messages=[_say("Say hello.")], max_tokens=256)
        if _is_stranded(reply):
            _stop(
                "The server files the whole reply as reasoning, which is never scored. Set model.thinking "
                "(enable_thinking) to true or false explicitly, and check the server's reasoning parser."
            )
        if self._needs.config.model.thinking is False:
            self._warn("The model reasons although model.thinking=false, so it may need a higher max_tokens.")

    async def _check_system_prompt(self, plain: Step) -> None:
        system, question = {"role": "system", "content": "You are a patient teller of stories."}, _say(_OPEN_QUESTION)
        told = await self._ask("a request with a system prompt", messages=[system, question], max_tokens=1)
        if 0 < told.step.prompt_tokens == plain.prompt_tokens:
            # The template's own default may be just as long, so see which of two longer prompts counts.
            longer = [[system | {"content": system["content"] * 9}, question], [system, _say(_OPEN_QUESTION * 9)]]
            counts = [(await self._ask("a longer request", messages=each, max_tokens=1)).step for each in longer]
            if counts[0].prompt_tokens == plain.prompt_tokens != counts[1].prompt_tokens:
                _stop("The system prompt never reaches the model. Use a template that keeps it (model.chat_template).")

    async def _check_tools(self) -> None:
        invitation = _invite_call("auto")

        async def offer(probe: str, messages: list[Json], max_tokens: int = 1) -> Step:
            tools = {"tools": [_TOOL.schema], "tool_choice": "auto"}
            return (await self._ask(probe, _NO_TOOLS_FIX, messages=messages, max_tokens=max_tokens, **tools)).step

        step = await offer("a request with tools", invitation, self._room_for_a_call)
        short, long = [
            (
                await offer("a request with a tool result", [*invitation, *_look_up("blue", code, "auto", 4)])
            ).prompt_tokens
            for code in (9058, list(range(20)))
        ]
        counts_tokens = 0 < step.prompt_tokens != short
        if counts_tokens and short == long:
            _stop(f"A tool's result never reaches the model: a longer one adds nothing to the prompt. {_NO_TOOLS_FIX}")
        if step.calls:
            self._passed("a tool call is parsed, and its result is accepted")
            return
        bare = await self._ask("a request without tools", messages=invitation, max_tokens=1)
        if counts_tokens and bare.step.prompt_tokens == step.prompt_tokens:
            _stop(f"The tools never reach the model: the prompt is as long with them as without. {_NO_TOOLS_FIX}")
        if markup.holds_whole_call(step.text):
            self._report_unparsed_call(step.text)
        self._passed("tools are accepted; the model made no call, so the parser is untested")

    def _report_unparsed_call(self, text: str) -> None:
        if self._engine.parser_fits_template or not _is_trained_form(text):
            self._warn(f"The model wrote a call in a form that the parser does not read: {excerpt(text, 160)}")
            return
        _stop(
            f"The model made a call and the server left it as text: {excerpt(text, 160)}\n"
            "Its tool parser is missing or wrong. Set model.tool_parser, or on your own vLLM "
            "--enable-auto-tool-choice --tool-call-parser NAME (hermes for JSON in <tool_call>, "
            "qwen3_coder for <function=...>), or use tool_mode=prompted."
        )

    async def _check_schemas(self) -> None:
        refused = []
        for tool in self._needs.schemas:
            outcome = await self._send(messages=[_say("Hello.")], tools=[tool], tool_choice="auto", max_tokens=1)
            if isinstance(outcome, Fault) and outcome.kind != "unparsable":
                refused.append(f"  {tool['function']['name']}: {outcome.message}")
            if len(refused) == _MOST_REFUSALS:
                break
        if refused:
            listing = "\n".join(refused)
            _stop(f"The server refuses these tools. Simplify their schemas, or use tool_mode=prompted.\n{listing}")
        self._passed(f"the server accepts each of the {len(self._needs.schemas)} tools' schemas")

    async def _check_forcing(self) -> None:
        offer = {"tools": [_TOOL.schema], "tool_choice": "required"}
        reply = await self._ask("a forced call", None, messages=[_say("Say hello.")], max_tokens=64, **offer)
        step = reply.step
        if not (step.calls or reply.cut_off or markup.count_attempts(step.text, (_TOOL.name,), has_called=False)):
            _stop("The server ignores tool_choice=required. Leave `required` out of tool_mode.")
        self._passed("tool_choice=required " + ("forces a call" if step.calls else "is accepted"))

    async def _check_prompted(self) -> None:
        messages = [*opening("Be brief.", [_TOOL.schema], "prompted")[0], *_invite_call("prompted")]
        reply = await self._ask("a request with prompted tools", messages=messages, max_tokens=self._room_for_a_call)
        if is_emptied(reply):
            _stop(f"The model wrote {reply.step.completion_tokens} tokens, and the server returned none. {EMPTIED_FIX}")
        self._passed("a reply to prompted tools comes back")

    async def _sample(self, temperature: float, seed: int) -> str:
        sampling = {"temperature": temperature, "top_p": 1.0, "seed": seed}
        step = (await self._ask("a sampling request", None, messages=[_say(_OPEN_QUESTION)], **sampling)).step
        return step.reasoning + step.text

    async def _check_sampling(self, greedy: str) -> None:
        # Batching or a prompt cache can flip a near tie, so it takes three different replies to show anything.
        if self._needs.config.sampling.temperature == 0:
            if (second := await self._sample(0, 1)) != greedy and await self._sample(0, 2) not in (greedy, second):
                self._warn("Replies vary although sampling.temperature=0, so two runs will differ by chance.")
            else:
                self._passed("temperature 0 gives a repeatable reply")
            return
        texts = [await self._sample(1.5, seed) for seed in (1, 2, 3)]
        if len({greedy, *texts}) == 1:
            self._warn("The server seems to ignore sampling.temperature: its samples all equal the greedy reply.")
        elif (again := await self._sample(1.5, 1)) != texts[0] and await self._sample(1.5, 1) not in (texts[0], again):
            self._warn("The server ignores sampling.seed, so this run cannot be repeated exactly.")
        else:
            self._passed("temperature and seed take effect")

    async def _check_context(self, listing: object) -> None:
        requests = self._needs.longest()
        outcomes = await asyncio.gather(*(self._send(**request | {"max_tokens": 1}) for request in requests.values()))
        limit = self._listed_context(listing) or self._needs.config.model.max_model_len
        for (task, request), outcome in zip(requests.items(), outcomes, strict=True):
            if isinstance(outcome, Fault) and outcome.kind == "context_overflow":
                problem = outcome.message
            else:
                prompt = self._accept(outcome, f"the longest {task} prompt").step.prompt_tokens
                if limit is None or prompt + request["max_tokens"] <= limit:
                    continue
                problem = f"{prompt} tokens and {request['max_tokens']} for the reply, in a context of {limit}"
            _stop(
                f"The context is too short for the longest {task} prompt ({problem}). Raise "
                "model.max_model_len or the server's own limit, or lower shots or max_tokens."
            )
        self._passed("the longest prompt of each task fits the context")

    def _listed_context(self, listing: object) -> int | None:
        match listing:
            case {"data": [*entries]}:
                for entry in entries:
                    match entry:
                        case {"id": self._engine.served_name, "max_model_len": int(limit)}:
                            return limit
        return None
