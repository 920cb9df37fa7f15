"""The sentences of a comparison: its verdict, the reasons for it, a summary and the warnings."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from toolgauge.comparison.facts import Fact, ShareFact
from toolgauge.comparison.listing import Examples
from toolgauge.comparison.records import ALL_TASKS, Part, worst_of
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.metric import counted
from toolgauge.io.console import excerpt, listed
from toolgauge.report.comparison.advice import advice_sentences, more_examples_sentence
from toolgauge.report.comparison.facts import Statement, first_few, statement
from toolgauge.report.comparison.grounds import FORBIDDEN as FORBIDDEN
from toolgauge.report.comparison.grounds import NOTHING_TESTED, grounds_of_worse, main_ground, movement, place_of
from toolgauge.report.comparison.grounds import NOW as NOW

_MOST_LISTED = 200


class Headline(NamedTuple):
    """The line that gives the verdict, with where a page finds the turns behind it."""

    text: str
    part: Part = ALL_TASKS
    now: str = ""


def cause(result: ComparisonResult) -> Headline:
    """Give the verdict in capitals and its main reason, such as "PASS: no case broke."."""
    ground = main_ground(result)
    return Headline(f"{result.gate.upper()}: {ground.statement.clause}.", ground.part, ground.now)


def named_cause(result: ComparisonResult) -> str:
    """Give the verdict of one candidate among several, such as "PASS (runs/q8): no case broke."."""
    return f"{result.gate.upper()} ({excerpt(result.b.name, 100)}): {main_ground(result).statement.clause}."


def cause_of_several(results: Sequence[ComparisonResult]) -> str:
    """Give the worst verdict of two or more candidates, and count the candidates that have each verdict."""
    counts = Counter(result.gate for result in results)
    verdict = worst_of(counts).upper()
    predicates = {
        "worse": ("is worse", "are worse"),
        "undecided": ("is undecided", "are undecided"),
        "pass": ("passes", "pass"),
    }
    if len(counts) == 1:
        _, plural = predicates[results[0].gate]
        subject = "both" if len(results) == 2 else f"all {len(results):,}"
        return f"{verdict}: {subject} candidates {plural}."
    clauses = []
    for gate, count in counts.most_common():
        singular, plural = predicates[gate]
        clauses.append(f"1 {singular}" if count == 1 else f"{count:,} {plural}")
    return f"{verdict}: of {len(results):,} candidates, {listed(clauses)}."


def run_lines(result: ComparisonResult) -> list[str]:
    """Say which run is the baseline and which the candidate. No other sentence names them."""
    return [f"Baseline:  {result.a.name}", f"Candidate: {result.b.name}"]


def _sentences_of(result: ComparisonResult, facts: Sequence[Fact]) -> list[str]:
    return [statement(fact, result.a.name).text for fact in facts]


def _early_stops(result: ComparisonResult) -> list[ShareFact]:
    return [fact for fact in result.verdict.blockers if isinstance(fact, ShareFact) and fact.kind == "stopped_early"]


def _names(examples: Examples) -> str:
    names = list(dict.fromkeys(excerpt(example.name, 60) or example.example_id for example in examples))
    text = ", ".join(names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        text += f", and {len(names) - _MOST_LISTED:,} more that --json lists"
    return text


def _listed_cases(result: ComparisonResult) -> list[str]:
    """Name the cases that made a forbidden call, broke or are unsteady."""
    if not result.verdict.is_judged_alike:
        return []
    cases = result.listed
    sentences = []
    if cases.forbidden:
        sentences.append(f"Made a forbidden call: {_names(cases.forbidden)}.")
    if cases.broke:
        sentences.append(f"Broke: {_names(cases.broke)}.")
    if cases.asked_once:
        sentences.append("That rests on one reply each. `toolgauge gate` asks again, since a server's replies vary.")
    if cases.unsteady:
        remedy = "More repeats" if result.has_repeats else "Running both with repeats=5"
        sentences.append(f"Unsteady (worse on some tries only): {_names(cases.unsteady)}. {remedy} would settle them.")
    return sentences


def _further_reasons_of_worse(result: ComparisonResult, *, beside_table: bool) -> list[str]:
    sentences = []
    for ground in grounds_of_worse(result)[1:]:
        if not (beside_table and ground.is_in_table):
            sentences.append(Statement(f"also, {ground.statement.clause}", ground.statement.follow_up).text)
    # That the candidate stopped early goes without saying, since this verdict is what stopped it.
    expected = [fact for fact in _early_stops(result) if fact.run == result.b.name]
    blockers = [fact for fact in result.verdict.blockers if fact not in expected]
    return sentences + _sentences_of(result, blockers)


def reasons(result: ComparisonResult, *, beside_table: bool = False) -> list[str]:
    """List what follows the verdict: what to do, the cases behind it, and every other reason for it.

    With `beside_table`, the further regressions are left to the table of changes, which marks each of them.
    """
    sentences = []
    if result.gate == "worse" and result.same_requests == "endpoint_differs" and result.overall.turns_worse:
        sentences.append("The endpoint changed: both runs sent it the same requests, and its replies are now worse.")
    follow_up = main_ground(result).statement.follow_up
    if follow_up:
        sentences.append(follow_up)
    sentences += _listed_cases(result)
    if result.gate == "worse":
        sentences += _further_reasons_of_worse(result, beside_table=beside_table)
    elif result.verdict.blockers:
        sentences += _sentences_of(result, result.verdict.blockers[1:])
    elif result.gate == "undecided":
        sentences += advice_sentences(result)
    if result.gate == "undecided" and result.same_requests == "nothing_tested":
        sentences.append(NOTHING_TESTED.text)
    return sentences


def what_to_do(result: ComparisonResult) -> list[str]:
    """Say briefly how to settle an undecided verdict, for a screen that has several candidates."""
    if not result.verdict.blockers:
        return [more_examples_sentence(result)]
    return [main_ground(result).statement.follow_up, *_sentences_of(result, result.verdict.blockers[1:])]


def _changed_turns(result: ComparisonResult) -> str:
    """Count the compared turns, and those that did worse or better."""
    overall = result.overall
    turns = counted(int(overall.moves.pairs), "compared turn")
    is_right_or_wrong = overall.metric.name == "success" and not result.has_repeats
    counts = []
    if overall.turns_worse:
        counts.append(f"{overall.turns_worse:,} {'went from right to wrong' if is_right_or_wrong else 'did worse'}")
    if overall.turns_better:
        counts.append(f"{overall.turns_better:,} {'went from wrong to right' if is_right_or_wrong else 'did better'}")
    if not counts:
        return f"The {turns} scored the same in both runs."
    if overall.metric.name != "success":
        return f"Of {turns}, {listed(counts)} by {overall.metric.name}."
    if is_right_or_wrong:
        return f"Of {turns}, {listed(counts)}."
    sentence = f"Of {turns}, {listed(counts)} over their repeats."
    right_to_wrong, _ = result.flips
    if right_to_wrong:
        sentence += f" {counted(right_to_wrong, 'turn')} went from mostly right to mostly wrong."
    return sentence


def _remark_on_chance(result: ComparisonResult) -> str | None:
    """Warn against reading too much into a small gain, or into turns that changed in both directions."""
    overall = result.overall
    if any(result.shown(task) == "better" for task in result.tasks):
        return None
    if result.edits and overall.loss < 0 and overall.shown != "better":
        return "The gain is not statistically significant."
    is_balanced = 0 < overall.turns_worse <= 2 * overall.turns_better
    is_harmless = result.gate == "pass" and not any(change.shown == "worse" for change in result.verdict.changes)
    if is_balanced and is_harmless:
        return "Changes in both directions are usual, even for one model on two servers."
    return None


def _failing_step(result: ComparisonResult) -> str | None:
    """Say at which step the turns behind the verdict fail, if they are turns that did worse."""
    ground = main_ground(result)
    if ground.now != NOW[None] or ground.part not in result.details:
        return None
    step = result.details[ground.part].commonest_step
    if step is None:
        return None
    return f"On {place_of(ground.part)}, the commonest new failure is at the {step} step."


def summary(result: ComparisonResult) -> list[str]:
    """List the sentences that stand under the table of changes."""
    sentences = [_changed_turns(result), _remark_on_chance(result), _failing_step(result)]
    edited = tuple(dict.fromkeys(edit.part for edit in result.edits))
    if edited:
        sentences.append(f"The candidate changes {first_few(edited)}.")
    return [sentence for sentence in sentences if sentence]


def figures_in_words(result: ComparisonResult) -> list[str]:
    """Give the overall change and the tasks that improved, for a text that has no table."""
    sentences = [Statement(f"overall, {movement(result.overall)}").text]
    better = tuple(str(task.part) for task in result.tasks if result.shown(task) == "better")
    if better:
        sentences.append(f"The candidate is better on {first_few(better)}.")
    return sentences


def warnings(result: ComparisonResult) -> list[str]:
    """List what could make the figures misleading, without changing the verdict."""
    sentences = []
    for fact in _early_stops(result):
        stopped = statement(fact, result.a.name).clause
        sentences.append(Statement(f"{stopped}, so the compared turns are not a fair sample").text)
    sentences += _sentences_of(result, result.caveats)
    return list(dict.fromkeys(sentences))  # a run that is compared with itself has each fact twice
