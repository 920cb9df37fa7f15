"""The gate: `worse`, `pass` or `undecided`, and why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from toolgauge.core.amounts import counted, percent
from toolgauge.core.records import FAILURE_STEPS
from toolgauge.errors import InputError
from toolgauge.metrics.changes import POOLED, Place
from toolgauge.metrics.comparison import Finding, Result
from toolgauge.metrics.findings import commonest_step, finding_of, findings_of, in_words, mean_at
from toolgauge.metrics.harm import Test, run_tests
from toolgauge.metrics.pairs import Pairs
from toolgauge.metrics.safety import Safety, measure_safety
from toolgauge.stats.paired import ALPHA

DEFAULT_TOLERANCE = 0.03
EXIT_CODES: dict[Result, int] = {"pass": 0, "worse": 1, "undecided": 4}
_MOST_ERRORS = 0.02
_FEWEST_SUCCESSES = 10
_NAMED = 3


@dataclass(frozen=True)
class Rule:
    tolerance: float = DEFAULT_TOLERANCE
    margin: float = 0.0
    max_broken: int | None = None
    min_success: float | None = None

    def __post_init__(self) -> None:
        if not 0 < self.tolerance < 1:
            raise InputError("--tolerance is a share above 0 and below 1: write 0.03 for three points.")
        if self.min_success is not None and not 0 <= self.min_success <= 1:
            raise InputError("--min-success is a share from 0 to 1: write 0.9 for 90%.")
        if self.max_broken is not None and self.max_broken < 0:
            raise InputError("--max-broken is a number of turns, zero or more.")


@dataclass(frozen=True)
class Decision:
    result: Result
    cause: str  # a sentence that starts with the result
    tests: list[Test]
    reasons: tuple[str, ...] = ()  # any further sentences
    findings: tuple[Finding, ...] = ()
    small_families: tuple[Place, ...] = ()
    more_examples: int | None = None
    passing_tolerance: float | None = None


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")


def _success_range(pairs: Pairs) -> tuple[float, float]:
    """The candidate's success, if all that it has not been asked were to fail, and were to succeed."""
    success, left = pairs.b.turns["success"].dropna(), pairs.b.turns_left
    return success.sum() / max(len(success) + left, 1), (success.sum() + left) / max(len(success) + left, 1)


def _broken_limits(pairs: Pairs, rule: Rule) -> Iterator[str]:
    """The rules that need no statistics."""
    turns = pairs.b.turns
    if len(failed := turns[turns["must_pass"] & (turns["success"] < 1)]):
        first = failed.iloc[0]
        step = max(FAILURE_STEPS, key=lambda name: float(first[name]))
        yield (
            f"worse on {first['task']}/{first['tool_mode']}: {counted(len(failed), 'turn')} that must pass failed, "
            f"such as example {first['example_id']} at the {step} step."
        )
    if rule.max_broken is not None and (broke := pairs.flips[0]) > rule.max_broken:
        lost = pairs.column("success_a") > pairs.column("success_b")
        row = max(pairs.layout.rows, key=lambda place: int(lost[pairs.layout.positions(place)].sum()))
        yield (
            f"worse on {row}: {counted(broke, 'turn')} in all went from right to wrong, and --max-broken allows "
            f"{rule.max_broken}. They fail most at the {commonest_step(pairs, row)} step."
        )
    if rule.min_success is not None and (highest := _success_range(pairs)[1]) < rule.min_success - 1e-9:
        reach = "can reach at most" if pairs.b.stopped_early else "is"
        yield (
            f"worse: success {reach} {percent(highest)} over all turns of {pairs.b.name}, "
            f"and --min-success asks for {percent(rule.min_success)}."
        )


def _has_enough_to_lose(pairs: Pairs, rule: Rule) -> bool:
    if rule.max_broken is not None:
        return bool((pairs.shared["success_a"] > 0.5).any())
    before, metric = pairs.column("value_a"), pairs.metric()
    if metric.lower_is_better or metric.unit != "share":
        return True
    mean = mean_at(pairs, before, POOLED)
    # A small run that mostly succeeds is short of examples, which the statistics say better.
    return bool(mean > rule.tolerance and (before.sum() >= _FEWEST_SUCCESSES or mean >= 0.5))


def _hidden_by_changed_examples(pairs: Pairs, rule: Rule) -> Iterator[str]:
    """An example that was edited or dropped has no pair, so its failure is not a flip."""
    a, b, again = pairs.a, pairs.b, "Run the baseline on the new examples."
    if (dropped := int(a.turns["must_pass"].sum() - b.turns["must_pass"].sum())) > 0:
        yield f"{b.name} lacks {counted(dropped, 'turn')} that must pass in {a.name}. {again}"
    (old, old_right), (new, new_right) = (
        (side.turns["success"].count() - paired.count(), side.turns["success"].sum() - paired.sum())
        for side, paired in ((a, pairs.shared["success_a"]), (b, pairs.shared["success_b"]))
    )
    if replaced := min(old, new):
        before, after = old_right / old, new_right / new
        allowed = rule.tolerance * (len(pairs.shared) + replaced)
        if rule.max_broken is not None:
            allowed = rule.max_broken - pairs.flips[0]
        if (before - after) * replaced > max(allowed, 0) + 1e-9:
            yield (
                f"success is {percent(after)} on the {counted(new, 'turn')} that only {b.name} has, and was "
                f"{percent(before)} on the {old:,} that only {a.name} has. {again}"
            )
    if rule.max_broken is not None and not b.stopped_early and old - new > len(a.turns) / 2:
        yield f"{b.name} has only {len(b.turns):,} turns, and {a.name} has {len(a.turns):,}. Run the same on both."


def _obstacles(pairs: Pairs, rule: Rule) -> Iterator[str]:
    """What rules out a pass, whatever the statistics say."""
    a, b = pairs.a, pairs.b
    for side in (a, b):
        if side.stale:
            yield f"{side.name} is stale: {side.stale}. Run `dvc repro` until it succeeds."
    for side in (a, b):
        if side.errors > _MOST_ERRORS * side.size:
            yield f"{side.errors:,} of the {side.size:,} turns of {side.name} errored. Fix the cause, and run it again."
    rows, wanted = pairs.layout.rows, pairs.baseline_layout
    lacking = [row for row in wanted.rows if row not in rows]
    lacking += [place for place in wanted.families if place.row in rows and place not in pairs.layout.families]
    if lacking:
        yield f"{b.name} has nothing to pair with {_listed(list(map(str, lacking)))} of {a.name}. Run the same on both."
    yield from _hidden_by_changed_examples(pairs, rule)
    if unscored := int((b.turns["must_pass"] & b.turns["success"].isna()).sum()):
        yield f"{counted(unscored, 'turn')} that must pass errored in {b.name}. Fix the cause, and run it again."
    if not _has_enough_to_lose(pairs, rule):
        yield (
            f"{a.name} succeeds on only {pairs.shared['success_a'].sum():,.0f} of {len(pairs.shared):,} turns, "
            "which is too few to show a loss. Use more examples, or ones that it can solve."
        )
    floor_is_open = rule.min_success is not None and _success_range(pairs)[0] < rule.min_success - 1e-9
    if b.stopped_early and (floor_is_open or rule.max_broken is not None):
        yield f"{b.name} stopped early, and --max-broken and --min-success need the rest of it. Run it whole."


def _tolerance_scale(pairs: Pairs) -> float:
    """For tokens or seconds, the tolerance is a share of the baseline's mean."""
    if pairs.metric().unit == "share":
        return 1.0
    return max(mean_at(pairs, pairs.column("value_a"), POOLED) / pairs.scale, 1e-9)


def _size_of(pairs: Pairs, tolerance: float) -> str:
    return f"{100 * tolerance:.3g}{' points' if pairs.metric().unit == 'share' else '%'}"


def _open_question(pairs: Pairs, rule: Rule, tests: list[Test], safety: Safety) -> str:
    tolerance = rule.tolerance * _tolerance_scale(pairs)
    doubtful = safety.in_doubt(tolerance)
    if seen := [
        test for test in tests if not test.of_calls and test.place in safety.seen_drops and test.place in doubtful
    ]:
        worst = finding_of(pairs, min(seen, key=lambda test: (test.z, not test.place.family)))
        where = Place(worst.task, worst.tool_mode)
        return f"on {where}, {in_words(pairs, worst)}, but {counted(worst.clusters, 'cluster')} cannot prove it."
    seen_so = "no clear change" if all(test.corrected >= ALPHA for test in tests) else "no harm is shown"
    if safety.rules_out(tolerance):
        return f"{seen_so}, but a collapse of {_listed(list(map(str, doubtful)))} is not ruled out."
    clusters = counted(pairs.layout.count_clusters(POOLED), "cluster")
    return f"{seen_so}, but {clusters} cannot rule out a loss of {_size_of(pairs, rule.tolerance)}."


def _nearest_result(tests: list[Test], safety: Safety, tolerance: float) -> tuple[float, str]:
    """The result that more examples like these would reach first, and how many times as many it takes."""
    results = [(safety.growth_to_hold(tolerance), "a pass")]
    results += [(test.growth_to_show_harm, f"worse on {test.place}") for test in tests]
    return min(results, key=lambda result: result[0])


def _undecided(pairs: Pairs, rule: Rule, tests: list[Test], safety: Safety) -> Decision:
    scale = _tolerance_scale(pairs)
    growth, result = _nearest_result(tests, safety, rule.tolerance * scale)
    more = None
    if math.isfinite(growth):
        needed = (max(growth, 1.1) - 1) * pairs.turns["example_id"].nunique()
        step = 10 ** max(len(str(math.ceil(needed))) - 2, 0)  # two digits are all that the estimate is good for
        more = math.ceil(needed / step) * step
    lowest = safety.lowest_tolerance()
    passing = None if lowest is None else math.ceil(1000 * lowest / scale - 1e-6) / 1000
    if passing is not None and (passing >= 1 or not _has_enough_to_lose(pairs, replace(rule, tolerance=passing))):
        passing = None
    advice = [
        f"About {counted(more, 'more example')} like these would settle it as {result}." if more else "Add examples.",
        f"It would pass with --tolerance {passing:g}." if passing else "No tolerance would let it pass.",
    ]
    cause = f"undecided: {_open_question(pairs, rule, tests, safety)}"
    return Decision("undecided", cause, tests, (" ".join(advice),), (), safety.small, more, passing)


def decide(pairs: Pairs, rule: Rule, *, advise: bool = True) -> Decision:
    """`advise` works out what would settle an undecided result, which a run in progress has no use for."""
    early, margin = pairs.b.stopped_early, rule.margin / pairs.scale
    changes = pairs.changes, pairs.of_calls.changes if pairs.of_calls else None
    tests = run_tests(*changes, margin, early=early)
    findings = findings_of(pairs, [test for test in tests if test.shows_harm]) if rule.max_broken is None else []
    harms = [f"worse on {Place(each.task, each.tool_mode)}: {in_words(pairs, each)}." for each in findings]
    obstacles = list(_obstacles(pairs, rule))
    if causes := [*_broken_limits(pairs, rule), *harms]:
        further = [f"It is also {cause}" for cause in causes[1:]]
        return Decision("worse", causes[0], tests, (*further, *obstacles), tuple(findings))
    if margin and rule.max_broken is None and any(t.shows_harm for t in run_tests(*changes, 0, early=early)):
        obstacles.append("there is a loss, but no clear change beyond the margin. A margin never makes a pass.")
    if obstacles:
        return Decision("undecided", f"undecided: {obstacles[0]}", tests, tuple(obstacles[1:]))
    if rule.max_broken is not None:
        broke = counted(pairs.flips[0], "turn")
        return Decision("pass", f"pass: {broke} went from right to wrong, and {rule.max_broken} may.", tests)

    safety = measure_safety(pairs.changes, pairs.baseline_layout if early else pairs.layout)
    if not safety.holds(rule.tolerance * _tolerance_scale(pairs)):
        return _undecided(pairs, rule, tests, safety) if advise else Decision("undecided", "undecided.", tests)
    size = _size_of(pairs, rule.tolerance)
    cause = f"pass: a loss of {size} in {pairs.metric_name} is ruled out, and no family has collapsed."
    return Decision("pass", cause, tests, small_families=safety.small)
