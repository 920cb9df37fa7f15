"""The sentences of a comparison."""

from collections.abc import Iterator
from typing import NamedTuple

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.facts import Fact, Failure, MustPassFailed, ShareFact, TooManyBroken
from toolgauge.comparison.records import ALL_TASKS, Part
from toolgauge.comparison.result import Comparison
from toolgauge.core.metric import amount, counted
from toolgauge.io.console import listed
from toolgauge.report.comparison.facts import first_few, sentence

NOW = {None: "worse", BROKEN_CALLS: "call broke", UNASKED_WRITES: "tried to write"}  # what a page calls such turns


class Headline(NamedTuple):
    """A sentence that gives the result, with where a page finds the turns behind it."""

    text: str
    part: Part = ALL_TASKS
    now: str = ""


def _said(result: Comparison, fact: Fact) -> str:
    return sentence(fact, result.b.name if fact.run == result.a.name else result.a.name)


def _from_a_to_b(change: Change) -> str:
    return f"from {amount(change.a, change.metric.unit)} to {amount(change.b, change.metric.unit)}"


def _movement(result: Comparison, change: Change) -> str:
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


def _tolerance(result: Comparison) -> str:
    return f"{100 * result.rule.tolerance:.3g}{' points' if result.overall.metric.unit == 'share' else '%'}"


def _about(change: Change, text: str) -> Headline:
    return Headline(text, change.part, NOW[change.fault])


def _of_failure(result: Comparison, failure: Failure) -> Headline:
    text = _said(result, failure)
    match failure:
        case MustPassFailed():
            return Headline(text, failure.part, "must pass")
        case TooManyBroken():
            return Headline(text, failure.part, NOW[UNASKED_WRITES] if failure.new_writes else "worse")
    return Headline(text, ALL_TASKS, "worse")


def _of_worse(result: Comparison) -> Iterator[Headline]:
    """Each ground for the result. A real change comes before a failure that the baseline has too."""
    must_pass = [failure for failure in result.verdict.failures if isinstance(failure, MustPassFailed)]
    others = [failure for failure in result.verdict.failures if not isinstance(failure, MustPassFailed)]
    yield from (_of_failure(result, failure) for failure in must_pass if not failure.failed_before)
    if result.verdict.harms:
        for change in result.findings:
            yield _about(change, f"worse on {change.part.row}: {_movement(result, change)}.")
    yield from (_of_failure(result, failure) for failure in others)
    yield from (_of_failure(result, failure) for failure in must_pass if failure.failed_before)


def _early_stops(result: Comparison) -> list[ShareFact]:
    shares = (fact for fact in result.verdict.blockers if isinstance(fact, ShareFact))
    return [fact for fact in shares if fact.kind == "stopped_early"]


def _of_undecided(result: Comparison) -> Headline:
    if result.verdict.blockers:
        return Headline(f"undecided: {_said(result, result.verdict.blockers[0])}")
    for change in result.findings:
        seen = f"on {change.part.row}, {_movement(result, change)}"
        return _about(change, f"undecided: {seen}, but {_too_few(change)} to tell.")
    is_flat = all(each.shown() == "no clear change" for each in result.verdict.changes)
    seen = "no clear change" if is_flat else "no harm is shown"
    return Headline(f"undecided: {seen}, but {_too_few(result.overall)} to rule out a loss of {_tolerance(result)}.")


def _of_pass(result: Comparison) -> Headline:
    overall, most = result.overall, result.rule.max_broken
    counts = f"{counted(result.flips[0], 'turn')} went from right to wrong, and {most} may."
    if result.is_better:
        gain = f"pass: better, as {overall.metric.name} went {_from_a_to_b(overall)}, which is more than chance."
        return Headline(gain if most is None else f"{gain} {counts}")
    if most is not None:
        return Headline(f"pass: {counts}")
    small = "there is a small loss, but " if overall.shown() == "worse" else ""
    ruled_out = f"a loss of {_tolerance(result)} in {overall.metric.name} is ruled out"
    return Headline(f"pass: {small}{ruled_out}, and no part looks collapsed.")


def cause(result: Comparison) -> Headline:
    if result.gate == "worse":
        return next(_of_worse(result))
    return _of_pass(result) if result.gate == "pass" else _of_undecided(result)


def _advice(result: Comparison) -> Iterator[str]:
    advice, broke = result.advice, result.flips[0]
    if advice.is_small_suite:
        yield (
            "If these cases are your whole test suite, count in place of statistics: --max-broken 0 passes "
            f"when no turn goes from right to wrong, and here {broke:,} did."
        )
    more, outcome = advice.more_examples, f"worse on {advice.worse_on}" if advice.worse_on else "a pass"
    first = f"About {counted(more, 'more example')} like these would settle it as {outcome}." if more else ""
    passing = advice.passing_tolerance
    # Only a very wide tolerance passes a collapse, and nobody should copy that unwarned.
    collapsed = listed(list(dict.fromkeys(str(each.part.row) for each in result.verdict.collapsed)))
    price = collapsed and f", which accepts what looks like a collapse on {collapsed}"
    second = f"It would pass with --tolerance {passing:g}{price}." if passing else "No tolerance would let it pass."
    yield f"{first or 'Add examples.'} {second}"


def reasons(result: Comparison) -> list[str]:
    """Whatever else would have given the same result, or would settle it."""
    blockers = result.verdict.blockers
    if result.gate == "worse":
        further = [f"It is also {ground.text}" for ground in _of_worse(result)][1:]
        # That the candidate stopped early goes without saying, since this result is what stopped it.
        expected = [fact for fact in _early_stops(result) if fact.run == result.b.name]
        return [*further, *(_said(result, fact) for fact in blockers if fact not in expected)]
    if blockers:
        return [_said(result, fact) for fact in blockers[1:]]
    if result.gate == "undecided":
        return list(_advice(result))
    lost = [each for each in result.verdict.changes if each.shown() == "worse" and result.rule.max_broken is not None]
    return [f"--max-broken does not count this loss: on {each.part}, {_movement(result, each)}." for each in lost[:1]]


def _flips(result: Comparison) -> str:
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


def summary(result: Comparison) -> list[str]:
    overall, rule, changes = result.overall, result.rule, result.verdict.changes
    asked = " that it was asked, which are not a fair sample" if result.b.stopped_early else ""
    lines = [
        f"From A = {result.a.name} to B = {result.b.name}{', which stopped early' * bool(asked)}, "
        f"{overall.metric.name} went {_from_a_to_b(overall)} on the {counted(int(overall.moves.pairs), 'paired turn')}"
        f"{asked}. {_flips(result)}"
    ]
    if better := tuple(str(each.part) for each in result.tasks if each.shown(rule.margin) == "better"):
        lines[-1] += f" B is better on {first_few(better)}."
    elif result.edits and overall.loss < 0 and overall.shown(rule.margin) != "better":
        lines[-1] += " A gain of this size could be chance."
    elif 0 < overall.turns_worse <= 2 * overall.turns_better and not any(each.shown() == "worse" for each in changes):
        lines[-1] += " Flips in both directions are usual, even for one model on two servers."
    if parts := tuple(dict.fromkeys(each.part for each in result.edits)):
        lines.append(f"B changes {first_few(parts)}.")
    if rule.margin:
        unit = overall.metric.unit
        size = f"{100 * rule.margin:g} points" if unit == "share" else f"{rule.margin:g} {unit}"
        lines.append(f"Only a change beyond the margin of {size} counts as worse or better.")
    return lines


def warnings(result: Comparison) -> list[str]:
    stopped = _early_stops(result)
    lines = [f"{fact.run} stopped early, after {fact.count:,} of {fact.total:,} turns." for fact in stopped]
    return [*lines, *(_said(result, fact) for fact in result.caveats)]
