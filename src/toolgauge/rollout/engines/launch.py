"""The command line and the environment of each engine that a run starts.

A change here that can change a reply must also change the identity in target.py.
"""

import json
import os
from pathlib import Path

from toolgauge.config import Config
from toolgauge.errors import InputError
from toolgauge.records import Json
from toolgauge.rollout.engines import weights
from toolgauge.rollout.engines.target import HERMES_RESPONSE, Target

_PRIVATE = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def _flags(**values: object) -> list[str]:
    words = []
    for name, value in values.items():
        if value is not None and value is not False:
            words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return words


def _read_json(path: Path) -> Json:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a JSON object ({error}). Save the checkpoint again.") from None


def _lora_flags(name: str, target: Target) -> list[str]:
    folder = weights.fetch("model.lora", name, target.lora_revision or "main")
    rank = _read_json(folder / "adapter_config.json").get("r", 16)
    limit = next((allowed for allowed in _LORA_RANKS if allowed >= rank), rank)
    module = json.dumps({"name": target.served_name, "path": str(folder)})
    return _flags(enable_lora=True, max_lora_rank=limit, lora_modules=module)


def vllm_arguments(config: Config, target: Target) -> list[str]:
    model, engine = config.model, config.engine
    local = weights.local_path(model.name)
    commit = None if local else target.revision
    return [
        str(local or model.name),
        *(_lora_flags(model.lora, target) if model.lora else []),
        *_flags(
            served_model_name="model",
            revision=commit,
            tokenizer_revision=commit,
            dtype=model.dtype,
            quantization=model.quantization,
            max_model_len=model.max_model_len,
            generation_config="vllm",  # or the checkpoint's defaults fill in sampling values
            enable_prefix_caching=True,
            chat_template=target.template,
            enable_auto_tool_choice=model.tool_parser is not None,
            tool_call_parser=model.tool_parser,
            reasoning_parser=model.reasoning_parser,
            language_model_only=model.language_model_only,
            tensor_parallel_size=engine.tensor_parallel_size,
            data_parallel_size=engine.data_parallel_size if engine.data_parallel_size > 1 else None,
            data_parallel_backend=engine.data_parallel_backend,
        ),
    ]


def _stage_model(config: Config, target: Target, folder: Path) -> None:
    """Link the checkpoint into `folder`. This engine takes its templates only from a model's own files."""
    source = weights.fetch("model.name", config.model.name, target.revision or "main")
    if not source.is_dir():
        raise InputError("model.name: the embedded engine needs the folder of a checkpoint, not one file.")
    tokenizer = _read_json(source / "tokenizer_config.json")
    if config.model.tool_parser == "hermes":
        # It passes arguments through as text. Parsed as JSON, a broken call would fail the whole
        # request, and a sound one would have its values cast to the schema's types.
        tokenizer["response_template"] = _read_json(HERMES_RESPONSE)
    # Keep the stop tokens alone, so that no default of the checkpoint changes the sampling.
    defaults = _read_json(source / "config.json") | _read_json(source / "generation_config.json")
    generation: Json = {
        name: defaults[name] for name in ("bos_token_id", "eos_token_id", "pad_token_id") if name in defaults
    }
    if config.sampling.temperature > 0:
        generation |= {"do_sample": True, "top_k": 0}
    own = {"generation_config.json": json.dumps(generation), "tokenizer_config.json": json.dumps(tokenizer)}
    if target.template:
        own["chat_template.jinja"] = target.template.read_text(encoding="utf-8")

    folder.mkdir()
    for name, text in own.items():
        (folder / name).write_text(text, encoding="utf-8")
    for file in source.iterdir():
        if file.name not in own:
            (folder / file.name).symlink_to(file)


def _transformers_arguments(config: Config, target: Target) -> list[str]:
    model = config.model
    # Its batches share one random stream and ignore the temperature, so only greedy runs are batched.
    batching = _flags(continuous_batching=True, cb_block_size=32, cb_num_blocks=1024, cb_max_batch_tokens=256)
    return [
        target.served_name,
        *_flags(
            device="cpu",
            dtype="float32" if model.dtype == "auto" else model.dtype,
            quantization=model.quantization,
            max_model_len=model.max_model_len,
        ),
        *(batching if config.sampling.temperature == 0 else []),
    ]


def prepare(config: Config, target: Target, work: Path, port: int) -> tuple[list[str], dict[str, str], Path]:
    """The command, environment and working folder of the engine. `work` is an empty folder for its use."""
    environment = os.environ | _PRIVATE
    environment.pop("VLLM_API_KEY", None)  # the server would demand it of us
    if target.engine == "vllm":
        arguments, folder = vllm_arguments(config, target), Path.cwd()
        if config.engine.batch_invariant:
            environment["VLLM_BATCH_INVARIANT"] = "1"
        if config.engine.data_parallel_backend != "ray":
            environment.setdefault("VLLM_HOST_IP", "127.0.0.1")
    else:
        environment.setdefault("TRANSFORMERS_SDPA_FORCE_GQA", "1")  # spares a copy of the whole cache at each step
        # Requests must name the model by its path, so give it a short, fixed one.
        _stage_model(config, target, work / target.served_name)
        arguments, folder = _transformers_arguments(config, target), work
    extra = map(str, config.engine.extra_args)
    return [*target.command, *arguments, *_flags(host="127.0.0.1", port=port), *extra], environment, folder
