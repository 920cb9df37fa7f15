"""Measure the routers on labelled prompts. It runs no model and no tool."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from toolgauge.io.hashing import generator
from toolgauge.router import typos
from toolgauge.router.audit_result import AuditInput, Measurements, Misroute, PartRates, Rates
from toolgauge.router.catalog import Catalog
from toolgauge.router.decide import KINDS, Router
from toolgauge.router.labelled import NO_FAMILY, Prompts, normalise
from toolgauge.stats.figure import rounded
from toolgauge.stats.intervals import estimate

PROTOCOLS = ("trigger", "clean", "typo")
SPLITS = ("dev", "blind")
_WORD = re.compile(r"[^\W\d_]{4,}")
_OUTCOMES: dict[str, Callable[[str, tuple[str, ...]], bool]] = {
    "supplied": lambda label, opened: label in opened,
    "exact": lambda label, opened: opened == (label,),
    "extra_family": lambda label, opened: label in opened and len(opened) > 1,
    "wrong_family": lambda label, opened: bool(opened) and label not in opened,
    "abstained": lambda label, opened: not opened,
}


@dataclass(frozen=True)
class _TestPrompt:
    prompt: int  # which one; a prompt's variants are not independent
    label: str
    text: str
    kind: str | None = None  # of typo


Routed = Sequence[tuple[_TestPrompt, tuple[str, ...]]]  # each prompt, with the families that the router opened


def split_of(prompt: str) -> str:
    """Assign a prompt to a split by its hash: three quarters to `dev`, and the rest to `blind`."""
    return "dev" if hashlib.sha256(normalise(prompt).encode()).digest()[0] < 192 else "blind"


def _variants(number: int, prompt: str, label: str, places: list[re.Match[str]]) -> Iterator[_TestPrompt]:
    """Yield the prompt once for each kind of typo, made in one of these words."""
    if not places:
        return
    for kind in typos.KINDS:
        rng = generator(normalise(prompt), kind)
        place = rng.choice(places)
        if word := typos.misspell(rng, place[0], kind):
            yield _TestPrompt(number, label, prompt[: place.start()] + word + prompt[place.end() :], kind)


def _test_prompts(protocol: str, labelled: dict[str, str], exact: Router) -> Iterator[_TestPrompt]:
    for number, (prompt, label) in enumerate(labelled.items()):
        if protocol == "clean":
            yield _TestPrompt(number, label, prompt)
        elif protocol == "typo":
            variants = list(_variants(number, prompt, label, list(_WORD.finditer(prompt))))
            yield from variants or [_TestPrompt(number, label, prompt)]
        elif (contract := exact.route(prompt)).families == (label,):
            terms = {max(_WORD.findall(phrase), key=len, default="") for phrase in contract.evidence}
            places = [place for place in _WORD.finditer(prompt) if place[0].casefold() in terms]
            yield from _variants(number, prompt, label, places)


def _rates(routed: Routed) -> Rates:
    """Count the prompts, and give the share of each outcome with its 95% confidence interval."""
    clusters = np.array([test.prompt for test, _ in routed], dtype=np.int32)
    free = np.array([test.label == NO_FAMILY for test, _ in routed], dtype=bool)
    values = {
        name: np.where(free, np.nan, [holds(test.label, opened) for test, opened in routed])
        for name, holds in _OUTCOMES.items()
    }
    values["false_authorization"] = np.where(free, [bool(opened) for _, opened in routed], np.nan)
    found = {name: estimate(column, clusters) for name, column in values.items()}
    return Rates(
        n=len(routed),
        n_tool_free=int(free.sum()),
        intervals={name: (rounded(rate.low), rounded(rate.high)) for name, rate in found.items() if rate},
        **{name: round(rate.mean, 6) if rate else None for name, rate in found.items()},  # type: ignore[arg-type]
    )


def _breakdown(routed: Routed, group: Callable[[_TestPrompt], str | None]) -> dict[str, PartRates]:
    names = sorted({name for test, _ in routed if (name := group(test))})
    parts = {name: _rates([pair for pair in routed if group(pair[0]) == name]) for name in names}
    return {
        name: PartRates(part.n, part.exact, part.wrong_family, part.false_authorization) for name, part in parts.items()
    }


def _summary(routed: Routed) -> Rates:
    confusion: dict[str, Counter[str]] = {}
    for test, opened in routed:
        confusion.setdefault(test.label, Counter())["+".join(opened) or NO_FAMILY] += 1
    return replace(
        _rates(routed),
        by_family=_breakdown(routed, lambda test: test.label),
        by_typo=_breakdown(routed, lambda test: test.kind),
        confusion={label: dict(counts) for label, counts in confusion.items()},
    )


def _trigger_coverage(tests: Sequence[_TestPrompt], labelled: dict[str, str]) -> float | None:
    """Return the share of prompts that need a tool for which the `trigger` protocol could make a typo."""
    needing_a_tool = sum(label != NO_FAMILY for label in labelled.values())
    if not needing_a_tool:
        return None
    return rounded(len({test.prompt for test in tests}) / needing_a_tool)


def _misroutes(protocol: str, split: str, routed: Routed) -> Iterator[Misroute]:
    for test, opened in routed:
        if (opened or (NO_FAMILY,)) != (test.label,):
            yield Misroute(protocol, split, test.text, test.label, opened)


def measure(
    given: Prompts, families: Catalog, splits: Sequence[str] = SPLITS, failures_of: Sequence[str] = ()
) -> Measurements:
    """Run every router under every protocol. The final router's mistakes are listed for the splits in `failures_of`."""
    routers = {kind: Router(families, kind) for kind in KINDS}
    results: dict[str, dict[str, dict[str, Rates]]] = {kind: {name: {} for name in PROTOCOLS} for kind in KINDS}
    coverage = {}
    failures: list[Misroute] = []
    for split in splits:
        labelled = {prompt: label for prompt, label in given.labelled.items() if split_of(prompt) == split}
        for protocol in PROTOCOLS:
            tests = list(_test_prompts(protocol, labelled, routers["exact"]))
            if protocol == "trigger":
                coverage[split] = _trigger_coverage(tests, labelled)
            for kind, router in routers.items():
                routed = [(test, router.route(test.text).families) for test in tests]
                results[kind][protocol][split] = _summary(routed)
                if kind == "final" and split in failures_of:
                    failures += _misroutes(protocol, split, routed)
    source = AuditInput(given.are_built_in, len(given.labelled), given.left_out)
    return Measurements(source, coverage, results, tuple(failures))
