"""A server that is already running."""

import os
from urllib.parse import urlsplit

from toolgauge.config.schema import READ_FROM_TEXT, Config, Engine
from toolgauge.engines.interface import ResolvedEngine, refuse_model_settings
from toolgauge.errors import EngineError, InputError
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import digest
from toolgauge.io.proxy import proxy_for
from toolgauge.io.secrets import shown_url, without_secrets
from toolgauge.io.variables import with_variables
from toolgauge.io.waiting import run_to_end

SETTINGS = frozenset({"base_url", "api_key_env", "as_deployed"})


def _check_url(base_url: str) -> None:
    try:
        url = urlsplit(base_url)
        sound = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise InputError("engine.base_url must look like http://127.0.0.1:8000/v1.")
    if url.username or url.password or url.query or url.fragment:
        raise InputError("engine.base_url is recorded, so it may hold no key or query. Use engine.api_key_env.")


def check(config: Config) -> None:
    """Refuse a bad address, a key given in place of its variable's name, and settings that only the server decides."""
    engine = config.engine
    model = config.model
    _check_url(engine.base_url)
    if engine.api_key_env is not None and not engine.api_key_env.isidentifier():
        raise InputError("engine.api_key_env is the name of an environment variable, not the key itself.")
    refuse_model_settings(
        "endpoint",
        "The server decides that: set it there, and name what it serves in model.name.",
        dtype=model.dtype != "auto" and model.dtype,
        quantization=model.quantization,
        lora=model.lora,
    )


def _api_key(engine: Engine) -> str | None:
    if engine.api_key_env is None:
        return None
    key = os.environ.get(engine.api_key_env, "").strip()
    if not key or not key.isprintable():
        raise InputError("The variable that engine.api_key_env names is unset or unusable. Export the key in it.")
    return key


def listed_models(page: object) -> list[str]:
    """Return the names on a server's /models page."""
    match page:
        case {"data": [*entries]}:
            return [str(entry["id"]) for entry in entries if isinstance(entry, dict) and entry.get("id")]
    return []


def is_listed(name: str, names: list[str]) -> bool:
    """True if the model is among those that a server lists."""
    return name in names or f"{name}:latest" in names  # as Ollama lists it


async def _only_model(url: str, key: str | None) -> str:
    import aiohttp  # late, since most stages resolve an engine and never reach it

    headers = {"Authorization": f"Bearer {key}"} if key else {}
    try:
        async with (
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(total=30), headers=headers, proxy=proxy_for(url)
            ) as session,
            session.get(with_variables(f"{url}/models"), allow_redirects=False, raise_for_status=True) as response,
        ):
            names = listed_models(await response.json(content_type=None))
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = f"HTTP {error.status}" if isinstance(error, aiohttp.ClientResponseError) else type(error).__name__
        raise EngineError(
            f"Cannot list the models at {shown_url(url, key)} ({cause}). Check engine.base_url, which usually "
            "ends in /v1, and engine.api_key_env, or give the model's name in model.name."
        ) from None
    if len(names) != 1:
        listing = f" ({excerpt(', '.join(names), 300)})" if names else ""
        server = f"The server at {shown_url(url, key)}"
        raise InputError(f"{server} lists {len(names)} models{listing}. Choose with model.name=NAME.")
    return names[0]


def resolve(config: Config, native_calls: bool) -> ResolvedEngine:
    """Describe the server. If no model is named, ask it for the one that it serves."""
    model = config.model
    url = config.engine.base_url.rstrip("/")
    key = _api_key(config.engine)
    name = model.name or run_to_end(_only_model(url, key))
    revision = None if model.revision is None else str(model.revision)
    notes = [f"Engine: the server at {shown_url(url, key)}, with its own chat template and parsers."]
    if model.name is None:
        notes.append(f"Model: {name}, the only one that it lists.")
    if revision is None:
        notes.append(
            "The server's model may change, so every run asks again. "
            "To reuse replies, name its version yourself, such as model.revision=v1."
        )
    return ResolvedEngine(
        name="endpoint",
        subject=without_secrets(name),
        identity=digest("endpoint", url, name, revision),
        notes=tuple(notes),
        model_name=without_secrets(name),
        revision=revision,
        pinned=revision is not None,
        base_url=url,
        served_name=name,
        api_key=key,
        reads_text=model.tool_parser == READ_FROM_TEXT,
    )
