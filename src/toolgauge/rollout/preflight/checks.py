"""A few small requests that tell a misconfigured server from a weak model.

A check stops the run where the scores would be false, on evidence that no model, however weak, could produce through
a working server. What cannot change a score is a warning, and a check that cannot be made is reported as unchecked.
"""

from dataclasses import replace

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import REASONING_FIELDS, Reply
from toolgauge.core.records import Step
from toolgauge.engines.endpoint import is_listed, listed_models
from toolgauge.io.console import excerpt
from toolgauge.rollout.preflight.adapter import check_adapter
from toolgauge.rollout.preflight.probe import ROOM_TO_THINK, SHORT, Findings, Probe, say, stop
from toolgauge.rollout.preflight.prompt import check_prompt
from toolgauge.rollout.preflight.tools import check_forcing, check_prompted, check_schemas, check_tools
from toolgauge.rollout.repetition import repeated_text, stop_for_repetition

_OPEN_QUESTION = "Write a long story about anything you like. Begin with an unusual name."


async def _check_name(probe: Probe, names: list[str]) -> None:
    """Stop if the server would answer with another model than the one that is named.

    A name that is not listed may still be right: Gemini lists its models under other names, and Azure lists no
    deployments. Both refuse a name that is wrong.
    """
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


def _ignores_token_limit(reply: Step, max_tokens: int) -> bool:
    """True if a reply is over twice the limit, both in words and by the server's count if it gives one."""
    length = len(reply.text.split())
    if reply.completion_tokens:
        length = min(length, reply.completion_tokens)
    return length > 2 * max_tokens


async def _check_plain_reply(probe: Probe) -> tuple[str, int]:
    """Check the reply to a request without tools.

    Returns its reasoning and text, and the token limit that it took to get any of them.
    """
    max_tokens = SHORT
    reply = await probe.ask("a plain request", messages=[say(_OPEN_QUESTION)])
    has_hidden_reasoning = reply.cut_off and not (reply.step.text or reply.step.reasoning or reply.written)
    if has_hidden_reasoning:
        max_tokens = ROOM_TO_THINK
        reply = await probe.ask("a plain request", messages=[say(_OPEN_QUESTION)], max_tokens=max_tokens)
    message = reply.step
    if _OPEN_QUESTION in message.text and 0 < message.completion_tokens < len(message.text.split()):
        stop("The server's replies include the prompt. Fix its response parser, or use another engine.")
    repeated = repeated_text(reply)
    if repeated and repeated_text(await probe.send(messages=[say("Say hello.")])):
        stop_for_repetition("The replies to plain requests are", repeated)
    if message.reasoning or probe.needs.config.model.thinking:
        await _check_reasoning(probe, seen=bool(message.reasoning))
    if _ignores_token_limit(message, max_tokens):
        probe.model.warn("The server ignores max_tokens. A reply that runs past the limit counts as truncated.")
    if message.text or message.reasoning or not reply.cut_off:
        probe.passed("a plain request is answered")
    else:
        probe.left_unchecked(f"whether the model can answer, since {max_tokens:,} tokens of a reply held no text")
    return message.reasoning + message.text, max_tokens


def _is_all_reasoning(reply: Reply) -> bool:
    """True if the server, and not the model's own tags, filed a whole finished reply as reasoning."""
    by_server = any(reply.step.message.get(name) for name in REASONING_FIELDS)
    return by_server and "stranded_in_reasoning" in reply.step.flags and not reply.cut_off


async def _try_other_switch_for_thinking(probe: Probe) -> None:
    """Stop if `reasoning_effort` turns reasoning off where `enable_thinking` did not, as it does on Ollama."""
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
    """Check that reasoning is split from the answer, as `model.thinking` asks. `seen` says if a reply had any."""
    reply = await probe.ask("a short question", messages=[say("Say hello.")], max_tokens=256)
    if _is_all_reasoning(reply):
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


async def _sample(probe: Probe, max_tokens: int, *, temperature: float, seed: int) -> str:
    """Return the reasoning and text of one reply to the open question."""
    sampling = {"temperature": temperature, "top_p": 1.0, "seed": seed, "max_tokens": max_tokens}
    reply = await probe.ask("a sampling request", None, messages=[say(_OPEN_QUESTION)], **sampling)
    return reply.step.reasoning + reply.step.text


async def _varies(probe: Probe, first: str, max_tokens: int, *, temperature: float, seeds: tuple[int, int]) -> bool:
    """True if two more replies differ from `first` and from each other.

    Batching or a prompt cache can flip a near tie, so it takes three different replies to show anything.
    """
    second_seed, third_seed = seeds
    second = await _sample(probe, max_tokens, temperature=temperature, seed=second_seed)
    if second == first:
        return False
    third = await _sample(probe, max_tokens, temperature=temperature, seed=third_seed)
    return third not in (first, second)


async def _check_sampling(probe: Probe, greedy: str, max_tokens: int) -> None:
    """Check that a greedy run is repeatable, or else that the temperature and the seed take effect."""
    if "temperature" in probe.request_format.omit:
        probe.left_unchecked("the temperature, which sampling.omit leaves to the server")
        return
    if not greedy:
        probe.left_unchecked("the temperature and the seed, since the model's reply was empty")
        return
    if probe.needs.config.sampling.temperature == 0:
        if await _varies(probe, greedy, max_tokens, temperature=0, seeds=(1, 2)):
            probe.model.warn("Replies vary although sampling.temperature=0, so two runs will differ by chance.")
        else:
            probe.passed("temperature 0 gives a repeatable reply")
        return
    samples = [await _sample(probe, max_tokens, temperature=1.5, seed=seed) for seed in (1, 2, 3)]
    if all(sample == greedy for sample in samples):
        stop(
            "The server ignores sampling.temperature: its samples all equal the greedy reply, so `repeats` and pass@k "
            "would count one reply many times. Set sampling.temperature=0, or use a server that samples."
        )
    if await _varies(probe, samples[0], max_tokens, temperature=1.5, seeds=(1, 1)):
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
    greedy_reply, max_tokens = await _check_plain_reply(probe)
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
    await _check_sampling(probe, greedy_reply, max_tokens)
    return findings, greedy_reply
