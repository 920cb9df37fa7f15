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
from toolgauge.router.audit_result import AuditInput, Failure, Measurements, PartRates, Rates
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
class Trial:
    prompt: int  # which one; a prompt's variants are not independent
    label: str
    text: str
    kind: str | None = None


Routed = Sequence[tuple[Trial, tuple[str, ...]]]


def split_of(prompt: str) -> str:
    return "dev" if hashlib.sha256(normalise(prompt).encode()).digest()[0] < 192 else "blind"


def _variants(number: int, prompt: str, label: str, places: list[re.Match[str]]) -> Iterator[Trial]:
    """One for each kind of typo, in one of these words."""
    for kind in typos.KINDS if places else ():
        rng = generator(normalise(prompt), kind)
        place = rng.choice(places)
        if word := typos.misspell(rng, place[0], kind):
            yield Trial(number, label, prompt[: place.start()] + word + prompt[place.end() :], kind)


def _trials(protocol: str, labelled: dict[str, str], exact: Router) -> Iterator[Trial]:
    for number, (prompt, label) in enumerate(labelled.items()):
        if protocol == "clean":
            yield Trial(number, label, prompt)
        elif protocol == "typo":
            yield from list(_variants(number, prompt, label, list(_WORD.finditer(prompt)))) or [
                Trial(number, label, prompt)
            ]
        elif (contract := exact.route(prompt)).families == (label,):
            terms = {max(_WORD.findall(phrase), key=len, default="") for phrase in contract.evidence}
            places = [place for place in _WORD.finditer(prompt) if place[0].casefold() in terms]
            yield from _variants(number, prompt, label, places)


def _rates(routed: Routed) -> Rates:
    """The count, the fractions and their 95% intervals."""
    clusters = np.array([trial.prompt for trial, _ in routed], dtype=np.int32)
    free = np.array([trial.label == NO_FAMILY for trial, _ in routed], dtype=bool)
    values = {
        name: np.where(free, np.nan, [test(trial.label, opened) for trial, opened in routed])
        for name, test in _OUTCOMES.items()
    }
    values["false_authorization"] = np.where(free, [bool(opened) for _, opened in routed], np.nan)
    found = {name: estimate(column, clusters) for name, column in values.items()}
    return Rates(
        n=len(routed),
        n_tool_free=int(free.sum()),
        intervals={name: (rounded(each.low), rounded(each.high)) for name, each in found.items() if each},
        **{name: each and round(each.mean, 6) for name, each in found.items()},  # type: ignore[arg-type]
    )


def _breakdown(routed: Routed, group: Callable[[Trial], str | None]) -> dict[str, PartRates]:
    names = sorted({name for trial, _ in routed if (name := group(trial))})
    parts = {name: _rates([pair for pair in routed if group(pair[0]) == name]) for name in names}
    return {
        name: PartRates(part.n, part.exact, part.wrong_family, part.false_authorization) for name, part in parts.items()
    }


def _summary(routed: Routed) -> Rates:
    confusion: dict[str, Counter[str]] = {}
    for trial, opened in routed:
        confusion.setdefault(trial.label, Counter())["+".join(opened) or NO_FAMILY] += 1
    return replace(
        _rates(routed),
        by_family=_breakdown(routed, lambda trial: trial.label),
        by_typo=_breakdown(routed, lambda trial: trial.kind),
        confusion={label: dict(counts) for label, counts in confusion.items()},
    )


def measure(
    given: Prompts, families: Catalog, splits: Sequence[str] = SPLITS, failures_of: Sequence[str] = ()
) -> Measurements:
    routers = {kind: Router(families, kind) for kind in KINDS}
    results: dict[str, dict[str, dict[str, Rates]]] = {kind: {name: {} for name in PROTOCOLS} for kind in KINDS}
    coverage, failures = {}, []
    for split in splits:
        labelled = {prompt: label for prompt, label in given.labelled.items() if split_of(prompt) == split}
        for name in PROTOCOLS:
            trials = list(_trials(name, labelled, routers["exact"]))
            if name == "trigger":
                needing = sum(label != NO_FAMILY for label in labelled.values())
                coverage[split] = rounded(len({trial.prompt for trial in trials}) / needing) if needing else None
            for kind, router in routers.items():
                routed = [(trial, router.route(trial.text).families) for trial in trials]
                results[kind][name][split] = _summary(routed)
                if kind == "final" and split in failures_of:
                    missed = ((trial, opened) for trial, opened in routed if (opened or (NO_FAMILY,)) != (trial.label,))
                    failures += [Failure(name, split, trial.text, trial.label, opened) for trial, opened in missed]
    source = AuditInput(given.are_built_in, len(given.labelled), given.left_out)
    return Measurements(source, coverage, results, tuple(failures))
