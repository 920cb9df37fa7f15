"""Check that the longest prompt of each task fits the context, and that the server does not cut it silently."""

import asyncio
from typing import NoReturn

from toolgauge.config.schema import Config
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import Reply
from toolgauge.core.records import Json
from toolgauge.rollout.preflight.probe import Probe, say, stop

_PADDING = "\n" + " ".join(["more words"] * 20)
_CONTEXT_FIX = "Raise model.max_model_len or the server's own limit, or lower shots or sampling.max_tokens."
_LEAST_ROOM = 1024  # tokens for a reply, on a server that lets it take what room there is


def _listed_context(listing: object, name: str) -> int | None:
    """Return the model's context length from the server's list of models, or None if that does not give it."""
    match listing:
        case {"data": [*entries]}:
            for entry in entries:
                match entry:
                    case {"id": listed, "max_model_len": int(limit)} if listed == name:
                        return limit
                    case {"meta": {"n_ctx": int(limit)}} if limit > 0 and len(entries) == 1:
                        return limit  # of one of llama-server's slots
    return None


async def _prompt_tokens(probe: Probe, text: str) -> int:
    reply = await probe.ask("a short request", messages=[say(text)], max_tokens=1)
    return reply.step.prompt_tokens


def _with_padding(messages: list[Json]) -> list[Json]:
    """Return the messages with `_PADDING` added to the oldest message of the user."""
    oldest = [message["role"] for message in messages].index("user")
    padded = list(messages)
    padded[oldest] = messages[oldest] | {"content": f"{messages[oldest]['content']}{_PADDING}"}
    return padded


async def _check_not_cut(probe: Probe, task: str, request: Json, length: int) -> bool:
    """Stop if the server cuts this prompt to fit. Returns False if it reports no lengths by which to tell.

    Such a server drops the oldest message first, so words added to that one do not count.
    """
    short = await _prompt_tokens(probe, "Hello.")
    padded = await _prompt_tokens(probe, "Hello." + _PADDING)
    if not padded > short > 0:
        return False
    padding_tokens = padded - short
    outcome = await probe.send(**request | {"messages": _with_padding(request["messages"]), "max_tokens": 1})
    if isinstance(outcome, Reply) and outcome.step.prompt_tokens - length < padding_tokens / 2:
        stop(
            f"The server cuts the longest {task} prompt to {length} tokens to fit its context, and says nothing. "
            "Raise its context (on Ollama, set OLLAMA_CONTEXT_LENGTH), or lower shots."
        )
    return True


def _is_llama_server(listing: object) -> bool:
    return "n_ctx" in str(listing)


def _stop_for_short_context(task: str, problem: str, listing: object) -> NoReturn:
    message = f"The context is too short for the longest {task} prompt ({problem}). {_CONTEXT_FIX}"
    if _is_llama_server(listing):
        message += " On llama.cpp, each of rollout.concurrency's slots has only its share."
    stop(message)


def _room_for_the_reply(config: Config, task: str, max_tokens: int, listing: object) -> int:
    """Return how many tokens of the context must be left for a reply.

    vLLM refuses a request whose limit does not fit. On llama-server a reply may take what room there is, so less will
    do unless the user chose the limit.
    """
    is_chosen = config.sampling.max_tokens or config.task[task].get("max_tokens")
    if _is_llama_server(listing) and not is_chosen:
        return min(max_tokens, _LEAST_ROOM)
    return max_tokens


async def _lengths_that_fit(probe: Probe, requests: dict[str, Json], listing: object) -> dict[str, int]:
    """Return the tokens of each task's prompt. It stops if one leaves too little of the context for a reply."""
    config = probe.needs.config
    outcomes = await asyncio.gather(*(probe.send(**request | {"max_tokens": 1}) for request in requests.values()))
    context = _listed_context(listing, probe.engine.served_name) or config.model.max_model_len
    lengths = {}
    for (task, request), outcome in zip(requests.items(), outcomes, strict=True):
        if isinstance(outcome, Fault) and outcome.kind == "context_overflow":
            _stop_for_short_context(task, outcome.message, listing)
        length = probe.accept(outcome, f"the longest {task} prompt").step.prompt_tokens
        room = _room_for_the_reply(config, task, request["max_tokens"], listing)
        if context is not None and length + room > context:
            problem = f"{length} tokens and {room} for the reply, in a context of {context}"
            _stop_for_short_context(task, problem, listing)
        lengths[task] = length
    return lengths


async def check_context(probe: Probe, listing: object) -> bool:
    """Stop if a prompt does not fit. Returns True if a prompt that is cut later can be told by its length."""
    requests = probe.needs.longest()
    lengths = await _lengths_that_fit(probe, requests, listing)
    counts_prompts = False
    if probe.engine.base_url:  # an engine that we start refuses a prompt that is too long
        # What was cut may be reported as the shortest, so the text's own length counts as well.
        longest_by_text = max(requests, key=lambda task: len(str(requests[task])))
        longest_by_tokens = max(lengths, key=lambda task: lengths[task])
        for task in dict.fromkeys([longest_by_text, longest_by_tokens]):
            counts_prompts = await _check_not_cut(probe, task, requests[task], lengths[task])
    if counts_prompts or not probe.engine.base_url:
        probe.passed("the longest prompt of each task fits the context")
    else:
        probe.left_unchecked("whether the server cuts a long prompt, since it does not count a prompt's tokens")
    return counts_prompts
