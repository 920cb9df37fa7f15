"""The prompt that a server makes of a request, by whichever route it has for showing it."""

from collections.abc import Awaitable, Callable

from toolgauge.core.records import Json
from toolgauge.rollout.client import Client

Route = Callable[[Client, Json], Awaitable[str | None]]
_SHAPING = ("model", "messages", "tools", "chat_template", "chat_template_kwargs")


async def _apply_template(client: Client, request: Json) -> str | None:
    match await client.post("../apply-template", request, retry=False):
        case 200, {"prompt": str(prompt)}:
            return prompt
    return None


async def _tokenize(client: Client, request: Json) -> str | None:
    """vLLM and SGLang differ only in what they call the text."""
    match await client.post("../tokenize", {name: request[name] for name in _SHAPING if name in request}, retry=False):
        case 200, {"tokens": [_, *_] as tokens}:
            asked = {"model": request["model"], "tokens": tokens, "skip_special_tokens": False}
            match await client.post("../detokenize", asked, retry=False):
                case 200, {"prompt": str(prompt)} | {"text": str(prompt)}:
                    return prompt
    return None


async def _render_only(client: Client, request: Json) -> str | None:
    if (await client.get("../api/version"))[0] == 200:  # any other server would take it for a real request
        match await client.post("chat/completions", request | {"_debug_render_only": True}, retry=False):
            case 200, {"_debug_info": {"rendered_template": str(prompt)}}:
                return prompt
    return None


LLAMA_SERVER = "/apply-template"
ROUTES: dict[str, Route] = {LLAMA_SERVER: _apply_template, "/tokenize": _tokenize, "_debug_render_only": _render_only}


async def has_grammar(client: Client, request: Json) -> bool | None:
    """Whether llama-server holds the calls of this request to a grammar, which comes with its parser for them."""
    match await client.post("chat/completions", request | {"verbose": True}, retry=False):
        case 200, {"__verbose": {"generation_settings": {"grammar": str(grammar)}}}:
            return bool(grammar)
    return None


async def written_freely(client: Client, prompt: str, max_tokens: int) -> str:
    """What the model writes on llama-server with no grammar and no parser, if it ends by itself."""
    asked = {"prompt": prompt, "n_predict": max_tokens, "temperature": 0.0, "return_tokens": True}
    match await client.post("../completion", asked, retry=False):
        case 200, {"tokens": [*tokens, _], "stop_type": "eos"}:
            match await client.post("../detokenize", {"tokens": tokens}, retry=False):
                case 200, {"content": str(text)}:
                    return text
    return ""
