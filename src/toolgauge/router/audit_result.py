"""The result of the router's audit. `toolgauge audit --json` prints it with these keys."""

from msgspec import Struct


class PartRates(Struct, frozen=True, omit_defaults=True):
    """The main rates for one family, or for one kind of typo."""

    n: int
    exact: float | None = None
    wrong_family: float | None = None
    false_authorization: float | None = None


class Rates(Struct, frozen=True, kw_only=True):
    """One router's shares, on one protocol and split. A share with no prompt to measure it on is None."""

    n: int
    n_tool_free: int
    supplied: float | None
    exact: float | None
    extra_family: float | None
    wrong_family: float | None
    abstained: float | None
    false_authorization: float | None
    intervals: dict[str, tuple[float, float]]
    by_family: dict[str, PartRates] = {}
    by_typo: dict[str, PartRates] = {}
    confusion: dict[str, dict[str, int]] = {}  # by label, and then by what was opened


class Acceptance(Struct, frozen=True):
    """The rates that the final router must reach, and where they are measured."""

    protocol: str
    split: str
    min_exact: float
    max_wrong_family: float


class AuditInput(Struct, frozen=True):
    """Where the prompts came from, how many there are, and how many were left out for each reason."""

    model_written: bool
    prompts: int
    left_out: dict[str, int]


class Misroute(Struct, frozen=True):
    """A prompt for which the router opened something other than its `family`."""

    protocol: str
    split: str
    prompt: str
    family: str
    opened: tuple[str, ...]


class Measurements(Struct, frozen=True):
    """All that depends only on the catalog, the prompts and the code."""

    input: AuditInput
    trigger_coverage: dict[str, float | None]  # by split
    routers: dict[str, dict[str, dict[str, Rates]]]  # by router, protocol and split
    failures: tuple[Misroute, ...]


class AuditResult(Measurements, frozen=True):
    """The measurements, with whether they meet the acceptance rule."""

    accepted: bool
    acceptance: Acceptance


def judge(measured: Measurements, rule: Acceptance) -> AuditResult:
    """Apply the acceptance rule to the measurements."""
    rates = measured.routers["final"][rule.protocol][rule.split]
    accepted = rates.exact is not None and rates.exact >= rule.min_exact
    accepted = accepted and (rates.wrong_family or 0) < rule.max_wrong_family
    return AuditResult(measured.input, measured.trigger_coverage, measured.routers, measured.failures, accepted, rule)
