"""The preflight's check that the longest prompts fit, and reach the model whole."""

import asyncio

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import Reply
from toolgauge.core.records import Json
from toolgauge.rollout.probe import Probe, say, stop

_PADDING = "\n" + " ".join(["more words"] * 20)
_FIX = "Raise model.max_model_len or the server's own limit, or lower shots or max_tokens."


def _listed_context(listing: object, name: str) -> int | None:
    match listing:
        case {"data": [*entries]}:
            for entry in entries:
                match entry:
                    case {"id": listed, "max_model_len": int(limit)} if listed == name:
                        return limit
    return None


async def _check_not_cut(probe: Probe, task: str, request: Json, length: int) -> None:
    """A server that cuts a prompt to fit drops the oldest message first, so words added to that one do not count."""
    short, padded = [
        (await probe.ask("a short request", messages=[say("Hello." + end)], max_tokens=1)).step.prompt_tokens
        for end in ("", _PADDING)
    ]
    probe.model.counts_prompts = padded > short > 0
    if not probe.model.counts_prompts:
        return
    messages = list(request["messages"])
    oldest = next(at for at, message in enumerate(messages) if message["role"] == "user")
    messages[oldest] = messages[oldest] | {"content": f"{messages[oldest]['content']}{_PADDING}"}
    outcome = await probe.send(**request | {"messages": messages, "max_tokens": 1})
    if isinstance(outcome, Reply) and outcome.step.prompt_tokens - length < (padded - short) / 2:
        stop(
            f"The server cuts the longest {task} prompt to {length} tokens to fit its context, and says nothing. "
            "Raise its context (on Ollama, set OLLAMA_CONTEXT_LENGTH), or lower shots."
        )


async def check_context(probe: Probe, listing: object) -> None:
    requests = probe.needs.longest()
    outcomes = await asyncio.gather(*(probe.send(**request | {"max_tokens": 1}) for request in requests.values()))
    limit = _listed_context(listing, probe.engine.served_name) or probe.needs.config.model.max_model_len
    lengths = {}
    for (task, request), outcome in zip(requests.items(), outcomes, strict=True):
        if isinstance(outcome, Fault) and outcome.kind == "context_overflow":
            problem = outcome.message
        else:
            lengths[task] = prompt = probe.accept(outcome, f"the longest {task} prompt").step.prompt_tokens
            if limit is None or prompt + request["max_tokens"] <= limit:
                continue
            problem = f"{prompt} tokens and {request['max_tokens']} for the reply, in a context of {limit}"
        stop(f"The context is too short for the longest {task} prompt ({problem}). {_FIX}")
    if probe.engine.base_url:  # an engine that we start refuses a prompt that is too long
        # What was cut may be reported as the shortest, so the text's own length counts as well.
        by_text = max(requests, key=lambda task: len(str(requests[task])))
        for task in dict.fromkeys([by_text, max(lengths, key=lengths.__getitem__)]):
            await _check_not_cut(probe, task, requests[task], lengths[task])
    probe.passed("the longest prompt of each task fits the context")
