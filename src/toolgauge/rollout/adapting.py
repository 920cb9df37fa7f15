"""Work round two faults of sound servers: a template that refuses a history, and a parser that removes text."""

import asyncio
import re
from dataclasses import replace

import msgspec

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import GENERATED_TEXT, Reply, decode_body, with_calls_from_text
from toolgauge.core.records import Json
from toolgauge.io.console import notice
from toolgauge.rollout.client import Client, Exchange, may_pass
from toolgauge.rollout.request import REWRITES, RequestFormat

EMPTIED_FIX = (
    "Its tool parser removes what looks like a call. Serve the model without one, or expose vLLM's /detokenize."
)
_SHORTEST_CALL = 12  # in tokens
_encode = msgspec.json.Encoder().encode

# An accepted request spares a rewrite its test. After this many, looking costs more than the test would.
_REQUESTS_TO_LEARN_FROM = 200


def may_lack_text(outcome: Reply | Fault, payload: bytes) -> bool:
    """Whether this is vLLM's reply without its tokens, which it signals with a null.

    Most of its parsers remove what looks like a call and return nothing for it, if the call is broken
    or the request has no tools. Only the tokens then show what the model wrote.
    """
    return isinstance(outcome, Reply) and not outcome.step.calls and b'"token_ids":null' in payload


def is_emptied(outcome: Reply | Fault) -> bool:
    """Whether the model wrote enough tokens for a call, and the server returned none of them."""
    if not isinstance(outcome, Reply) or outcome.cut_off:
        return False
    step = outcome.step
    return step.completion_tokens >= _SHORTEST_CALL and not (step.text or step.reasoning or step.calls)


def as_read(outcome: Reply | Fault, request: Json, request_format: RequestFormat) -> Reply | Fault:
    is_ours_to_parse = request_format.reads_text and "tools" in request
    return with_calls_from_text(outcome) if is_ours_to_parse and isinstance(outcome, Reply) else outcome


def _is_refusal(outcome: Reply | Fault) -> bool:
    # Some servers report a template's complaint as a bare 500.
    return isinstance(outcome, Fault) and outcome.kind in ("request_error", "server_error") and not outcome.fix


class AdaptingClient:
    """Learns from a server's refusals how requests must be rewritten. Its callers choose the repairs."""

    def __init__(self, client: Client, request_format: RequestFormat, parser_keeps_text: bool) -> None:
        self.client = client
        self.warnings: list[str] = []
        self._format = request_format
        self._untested = [each for each in REWRITES if each.name not in request_format.rewrites]
        self._testing = asyncio.Lock()
        self._parser_keeps_text = parser_keeps_text

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            notice(f"Warning: {message}")

    def format_with(self, repairs: tuple[str, ...]) -> RequestFormat:
        """The format that it has learnt so far, with these repairs."""
        return self._format if repairs == self._format.repairs else replace(self._format, repairs=repairs)

    async def ask(self, request: Json, repairs: tuple[str, ...]) -> Exchange:
        while True:
            sent_as = self.format_with(repairs)
            exchange = await self.client.ask(request, sent_as)
            if isinstance(exchange.outcome, Fault) and _is_refusal(exchange.outcome):
                await self._test_rewrites(request["messages"], exchange.outcome.message, repairs)
                if self._format.rewrites == sent_as.rewrites:
                    return exchange
            elif isinstance(exchange.outcome, Fault):
                return exchange
            elif sent_as.wants_tokens:
                return await self._with_generated_text(exchange, request["max_tokens"])
            elif not self._parser_keeps_text and may_lack_text(exchange.outcome, exchange.payload):
                self._format = replace(self._format, wants_tokens=True)
            else:
                if self.client.requests <= _REQUESTS_TO_LEARN_FROM:
                    self._untested = [each for each in self._untested if not each.applies(request["messages"])]
                return exchange

    async def _test_rewrites(self, messages: list[Json], complaint: str, repairs: tuple[str, ...]) -> None:
        """A rewrite changes every later prompt, so it takes a sample that fails without it and passes with it."""

        async def accepts(sample: list[Json]) -> bool:
            exchange = await self.client.ask({"messages": sample, "max_tokens": 1}, self.format_with(repairs))
            return not _is_refusal(exchange.outcome)

        async with self._testing:
            likely = [each for each in self._untested if re.search(each.complaint, complaint, re.IGNORECASE)]
            for rewrite in [each for each in likely if each.applies(messages)]:
                if not await accepts(rewrite.sample):
                    # The second try tells a template's refusal from an outage that has just ended.
                    if not await accepts(rewrite.apply(rewrite.sample)) or await accepts(rewrite.sample):
                        continue
                    self._format = replace(self._format, rewrites=(*self._format.rewrites, rewrite.name))
                    notice(rewrite.notice)
                self._untested = [each for each in self._untested if each is not rewrite]

    async def _with_generated_text(self, exchange: Exchange, max_tokens: int) -> Exchange:
        """Put the text of the reply's tokens in the place of the tokens, which would swell the journal."""
        body = decode_body(exchange.payload)
        choice = body["choices"][0]
        body.pop("prompt_token_ids", None)
        tokens = choice.pop("token_ids", None)
        if not choice["message"].get("tool_calls"):
            ended_itself = choice.get("finish_reason") != "length" and not isinstance(choice.get("stop_reason"), str)
            request = {"model": self._format.model, "tokens": tokens[:-1] if tokens and ended_itself else tokens}
            match await self.client.post("../detokenize", request) if isinstance(tokens, list) else (404, None):
                case 200, {"prompt": str(text)}:
                    choice[GENERATED_TEXT] = text
                case status, _ if may_pass(status):
                    fault = Fault("server_error", f"/detokenize failed (HTTP {status or 'none'})", retry=True)
                    return Exchange(fault, status, b"")
                case _:
                    choice["token_ids"] = None  # so that a later run, which may reach the route, asks again
                    self.warn(
                        "The server's /detokenize is out of reach, so a call that its tool parser removes from a "
                        "reply goes unseen, and the journal does not reuse these replies. Expose that route."
                    )
                    if is_emptied(exchange.outcome):
                        return Exchange(Fault("request_error", "the reply came back empty", fix=EMPTIED_FIX), 200, b"")
        restored = self.client.read(exchange.status, _encode(body), max_tokens, self._format)
        return exchange._replace(outcome=restored.outcome, payload=restored.payload)
