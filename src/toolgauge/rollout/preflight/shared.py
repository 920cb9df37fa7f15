"""One preflight for all the jobs of a sweep that ask the same of the same server."""

from dataclasses import replace
from pathlib import Path

import msgspec

from toolgauge.io.files import write_bytes
from toolgauge.io.hashing import digest
from toolgauge.rollout.preflight.checks import check_server
from toolgauge.rollout.preflight.context import check_context
from toolgauge.rollout.preflight.probe import Findings, Probe


class _Passed(msgspec.Struct, frozen=True):
    """All that a preflight learnt of a server, as it is left for later jobs."""

    findings: Findings
    greedy_reply: str
    warnings: tuple[str, ...]
    unchecked: tuple[str, ...]
    rewrites: tuple[str, ...]
    text_field: str | None


def _file_for(probe: Probe, folder: Path) -> Path:
    """Return the shared result's file, named by a hash of all that decides which checks run and what they send."""
    needs = probe.needs
    checks = needs.native_calls, "required" in needs.modes, "prompted" in needs.modes, needs.sends_calls_back
    requests = probe.request_format.key, probe.repairs, needs.sampling, needs.config.engine.as_deployed
    return folder / f"preflight-{digest(probe.engine.identity, checks, requests)}.json"


async def _check(probe: Probe, listing: object) -> _Passed:
    findings, greedy_reply = await check_server(probe, listing)
    return _Passed(
        findings=findings,
        greedy_reply=greedy_reply,
        warnings=tuple(probe.model.warnings),
        unchecked=tuple(probe.model.unchecked),
        rewrites=probe.request_format.rewrites,
        text_field=probe.request_format.text_field,
    )


async def preflight(probe: Probe, listing: object, shared_folder: Path | None) -> tuple[Findings, str]:
    """Check the server, unless an earlier job has left its result in `shared_folder`.

    Returns the findings, and a greedy reply by which other weights may be noticed.
    """
    file = _file_for(probe, shared_folder) if shared_folder else None
    if file and file.exists():
        passed = msgspec.json.decode(file.read_bytes(), type=_Passed)
        probe.model.warnings[:] = passed.warnings
        probe.model.unchecked[:] = passed.unchecked
        probe.model.adopt(passed.rewrites, passed.text_field)
    else:
        passed = await _check(probe, listing)
        if file:
            write_bytes(file, msgspec.json.encode(passed))
    counts_prompts = await check_context(replace(probe, repairs=passed.findings.repairs), listing)
    return msgspec.structs.replace(passed.findings, counts_prompts=counts_prompts), passed.greedy_reply
