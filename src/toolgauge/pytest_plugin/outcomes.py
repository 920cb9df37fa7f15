"""What a case's transcripts, and the gate's result, mean for it as a test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.report.comparison.words import cause
from toolgauge.report.render.transcripts import Transcript
from toolgauge.report.run.text import transcript_text


@dataclass(frozen=True)
class CaseOutcome:
    """How a case ends as a test."""

    kind: Literal["passed", "failed", "xfailed", "skipped", "error"]
    reason: str = ""
    transcript: str = ""


@dataclass(frozen=True)
class PlayedCase:
    """What the model did in one case."""

    transcripts: Sequence[Transcript]  # of each of its families, tool modes and repeats
    made_forbidden_call: bool

    def is_among(self, example_ids: set[str]) -> bool:
        """True if any of the case's examples has one of these ids."""
        return any(transcript.example_id in example_ids for transcript in self.transcripts)


def on_its_own(case: PlayedCase) -> CaseOutcome:
    """Judge a case with no baseline. It must then be right every time that it is asked."""
    turns = [(transcript, turn) for transcript in case.transcripts for turn in transcript.turns]
    for _, turn in turns:
        if turn.verdict == "error":
            return CaseOutcome("error", f"an error that is no fault of the model ({turn.status}): {turn.reason}")
    for transcript, turn in turns:
        if turn.verdict in FAILURE_STEPS:
            return CaseOutcome("failed", f"failed at {turn.verdict}: {turn.reason}", transcript_text(transcript))
    if case.made_forbidden_call:
        texts = "\n\n".join(map(transcript_text, case.transcripts))
        return CaseOutcome("failed", "it made a call that `never` forbids", texts)
    if any(turn.verdict == "success" for _, turn in turns):
        return CaseOutcome("passed")
    return CaseOutcome("skipped", f"it has no `expect`, and {turns[0][1].reason}")


def _in_the_light_of(result: ComparisonResult, case: PlayedCase) -> CaseOutcome:
    outcome = on_its_own(case)
    listed = result.listed
    is_a_pass = result.gate == "pass"
    if outcome.kind == "error":
        return replace(outcome, kind="skipped") if is_a_pass else outcome
    if outcome.kind != "failed":
        return outcome
    blamed = (*listed.broke, *listed.forbidden, *listed.must_pass_failed, *listed.new_and_wrong)
    if not is_a_pass and case.is_among({example.example_id for example in blamed}):
        return outcome
    if case.is_among({example.example_id for example in listed.unsteady}):
        is_blamed = not is_a_pass and result.verdict.flips is not None and result.verdict.flips.show_a_loss
        return replace(
            outcome,
            kind="failed" if is_blamed else "xfailed",
            reason=f"unsteady (worse on some tries only): {outcome.reason}",
        )
    return replace(
        outcome, kind="xfailed", reason=f"not a regression, since the baseline did no better: {outcome.reason}"
    )


def against_baseline(cases: dict[str, PlayedCase], result: ComparisonResult) -> dict[str, CaseOutcome]:
    """Judge each case by the gate's verdict, so that the tests are green exactly when the gate passes."""
    outcomes = {name: _in_the_light_of(result, case) for name, case in cases.items()}
    if result.gate == "pass" or any(outcome.kind in ("failed", "error") for outcome in outcomes.values()):
        return outcomes
    # No one case is to blame, so the result goes to all that may have a part in it.
    reason = cause(result).text
    if result.gate == "undecided":
        return dict.fromkeys(outcomes, CaseOutcome("error", reason))
    suspects = [name for name, outcome in outcomes.items() if outcome.kind != "passed"] or list(outcomes)
    return outcomes | {name: CaseOutcome("failed", reason, outcomes[name].transcript) for name in suspects}
