"""Run one stage for DVC, or all of them in a row."""

import importlib

from toolgauge.config import Config
from toolgauge.engines.lease import EngineLease
from toolgauge.folder import Folder

STAGES = ("resolve", "generate", "rollout", "score", "baseline", "audit", "aggregate", "report")


def _call(name: str, config: Config, folder: Folder, lease: EngineLease | None = None) -> None:
    # Imported late, so that the first request does not wait for the statistics to load.
    stage = getattr(importlib.import_module(f"{__package__}.{name}"), name)
    stage(config, folder, *([lease] if name == "rollout" else []))


def run_stage(name: str, config: Config, folder: Folder) -> None:
    with folder.locked():
        _call(name, config, folder)
        if name == "rollout":
            from toolgauge.stages.rollout import check_error_rate

            # Failing here keeps DVC from taking a run with holes in it as up to date.
            check_error_rate(config, folder)
            folder.finish(config.rollout.cache)


def run_all(config: Config, folder: Folder, lease: EngineLease | None = None) -> None:
    """Fingerprints serve DVC alone, so of `resolve` this makes only the checks."""
    if config.audit.enabled and (config.audit.prompts or config.audit.catalog):
        from toolgauge.stages.resolve import audit_files

        audit_files(config.audit)
    with folder.locked(), folder.draft() as draft:
        for name in STAGES[1:]:
            _call(name, config, draft, lease)
