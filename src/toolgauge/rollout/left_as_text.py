"""Whole calls that come back as text. A parser's failure must never read as a weak model."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from toolgauge.conversation import markup
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import FROM_TEXT, Reply
from toolgauge.core.records import Json, Step
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.io.console import excerpt
from toolgauge.rollout.preflight.probe import Findings, stop
from toolgauge.rollout.preflight.rendering import LLAMA_SERVER
from toolgauge.rollout.request import CALLS_AS_TEXT

_ENOUGH_TO_STOP = 20  # before the run has ended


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
    return (
        f"The model made a call and the server left it as text: {excerpt(text, 160)}\n"
        f"The server's tool parser is missing or wrong. {fix}{own}, or use tool_mode=prompted."
    )


@dataclass
class CallTally:
    """Of the replies to requests that offer tools through the API."""

    engine: ResolvedEngine
    may_stop: bool
    parsed: int = 0
    left: int = 0
    blamed: int = 0  # of those that were left, the ones that a sound parser would have read
    refused: int = 0  # the server could not parse them, and does not show them whole
    sample: str = ""
    last_parsed: Step | None = None

    def add(self, outcome: Reply | Fault, tools: list[Json], findings: Findings) -> None:
        if isinstance(outcome, Fault):
            self.refused += outcome.kind == "unparsable"
        elif outcome.cut_off:
            return
        elif (step := outcome.step).calls:
            self.parsed, self.last_parsed = self.parsed + 1, step
        elif form := markup.whole_call_in(step.text, (each["function"]["name"] for each in tools)):
            self.left += 1
            if blames_the_parser(form, self.engine, findings):
                self.blamed, self.sample = self.blamed + 1, step.text
                self.check(_ENOUGH_TO_STOP)

    def check(self, at_least: int = 1) -> None:
        """If no call was ever parsed, nothing shows that the server can parse one."""
        if self.may_stop and not self.parsed and self.blamed >= at_least:
            stop(left_as_text(self.sample, self.engine))
