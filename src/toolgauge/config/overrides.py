"""Take overrides as people type them, and apply them to the config of an earlier run."""

import re
from collections.abc import Sequence

import msgspec
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from msgspec.structs import replace
from omegaconf import DictConfig, OmegaConf

from toolgauge.config.compose import composed_values, from_hydra, hydra_errors, keep_given_sizes
from toolgauge.config.flat import flatten
from toolgauge.config.schema import Config
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io.secrets import HIDDEN

GROUPS = ("task", "model", "engine", "experiment")
# A task's file, or an older project's conf/, may have no line for these, and Hydra would ask for a `+`.
_UNLISTED_KEYS = re.compile(
    r"(num_examples|sampling\.(omit|extra_body(\..+)?)|rollout\.stream|model\.(max_tokens|tool_prompt)"
    r"|engine\.as_deployed|task\.[^.]+\..+)$"
)
_QUOTED_OR_WORD = re.compile(r"""('(?:\\.|[^'])*'|"(?:\\.|[^"])*")|[^,\[\]{}'"]+""")


def _quoted_word(word: re.Match[str]) -> str:
    is_quoted_already = word[1] is not None
    if is_quoted_already or word[0].isascii():
        return word[0]
    return f"'{word[0].strip()}'"


def _quoted_where_needed(value: str) -> str:
    """Quote each word with a letter outside ASCII, which Hydra takes only in quotes."""
    if value.isascii() or value.startswith(("{", "${")):
        return value
    return _QUOTED_OR_WORD.sub(_quoted_word, value)


def as_hydra_takes(words: Sequence[str]) -> list[str]:
    """Rewrite overrides as people type them into the form that Hydra accepts."""
    overrides = []
    for word in words:
        written, is_set, value = word.partition("=")
        key = written.lstrip("+")
        if key in GROUPS and value == "null":
            if key != "experiment":
                raise InputError(f"{word}: a run needs its {key}. Name one, or leave this out for the default.")
        elif is_set:
            if _UNLISTED_KEYS.match(key):
                written = f"++{key}"
            elif written == "+experiment":  # the habit from projects whose config lists no default for it
                written = key
            overrides.append(f"{written}={_quoted_where_needed(value)}")
        else:
            overrides.append(word)
    return overrides


def _with_groups(earlier: Json, groups: dict[str, str]) -> Json:
    """A group's file replaces its own section, and any other that it changes: `engine=endpoint` changes `model`."""
    usual = composed_values([])
    chosen = composed_values(list(groups.values()))
    values = earlier | {key: value for key, value in chosen.items() if key in groups or value != usual.get(key)}
    if "experiment" not in groups:  # a task keeps its settings, or its examples would not pair
        values["task"] = {name: earlier["task"].get(name, settings) for name, settings in values["task"].items()}
    return values


def keys_in(overrides: Sequence[str]) -> set[str]:
    """Return the names of the settings that these overrides give."""
    return {word.partition("=")[0].lstrip("+~") for word in overrides}


def _delete_setting(values: DictConfig, key: str) -> None:
    section, _, name = key.rpartition(".")
    holder = OmegaConf.select(values, section, default=OmegaConf.create())
    if not OmegaConf.is_dict(holder):
        raise InputError(f"{section} has no settings inside it, so {name} cannot be removed from it.")
    holder.pop(name, None)


def _overridden(earlier: Json, overrides: Sequence[Override]) -> DictConfig:
    groups = {}
    for override in overrides:
        if override.is_sweep_override() or override.key_or_group.startswith("hydra"):
            raise InputError(f"{override.key_or_group} as given belongs in a sweep, and this command makes one run.")
        if override.key_or_group in GROUPS:
            groups[override.key_or_group] = str(override.input_line)
    settings = _with_groups(earlier, groups) if groups else earlier
    values = OmegaConf.create(settings | {"out": None})
    for override in overrides:
        key = override.key_or_group
        if override.is_delete() and "." in key:
            _delete_setting(values, key)
        elif key not in groups:
            OmegaConf.update(values, key, override.value(), merge=False)
    return values


def rerun_config(earlier: Json, overrides: Sequence[str]) -> Config:
    """Return the settings of an earlier run, with these overrides."""
    with hydra_errors(overrides):
        values = _overridden(earlier, OverridesParser.create().parse_overrides(list(overrides)))
        keep_given_sizes(values, overrides)
        config = from_hydra(values)
    for key, value in flatten(msgspec.to_builtins(config)).items():
        if HIDDEN in str(value):
            raise InputError(f"A run does not record a key, and that one had one in {key}. Give that setting again.")
    given = keys_in(overrides)
    if config.engine.name == "scripted" and any(key.partition(".")[0] == "model" for key in given):
        raise InputError("That run's engine is a script, which uses no model. Add the engine, such as engine=auto.")
    has_other_model = config.model.name != earlier["model"].get("name")
    return _without_revision_of(earlier, config, given) if has_other_model else config


def _without_revision_of(earlier: Json, config: Config, given: set[str]) -> Config:
    is_inherited = config.model.revision == earlier["model"].get("revision") and "model.revision" not in given
    return replace(config, model=replace(config.model, revision=None)) if is_inherited else config


def candidate_config(start: Json, overrides: Sequence[str], baseline: Json) -> Config:
    """Return a candidate's settings: those of `start`, with these overrides.

    On an endpoint, the baseline's revision is not inherited, since it only names the weights that were served then.
    """
    config = rerun_config(start, overrides)
    return _without_revision_of(baseline, config, keys_in(overrides)) if config.engine.base_url else config
