"""A few small requests that tell a misconfigured server from a weak model.

A check stops the run where the scores would be false, on evidence that no model, however weak, could produce through
a sound server. What cannot change a score is a warning, and a check that cannot be made is reported as unchecked.
"""

import asyncio
from dataclasses import replace

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import REASONING_FIELDS, Reply
from toolgauge.core.records import Json, Step
from toolgauge.engines.endpoint import is_listed, listed_models
from toolgauge.io.console import excerpt
from toolgauge.rollout.preflight.adapter import check_adapter
from toolgauge.rollout.preflight.probe import ROOM_TO_THINK, SHORT, Findings, Probe, say, stop
from toolgauge.rollout.preflight.prompt import check_prompt
from toolgauge.rollout.preflight.tools import check_forcing, check_prompted, check_schemas, check_tools
from toolgauge.rollout.repetition import repeated_text, stop_for_repetition

_PADDING = "\n" + " ".join(["more words"] * 20)
_FIX = "Raise model.max_model_len or the server's own limit, or lower shots or sampling.max_tokens."
_LEAST_ROOM = 1024  # tokens
_OPEN_QUESTION = "Write a long story about anything you like. Begin with an unusual name."


def _listed_context(listing: object, name: str) -> int | None:
    match listing:
        case {"data": [*entries]}:
            for entry in entries:
                match entry:
                    case {"id": listed, "max_model_len": int(limit)} if listed == name:
                        return limit
                    case {"meta": {"n_ctx": int(limit)}} if limit > 0 and len(entries) == 1:
                        return limit  # of one of llama-server's slots
    return None


async def _check_not_cut(probe: Probe, task: str, request: Json, length: int) -> bool:
    """Stop if the server cuts this prompt to fit. Returns False if it reports no lengths by which to tell.

    Such a server drops the oldest message first, so words added to that one do not count.
    """
    short, padded = [
        (await probe.ask("a short request", messages=[say("Hello." + end)], max_tokens=1)).step.prompt_tokens
        for end in ("", _PADDING)
    ]
    if not padded > short > 0:
        return False
    messages = list(request["messages"])
    oldest = next(at for at, message in enumerate(messages) if message["role"] == "user")
    messages[oldest] = messages[oldest] | {"content": f"{messages[oldest]['content']}{_PADDING}"}
    outcome = await probe.send(**request | {"messages": messages, "max_tokens": 1})
    if isinstance(outcome, Reply) and outcome.step.prompt_tokens - length < (padded - short) / 2:
        stop(
            f"The server cuts the longest {task} prompt to {length} tokens to fit its context, and says nothing. "
            "Raise its context (on Ollama, set OLLAMA_CONTEXT_LENGTH), or lower shots."
        )
    return True


async def check_context(probe: Probe, listing: object) -> bool:
    """Stop if a prompt does not fit. Returns whether a prompt that is cut later can be told by its length."""
    requests = probe.needs.longest()
    outcomes = await asyncio.gather(*(probe.send(**request | {"max_tokens": 1}) for request in requests.values()))
    limit = _listed_context(listing, probe.engine.served_name) or probe.needs.config.model.max_model_len
    lengths = {}
    for (task, request), outcome in zip(requests.items(), outcomes, strict=True):
        if isinstance(outcome, Fault) and outcome.kind == "context_overflow":
            problem = outcome.message
        else:
            lengths[task] = prompt = probe.accept(outcome, f"the longest {task} prompt").step.prompt_tokens
            config = probe.needs.config
            is_the_default = not (config.sampling.max_tokens or config.task[task].get("max_tokens"))
            # vLLM refuses a request whose limit does not fit. Elsewhere, a reply may take what room there is.
            is_flexible = is_the_default and "n_ctx" in str(listing)
            for_the_reply = min(request["max_tokens"], _LEAST_ROOM) if is_flexible else request["max_tokens"]
            if limit is None or prompt + for_the_reply <= limit:
                continue
            problem = f"{prompt} tokens and {for_the_reply} for the reply, in a context of {limit}"
        slots = " On llama.cpp, each of rollout.concurrency's slots has only its share." * ("n_ctx" in str(listing))
        stop(f"The context is too short for the longest {task} prompt ({problem}). {_FIX}{slots}")
    counts_prompts = False
    if probe.engine.base_url:  # an engine that we start refuses a prompt that is too long
        # What was cut may be reported as the shortest, so the text's own length counts as well.
        by_text = max(requests, key=lambda task: len(str(requests[task])))
        for task in dict.fromkeys([by_text, max(lengths, key=lengths.__getitem__)]):
            counts_prompts = await _check_not_cut(probe, task, requests[task], lengths[task])
    if counts_prompts or not probe.engine.base_url:
        probe.passed("the longest prompt of each task fits the context")
    else:
        probe.left_unchecked("whether the server cuts a long prompt, since it does not count a prompt's tokens")
    return counts_prompts


async def _check_name(probe: Probe, names: list[str]) -> None:
    """Gemini lists its models under other names, and Azure lists no deployments. Both refuse a name that is wrong."""
    name = probe.engine.served_name
    if is_listed(name, names):
        probe.passed("the server lists the model")
        return
    if not names:
        probe.left_unchecked("which model answers, since the server lists none")
        return
    listing = f"it lists {excerpt(', '.join(names), 300)}"
    choose = "Leave out model.name." if len(names) == 1 else "Choose one with model.name=NAME."
    hello = {"messages": [say("Hello.")]}
    outcome = await probe.send(**hello)
    if isinstance(outcome, Fault) and name in outcome.message:
        stop(f"The server has no model {name!r}; {listing}. {choose}")
    probe.accept(outcome, "a plain request")
    misnamed = await probe.model.client.ask(probe.filled(hello), replace(probe.request_format, model="no-such-model"))
    if isinstance(misnamed.outcome, Reply):
        stop(f"The server answers to any name, so another model would be measured as {name!r}: {listing}. {choose}")
    probe.passed("the server knows the model's name, and refuses a wrong one")


async def _check_plain_reply(probe: Probe) -> tuple[Step, int]:
    """Returns the reply, and the token limit that it took to get any of it."""
    max_tokens = SHORT
    reply = await probe.ask("a plain request", messages=[say(_OPEN_QUESTION)])
    if reply.cut_off and not (reply.step.text or reply.step.reasoning or reply.written):  # its reasoning is hidden
        max_tokens = ROOM_TO_THINK
        reply = await probe.ask("a plain request", messages=[say(_OPEN_QUESTION)], max_tokens=max_tokens)
    step = reply.step
    if _OPEN_QUESTION in step.text and 0 < step.completion_tokens < len(step.text.split()):
        stop("The server's replies include the prompt. Fix its response parser, or use another engine.")
    if (sample := repeated_text(reply)) and repeated_text(await probe.send(messages=[say("Say hello.")])):
        stop_for_repetition("The replies to plain requests are", sample)
    if step.reasoning or probe.needs.config.model.thinking:
        await _check_reasoning(probe, seen=bool(step.reasoning))
    if min(step.completion_tokens or max_tokens * 9, len(step.text.split())) > 2 * max_tokens:
        probe.model.warn("The server ignores max_tokens. A reply that runs past the limit counts as truncated.")
    if step.text or step.reasoning or not reply.cut_off:
        probe.passed("a plain request is answered")
    else:
        probe.left_unchecked(f"whether the model can answer, since {max_tokens:,} tokens of a reply held no text")
    return step, max_tokens


def _is_stranded(reply: Reply) -> bool:
    """Whether the server, and not the model's own tags, filed a whole finished reply as reasoning."""
    by_server = any(reply.step.message.get(name) for name in REASONING_FIELDS)
    return by_server and "stranded_in_reasoning" in reply.step.flags and not reply.cut_off


async def _try_other_switch_for_thinking(probe: Probe) -> None:
    """Ollama ignores `enable_thinking`, and has OpenAI's switch in its place."""
    switched_off = probe.request_format.without_reasoning()
    if not probe.engine.base_url or switched_off == probe.request_format:
        return
    request = probe.filled({"messages": [say(_OPEN_QUESTION)]})
    outcome = (await probe.model.client.ask(request, switched_off)).outcome
    if isinstance(outcome, Reply) and outcome.step.text and not outcome.step.reasoning:
        stop(
            "The server ignores model.thinking=false, and has another switch for it. To let the model think, set "
            f"model.thinking=true. Otherwise add: {switched_off.overrides_from(probe.request_format)}"
        )


async def _check_reasoning(probe: Probe, *, seen: bool) -> None:
    reply = await probe.ask("a short question", messages=[say("Say hello.")], max_tokens=256)
    if _is_stranded(reply):
        stop(
            "The server files the whole reply as reasoning, which is never scored. Set model.thinking "
            "(enable_thinking) to true or false explicitly, and check the server's reasoning parser."
        )
    if probe.needs.config.model.thinking is False:
        await _try_other_switch_for_thinking(probe)
        probe.model.warn("The model reasons although model.thinking=false, so it may need a higher max_tokens.")
    elif not (seen or reply.step.reasoning):
        probe.model.warn(
            "model.thinking is true, and no reasoning can be told from the answer. If this reply holds any, it will "
            f"be scored, so give the server a reasoning parser: {excerpt(reply.step.text, 160)}"
        )


async def _check_sampling(probe: Probe, greedy: str, max_tokens: int) -> None:
    async def sample(temperature: float, seed: int) -> str:
        sampling = {"temperature": temperature, "top_p": 1.0, "seed": seed, "max_tokens": max_tokens}
        step = (await probe.ask("a sampling request", None, messages=[say(_OPEN_QUESTION)], **sampling)).step
        return step.reasoning + step.text

    if "temperature" in probe.request_format.omit:
        probe.left_unchecked("the temperature, which sampling.omit leaves to the server")
        return
    if not greedy:
        probe.left_unchecked("the temperature and the seed, since the model's reply was empty")
        return
    # Batching or a prompt cache can flip a near tie, so it takes three different replies to show anything.
    if probe.needs.config.sampling.temperature == 0:
        if (second := await sample(0, 1)) != greedy and await sample(0, 2) not in (greedy, second):
            probe.model.warn("Replies vary although sampling.temperature=0, so two runs will differ by chance.")
        else:
            probe.passed("temperature 0 gives a repeatable reply")
        return
    texts = [await sample(1.5, seed) for seed in (1, 2, 3)]
    if len({greedy, *texts}) == 1:
        stop(
            "The server ignores sampling.temperature: its samples all equal the greedy reply, so `repeats` and pass@k "
            "would count one reply many times. Set sampling.temperature=0, or use a server that samples."
        )
    elif (again := await sample(1.5, 1)) != texts[0] and await sample(1.5, 1) not in (texts[0], again):
        probe.model.warn("The server ignores sampling.seed, so this run cannot be repeated exactly.")
    else:
        probe.passed("temperature and seed take effect")


async def check_server(probe: Probe, listing: object) -> tuple[Findings, str]:
    """Check the server, and raise on the first fault. Only `check_context`, which depends on the tasks, is left.

    Returns the findings, whose repairs complete the format of the run's requests,
    and a greedy reply, by which other weights may be noticed.
    """
    modes = probe.needs.modes
    if probe.engine.base_url:
        await _check_name(probe, listed_models(listing))
    plain, room = await _check_plain_reply(probe)
    await check_adapter(probe)
    findings = await check_prompt(probe)
    probe = replace(probe, repairs=findings.repairs)
    if probe.needs.native_calls:
        findings = await check_tools(probe, findings)
    if probe.needs.schemas:
        await check_schemas(probe)
    if "required" in modes:
        await check_forcing(probe)
    if "prompted" in modes:
        await check_prompted(probe)
    await _check_sampling(probe, plain.reasoning + plain.text, room)
    return findings, plain.reasoning + plain.text
