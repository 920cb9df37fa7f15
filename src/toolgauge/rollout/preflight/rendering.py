"""The prompt that a server makes of a request, through whichever API it has for showing that."""

from collections.abc import Awaitable, Callable

from toolgauge.core.records import Json
from toolgauge.rollout.client import Client

Renderer = Callable[[Client, Json], Awaitable[str | None]]  # it returns None if the server lacks that API
_FIELDS_THAT_SHAPE_A_PROMPT = ("model", "messages", "tools", "chat_template", "chat_template_kwargs")


async def apply_template(client: Client, request: Json) -> str | None:
    """Ask llama-server for the prompt."""
    match await client.post("../apply-template", request, retry=False):
        case 200, {"prompt": str(prompt)}:
            return prompt
    return None


async def _tokenize(client: Client, request: Json) -> str | None:
    """Ask vLLM or SGLang for the prompt, as tokens and then as text. They differ only in what they call the text."""
    chat = {name: request[name] for name in _FIELDS_THAT_SHAPE_A_PROMPT if name in request}
    match await client.post("../tokenize", chat, retry=False):
        case 200, {"tokens": [_, *_] as tokens}:
            body = {"model": request["model"], "tokens": tokens, "skip_special_tokens": False}
            match await client.post("../detokenize", body, retry=False):
                case 200, {"prompt": str(prompt)} | {"text": str(prompt)}:
                    return prompt
    return None


async def _render_only(client: Client, request: Json) -> str | None:
    """Ask Ollama for the prompt."""
    status, _ = await client.get("../api/version")
    if status == 200:  # only Ollama has this, and any other server would take what follows for a real request
        match await client.post("chat/completions", request | {"_debug_render_only": True}, retry=False):
            case 200, {"_debug_info": {"rendered_template": str(prompt)}}:
                return prompt
    return None


LLAMA_SERVER = "/apply-template"
RENDERERS: dict[str, Renderer] = {
    LLAMA_SERVER: apply_template,
    "/tokenize": _tokenize,
    "_debug_render_only": _render_only,
}


async def has_grammar(client: Client, request: Json) -> bool | None:
    """True if llama-server holds this request's calls to a grammar, as it does if it has a parser for them.

    None if the server does not say.
    """
    match await client.post("chat/completions", request | {"verbose": True}, retry=False):
        case 200, {"__verbose": {"generation_settings": {"grammar": str(grammar)}}}:
            return bool(grammar)
    return None


async def written_freely(client: Client, prompt: str, max_tokens: int) -> str:
    """Return what the model writes on llama-server with no grammar and no parser. It is empty if that is cut off."""
    body = {"prompt": prompt, "n_predict": max_tokens, "temperature": 0.0, "return_tokens": True}
    match await client.post("../completion", body, retry=False):
        case 200, {"tokens": [*tokens, _], "stop_type": "eos"}:
            match await client.post("../detokenize", {"tokens": tokens}, retry=False):
                case 200, {"content": str(text)}:
                    return text
    return ""
