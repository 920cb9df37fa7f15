"""The config of an earlier run, with overrides applied to it."""

from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from toolgauge.config.compose import composed_values, from_hydra, hydra_errors
from toolgauge.config.overrides import GROUPS
from toolgauge.config.schema import Config
from toolgauge.core.records import Json
from toolgauge.errors import InputError


def _with_groups(earlier: Json, groups: dict[str, str]) -> Json:
    """A group's file replaces its own section, and any other that it changes: `engine=endpoint` changes `model`."""
    usual, chosen = composed_values([]), composed_values(list(groups.values()))
    values = earlier | {key: value for key, value in chosen.items() if key in groups or value != usual.get(key)}
    if "experiment" not in groups:  # a task keeps its settings, or its examples would not pair
        values["task"] = {name: earlier["task"].get(name, settings) for name, settings in values["task"].items()}
    return values


def rerun_config(earlier: Json, overrides: Sequence[str]) -> Config:
    with hydra_errors(overrides):
        parsed = OverridesParser.create().parse_overrides(list(overrides))
        for each in parsed:
            if each.is_sweep_override() or each.key_or_group.startswith("hydra"):
                raise InputError(f"{each.input_line} belongs in a sweep. The gate runs one candidate at a time.")
        groups = {each.key_or_group: str(each.input_line) for each in parsed if each.key_or_group in GROUPS}
        values = OmegaConf.create((_with_groups(earlier, groups) if groups else earlier) | {"out": None})
        for each in parsed:
            section, _, name = each.key_or_group.rpartition(".")
            if each.is_delete() and section:
                OmegaConf.select(values, section, default={}).pop(name, None)
            elif each.key_or_group not in groups:
                OmegaConf.update(values, each.key_or_group, each.value(), merge=False)
        return from_hydra(values)
