"""From `engine=NAME` to that engine's module."""

from dataclasses import replace

import msgspec

from toolgauge.config.schema import Config
from toolgauge.engines import embedded, endpoint, llamacpp, managed, scripted, vllm
from toolgauge.engines.gpu import gpu_names
from toolgauge.engines.interface import EngineModule, ResolvedEngine
from toolgauge.errors import InputError, suggest

ENGINES: dict[str, EngineModule] = {
    "vllm": vllm,
    "transformers": embedded,
    "llamacpp": llamacpp,
    "endpoint": endpoint,
    "scripted": scripted,
}
_AUTO_SETTINGS = (managed.SETTINGS - {"command"}) | {"gpu_memory_utilization"}


def _choose(config: Config) -> tuple[str, str]:
    """Return the engine's name, and for `auto` the reason why it was chosen."""
    name = config.engine.name
    if name in ENGINES:
        return name, ""
    if name != "auto":
        raise InputError(f"engine.name: there is no engine {name!r}. {suggest(name, ['auto', *ENGINES])}")
    if llamacpp.is_gguf(config.model.name):
        return "llamacpp", "Engine: llamacpp, since the model is a GGUF file."
    if not (found := gpu_names()):
        return "transformers", "Engine: transformers on the CPU, since there is no NVIDIA GPU."
    if not managed.find_program("vllm") and managed.find_program("transformers"):
        return "transformers", f"Engine: transformers on the CPU. There is a GPU ({found[0]}), but no vLLM."
    return "vllm", f"Engine: vllm, since there is a GPU ({found[0]})."


def _check(config: Config, name: str) -> None:
    engine = config.engine
    usable = ENGINES[name].SETTINGS if engine.name == name else ENGINES[name].SETTINGS & _AUTO_SETTINGS
    for setting in msgspec.structs.fields(engine)[1:]:
        if getattr(engine, setting.name) != setting.default and setting.name not in usable:
            label = name if engine.name == name else f"auto, which chose {name},"
            raise InputError(f"engine={label} has no use for engine.{setting.name}. Remove it.")
    ENGINES[name].check(config)


def check_engine(config: Config) -> None:
    """Refuse bad settings before any work. What `auto` means is settled on the machine that runs the job."""
    if config.engine.name != "auto":
        _check(config, _choose(config)[0])


def resolve_engine(config: Config, native_calls: bool) -> ResolvedEngine:
    """Choose and check the engine, and find its weights. `native_calls` is true if tools go through the API."""
    name, reason = _choose(config)
    _check(config, name)
    engine = ENGINES[name].resolve(config, native_calls)
    # An engine's first note introduces it, which the reason does better.
    return replace(engine, notes=(reason, *engine.notes[1:])) if reason else engine
