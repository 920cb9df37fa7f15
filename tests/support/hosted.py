"""Mocks of hosted APIs, made from their public messages. Behind each is the oracle, and not a model."""

import json

from support.server import agent, completion

_ORACLE = agent("oracle")
_STANDARD = {"model", "messages", "stream", "stream_options", "tools", "tool_choice", "temperature", "top_p"}


def _error(status, message, **fields):
    return status, {"error": {"message": message, "type": "invalid_request_error", **fields}}


def _answer(request):
    """With a count of the prompt's tokens, as all of them give."""
    reply = _ORACLE({"seed": 0} | request)
    prompt = json.dumps([request["messages"], request.get("tools")])
    return reply | {"usage": {"prompt_tokens": len(prompt) // 2, "completion_tokens": 1}}


def _unknown_fields(request, *known):
    return sorted(request.keys() - _STANDARD - set(known))


def openai(request, name="gpt"):
    if request["model"] != name:
        return _error(404, f"The model `{request['model']}` does not exist.", code="model_not_found")
    if unknown := _unknown_fields(request, "seed", "store", "max_tokens", "max_completion_tokens", "reasoning_effort"):
        return _error(400, f"Unknown parameter: '{unknown[0]}'.", param=unknown[0])
    if "max_tokens" in request:
        words = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
        return _error(400, words, param="max_tokens")
    if request.get("reasoning_effort") != "none":
        if request.get("temperature", 1) != 1:
            words = "Unsupported value: 'temperature' does not support 0 with this model. Only the default (1) is."
            return _error(400, words, param="temperature")
        if "tools" in request:
            words = "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions."
            return _error(400, words, param="reasoning_effort")
    if request["max_completion_tokens"] == 1:
        return _error(400, "Could not finish the message because max_tokens or model output limit was reached.")
    return _answer(request)


def openai_that_always_reasons(request):
    if "reasoning_effort" in request:
        return _error(400, "Unsupported value: 'reasoning_effort' does not support 'none'.", param="reasoning_effort")
    if request.get("temperature", 1) != 1:
        return _error(400, "Unsupported value: 'temperature' does not support 0.", param="temperature")
    return openai(request | {"reasoning_effort": "none"})


def azure(request):
    if request["model"] != "my-deployment":
        return _error(404, "The API deployment for this resource does not exist.", code="DeploymentNotFound")
    return openai(request, "my-deployment")


def gemini(request):
    if request["model"] != "flash":
        return 404, [{"error": {"code": 404, "message": f"models/{request['model']} is not found."}}]
    if unknown := _unknown_fields(request, "max_tokens", "reasoning_effort"):
        words = "\n".join(
            f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.' for name in unknown
        )
        return 400, [{"error": {"code": 400, "message": words, "status": "INVALID_ARGUMENT"}}]
    reply = _answer(request)
    if request["max_tokens"] < 100:  # its thoughts are hidden, and use up a small limit
        reply["choices"][0] |= {"message": {"role": "assistant"}, "finish_reason": "length"}
    return reply


def claude(request):
    if "temperature" in request and "top_p" in request:
        return _error(400, "`temperature` and `top_p` cannot both be specified for this model. Please use only one.")
    return _answer(request)


def ollama(request):
    reply = _answer(request)
    if request.get("reasoning_effort") != "none":
        reply["choices"][0]["message"]["reasoning_content"] = "Let me think."
    return reply


def openrouter(request):
    return _answer(request)


FLAGGED = {
    "OpenRouter": _error(403, 'This model requires moderation. Your input was flagged for "harassment".', code=403),
    "Azure": _error(400, "The prompt triggered the content management policy.", code="content_filter", param="prompt"),
    "OpenAI": _error(400, "Invalid prompt: your prompt was flagged as violating our policy.", code="invalid_prompt"),
    "Gemini": completion() | {"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
}
