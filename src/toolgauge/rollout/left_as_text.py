"""Whole calls that come back as text. A parser's failure must never read as a weak model."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from toolgauge.conversation import markup
from toolgauge.conversation.call_forms import form_of_template
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.parser_check import BROKEN_CALL_RESTORED
from toolgauge.conversation.reply import FROM_TEXT, Reply
from toolgauge.core.records import Json, Step
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.io.console import excerpt
from toolgauge.rollout.preflight.probe import AS_DEPLOYED, Findings, stop
from toolgauge.rollout.preflight.prompt import calls_as_rendered
from toolgauge.rollout.preflight.rendering import LLAMA_SERVER
from toolgauge.rollout.request import CALLS_AS_TEXT

_ENOUGH_TO_STOP = 20  # before the run has ended
_MORE_THAN_A_SLIP = 3
_MOST_LOST = 0.02  # of the calls. Fewer are reported one by one


def blames_the_parser(form: str | None, engine: ResolvedEngine, findings: Findings) -> bool:
    """A weak model writes bare JSON too, and behind a parser that is known to fit, any form is its own mistake."""
    if findings.parsed_a_call or engine.parser_fits_template or findings.has_grammar:
        return False
    has_no_parser = findings.has_grammar is False and CALLS_AS_TEXT.name not in findings.repairs
    return form == "marked" or (form == "bare" and has_no_parser)


def with_grammar_of(step: Step | None, findings: Findings) -> Findings:
    """An older llama-server does not show its grammar, but has one whenever it parses a reply's calls itself."""
    if step and findings.has_grammar is None and findings.prompt and findings.prompt.seen_by == LLAMA_SERVER:
        return replace(findings, has_grammar=FROM_TEXT not in step.flags)
    return findings


def is_own_form(written: str, shown: str) -> bool:
    """Whether a reply begins as the chat template writes that call. Thoughts, ids and white space may differ."""
    reply, own = (re.sub(r"\s|c\d{4}n\d{3}", "", markup.split_reasoning(each)[0]) for each in (written, shown))
    return bool(reply) and own.startswith(reply)


def left_as_text(text: str, engine: ResolvedEngine) -> str:
    if markup.extract_calls(text)[1]:
        fix = "Set model.tool_parser=text, which reads such calls from the text"
    else:
        fix = "Its special tokens may have been dropped. Use a chat template that the server has a parser for"
        fix += "" if engine.base_url else " (model.chat_template), or name vLLM's in model.tool_parser"
    own = ", or start your vLLM with --enable-auto-tool-choice --tool-call-parser NAME" if engine.base_url else ""
    as_deployed = f" {AS_DEPLOYED}" if engine.base_url else ""
    return (
        f"The model made a call and the server left it as text: {excerpt(text, 160)}\n"
        f"The server's tool parser is missing or wrong. {fix}{own}, or use tool_mode=prompted.{as_deployed}"
    )


@dataclass
class CallTally:
    """Of the replies to requests that offer tools through the API."""

    engine: ResolvedEngine
    may_stop: bool
    replies: int = 0
    parsed: int = 0
    left: int = 0
    lost: int = 0  # of those that were left, the ones that are flawless in the model's own form
    suspected: int = 0  # the ones that may be, which could also be slips of the model
    blamed: int = 0  # and of the others, the ones that only a missing parser would leave
    refused: int = 0  # the server could not parse them, and does not show them whole
    has_tried_a_call: bool = False
    sample: str = ""
    last_parsed: Step | None = None

    def add(self, outcome: Reply | Fault, tools: list[Json], findings: Findings) -> None:
        if isinstance(outcome, Fault):
            self.refused += outcome.kind == "unparsable"
            return
        self.replies += 1
        step = outcome.step
        names = tuple(tool["function"]["name"] for tool in tools)
        self.has_tried_a_call = self.has_tried_a_call or bool(
            step.calls or markup.count_attempts(step.text, names, has_called=False)
        )
        if outcome.cut_off:
            return
        if step.calls or BROKEN_CALL_RESTORED in step.flags:
            self.parsed += 1
            self.last_parsed = step
        elif step.parser_changes:
            self.left += 1
            self.lost += 1
            self.sample = step.text
            self._check_parser(_ENOUGH_TO_STOP)
        elif form := markup.whole_call_in(step.text, names):
            self.left += 1
            if form == "marked" and self._may_be_in_its_own_form(step.text, findings):
                self.suspected += 1
                self.sample = step.text
                self._check_parser(_ENOUGH_TO_STOP)
            elif blames_the_parser(form, self.engine, findings):
                self.blamed += 1
                self.sample = step.text
                self._check_parser(_ENOUGH_TO_STOP)

    def _may_be_in_its_own_form(self, text: str, findings: Findings) -> bool:
        """For a call that `checked_against` could not judge, as it has no reader for the form or saw no template."""
        if self.engine.parser_fits_template or findings.has_grammar:
            return False
        marks = markup.opening_marks(text)
        sample = calls_as_rendered(findings)
        if sample is None:
            return bool(marks)
        return form_of_template(sample) is None and not marks.isdisjoint(markup.opening_marks(sample))

    def _check_parser(self, at_least: int) -> None:
        if not self.may_stop:
            return
        if (
            not self.parsed and self.blamed + self.lost + self.suspected >= at_least
        ):  # nothing shows that it can parse a call at all
            stop(left_as_text(self.sample, self.engine))
        calls = self.parsed + self.left
        lost = self.lost + (self.suspected if self.suspected >= _MORE_THAN_A_SLIP else 0)
        if lost >= at_least and lost > _MOST_LOST * calls:
            stop(f"{lost:,} of {calls:,} calls came back as text. {left_as_text(self.sample, self.engine)}")

    def check_at_end(self, findings: Findings) -> None:
        """Stop if the server's parser lost calls, or if nothing at all shows that the model got its tools."""
        self._check_parser(at_least=1)
        has_tried_a_call = self.has_tried_a_call or self.refused
        tools_arrive = findings.prompt is None or "tools" in findings.prompt.fates
        if self.may_stop and self.engine.base_url and self.replies and not (has_tried_a_call or tools_arrive):
            stop(
                "The model never made a call, and the server gives no way to see whether the tools reach it. "
                f"A gateway may be dropping them. Use tool_mode=prompted, or reach the server directly. {AS_DEPLOYED}"
            )
