"""The typed config. Defaults here let an older params.yaml load; conf/ holds the profile."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from toolgauge.core.records import Json, ToolMode
from toolgauge.core.task import Positive, Share
from toolgauge.io.files import default_cache, expanded
from toolgauge.io.secrets import secrets_of
from toolgauge.io.variables import values_referred_to

Seed = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Count = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(gt=0, le=10**6)]
Name = Annotated[str, Meta(min_length=1)]
READ_FROM_TEXT = "text"  # as model.tool_parser
DEFAULT_TOKEN_LIMIT = 4096  # room for a model that thinks
_OUR_FIELDS = {"model", "messages", "tools", "stream", "n"}


class _Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Model(_Section, frozen=True):
    """The settings under `model.`: which model is measured, and how it is loaded."""

    name: Name | None = None
    """A hub id, a local folder or a GGUF file, or the model's name on an endpoint. On an endpoint, null means the one
    model that it lists.
    """

    preset: str | None = None
    """The name of the file in `conf/model/` that these settings came from. Choose one with `model=NAME`, and leave this
    as it is.
    """

    pin: Annotated[str, Meta(pattern="^.+@[0-9a-f]{40}$")] | None = None
    """A preset's `NAME@COMMIT`, which applies while `model.name` is that name and `model.revision` is null. Null means
    that no commit is pinned.
    """

    revision: str | int | None = None
    """A hub branch, tag or commit, or on an endpoint any name for its weights, which lets a later run reuse replies.
    Null means the pinned commit or else `main`, and on an endpoint that every run asks again.
    """

    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    """The number format in which vLLM or the embedded engine runs the model. `auto` lets toolgauge choose one for the
    checkpoint and the hardware.
    """

    quantization: str | None = None
    """The quantisation method that is passed to the engine, such as `fp8` on vLLM. Null runs the checkpoint as it was
    saved.
    """

    lora: str | None = None
    """A LoRA adapter to apply: its hub id or folder on vLLM, and its GGUF file on llama.cpp. Null means no adapter."""

    max_model_len: Positive | None = None
    """The context length in tokens, for the prompt and the reply together. Null leaves it to the engine."""

    max_tokens: Positive | None = None
    """A preset's token limit for one reply, which applies only to the preset's own model, and only if neither
    `sampling.max_tokens` nor the task sets a limit. Null means 4,096, or half of `model.max_model_len` if that is less.
    """

    thinking: bool | None = False
    """Whether the model may reason before it answers, which is sent as `enable_thinking`. Null leaves that field out,
    for a server that refuses it.
    """

    tool_parser: str | None = None
    """How calls are read from a reply: `auto` picks the parser that fits the chat template, `text` has toolgauge read
    them from the model's text, and any other value is one of vLLM's parsers. Null names no parser.
    """

    reasoning_parser: str | None = None
    """How the engine separates reasoning from the answer: `auto`, or one of vLLM's parsers. Null names no parser."""

    chat_template: str | None = None
    """A Jinja file to use as the chat template, or `hermes` for toolgauge's, which suits a model whose template has no
    tools. Null means the model's own.
    """

    tool_prompt: Name | None = None
    """A text file with the wording that describes the tools under `tool_mode=prompted`. Null means
    toolgauge's wording.
    """

    language_model_only: bool = False
    """Whether vLLM leaves out a multimodal model's vision and audio parts."""

    @property
    def is_the_presets_own(self) -> bool:
        """True if `name` is the preset's model. Its pin and token limit hold for no other."""
        return self.pin is None or self.pin.rpartition("@")[0] == self.name

    @property
    def wanted_revision(self) -> str | None:
        """The revision that was given, or else the preset's pinned commit."""
        if self.revision is not None:
            return str(self.revision)
        return self.pin.rpartition("@")[2] if self.pin and self.is_the_presets_own else None

    @property
    def default_token_limit(self) -> int:
        """The limit for one reply if neither `sampling.max_tokens` nor the task sets one."""
        if self.max_tokens and self.is_the_presets_own:
            return self.max_tokens
        return min(DEFAULT_TOKEN_LIMIT, self.max_model_len // 2) if self.max_model_len else DEFAULT_TOKEN_LIMIT


class Engine(_Section, frozen=True):
    """The settings under `engine.`: what serves the model. Each engine takes only some of them."""

    name: str = "auto"
    """Which engine serves the model: `auto`, `vllm`, `transformers`, `llamacpp`, `endpoint` or `scripted`. Choose one
    with `engine=NAME`.
    """

    command: Name | Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    """The program that starts the server, as a name or a list of words, to use another build or environment. Null means
    the engine's usual program.
    """

    extra_args: tuple[str | int | float, ...] = ()
    """More flags for the server, such as `[--max-num-seqs,32]`."""

    startup_timeout_s: Seconds = 1800
    """How many seconds the server may take to start, including any download."""

    tensor_parallel_size: Positive = 1
    """The number of GPUs over which vLLM splits each copy of the model."""

    data_parallel_size: Positive = 1
    """The number of copies of the model that vLLM runs."""

    data_parallel_backend: Literal["mp", "ray"] | None = None
    """How vLLM runs those copies: `mp` for processes on this machine, or `ray`. Null means vLLM's default."""

    batch_invariant: bool = False
    """Whether vLLM gives the same reply however requests are batched. Not every model supports it."""

    gpu_memory_utilization: Annotated[float, Meta(gt=0, le=1)] | None = None
    """The share of each GPU's memory that vLLM may take, so lower it on a shared GPU. Null means vLLM's default, which
    is nearly all.
    """

    base_url: str = ""
    """The address of an OpenAI-compatible server that is already running, such as `http://127.0.0.1:8000/v1`."""

    api_key_env: str | None = None
    """The name of the environment variable that holds the endpoint's API key. Null sends no API key."""

    as_deployed: bool = False
    """Whether faults of the endpoint's chat template and parser count against the score, as an app would meet them. If
    false, such a fault stops the run.
    """

    agent: str = "oracle"
    """The script that replies in place of a model: `oracle`, or one of the task's shortcuts."""


class Sampling(_Section, frozen=True):
    """The settings under `sampling.`: what is sent with every request to the model."""

    temperature: Annotated[float, Meta(ge=0, le=2)] = 0.0
    """The sampling temperature. At 0 the model always takes its most likely token."""

    top_p: Annotated[float, Meta(gt=0, le=1)] = 1.0
    """Sample only from the most likely tokens that together have this probability. 1 keeps them all."""

    max_tokens: Positive | None = None
    """The most tokens in one reply; if a task has a lower limit, that one holds. Null means the task's limit, or else
    `model.max_tokens` and its default.
    """

    seed: Seed = 0
    """The number from which each example and repeat gets its own sampling seed."""

    extra_body: Json | None = None
    """Fields to add to each request, such as `{top_k:20}`. Null adds none."""

    omit: tuple[str, ...] | str = ()
    """Fields to leave out of each request, for a server that refuses them."""

    def __post_init__(self) -> None:
        if taken := _OUR_FIELDS & {*(self.extra_body or ()), *self.omitted}:
            raise ValueError(f"extra_body and omit cannot change the field {min(taken)}, which the run depends on")

    @property
    def omitted(self) -> tuple[str, ...]:
        """The fields of `omit`, which may be given as a single name."""
        return (self.omit,) if isinstance(self.omit, str) else self.omit


class Rollout(_Section, frozen=True):
    """The settings under `rollout.`: how requests are sent, retried and cached."""

    concurrency: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    """How many episodes run at once. Null means as many as the server can run, or 32 if that is not known."""

    timeout_s: Seconds = 600
    """How many seconds one request may take."""

    max_retries: Count = 4
    """How many times a failed request is sent again."""

    max_error_rate: Share = 0.0
    """The share of episodes that may end in an error, such as a timeout. Above it, the run fails."""

    preflight: bool = True
    """Whether to check the server, its chat template and its parser before the first episode."""

    stream: bool = False
    """Whether to ask for streamed replies, as apps do, and record the time to the first token."""

    cache_dir: str | None = None
    """The folder, on a local disk, that keeps the model's replies and the router's audits for reuse. Null means
    `$TOOLGAUGE_CACHE_DIR`, or else `~/.cache/toolgauge`.
    """

    @property
    def cache(self) -> Path:
        """The folder that keeps replies and audits for reuse."""
        return expanded(self.cache_dir).absolute() if self.cache_dir else default_cache()


class Audit(_Section, frozen=True):
    """The settings under `audit.`: the test of the router on labelled prompts, which runs no model."""

    enabled: bool = True
    """Whether a run audits the router. A run of `cases` or `bfcl` alone skips the audit unless it is given prompts or a
    catalog.
    """

    prompts: Name | None = None
    """A CSV, JSON Lines or Parquet file with the columns `prompt` and `family`. Null means the model-written prompts
    that ship with toolgauge.
    """

    catalog: Name | None = None
    """A file of the tool families that the router chooses among. Null means the one that ships with toolgauge."""

    protocol: Literal["trigger", "clean", "typo"] = "trigger"
    """Which prompts decide the verdict: `clean` takes them as written, `typo` puts a typo in any word, and `trigger`
    puts it in the word that the router relies on.
    """

    min_exact: Share = 0.95
    """To pass, at least this share of the prompts that need a tool must get exactly the right tool family."""

    max_wrong_family: Share = 0.01
    """To pass, less than this share of the prompts that need a tool may get only wrong tool families."""


class Config(_Section, frozen=True):
    """All the settings of one run."""

    task: Annotated[dict[str, Json], Meta(min_length=1)]
    """The tasks to run, each with its own settings. Choose them with `task=repair` or `'task=[analysis,repair]'`."""

    model: Model
    """The model to measure. Choose a preset with `model=NAME`, or any other with `model=custom
    model.name=ID_OR_PATH`.
    """

    engine: Engine = field(default_factory=Engine)
    """What serves the model. Choose it with `engine=NAME`."""

    experiment: str | None = None
    """A file of overrides in `conf/experiment/`, by its name. Null applies none."""

    seed: Seed | tuple[Seed, ...] = 1
    """The seed from which examples are drawn, or a list of seeds that each draw their own."""

    tool_mode: ToolMode | tuple[ToolMode, ...] = ("none", "auto")
    """How the model is offered tools: `none`, `auto`, `required` or `prompted`. With a list, the run
    covers each mode.
    """

    shots: Annotated[int, Meta(ge=0, le=100)] = 0
    """The number of worked examples, solved by the oracle, that the model sees before each question."""

    repeats: Positive = 1
    """How many times the model attempts each example."""

    baselines: bool = True
    """Whether to also score the oracle and the shortcut scripts, to set the model's score beside theirs."""

    out: Name | int | None = None
    """The folder that `toolgauge run` writes the run to. Null means a new one under `runs/`."""

    sampling: Sampling = field(default_factory=Sampling)
    """What is sent with every request to the model."""

    rollout: Rollout = field(default_factory=Rollout)
    """How requests are sent, retried and cached."""

    audit: Audit = field(default_factory=Audit)
    """The test of the router on labelled prompts, which runs no model."""

    def __post_init__(self) -> None:
        if isinstance(self.out, int):  # Hydra reads 2026_12_25 as 20261225
            raise ValueError("out reads as a number; put ./ before it")
        for name, values in (("seed", self.seeds), ("tool_mode", self.tool_modes)):
            if not values or len(set(values)) < len(values):
                raise ValueError(f"{name} needs one value or more, each of them once")

    def as_json(self) -> Json:
        """Return the settings as plain values, with any secrets still in them."""
        return dict(msgspec.json.decode(msgspec.json.encode(self)))

    @property
    def secrets(self) -> list[str]:
        """The values that must never be printed or stored."""
        settings = self.as_json()
        return [*secrets_of(settings), *values_referred_to(settings)]

    def token_limit(self, of_task: int | None) -> int:
        """Return the lower of the task's limit and `sampling.max_tokens`, or else the model's default."""
        given = [limit for limit in (self.sampling.max_tokens, of_task) if limit]
        return min(given, default=self.model.default_token_limit)

    @property
    def seeds(self) -> tuple[int, ...]:
        """The seeds as a tuple, even if there is one."""
        return self.seed if isinstance(self.seed, tuple) else (self.seed,)

    @property
    def tool_modes(self) -> tuple[ToolMode, ...]:
        """The tool modes as a tuple, even if there is one."""
        return self.tool_mode if isinstance(self.tool_mode, tuple) else (self.tool_mode,)
