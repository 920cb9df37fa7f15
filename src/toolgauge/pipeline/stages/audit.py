"""Record the router's audit. A failed acceptance is a result here, not an error."""

import importlib.metadata
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from toolgauge.config.schema import Audit
from toolgauge.io.files import user_path, wait_for_lock, write_bytes, write_json
from toolgauge.io.hashing import digest
from toolgauge.logs.prompts import load_prompts
from toolgauge.pipeline.audit_inputs import input_hashes
from toolgauge.pipeline.fingerprint import code_hash
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.sharing import are_shareable
from toolgauge.router import audit as router_audit
from toolgauge.router.audit_result import Acceptance, Measurements, judge
from toolgauge.router.catalog import load_catalog
from toolgauge.store.run_dir import AUDIT, RunDir

_LIBRARIES = ("pyspellchecker", "rapidfuzz")  # their dictionary and their distances decide repairs


def _measured(settings: Audit, cache: Path) -> Measurements:
    """Measure the router, or read the result from the cache. It takes seconds, and is the same for every model."""
    versions = list(map(importlib.metadata.version, _LIBRARIES))
    code = code_hash([router_audit.__name__, load_prompts.__module__])
    key = digest(input_hashes(settings), settings.prompts is None, code, versions)
    kept = cache / "audits" / f"{key}.json"
    with ExitStack() as stack:
        # A cache that is damaged or cannot be written costs only time.
        with suppress(OSError, msgspec.DecodeError):
            kept.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(wait_for_lock(kept.with_suffix(".lock")))  # a sweep's other jobs wait for the first
            return msgspec.json.decode(kept.read_bytes(), type=Measurements)
        catalog = load_catalog(settings.catalog)
        measured = router_audit.measure(load_prompts(settings.prompts, catalog), catalog)
        with suppress(OSError):
            write_bytes(kept, msgspec.json.encode(measured))
        return measured


def audit(setup: RunSetup, folder: RunDir) -> None:
    """Write the audit's result, or an empty one if this run does not audit the router."""
    settings = setup.config.audit
    if not setup.audits_the_router:
        write_json(folder / AUDIT, {})
        return
    rule = Acceptance(settings.protocol, "blind", settings.min_exact, settings.max_wrong_family)
    result = judge(_measured(settings, setup.config.rollout.cache), rule)
    if settings.prompts and not are_shareable([user_path(settings.prompts)]):
        result = msgspec.structs.replace(result, failures=())  # which quote them. `toolgauge audit` lists those
    write_json(folder / AUDIT, result, levels=4)
