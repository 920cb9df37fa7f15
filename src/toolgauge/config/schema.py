"""The typed config. Defaults here let an older params.yaml load; conf/ holds the profile."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from toolgauge.core.records import Json, ToolMode
from toolgauge.core.task import Positive, Share
from toolgauge.io.convert import convert
from toolgauge.io.files import default_cache, expanded
from toolgauge.io.secrets import secrets_of, shown_url, without_secrets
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
    name: Name | None = None
    preset: str | None = None
    pin: Annotated[str, Meta(pattern="^.+@[0-9a-f]{40}$")] | None = None
    revision: str | int | None = None
    dtype: Literal["auto", "float32", "float16", "bfloat16"] = "auto"
    quantization: str | None = None
    lora: str | None = None
    max_model_len: Positive | None = None
    max_tokens: Positive | None = None  # all that the pinned model needs for a reply
    thinking: bool | None = False
    tool_parser: str | None = None
    reasoning_parser: str | None = None
    chat_template: str | None = None
    tool_prompt: Name | None = None
    language_model_only: bool = False

    @property
    def is_the_presets_own(self) -> bool:
        """A preset's pin and token limit hold only for its own model, so that `model.name` alone can name another."""
        return self.pin is None or self.pin.rpartition("@")[0] == self.name

    @property
    def wanted_revision(self) -> str | None:
        if self.revision is not None:
            return str(self.revision)
        return self.pin.rpartition("@")[2] if self.pin and self.is_the_presets_own else None

    @property
    def default_token_limit(self) -> int:
        if self.max_tokens and self.is_the_presets_own:
            return self.max_tokens
        return min(DEFAULT_TOKEN_LIMIT, self.max_model_len // 2) if self.max_model_len else DEFAULT_TOKEN_LIMIT


class Engine(_Section, frozen=True):
    name: str = "auto"
    command: Name | Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    extra_args: tuple[str | int | float, ...] = ()
    startup_timeout_s: Seconds = 1800
    tensor_parallel_size: Positive = 1
    data_parallel_size: Positive = 1
    data_parallel_backend: Literal["mp", "ray"] | None = None
    batch_invariant: bool = False
    gpu_memory_utilization: Annotated[float, Meta(gt=0, le=1)] | None = None
    base_url: str = ""
    api_key_env: str | None = None
    as_deployed: bool = False
    agent: str = "oracle"


class Sampling(_Section, frozen=True):
    temperature: Annotated[float, Meta(ge=0, le=2)] = 0.0
    top_p: Annotated[float, Meta(gt=0, le=1)] = 1.0
    max_tokens: Positive | None = None
    seed: Seed = 0
    extra_body: Json | None = None
    omit: tuple[str, ...] | str = ()

    def __post_init__(self) -> None:
        if taken := _OUR_FIELDS & {*(self.extra_body or ()), *self.omitted}:
            raise ValueError(f"extra_body and omit cannot change the field {min(taken)}, which the run depends on")

    @property
    def omitted(self) -> tuple[str, ...]:
        return (self.omit,) if isinstance(self.omit, str) else self.omit


class Rollout(_Section, frozen=True):
    concurrency: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    timeout_s: Seconds = 600
    max_retries: Count = 4
    max_error_rate: Share = 0.0
    preflight: bool = True
    stream: bool = False
    cache_dir: str | None = None

    @property
    def cache(self) -> Path:
        return expanded(self.cache_dir).absolute() if self.cache_dir else default_cache()


class Audit(_Section, frozen=True):
    enabled: bool = True
    prompts: Name | None = None
    catalog: Name | None = None
    protocol: Literal["trigger", "clean", "typo"] = "trigger"
    min_exact: Share = 0.95
    max_wrong_family: Share = 0.01


class Config(_Section, frozen=True):
    task: Annotated[dict[str, Json], Meta(min_length=1)]
    model: Model
    engine: Engine = field(default_factory=Engine)
    experiment: str | None = None
    seed: Seed | tuple[Seed, ...] = 1
    tool_mode: ToolMode | tuple[ToolMode, ...] = ("none", "auto")
    shots: Annotated[int, Meta(ge=0, le=100)] = 0
    repeats: Positive = 1
    baselines: bool = True
    out: Name | int | None = None
    sampling: Sampling = field(default_factory=Sampling)
    rollout: Rollout = field(default_factory=Rollout)
    audit: Audit = field(default_factory=Audit)

    def __post_init__(self) -> None:
        if isinstance(self.out, int):  # Hydra reads 2026_12_25 as 20261225
            raise ValueError("out reads as a number; put ./ before it")
        for name, values in (("seed", self.seeds), ("tool_mode", self.tool_modes)):
            if not values or len(set(values)) < len(values):
                raise ValueError(f"{name} needs one value or more, each of them once")

    def as_json(self) -> Json:
        return dict(msgspec.json.decode(msgspec.json.encode(self)))

    @property
    def secrets(self) -> list[str]:
        settings = self.as_json()
        return [*secrets_of(settings), *values_referred_to(settings)]

    def token_limit(self, of_task: int | None) -> int:
        """The lower of the limits that were given, or else the model's default."""
        given = [limit for limit in (self.sampling.max_tokens, of_task) if limit]
        return min(given, default=self.model.default_token_limit)

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.seed if isinstance(self.seed, tuple) else (self.seed,)

    @property
    def tool_modes(self) -> tuple[ToolMode, ...]:
        return self.tool_mode if isinstance(self.tool_mode, tuple) else (self.tool_mode,)


def recorded(config: Config) -> Json:
    """The config as a run stores it, with no secret in it."""
    values: Json = without_secrets(msgspec.to_builtins(config))
    values["engine"]["base_url"] = shown_url(
        values["engine"]["base_url"], os.environ.get(config.engine.api_key_env or "")
    )
    return values


def with_task_sizes(values: Json) -> Json:
    """Move the top-level `num_examples` into every task, so that a run's settings have each size in one place."""
    others = {key: value for key, value in values.items() if key != "num_examples"}
    if values.get("num_examples") is None:
        return others
    size = convert(values["num_examples"], Positive, "num_examples")
    tasks = convert(values.get("task"), dict[str, Json], "task")
    sized = {name: own | {"num_examples": size} for name, own in tasks.items() if "_target_" in own}
    return others | {"task": tasks | sized}


def parse_config(values: object) -> Config:
    config = convert(with_task_sizes(values) if isinstance(values, dict) else values, Config)
    # In an older project's conf/, a model's preset may lift the token limit of a task that is not selected.
    return replace(config, task={name: own for name, own in config.task.items() if own != {"max_tokens": None}})


def flatten(values: Json, prefix: str = "") -> Json:
    flat: Json = {}
    for name, value in values.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat


def differences(first: Json, second: Json) -> dict[str, tuple[Any, Any]]:
    a, b = flatten(first), flatten(second)
    return {key: (a.get(key), b.get(key)) for key in sorted(a | b) if a.get(key) != b.get(key)}
