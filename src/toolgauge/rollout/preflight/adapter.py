"""Check that an adapter changes the model. A server loads one that matches no module, and serves the base model."""

import math

from toolgauge.core.records import Json
from toolgauge.rollout.preflight.probe import Probe, say, stop

_QUESTION = "Name a colour."
_SAME_WITHIN = 1e-5  # of a log probability


async def _first_logprobs(probe: Probe, fields: Json) -> list[float]:
    """Return the log probabilities of the likeliest first tokens. It is empty if the server does not give them."""
    request = probe.as_sent({"messages": [say(_QUESTION)], "max_tokens": 1, "logprobs": True, "top_logprobs": 5})
    # With its cache, llama-server would compute the prompt in other batches the second time, and round differently.
    match await probe.model.client.post("chat/completions", request | {"cache_prompt": False} | fields):
        case 200, {"choices": [{"logprobs": {"content": [{"top_logprobs": [*likeliest]}, *_]}}, *_]}:
            return [token["logprob"] for token in likeliest if isinstance(token.get("logprob"), int | float)]
    return []


async def check_adapter(probe: Probe) -> None:
    """Stop if the model's log probabilities are the same with the adapter as without it."""
    if probe.engine.without_adapter is None:
        return
    adapted = await _first_logprobs(probe, {})
    base = await _first_logprobs(probe, probe.engine.without_adapter)
    if not adapted or len(adapted) != len(base):
        probe.left_unchecked("whether the adapter has any effect, since the server gives no log probabilities")
    elif all(math.isclose(a, b, abs_tol=_SAME_WITHIN) for a, b in zip(adapted, base, strict=True)):
        stop(
            "The adapter in model.lora has no effect: the model's log probabilities are the same without it. Check "
            "that it was trained, and on this very model, or merge it into the model."
        )
    else:
        probe.passed("the adapter changes the model's output")
