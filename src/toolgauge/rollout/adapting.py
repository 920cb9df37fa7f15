"""Work round a template that refuses a history, and get the text that a server's parser hides."""

import asyncio
from dataclasses import replace

import msgspec

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import GENERATED_TEXT, Reply, decode_body, with_calls_from_text
from toolgauge.core.records import Json
from toolgauge.io.console import notice
from toolgauge.rollout.client import Client, Exchange, is_transient
from toolgauge.rollout.request import LLAMA_SERVER_TEXT, REWRITES, VLLM_TOKENS, RequestFormat, Rewrite

EMPTIED_FIX = (
    "Its tool parser removes what looks like a call. Serve the model without one, or expose vLLM's /detokenize."
)
_SHORTEST_CALL = 12  # in tokens
_encode = msgspec.json.Encoder().encode

# An accepted request spares a rewrite its test. After this many, looking costs more than the test would.
_REQUESTS_TO_LEARN_FROM = 200


def field_for_text(outcome: Reply | Fault, payload: bytes) -> str | None:
    """Name the field of a request that would have made this server show what the model wrote.

    It is None if the reply has that text, or if the server is not known to show it. vLLM gives itself away by a null
    where the tokens would be, and llama-server by its timings.
    """
    if isinstance(outcome, Fault) or f'"{GENERATED_TEXT}":'.encode() in payload:
        return None
    if b'"token_ids":null' in payload:
        return VLLM_TOKENS
    if b'"predicted_per_second":' in payload:
        return LLAMA_SERVER_TEXT
    return None


def is_emptied(outcome: Reply | Fault) -> bool:
    """Whether the model wrote enough tokens for a call, and the server returned none of them."""
    if not isinstance(outcome, Reply) or outcome.cut_off:
        return False
    step = outcome.step
    return step.completion_tokens >= _SHORTEST_CALL and not (step.text or step.reasoning or step.calls)


def as_read(outcome: Reply | Fault, request: Json, request_format: RequestFormat) -> Reply | Fault:
    """Return the outcome, with the calls read from its text if we do that in place of the server's parser."""
    is_ours_to_parse = request_format.reads_text and "tools" in request
    if is_ours_to_parse and isinstance(outcome, Reply):
        return with_calls_from_text(outcome)
    return outcome


def _is_refusal(outcome: Reply | Fault) -> bool:
    """Whether the outcome could be a chat template's refusal of the messages."""
    # Some servers report a template's complaint as a bare 500.
    return isinstance(outcome, Fault) and outcome.kind in ("request_error", "server_error") and not outcome.fix


class AdaptingClient:
    """A client that learns from a server's refusals how requests must be rewritten.

    Its callers choose the repairs, which are for what a server drops without a word.
    """

    def __init__(self, client: Client, request_format: RequestFormat) -> None:
        self.client = client
        self.warnings: list[str] = []
        self.unchecked: list[str] = []  # the checks that this server gives the preflight no way to make
        self._format = request_format
        self._untested = [rewrite for rewrite in REWRITES if rewrite.name not in request_format.rewrites]
        self._testing = asyncio.Lock()

    def warn(self, message: str) -> None:
        """Print a warning once, and keep it for run.json."""
        if message not in self.warnings:
            self.warnings.append(message)
            notice(f"Warning: {message}")

    def adopt(self, rewrites: tuple[str, ...], text_field: str | None) -> None:
        """Take over what another job has learnt of this server."""
        self._format = replace(self._format, rewrites=rewrites, text_field=text_field)
        self._untested = [rewrite for rewrite in self._untested if rewrite.name not in rewrites]

    def format_with(self, repairs: tuple[str, ...]) -> RequestFormat:
        """Return the format that it has learnt so far, with these repairs."""
        if repairs == self._format.repairs:
            return self._format
        return replace(self._format, repairs=repairs)

    async def ask(self, request: Json, repairs: tuple[str, ...]) -> Exchange:
        """Send a request, and send it again whenever the response teaches a better format.

        A refusal may lead to a rewrite, and a reply may show how to ask for the model's own text.
        """
        while True:
            sent_as = self.format_with(repairs)
            exchange = await self.client.ask(request, sent_as)
            outcome = exchange.outcome
            if isinstance(outcome, Fault):
                if not _is_refusal(outcome):
                    return exchange
                await self._test_rewrites(request["messages"], outcome.message, repairs)
                if self._format.rewrites == sent_as.rewrites:
                    return exchange
            elif sent_as.text_field:
                return await self._with_generated_text(exchange, request["max_tokens"])
            elif field := field_for_text(outcome, exchange.payload):
                self._format = replace(self._format, text_field=field)
            else:
                self._rule_out_rewrites(request["messages"])
                return exchange

    def _rule_out_rewrites(self, accepted: list[Json]) -> None:
        """Forget the rewrites that would have changed these messages, since the server took them as they are."""
        if self.client.requests <= _REQUESTS_TO_LEARN_FROM:
            self._untested = [rewrite for rewrite in self._untested if not rewrite.applies(accepted)]

    async def _accepts(self, messages: list[Json], repairs: tuple[str, ...]) -> bool:
        exchange = await self.client.ask({"messages": messages, "max_tokens": 1}, self.format_with(repairs))
        return not _is_refusal(exchange.outcome)

    async def _test_rewrites(self, messages: list[Json], complaint: str, repairs: tuple[str, ...]) -> None:
        """Test each rewrite that could explain why the server refused `messages` with `complaint`."""
        async with self._testing:
            likely = [rewrite for rewrite in self._untested if rewrite.could_explain(complaint, messages)]
            for rewrite in likely:
                await self._test_rewrite(rewrite, repairs)

    async def _test_rewrite(self, rewrite: Rewrite, repairs: tuple[str, ...]) -> None:
        """Adopt a rewrite or rule it out. If the test is inconclusive, it stays untested.

        A rewrite changes every later prompt, so it is adopted only if its sample fails without it and passes with it.
        """
        if not await self._accepts(rewrite.sample, repairs):
            if not await self._accepts(rewrite.apply(rewrite.sample), repairs):
                return
            # The second try tells a template's refusal from an outage that has just ended.
            if await self._accepts(rewrite.sample, repairs):
                return
            self._format = replace(self._format, rewrites=(*self._format.rewrites, rewrite.name))
            notice(rewrite.notice)
        self._untested = [other for other in self._untested if other is not rewrite]

    async def _with_generated_text(self, exchange: Exchange, max_tokens: int) -> Exchange:
        """Keep the model's text in the reply, and drop the tokens and the prompt, which would swell the journal."""
        body = decode_body(exchange.payload)
        if not body.get("choices"):
            return exchange
        if self._format.text_field == LLAMA_SERVER_TEXT:
            body["choices"][0][GENERATED_TEXT] = body.pop("__verbose", {}).get("content")
        elif fault := await self._detokenize(body, exchange.outcome):
            return Exchange(fault, 0, b"")
        restored = self.client.read(exchange.status, _encode(body), max_tokens, self._format)
        return exchange._replace(outcome=restored.outcome, payload=restored.payload)

    async def _detokenize(self, body: Json, outcome: Reply | Fault) -> Fault | None:
        """Replace the tokens in vLLM's reply with their text. Return a fault if the reply cannot be used."""
        choice = body["choices"][0]
        body.pop("prompt_token_ids", None)
        tokens = choice.pop("token_ids", None)
        if isinstance(tokens, list):
            was_stopped = choice.get("finish_reason") == "length" or isinstance(choice.get("stop_reason"), str)
            if not was_stopped:
                tokens = tokens[:-1]  # the model ended the reply itself, with a token that is no part of the text
            match await self.client.post("../detokenize", {"model": self._format.model, "tokens": tokens}):
                case 200, {"prompt": str(text)}:
                    choice[GENERATED_TEXT] = text
                    return None
                case status, _ if is_transient(status):
                    return Fault("server_error", f"/detokenize failed (HTTP {status or 'none'})", retry=True)

        choice["token_ids"] = None  # so that a later run, which may reach the route, asks again
        self.warn(
            "The server's /detokenize is out of reach, so a call that its tool parser removes or mends goes unseen, "
            "and the journal does not reuse these replies. Expose that route."
        )
        if is_emptied(outcome):
            return Fault("request_error", "the reply came back empty", fix=EMPTIED_FIX)
        return None
