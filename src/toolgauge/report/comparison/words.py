"""The sentences of a comparison."""

from collections.abc import Iterator
from typing import NamedTuple

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.records import ALL_TASKS, Fact, Part
from toolgauge.comparison.whole import Comparison
from toolgauge.core.metric import amount, counted, percent
from toolgauge.io.console import listed

NOW = {None: "worse", BROKEN_CALLS: "call broke", UNASKED_WRITES: "tried to write"}  # what a page calls such turns
_NOW_OF_A_COUNT = {"must_pass": "must pass", "must_pass_as_before": "must pass", "new_writes": NOW[UNASKED_WRITES]}
_NAMED = 3
_STALE = "{run} is stale: "
_REPRO = " Run `dvc repro` until it succeeds."
_SENTENCES = {
    "must_pass": "worse on {part}: {turns} that must pass failed, such as example {0} at the {1} step.",
    "must_pass_as_before": "worse by rule: {turns} that must pass failed, as in {other}, such as example {0}. "
    "That is no change, but it fails the gate until it is mended.",
    "max_broken": "worse on {part}: {turns} in all went from right to wrong, and --max-broken allows {total}. "
    "They fail most at the {0} step.",
    "new_writes": "worse on {part}: {turns} in all broke, and --max-broken allows {total}. In {0} of them, it now "
    "tries to write unasked.",
    "min_success": "worse: success is {share} over all turns of {run}, and --min-success asks for {floor}.",
    "min_success_out_of_reach": "worse: the success of {run} can reach at most {share}, "
    "and --min-success asks for {floor}.",
    "invalid_params": _STALE + "its params.yaml is missing or not valid, so it is not what was run." + _REPRO,
    "other_params": _STALE + "its params.yaml has {0}={1}, and it was run with {2}." + _REPRO,
    "unfinished_stage": _STALE + "its last `dvc repro` did not finish the {0} stage." + _REPRO,
    "no_fingerprints": _STALE + "its data/fingerprints/ is missing, as after a failed `dvc repro`. "
    "Run that until it succeeds, and commit the folder with reports/.",
    "no_record": _STALE + "its reports/run.json is missing or from another run, as after a failure. Run it again.",
    "other_file": _STALE + "{0} has changed since its reports were made, or is missing. Run it again, with "
    "`dvc repro` in a project, and commit that file with them.",
    "stopped_early": "{run} stopped early, after {count} of {total} turns, and a pass needs two whole runs. "
    "Finish it with `toolgauge run`.",
    "errors": "{count} of the {total} turns of {run} errored. Fix the cause, and run it again.",
    "unverified_replies": "{run} kept {count} replies from an earlier attempt, and the endpoint may have had other "
    "weights then. Run it again, or name the weights in model.revision.",
    "same_model_served": "{run} asks for {0}, but its server lists only {1}, which answered {other} too. Serve the "
    "candidate. If the weights did change under that name, say so in model.revision.",
    "part_not_compared": "{run} has little or nothing to pair with {names} of {other}. Run the same on both.",
    "turns_not_compared": "{turns} may have broken unseen, as only one of {run} and {other} has a score there. "
    "Run the same examples on both, and fix any errors.",
    "must_pass_not_compared": "{turns} that must pass in {other} went unchecked: one side has no score there, or "
    "{run} fails and no longer marks them. Run the same examples on both, and fix any errors.",
    "must_pass_errored": "{turns} that must pass errored in {run}. Fix the cause, and run it again.",
    "nothing_to_lose": "{run} succeeds on only {count} of {total} turns, which is too few to show a loss. "
    "Use more examples, or ones that it can solve.",
    "within_margin": "there is a loss, but no clear change beyond the margin. A margin never makes a pass.",
    "scripted": "{run} is the {0}.",
    "some_errors": "{turns} of {run} errored. They are left out, which may bias the rest.",
    "after_5xx": "{count} replies of {run} came only after a 5xx error, and may be second chances.",
    "truncated": "{turns} of {run} ran out of tokens or context.",
    "same_revision": "{count} replies of {run} came from the journal, under the same model.revision as {other}. "
    "If the server has changed, give it a new one.",
    "unpaired": "The examples or tool modes differ: {count} turns are only in {run}, and are left out.",
    "shots": "{run} had {count} worked examples before each question (shots), and {other} had {total}. "
    "That alone can change the scores. To compare two models, run both with the same shots.",
    "prompts": "The prompts differ on {count} paired examples.",
    "scorer": "The scorer versions of {0} differ, so a change may be the scorer's and not the model's.",
    "never_succeeds": "{run} passes no compared turn of {0}, so only broken calls can show harm there.",
    "more_tokens": "{run} writes {times} times as many tokens for the median turn.",
    "left_as_text": "{count} replies of {run} were whole calls left as text, which may be its parser's fault.",
    "rewrites": "The requests of {run} were rewritten for its server, unlike those of {other}: {names}.",
    "other_parts": "The model of {run} never gets {names}, and that of {other} does.",
    "other_template": "The two servers turn the same conversation into different prompts. Check the chat templates.",
    "slower": "{run} takes {times} times as long for the median turn.",
}


class Ground(NamedTuple):
    """A sentence that gives the result, with where a page finds the turns behind it."""

    text: str
    part: Part = ALL_TASKS
    now: str = ""


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")


def sentence(fact: Fact, other: str = "") -> str:
    """`other` is the name of the run that the fact is not about."""
    numbers = {"count": f"{fact.count:,}", "total": f"{fact.total:,}", "times": f"{fact.count:.1f}"}
    numbers |= {"turns": counted(int(fact.count), "turn"), "share": percent(fact.count), "floor": percent(fact.total)}
    names = {"run": fact.run, "other": other, "part": fact.part, "names": _listed(fact.names)}
    return _SENTENCES[fact.kind].format(*fact.names, **numbers, **names)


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


def _about(change: Change, text: str) -> Ground:
    return Ground(text, change.part, NOW[change.fault])


def _of_worse(result: Comparison) -> Iterator[Ground]:
    """A real change comes before a failure that the baseline has too."""
    counts = {
        fact.kind: Ground(_said(result, fact), fact.part, _NOW_OF_A_COUNT.get(fact.kind, "worse"))
        for fact in result.verdict.failures
    }
    if "must_pass" in counts:
        yield counts.pop("must_pass")
    for change in result.findings if result.verdict.harms else ():
        yield _about(change, f"worse on {change.part.row}: {_movement(result, change)}.")
    yield from (counts[kind] for kind in sorted(counts, key=lambda kind: kind == "must_pass_as_before"))


def _of_undecided(result: Comparison) -> Ground:
    if result.verdict.blockers:
        return Ground(f"undecided: {_said(result, result.verdict.blockers[0])}")
    for change in result.findings:
        seen = f"on {change.part.row}, {_movement(result, change)}"
        return _about(change, f"undecided: {seen}, but {_too_few(change)} to tell.")
    is_flat = all(each.shown() == "no clear change" for each in result.verdict.changes)
    seen = "no clear change" if is_flat else "no harm is shown"
    return Ground(f"undecided: {seen}, but {_too_few(result.overall)} to rule out a loss of {_tolerance(result)}.")


def _of_pass(result: Comparison) -> Ground:
    overall, most = result.overall, result.rule.max_broken
    counts = f"{counted(result.flips[0], 'turn')} went from right to wrong, and {most} may."
    if result.is_better:
        gain = f"pass: better, as {overall.metric.name} went {_from_a_to_b(overall)}, which is more than chance."
        return Ground(gain if most is None else f"{gain} {counts}")
    if most is not None:
        return Ground(f"pass: {counts}")
    small = "there is a small loss, but " if overall.shown() == "worse" else ""
    ruled_out = f"a loss of {_tolerance(result)} in {overall.metric.name} is ruled out"
    return Ground(f"pass: {small}{ruled_out}, and no part looks collapsed.")


def cause(result: Comparison) -> Ground:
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
        expected = ("stopped_early", result.b.name)  # which is why it stopped
        return [*further, *(_said(result, fact) for fact in blockers if (fact.kind, fact.run) != expected)]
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
        lines[-1] += f" B is better on {_listed(better)}."
    elif result.edits and overall.loss < 0 and overall.shown(rule.margin) != "better":
        lines[-1] += " A gain of this size could be chance."
    elif 0 < overall.turns_worse <= 2 * overall.turns_better and not any(each.shown() == "worse" for each in changes):
        lines[-1] += " Flips in both directions are usual, even for one model on two servers."
    if parts := tuple(dict.fromkeys(each.part for each in result.edits)):
        lines.append(f"B changes {_listed(parts)}.")
    if rule.margin:
        unit = overall.metric.unit
        size = f"{100 * rule.margin:g} points" if unit == "share" else f"{rule.margin:g} {unit}"
        lines.append(f"Only a change beyond the margin of {size} counts as worse or better.")
    return lines


def warnings(result: Comparison) -> list[str]:
    stopped = [fact for fact in result.verdict.blockers if fact.kind == "stopped_early"]
    lines = [f"{fact.run} stopped early, after {fact.count:,} of {fact.total:,} turns." for fact in stopped]
    return [*lines, *(_said(result, fact) for fact in result.caveats)]
