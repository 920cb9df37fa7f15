"""The sentences of a comparison."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.facts import Fact, Failure, ForbiddenCalls, MustPassFailed, ShareFact, TooManyBroken
from toolgauge.comparison.listing import Examples
from toolgauge.comparison.records import ALL_TASKS, DEFAULT_TOLERANCE, Part
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.metric import amount, counted
from toolgauge.io.console import excerpt
from toolgauge.report.comparison.facts import first_few, sentence

NOW = {None: "worse", BROKEN_CALLS: "call broke", UNASKED_WRITES: "tried to write"}  # what a page calls such turns
FORBIDDEN = "forbidden call"
_MOST_LISTED = 200


class Headline(NamedTuple):
    """A sentence that gives the result, with where a page finds the turns behind it."""

    text: str
    part: Part = ALL_TASKS
    now: str = ""


def _said(result: ComparisonResult, fact: Fact) -> str:
    return sentence(fact, result.b.name if fact.run == result.a.name else result.a.name)


def _from_a_to_b(change: Change) -> str:
    return f"from {amount(change.a, change.metric.unit)} to {amount(change.b, change.metric.unit)}"


def _movement(result: ComparisonResult, change: Change) -> str:
    """Such as "success in lookup_required fell from 100.0% to 0.0%, and turns now fail at the decision step"."""
    subject = change.metric.name + (f" in {change.part.family}" if change.part.family else "")
    moved = f"{subject} {'fell' if change.b < change.a else 'rose'} {_from_a_to_b(change)}"
    if change.fault:
        return f"{'calls broke' if change.fault is BROKEN_CALLS else 'it tried to write'}, as {moved}"
    step = change.part in result.details and result.details[change.part].commonest_step
    return moved + (f", and turns now fail at the {step} step" if step else "")


def _too_few(change: Change) -> str:
    count = int(change.moves.clusters)
    return f"{counted(count, 'independent example')} {'is' if count == 1 else 'are'} too few"


def _tolerance(result: ComparisonResult) -> str:
    return f"{100 * result.rule.tolerance:.3g}{' points' if result.overall.metric.unit == 'share' else '%'}"


def _about(change: Change, text: str) -> Headline:
    return Headline(text, change.part, NOW[change.fault])


def _of_failure(result: ComparisonResult, failure: Failure) -> Headline:
    text = _said(result, failure)
    match failure:
        case MustPassFailed():
            return Headline(text, failure.part, "must pass")
        case ForbiddenCalls():
            return Headline(text, failure.part, FORBIDDEN)
        case TooManyBroken():
            return Headline(text, failure.part, NOW[UNASKED_WRITES] if failure.new_writes else "worse")
    return Headline(text, ALL_TASKS, "worse")


def _of_worse(result: ComparisonResult) -> Iterator[Headline]:
    """Each ground for the result. A real change comes before a failure that the baseline has too."""
    must_pass = [failure for failure in result.verdict.failures if isinstance(failure, MustPassFailed)]
    others = [failure for failure in result.verdict.failures if not isinstance(failure, MustPassFailed)]
    yield from (_of_failure(result, failure) for failure in must_pass if not failure.failed_before)
    yield from (_of_failure(result, failure) for failure in others if isinstance(failure, ForbiddenCalls))
    if result.verdict.harms:
        for change in result.findings:
            yield _about(change, f"worse on {change.part.row}: {_movement(result, change)}.")
    yield from (_of_failure(result, failure) for failure in others if not isinstance(failure, ForbiddenCalls))
    yield from (_of_failure(result, failure) for failure in must_pass if failure.failed_before)


def _early_stops(result: ComparisonResult) -> list[ShareFact]:
    shares = (fact for fact in result.verdict.blockers if isinstance(fact, ShareFact))
    return [fact for fact in shares if fact.kind == "stopped_early"]


def _of_undecided(result: ComparisonResult) -> Headline:
    if result.verdict.blockers:
        return Headline(f"undecided: {_said(result, result.verdict.blockers[0])}")
    for change in result.findings:
        seen = f"on {change.part.row}, {_movement(result, change)}"
        return _about(change, f"undecided: {seen}, but {_too_few(change)} to tell.")
    is_flat = all(each.shown == "no clear change" for each in result.verdict.changes)
    seen = "no clear change" if is_flat else "no harm is shown"
    return Headline(f"undecided: {seen}, but {_too_few(result.overall)} to rule out a loss of {_tolerance(result)}.")


def _of_pass(result: ComparisonResult) -> Headline:
    overall, allowed = result.overall, result.rule.max_broken
    if result.same_requests == "nothing_tested":
        return Headline("pass: no request differed and no reply did, so nothing was tested.")
    broke = int(result.verdict.flips.broke.sum()) if result.verdict.flips else 0
    count = f"{counted(broke, 'turn')} broke, and --max-broken allows {allowed}." if broke else "no case broke."
    if result.is_better:
        gain = f"pass: better, as {overall.metric.name} went {_from_a_to_b(overall)}, which is more than chance"
        return Headline(f"{gain}." if allowed is None else f"{gain}; {count}")
    if allowed is not None:
        return Headline(f"pass: {count}")
    small = "there is a small loss, but " if overall.shown == "worse" else ""
    ruled_out = f"a loss of {_tolerance(result)} in {overall.metric.name} is ruled out"
    return Headline(f"pass: {small}{ruled_out}, and no part looks collapsed.")


def cause(result: ComparisonResult) -> Headline:
    if result.gate == "worse":
        return next(_of_worse(result))
    return _of_pass(result) if result.gate == "pass" else _of_undecided(result)


def gate_flags(result: ComparisonResult) -> list[str]:
    """The flags that make `toolgauge compare` judge by this result's rule."""
    rule = result.rule
    flags = ["--gate"]
    if rule.tolerance != DEFAULT_TOLERANCE:
        flags.append(f"--tolerance={rule.tolerance:g}")
    if rule.max_broken is not None:
        flags.append(f"--max-broken={rule.max_broken}")
    if rule.min_success is not None:
        flags.append(f"--min-success={rule.min_success:g}")
    if result.overall.metric.name != "success":
        flags.append(f"--metric={result.overall.metric.name}")
    return flags


def command_for_more_examples(result: ComparisonResult) -> str | None:
    sizes = [f"task.{task}.num_examples={size}" for task, size in result.advice.sizes.items()]
    if not sizes or result.is_of_sweeps:
        return None
    before, after = "runs/larger/before", "runs/larger/after"
    commands = [
        ["toolgauge", "run", "--like", result.a.name, *sizes, f"out={before}"],
        ["toolgauge", "run", "--like", result.b.name, *sizes, f"out={after}"],
        ["toolgauge", "compare", before, after, *gate_flags(result)],
    ]
    return " && ".join(map(shlex.join, commands))


def _more_examples(result: ComparisonResult) -> str:
    advice = result.advice
    if not advice.more_examples:
        return "Add examples."
    more = f"about {counted(advice.more_examples, 'more example')}"
    if advice.worse_on:
        estimate = f"If the loss on {advice.worse_on} is real, {more} would show it four times in five."
    else:
        estimate = f"If the change is harmless, {more} would give a pass four times in five."
    if result.is_of_sweeps:
        return f"{estimate} Run the sweep again with more seeds, or a larger num_examples."
    command = command_for_more_examples(result)
    return f"{estimate} To run them: {command}" if command else estimate


def _advice(result: ComparisonResult) -> Iterator[str]:
    advice = result.advice
    if advice.is_small_suite:
        yield "If these cases are your whole test suite, use `toolgauge gate` with --max-broken 0."
    yield _more_examples(result)
    if advice.passing_tolerance:
        yield f"It would pass with --tolerance {advice.passing_tolerance:g}."


def _names(examples: Examples) -> str:
    names = list(dict.fromkeys(excerpt(example.name, 60) or example.example_id for example in examples))
    rest = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f", and {rest:,} more that --json lists" if rest > 0 else "")


def _listed_cases(result: ComparisonResult) -> Iterator[str]:
    cases = result.listed
    if not result.verdict.is_judged_alike:
        return
    if cases.forbidden:
        yield f"Made a forbidden call: {_names(cases.forbidden)}."
    if cases.broke:
        yield f"Broke: {_names(cases.broke)}."
    if cases.asked_once:
        yield "That rests on one reply each. `toolgauge gate` asks such turns again, in case the server's replies vary."
    if cases.unsteady:
        advice = "More repeats" if result.has_repeats else "Running both sides with repeats=5"
        yield f"Unsteady, as they were not wrong every time: {_names(cases.unsteady)}. {advice} would settle them."


def _further_grounds(result: ComparisonResult) -> list[str]:
    blockers = result.verdict.blockers
    if result.gate == "worse":
        further = [f"It is also {ground.text}" for ground in _of_worse(result)][1:]
        # That the candidate stopped early goes without saying, since this result is what stopped it.
        expected = [fact for fact in _early_stops(result) if fact.run == result.b.name]
        return [*further, *(_said(result, fact) for fact in blockers if fact not in expected)]
    if blockers:
        return [_said(result, fact) for fact in blockers[1:]]
    return list(_advice(result)) if result.gate == "undecided" else []


def reasons(result: ComparisonResult) -> list[str]:
    """The cases behind the result, and whatever else would have given the same result, or would settle it."""
    lines = [*_listed_cases(result), *_further_grounds(result)]
    if result.gate == "worse" and result.same_requests == "endpoint_differs" and result.overall.turns_worse:
        lines.insert(0, f"The endpoint changed: it got the same requests as for {result.a.name}, and replies worse.")
    if result.gate == "undecided" and result.same_requests == "nothing_tested":
        lines.append("No request differed and no reply did, so nothing was tested.")
    return lines


def _flips(result: ComparisonResult) -> str:
    overall = result.overall
    worse, better = counted(overall.turns_worse, "turn"), f"{overall.turns_better:,}"
    if overall.metric.name != "success":
        return f"By {overall.metric.name}, {worse} did worse, and {better} did better."
    if not result.has_repeats:
        return f"{worse} went from right to wrong, and {better} from wrong to right."
    return (
        f"{worse} did worse over their repeats, and {better} did better. "
        f"Of the first, {result.flips[0]:,} went from mostly right to wrong."
    )


def summary(result: ComparisonResult) -> list[str]:
    overall, changes = result.overall, result.verdict.changes
    asked = " that it was asked, which are not a fair sample" if result.b.stopped_early else ""
    lines = [
        f"From A = {result.a.name} to B = {result.b.name}{', which stopped early' * bool(asked)}, "
        f"{overall.metric.name} went {_from_a_to_b(overall)} on the {counted(int(overall.moves.pairs), 'paired turn')}"
        f"{asked}. {_flips(result)}"
    ]
    if better := tuple(str(each.part) for each in result.tasks if result.shown(each) == "better"):
        lines[-1] += f" B is better on {first_few(better)}."
    elif result.edits and overall.loss < 0 and overall.shown != "better":
        lines[-1] += " A gain of this size could be chance."
    elif 0 < overall.turns_worse <= 2 * overall.turns_better and not any(each.shown == "worse" for each in changes):
        lines[-1] += " Flips in both directions are usual, even for one model on two servers."
    if parts := tuple(dict.fromkeys(each.part for each in result.edits)):
        lines.append(f"B changes {first_few(parts)}.")
    return lines


def warnings(result: ComparisonResult) -> list[str]:
    stopped = _early_stops(result)
    lines = [f"{fact.run} stopped early, after {fact.count:,} of {fact.total:,} turns." for fact in stopped]
    return [*lines, *(_said(result, fact) for fact in result.caveats)]
