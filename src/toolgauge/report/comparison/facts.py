"""The sentences for each fact of a comparison: what is wrong, and what to do about it."""

import shlex
from typing import NamedTuple, assert_never

from toolgauge.comparison.facts import (
    BelowFloor,
    CostRise,
    CountFact,
    Fact,
    Failure,
    ForbiddenCalls,
    MustPassFailed,
    NamedFact,
    OtherModelServed,
    OtherShots,
    RunFact,
    ShareFact,
    StaleSetting,
    TooManyBroken,
    UnsteadyLoss,
)
from toolgauge.core.metric import counted, percent

_MOST_NAMED = 3
_BASELINE = "the baseline"
_CANDIDATE = "the candidate"
_REPRO = "Run `dvc repro` until it succeeds."
_FIX_AND_RERUN = "Fix the cause, and run it again."
_SAME_EXAMPLES = "Run the same examples on both, and fix any errors."


class Statement(NamedTuple):
    """A fact in words."""

    clause: str  # it starts in lower case and has no full stop, so that it can follow a verdict
    follow_up: str = ""  # whole sentences. For a fact that blocks a pass, they say what to do

    @property
    def text(self) -> str:
        """The clause as a sentence of its own, and then the follow-up."""
        return f"{self.clause[0].upper()}{self.clause[1:]}. {self.follow_up}".rstrip()


def first_few(names: tuple[str, ...]) -> str:
    """Join the first three names, and count the rest."""
    first = ", ".join(names[:_MOST_NAMED])
    if len(names) <= _MOST_NAMED:
        return first
    return f"{first} and {len(names) - _MOST_NAMED} more"


def _replies(count: int) -> str:
    return "1 reply" if count == 1 else f"{count:,} replies"


def _first_example(fact: MustPassFailed | ForbiddenCalls) -> str:
    """Name the first example, as the end of a clause that has counted the turns."""
    if fact.turns == 1:
        return f", in example {fact.example} of {fact.part}"
    return f", first in example {fact.example} of {fact.part}"


def _must_pass_failed(fact: MustPassFailed) -> Statement:
    failed = f"{counted(fact.turns, 'turn')} that must pass failed"
    if fact.failed_before:
        return Statement(
            f"{failed} in both runs{_first_example(fact)}",
            "That is not a regression, but the gate fails until it is fixed.",
        )
    return Statement(f"{failed}{_first_example(fact)}", f"That example fails at the {fact.step} step.")


def _too_many_broken(fact: TooManyBroken) -> Statement:
    allowed = f"{fact.allowed:,}" if fact.allowed else "none"
    clause = f"{counted(fact.turns, 'turn')} broke, and --max-broken allows {allowed}"
    if fact.new_writes:
        new_write = "the candidate now makes an unasked write, which is a call that would change something"
        return Statement(clause, f"In {fact.new_writes:,} of them, {new_write}.")
    return Statement(clause)


def _unsteady_loss(fact: UnsteadyLoss) -> Statement:
    counts = f"{counted(fact.lost, 'case')} did worse on some tries"
    if fact.gained:
        counts += f" and {fact.gained:,} did better"
    if fact.is_significant:
        return Statement(f"{counts}, which is a statistically significant drop (p = {fact.p:.2g})")
    return Statement(
        f"{counts}, which could be a real drop (p = {fact.p:.2g})", "Run both with repeats=5 to settle it."
    )


def _below_floor(fact: BelowFloor) -> Statement:
    verb = "is" if fact.is_finished else "can reach at most"
    return Statement(
        f"the candidate's success rate {verb} {percent(fact.success)}, and --min-success asks for {percent(fact.floor)}"
    )


def _about_a_failure(fact: Failure) -> Statement:
    match fact:
        case MustPassFailed():
            return _must_pass_failed(fact)
        case TooManyBroken():
            return _too_many_broken(fact)
        case ForbiddenCalls():
            turns = counted(fact.turns, "turn")
            return Statement(f"{turns} now did what `never` or `says_not` forbids{_first_example(fact)}")
        case UnsteadyLoss():
            return _unsteady_loss(fact)
        case BelowFloor():
            return _below_floor(fact)


def _about_a_run(fact: RunFact, run: str) -> Statement:
    stale = f"{run} is stale, because"
    statements = {
        "invalid_params": Statement(f"{stale} its params.yaml is missing or not valid", _REPRO),
        "no_fingerprints": Statement(
            f"{stale} its data/fingerprints/ is missing",
            f"{_REPRO} Then commit that folder with reports/.",
        ),
        "no_record": Statement(f"{stale} its reports/run.json is missing or from another run", "Run it again."),
        "other_template": Statement(
            "the two servers turn the same conversation into different prompts", "Check the chat templates."
        ),
    }
    return statements[fact.kind]


def _about_a_count(fact: CountFact, run: str) -> Statement:
    turns = counted(fact.count, "turn")
    replies = _replies(fact.count)
    statements = {
        "after_5xx": Statement(
            f"{replies} of {run} came only after a 5xx error", "A retry can give the model a second chance."
        ),
        "left_as_text": Statement(
            f"{run} had whole calls left as text in {replies}", "The server's tool parser could be at fault."
        ),
        "must_pass_errored": Statement(f"{turns} that must pass errored in the candidate", _FIX_AND_RERUN),
        "must_pass_not_compared": Statement(
            f"{turns} that must pass in the baseline went unchecked",
            f"One run has no score there, or the candidate fails and no longer has `must_pass`. {_SAME_EXAMPLES}",
        ),
        "other_prompts": Statement(f"the prompts differ on {counted(fact.count, 'example')} that both runs have"),
        "recheck_errored": Statement(
            f"{turns} went wrong, and the server failed when asked again", "Fix the cause, and run the gate again."
        ),
        "second_chances": Statement(
            f"the pass depends on {turns} that got a reply only after a 5xx error",
            "Check the server's log, since it could have failed on the model's own output. "
            "Fix the cause, and run again with an empty rollout.cache_dir.",
        ),
        "same_revision": Statement(
            f"the candidate reused {replies} from the journal, under the same model.revision as the baseline",
            "If the server has changed, set a new model.revision.",
        ),
        "some_errors": Statement(f"{turns} of {run} errored", "Errors are left out, which can bias the figures."),
        "truncated": Statement(f"{turns} of {run} ran out of tokens or context"),
        "turns_not_compared": Statement(
            f"{turns} could not be compared, because only one run has a score there",
            f"A regression could hide there. {_SAME_EXAMPLES}",
        ),
        "unpaired": Statement(f"the comparison leaves out {turns} that only {run} has"),
        "unverified_replies": Statement(
            f"{run} kept {replies} from an earlier attempt, when the endpoint could have had other weights",
            "Run it again, or name the weights in model.revision.",
        ),
    }
    return statements[fact.kind]


def _about_a_share(fact: ShareFact, run: str) -> Statement:
    total = counted(fact.total, "turn")
    match fact.kind:
        case "stopped_early":
            return Statement(
                f"{run} stopped early, after {fact.count:,} of {total}",
                "A pass needs two whole runs. Finish it with `toolgauge run`.",
            )
        case "too_many_errors":
            return Statement(f"{fact.count:,} of the {total} of {run} errored", _FIX_AND_RERUN)
        case "nothing_to_lose":
            successes = f"only {fact.count:,}" if fact.count else "none"
            return Statement(
                f"{run} succeeds on {successes} of {total}, so a regression could not be detected",
                "Use more examples, or ones that it can solve.",
            )


def _about_names(fact: NamedFact, run: str) -> Statement:
    other_run = _CANDIDATE if run == _BASELINE else _BASELINE
    names = first_few(fact.names)
    statements = {
        "conf_edit_left_out": Statement(
            f"the candidate lacks an edit that was made to conf/ after the baseline ran: {names}",
            "In a project, apply it to params.yaml with `dvc exp run`. Otherwise give it as an override.",
        ),
        "edited_cases": Statement(
            f"the expected answers of these cases were edited: {names}", "A loss counts there, and a gain does not."
        ),
        "failed_jobs": Statement(f"{run} lacks the jobs that failed: {names}", "Run the sweep again."),
        "never_succeeds": Statement(f"{run} passes no compared turn of {names}, so its success rate cannot drop there"),
        "other_file": Statement(
            f"{run} is stale, because {names} has changed since it ran, or is missing",
            "Run it again, with `dvc repro` in a project, and commit that file with the reports.",
        ),
        "other_parts": Statement(f"{run}'s model never gets {names}, and {other_run}'s does"),
        "other_scorer": Statement(
            f"{run} was judged by another scorer of {names}, so the two runs' scores cannot be compared",
            f"Run it again with `toolgauge run --like {shlex.quote(fact.run)} out=FOLDER`, which reuses its replies.",
        ),
        "part_not_compared": Statement(
            f"the candidate lacks many or all of the baseline's turns of {names}", "Run the same examples on both."
        ),
        "rewrites": Statement(f"only {run}'s requests were rewritten for its server: {names}"),
        "scripted": Statement(f"{run} is the {names}"),
        "unfinished_stage": Statement(
            f"{run} is stale, because its last `dvc repro` did not finish the {names} stage", _REPRO
        ),
    }
    return statements[fact.kind]


def _cost_rise(fact: CostRise) -> Statement:
    if fact.kind == "slower":
        return Statement(f"the candidate takes {fact.times:.1f} times as long for the median turn")
    return Statement(f"the candidate writes {fact.times:.1f} times as many tokens for the median turn")


def statement(fact: Fact, baseline_name: str) -> Statement:
    """Put a fact into words, which call the run of this name "the baseline" and any other "the candidate"."""
    if isinstance(fact, Failure):
        return _about_a_failure(fact)
    run = _BASELINE if fact.run == baseline_name else _CANDIDATE
    match fact:
        case RunFact():
            return _about_a_run(fact, run)
        case CountFact():
            return _about_a_count(fact, run)
        case ShareFact():
            return _about_a_share(fact, run)
        case NamedFact():
            return _about_names(fact, run)
        case StaleSetting():
            return Statement(
                f"{run} is stale, because its params.yaml has {fact.key}={fact.in_params}, "
                f"and it was run with {fact.in_run}",
                _REPRO,
            )
        case OtherModelServed():
            return Statement(
                f"the candidate asks for {fact.asked_for}, but its server lists only {fact.listed}, "
                "which answered the baseline too",
                "Serve the candidate. If the weights did change under that name, set a new model.revision.",
            )
        case OtherShots():
            return Statement(
                f"the baseline ran with shots={fact.shots}, and the candidate with shots={fact.other_shots}",
                "Worked examples alone can change the scores, so use the same shots to compare two models.",
            )
        case CostRise():
            return _cost_rise(fact)
        case _:
            assert_never(fact)
