"""Work round two faults of sound servers: a template that refuses a history, and a parser that removes text."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass

import msgspec

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.history import round_of_calls
from toolgauge.conversation.reply import GENERATED_TEXT, REASONING_FIELDS, Reply, decode_body
from toolgauge.core.records import Call, Json, Step
from toolgauge.io.console import notice
from toolgauge.io.hashing import digest
from toolgauge.rollout.client import Client, Exchange, may_pass

Test = Callable[[list[Json]], bool]
Change = Callable[[list[Json]], list[Json]]
EMPTIED_FIX = (
    "Its tool parser removes what looks like a call. Serve the model without one, or expose vLLM's /detokenize."
)
_SHORTEST_CALL = 12  # in tokens
_encode = msgspec.json.Encoder().encode

# An accepted request spares a rewrite its test. After this many, looking costs more than the test would.
_REQUESTS_TO_LEARN_FROM = 200


@dataclass(frozen=True)
class Rewrite:
    name: str
    notice: str
    applies: Test
    apply: Change
    sample: list[Json]  # a short conversation that it applies to
    complaint: str = ""  # a pattern for the refusals that it could explain


def _merge_system(messages: list[Json]) -> list[Json]:
    system, first, *rest = messages
    return [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]


def _split_calls(messages: list[Json]) -> list[Json]:
    split: list[Json] = []
    waiting: dict[str, Json] = {}  # the calls after a message's first, each to go before its own result
    for message in messages:
        if message["role"] == "tool" and (call := waiting.pop(message["tool_call_id"], None)):
            split.append({"role": "assistant", "content": "", "tool_calls": [call]})
        calls = message.get("tool_calls") or []
        waiting |= {call["id"]: call for call in calls[1:]}
        split.append(message | {"tool_calls": calls[:1]} if calls else message)
    return split


def _each(test: Callable[[Json], object], change: Callable[[Json], Json]) -> tuple[Test, Change]:
    return lambda messages: any(map(test, messages)), lambda messages: [change(m) if test(m) else m for m in messages]


def _call_ids(message: Json) -> list[str]:
    return [call["id"] for call in message.get("tool_calls") or ()] or [message.get("tool_call_id", "c0000n000")]


def _with_short_ids(message: Json) -> Json:
    if message["role"] == "tool":
        return message | {"tool_call_id": digest(message["tool_call_id"])[:9]}
    return message | {"tool_calls": [call | {"id": digest(call["id"])[:9]} for call in message["tool_calls"]]}


def _one_call(reply: Json | None = None, result: Json | None = None, call_id: str = "c0001n000") -> list[Json]:
    call = {"id": call_id, "type": "function", "function": {"name": "get_time", "arguments": "{}"}}
    return [
        _HELLO,
        {"role": "assistant", "content": "One moment.", "tool_calls": [call]} | (reply or {}),
        {"role": "tool", "tool_call_id": call_id, "content": "12:00"} | (result or {}),
    ]


_ABOUT_EMPTY_TEXT = "empty|blank|too short|at least 1"
_HELLO = {"role": "user", "content": "Hello."}
_TWO_CALLS = Step({}, calls=(Call("get_time", arguments={}), Call("get_date", arguments={})))
REWRITES = (
    Rewrite(
        "system_in_first_message",
        "The chat template has no system role, so the system prompt opens the first user message.",
        lambda messages: messages[0]["role"] == "system",
        _merge_system,
        [{"role": "system", "content": "Be brief."}, _HELLO],
    ),
    Rewrite(
        "one_call_per_message",
        "The chat template takes one call per message, so parallel calls go back to the model one after another.",
        lambda messages: any(len(message.get("tool_calls") or ()) > 1 for message in messages),
        _split_calls,
        [_HELLO, *round_of_calls(_TWO_CALLS, "auto", 1)],
    ),
    Rewrite(
        "null_for_no_text",
        "The server refuses empty text beside a call, so null is sent in its place.",
        *_each(lambda m: m.get("tool_calls") and m["content"] == "", lambda m: m | {"content": None}),
        _one_call({"content": ""}),
        _ABOUT_EMPTY_TEXT,
    ),
    Rewrite(
        "no_empty_results",
        'The server refuses an empty tool result, so "(empty)" is sent in its place.',
        *_each(lambda m: m["role"] == "tool" and not m["content"].strip(), lambda m: m | {"content": "(empty)"}),
        _one_call(result={"content": ""}),
        _ABOUT_EMPTY_TEXT,
    ),
    Rewrite(
        "no_reasoning_sent_back",
        "The server refuses its own reasoning in the history, so that is left out.",
        *_each(lambda m: m.keys() & REASONING_FIELDS, lambda m: {k: m[k] for k in m if k not in REASONING_FIELDS}),
        _one_call(dict.fromkeys(REASONING_FIELDS[:2], "I need the time.")),
        "reasoning|thinking",
    ),
    Rewrite(
        "short_call_ids",
        "The server takes only call ids of nine letters and digits, so recorded ids are shortened.",
        *_each(lambda m: any(len(each) != 9 or not each.isalnum() for each in _call_ids(m)), _with_short_ids),
        _one_call(call_id="call_0123456789"),
        r"(\b|_)id\b",
    ),
)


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


def _is_refusal(outcome: Reply | Fault) -> bool:
    # Some servers report a template's complaint as a bare 500.
    return isinstance(outcome, Fault) and outcome.kind in ("request_error", "server_error") and not outcome.fix


class AdaptingClient:
    def __init__(self, client: Client, parser_keeps_text: bool) -> None:
        self.client = client
        self.rewrites: tuple[Rewrite, ...] = ()
        self.warnings: list[str] = []
        self.counts_prompts = False  # whether the preflight saw that a longer prompt is reported as longer
        self._untested = list(REWRITES)
        self._testing = asyncio.Lock()
        self._parser_keeps_text = parser_keeps_text
        self._wants_tokens = False

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            notice(f"Warning: {message}")

    async def ask(self, request: Json, body: bytes | None = None) -> Exchange:
        """`body` is the request as JSON, if the caller has that already."""
        while True:
            rewrites, with_tokens = self.rewrites, self._wants_tokens
            adapted = (self._adapted(request), None) if rewrites or with_tokens else (request, body)
            exchange = await self.client.ask(*adapted)
            if isinstance(exchange.outcome, Fault) and _is_refusal(exchange.outcome):
                await self._test_rewrites(request["messages"], exchange.outcome.message)
                if self.rewrites == rewrites:
                    return exchange
            elif isinstance(exchange.outcome, Fault):
                return exchange
            elif with_tokens:
                return await self._with_generated_text(exchange, request["max_tokens"])
            elif not self._parser_keeps_text and may_lack_text(exchange.outcome, exchange.payload):
                self._wants_tokens = True
            else:
                if self.client.requests <= _REQUESTS_TO_LEARN_FROM:
                    self._untested = [each for each in self._untested if not each.applies(request["messages"])]
                return exchange

    def _adapted(self, request: Json) -> Json:
        messages = request["messages"]
        for rewrite in self.rewrites:
            messages = rewrite.apply(messages) if rewrite.applies(messages) else messages
        return request | {"messages": messages} | ({"return_token_ids": True} if self._wants_tokens else {})

    async def _accepts(self, messages: list[Json]) -> bool:
        exchange = await self.client.ask({"messages": messages, "max_tokens": 1})
        return not _is_refusal(exchange.outcome)

    async def _test_rewrites(self, messages: list[Json], complaint: str) -> None:
        """A rewrite changes every later prompt, so it takes a sample that fails without it and passes with it."""
        async with self._testing:
            likely = [each for each in self._untested if re.search(each.complaint, complaint, re.IGNORECASE)]
            for rewrite in [each for each in likely if each.applies(messages)]:
                if not await self._accepts(rewrite.sample):
                    # The second try tells a template's refusal from an outage that has just ended.
                    if not await self._accepts(rewrite.apply(rewrite.sample)) or await self._accepts(rewrite.sample):
                        continue
                    self.rewrites += (rewrite,)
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
            request = {"model": self.client.model, "tokens": tokens[:-1] if tokens and ended_itself else tokens}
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
        restored = self.client.read(exchange.status, _encode(body), max_tokens)
        return exchange._replace(outcome=restored.outcome, payload=restored.payload)
