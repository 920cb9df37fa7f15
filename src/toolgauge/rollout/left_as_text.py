"""Notice whole calls that come back as text. A parser's failure must never read as a weak model."""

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
_MORE_THAN_A_SLIP = 3  # from this many, suspected calls count as lost
_MOST_LOST = 0.02  # of the calls. Fewer are reported one by one


def blames_the_parser(form: str | None, engine: ResolvedEngine, findings: Findings) -> bool:
    """Whether a call that stayed in the text shows that the server's parser is missing or wrong.

    `form` is what `whole_call_in` says of the call. A weak model writes bare JSON too, and behind a parser that is
    known to fit, any form is the model's own mistake.
    """
    if findings.parsed_a_call or engine.parser_fits_template or findings.has_grammar:
        return False
    has_no_parser = findings.has_grammar is False and CALLS_AS_TEXT.name not in findings.repairs
    return form == "marked" or (form == "bare" and has_no_parser)


def with_grammar_of(step: Step | None, findings: Findings) -> Findings:
    """Fill in `has_grammar` from a reply with calls, where the preflight could not tell.

    An older llama-server does not show its grammar, but has one whenever it parses a reply's calls itself.
    """
    is_llama_server = findings.prompt and findings.prompt.seen_by == LLAMA_SERVER
    if step and is_llama_server and findings.has_grammar is None:
        return replace(findings, has_grammar=FROM_TEXT not in step.flags)
    return findings


def _essentials(text: str) -> str:
    """Return the text without its reasoning, call ids and white space."""
    visible, _ = markup.split_reasoning(text)
    return re.sub(r"\s|c\d{4}n\d{3}", "", visible)


def is_own_form(written: str, shown: str) -> bool:
    """Whether the reply `written` is the start of the call that the chat template writes in `shown`.

    Reasoning, ids and white space may differ.
    """
    reply = _essentials(written)
    return bool(reply) and _essentials(shown).startswith(reply)


def left_as_text(text: str, engine: ResolvedEngine) -> str:
    """Write the message for a call that the server left as `text`, with the fixes that suit this engine."""
    _, hermes_calls = markup.extract_calls(text)
    if hermes_calls:
        fix = "Set model.tool_parser=text, which reads such calls from the text"
    else:
        fix = "Its special tokens may have been dropped. Use a chat template that the server has a parser for"
        if not engine.base_url:
            fix += " (model.chat_template), or name vLLM's in model.tool_parser"
    if engine.base_url:
        fix += ", or start your vLLM with --enable-auto-tool-choice --tool-call-parser NAME"
    message = (
        f"The model made a call and the server left it as text: {excerpt(text, 160)}\n"
        f"The server's tool parser is missing or wrong. {fix}, or use tool_mode=prompted."
    )
    if engine.base_url:
        message += f" {AS_DEPLOYED}"
    return message


@dataclass
class CallTally:
    """Counts what became of the calls in the replies to requests that offer tools through the API.

    Attributes:
        engine: The engine that is asked.
        may_stop: Whether the run is stopped when the counts show a fault of the server.
        replies: How many such replies there were.
        parsed: The replies in which the parser found a call.
        left: The replies with a whole call that stayed in the text. The next three counts are among these.
        lost: Those whose call is flawless, and in the model's own form.
        suspected: Those whose call may be so, and could also be a slip of the model.
        blamed: Of the others, those that only a missing parser would leave.
        refused: The replies that the server could not parse, and does not show whole.
        has_tried_a_call: Whether any reply has tried to make a call, in any form.
        sample: The text of the last reply that was lost, suspected or blamed, for the message.
        last_parsed: The last reply in which the parser found a call.
    """

    engine: ResolvedEngine
    may_stop: bool
    replies: int = 0
    parsed: int = 0
    left: int = 0
    lost: int = 0
    suspected: int = 0
    blamed: int = 0
    refused: int = 0
    has_tried_a_call: bool = False
    sample: str = ""
    last_parsed: Step | None = None

    def add(self, outcome: Reply | Fault, tools: list[Json], findings: Findings) -> None:
        """Count one outcome, and stop the run early if there is already enough evidence against the parser."""
        if isinstance(outcome, Fault):
            if outcome.kind == "unparsable":
                self.refused += 1
            return
        self.replies += 1
        step = outcome.step
        names = tuple(tool["function"]["name"] for tool in tools)
        if not self.has_tried_a_call:
            self.has_tried_a_call = bool(step.calls or markup.count_attempts(step.text, names, has_called=False))
        if outcome.cut_off:
            return

        if step.calls or BROKEN_CALL_RESTORED in step.flags:
            self.parsed += 1
            self.last_parsed = step
        elif step.parser_changes:
            self.left += 1
            self.lost += 1
            self._note_evidence(step.text)
        elif form := markup.whole_call_in(step.text, names):
            self.left += 1
            if form == "marked" and self._may_be_in_its_own_form(step.text, findings):
                self.suspected += 1
                self._note_evidence(step.text)
            elif blames_the_parser(form, self.engine, findings):
                self.blamed += 1
                self._note_evidence(step.text)

    def _note_evidence(self, text: str) -> None:
        """Keep a reply that counts against the parser as the sample, and stop if there are enough of them."""
        self.sample = text
        self._check_parser(_ENOUGH_TO_STOP)

    def _may_be_in_its_own_form(self, text: str, findings: Findings) -> bool:
        """Whether a call in the text opens with a mark that the model's chat template may use.

        This is for a call that `checked_against` could not judge, as it has no reader for the form or saw no template.
        """
        if self.engine.parser_fits_template or findings.has_grammar:
            return False
        marks = markup.opening_marks(text)
        sample = calls_as_rendered(findings)
        if sample is None:
            return bool(marks)
        return form_of_template(sample) is None and not marks.isdisjoint(markup.opening_marks(sample))

    def _check_parser(self, at_least: int) -> None:
        """Stop the run if the parser has missed `at_least` so many calls, and these are all or too large a share."""
        if not self.may_stop:
            return
        missed = self.blamed + self.lost + self.suspected
        if not self.parsed and missed >= at_least:  # nothing shows that it can parse a call at all
            stop(left_as_text(self.sample, self.engine))
        lost = self.lost
        if self.suspected >= _MORE_THAN_A_SLIP:
            lost += self.suspected
        calls = self.parsed + self.left
        if lost >= at_least and lost > _MOST_LOST * calls:
            stop(f"{lost:,} of {calls:,} calls came back as text. {left_as_text(self.sample, self.engine)}")

    def check_at_end(self, findings: Findings) -> None:
        """Stop if the server's parser lost calls, or if nothing at all shows that the model got its tools."""
        self._check_parser(at_least=1)
        if not (self.may_stop and self.engine.base_url and self.replies):
            return
        has_tried_a_call = self.has_tried_a_call or self.refused
        tools_arrive = findings.prompt is None or "tools" in findings.prompt.fates
        if not (has_tried_a_call or tools_arrive):
            stop(
                "The model never made a call, and the server gives no way to see whether the tools reach it. "
                f"A gateway may be dropping them. Use tool_mode=prompted, or reach the server directly. {AS_DEPLOYED}"
            )
