"""The embedded engine: `transformers serve` on the CPU."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from toolgauge.config.schema import Config
from toolgauge.core.records import Json
from toolgauge.engines import llamacpp, managed
from toolgauge.engines.chat_template import AUTO, TEMPLATES, ChatTemplate, ToolParser, choose_parser, load_template
from toolgauge.engines.checkpoint import Checkpoint
from toolgauge.engines.interface import Launch, ResolvedEngine, refuse_model_settings
from toolgauge.engines.managed import ServerSetup, flags
from toolgauge.errors import InputError, install_hint

SETTINGS = managed.SETTINGS

# It passes arguments through as text. Parsed as JSON, a broken call would fail the whole request,
# and a sound one would have its values cast to the schema's types.
_HERMES_RESPONSE = TEMPLATES / "hermes_response.json"
_FASTER_SERVE = Path(__file__).with_name("faster_serve.py")
# Each step of the model makes and frees large tensors. By default glibc hands their pages back to the kernel each time.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31)}
_ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention"}
_RECURRENT_KEY = re.compile("mamba|ssm|hybrid|state_size|conv_")


def check(config: Config) -> None:
    """Refuse the settings and tool modes that this engine does not support."""
    managed.check(config)
    model = config.model
    refuse_model_settings(
        "transformers",
        "Use engine=vllm, or remove the setting.",
        lora=model.lora,
        quantization=model.quantization not in ("bnb-4bit", "bnb-8bit") and model.quantization,
        reasoning_parser=model.reasoning_parser not in ("qwen3", AUTO) and model.reasoning_parser,
    )
    if llamacpp.is_gguf(model.name):
        raise InputError("The embedded engine does not read GGUF files. Use engine=llamacpp.")
    if "required" in config.tool_modes:
        raise InputError(
            "The embedded engine ignores tool_choice, so it cannot run tool_mode=required. "
            "Leave that mode out, or use engine=vllm or engine=llamacpp."
        )


def _parser(setup: ServerSetup, template: ChatTemplate, native_calls: bool) -> ToolParser:
    given = setup.config.model.tool_parser
    advice = "If it writes JSON in <tool_call> tags, set model.tool_parser=hermes. Otherwise use engine=vllm"
    parser = choose_parser(given, template, native_calls, advice)
    # The server brings a parser for the XML dialect, and applies it to this one family.
    is_qwen3_5 = str(setup.model.read_json("config.json").get("model_type")).startswith("qwen3_5")
    if parser.name == "hermes" or given is None or (parser.name == "qwen3_coder" and is_qwen3_5):
        return parser
    if native_calls:
        raise InputError(
            f"The embedded engine cannot parse this model's calls, which need the {parser.name} parser. "
            "Use tool_mode=prompted, which needs no parser, or engine=vllm."
        )
    return ToolParser("hermes")  # the form that tool_mode=prompted asks for


def _as_list(value: object) -> list[object]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _special_ids(model: Checkpoint) -> Json:
    defaults = model.read_json("config.json") | model.read_json("generation_config.json")
    given = {name: value for name, value in defaults.items() if value is not None}
    defaults = (defaults.get("text_config") or {}) | given
    return {name: defaults[name] for name in ("bos_token_id", "eos_token_id", "pad_token_id") if name in defaults}


def _stop_tokens(model: Checkpoint) -> dict[str, int | None]:
    """Each token that ends a reply, with its id. The tokenizer may name one that the model's config lacks."""
    tokenizer = model.read_json("tokenizer_config.json")
    ids = {token["content"]: int(id_) for id_, token in tokenizer.get("added_tokens_decoder", {}).items()}
    ids = ids or {token["content"]: token["id"] for token in model.read_json("tokenizer.json").get("added_tokens", ())}
    configured = _as_list(_special_ids(model).get("eos_token_id"))
    named = [token["content"] if isinstance(token, dict) else token for token in _as_list(tokenizer.get("eos_token"))]
    return {str(text): ids.get(text) for text in [*(text for text, id_ in ids.items() if id_ in configured), *named]}


def _response_changes(setup: ServerSetup, template: ChatTemplate, parser: ToolParser) -> Json:
    """Where this checkpoint differs from the ChatML that our response template is written for."""
    stops = _stop_tokens(setup.model)
    configured = _as_list(_special_ids(setup.model).get("eos_token_id"))
    changes: Json = {}
    if more_ids := [id_ for id_ in stops.values() if id_ is not None and id_ not in configured]:
        changes["stop_ids"] = [*configured, *more_ids]
    if parser.name == "hermes":
        usual = json.loads(_HERMES_RESPONSE.read_bytes())
        # The reply is read from after the anchor, so a <think> that the prompt opens must stay in view.
        anchor = re.split("</?think>", template.generation_prompt(setup.config.model.thinking))[0]
        if anchor != usual["start_anchor"]:
            changes["anchor"] = anchor
        if not all(re.fullmatch(usual["fields"]["content"]["close_pattern"], text) for text in stops):
            changes["stop_tokens"] = sorted(stops)
    return changes


def _response_template(changes: Json) -> Json:
    response: Json = json.loads(_HERMES_RESPONSE.read_bytes())
    if "anchor" in changes:
        del response["start_anchor"]
        # Where the template has no generation prompt, the reply starts where the prompt ends.
        response["start_anchor_pattern"] = re.escape(changes["anchor"]) if changes["anchor"].strip() else r"\Z"
    if "stop_tokens" in changes:
        response["fields"]["content"]["close_pattern"] = rf"\s*(?:{'|'.join(map(re.escape, changes['stop_tokens']))})"
    return response


def _stage_model(setup: ServerSetup, parser: ToolParser, changes: Json, folder: Path) -> None:
    """Link the checkpoint into `folder`. This engine takes its templates only from a model's own files."""
    source = setup.model.download()
    tokenizer = setup.model.read_json("tokenizer_config.json")
    if parser.name == "hermes":
        tokenizer["response_template"] = _response_template(changes)
    # Keep the special tokens alone, so that no default of the checkpoint changes the sampling.
    generation = _special_ids(setup.model)
    if "stop_ids" in changes:
        generation["eos_token_id"] = changes["stop_ids"]
    if setup.config.sampling.temperature > 0:
        generation |= {"do_sample": True, "top_k": 0}
    own = {"generation_config.json": json.dumps(generation), "tokenizer_config.json": json.dumps(tokenizer)}
    if setup.template:
        own["chat_template.jinja"] = setup.template.read_text(encoding="utf-8")

    folder.mkdir()
    for name, text in own.items():
        (folder / name).write_text(text, encoding="utf-8")
    for file in source.iterdir():
        if file.name not in own and not (setup.template and file.name == "additional_chat_templates"):
            (folder / file.name).symlink_to(file)


def _is_hybrid(model: Checkpoint) -> bool:
    """Whether any layer keeps a state, which the server's batching has no cache for."""
    settings = model.read_json("config.json")
    settings = settings.get("text_config") or settings
    if layers := settings.get("layer_types") or settings.get("layers_block_type"):
        return not set(layers) <= _ATTENTION_LAYERS
    return any(map(_RECURRENT_KEY.search, settings))


def _how_to_start(setup: ServerSetup, program: str) -> list[str]:
    """Our faster form of the `transformers` command, unless the user gave a command of their own."""
    python = Path(program).with_name("python")
    if setup.config.engine.command or not python.exists():
        return [program]
    return [str(python), "-P", str(_FASTER_SERVE)]


def _launch(setup: ServerSetup, parser: ToolParser, changes: Json, work: Path, other_adapters: Sequence[str]) -> Launch:
    model = setup.config.model
    _stage_model(setup, parser, changes, work / "model")  # requests must name it by its path, so that is short
    arguments = flags(
        device="cpu",
        dtype="float32" if model.dtype == "auto" else model.dtype,
        quantization=model.quantization,
        max_model_len=model.max_model_len,
    )
    # Its batches share one random stream and ignore the temperature, so only greedy runs are batched.
    if setup.config.sampling.temperature == 0 and not _is_hybrid(setup.model):
        arguments += flags(continuous_batching=True, cb_block_size=32, cb_num_blocks=1024, cb_max_batch_tokens=256)
    program, *words = setup.command_line(["model", *arguments])
    return Launch([*_how_to_start(setup, program), *words], _KEEP_FREED_MEMORY | managed.environment(), work)


def resolve(config: Config, native_calls: bool) -> ResolvedEngine:
    """Find the program, the checkpoint and its parser, and describe the server to start."""
    setup = managed.set_up(config, ("transformers", "serve"), lambda: install_hint("cpu"))
    if setup.model.path and not setup.model.path.is_dir():
        raise InputError("model.name: the embedded engine needs the folder of a checkpoint, not one file.")
    template = load_template(setup.model, setup.template)
    if template is None:
        raise InputError(f"{setup.model.name} has no chat template. Give it one in model.chat_template.")
    version = managed.package_version(setup.command[0], "transformers")
    parser = _parser(setup, template, native_calls)
    changes = _response_changes(setup, template, parser)
    own = _HERMES_RESPONSE.read_bytes(), config.sampling.temperature > 0
    build = managed.own_build(setup.command[0], "transformers")
    return setup.resolved(
        name="transformers",
        identity=setup.identity("transformers", version, parser.name, own, *changes.items(), *build),
        notes=("Engine: transformers.", *parser.notes),
        version=version,
        details={"tool_parser": parser.name, "reasoning_parser": setup.reasoning_parser},
        launch=partial(_launch, setup, parser, changes),
        concurrency=16,
        parser_fits_template=parser.fits_template,
        render=template.prompt,
    )
