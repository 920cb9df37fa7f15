"""Record the router's audit. A failed acceptance is a result here, not an error."""

import importlib.metadata
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from toolgauge.config.schema import Audit
from toolgauge.io.files import wait_for_lock, write_bytes, write_json
from toolgauge.io.hashing import digest
from toolgauge.pipeline.audit_inputs import input_hashes
from toolgauge.pipeline.fingerprint import code_hash
from toolgauge.pipeline.setup import RunSetup
from toolgauge.router import audit as router_audit
from toolgauge.router.audit_result import Acceptance, Measurements, judge
from toolgauge.store.run_dir import AUDIT, RunDir

_LIBRARIES = ("pyspellchecker", "rapidfuzz")  # their dictionary and their distances decide repairs


def _measured(settings: Audit, cache: Path) -> Measurements:
    """It takes seconds and is the same for every model, so it is measured once and kept."""
    versions = list(map(importlib.metadata.version, _LIBRARIES))
    key = digest(input_hashes(settings), settings.prompts is None, code_hash([router_audit.__name__]), versions)
    kept = cache / "audits" / f"{key}.json"
    with ExitStack() as stack:
        # A cache that is damaged or cannot be written costs only time.
        with suppress(OSError, msgspec.DecodeError):
            kept.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(wait_for_lock(kept.with_suffix(".lock")))  # a sweep's other jobs wait for the first
            return msgspec.json.decode(kept.read_bytes(), type=Measurements)
        measured = router_audit.measure(settings.prompts, settings.catalog)
        with suppress(OSError):
            write_bytes(kept, msgspec.json.encode(measured))
        return measured


def audit(setup: RunSetup, folder: RunDir) -> None:
    settings = setup.config.audit
    if not settings.enabled:
        write_json(folder / AUDIT, {})
        return
    rule = Acceptance(settings.protocol, "blind", settings.min_exact, settings.max_wrong_family)
    write_json(folder / AUDIT, judge(_measured(settings, setup.config.rollout.cache), rule), levels=4)
