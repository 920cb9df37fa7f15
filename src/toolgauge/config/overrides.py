"""Take overrides as people type them, and apply them to the config of an earlier run."""

import re
from collections.abc import Sequence

import msgspec
from hydra.core.override_parser.overrides_parser import OverridesParser
from msgspec.structs import replace
from omegaconf import OmegaConf

from toolgauge.config.compose import composed_values, from_hydra, hydra_errors, keep_given_sizes
from toolgauge.config.schema import Config, flatten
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


def _quoted_where_needed(value: str) -> str:
    """Hydra takes a letter outside ASCII only in quotes."""
    if value.isascii() or value.startswith(("{", "${")):
        return value
    return _QUOTED_OR_WORD.sub(lambda part: part[0] if part[1] or part[0].isascii() else f"'{part[0].strip()}'", value)


def as_hydra_takes(words: Sequence[str]) -> list[str]:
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
    usual, chosen = composed_values([]), composed_values(list(groups.values()))
    values = earlier | {key: value for key, value in chosen.items() if key in groups or value != usual.get(key)}
    if "experiment" not in groups:  # a task keeps its settings, or its examples would not pair
        values["task"] = {name: earlier["task"].get(name, settings) for name, settings in values["task"].items()}
    return values


def keys_in(overrides: Sequence[str]) -> set[str]:
    return {word.partition("=")[0].lstrip("+~") for word in overrides}


def rerun_config(earlier: Json, overrides: Sequence[str]) -> Config:
    """The settings of an earlier run, with these overrides."""
    with hydra_errors(overrides):
        parsed = OverridesParser.create().parse_overrides(list(overrides))
        for each in parsed:
            if each.is_sweep_override() or each.key_or_group.startswith("hydra"):
                raise InputError(f"{each.key_or_group} as given belongs in a sweep, and this command makes one run.")
        groups = {each.key_or_group: str(each.input_line) for each in parsed if each.key_or_group in GROUPS}
        values = OmegaConf.create((_with_groups(earlier, groups) if groups else earlier) | {"out": None})
        for each in parsed:
            section, _, name = each.key_or_group.rpartition(".")
            if each.is_delete() and section:
                if not OmegaConf.is_dict(holder := OmegaConf.select(values, section, default=OmegaConf.create())):
                    raise InputError(f"{section} has no settings inside it, so {name} cannot be removed from it.")
                holder.pop(name, None)
            elif each.key_or_group not in groups:
                OmegaConf.update(values, each.key_or_group, each.value(), merge=False)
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
    """On an endpoint, a revision is the user's word for the weights that it served then, so it is not inherited."""
    config = rerun_config(start, overrides)
    return _without_revision_of(baseline, config, keys_in(overrides)) if config.engine.base_url else config
