"""From what a task asks to what the server is sent. `RequestFormat.as_sent` makes every change between the two."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from toolgauge.config.schema import Config
from toolgauge.conversation.history import AS_WRITTEN, calls_as_text, round_of_calls
from toolgauge.conversation.reply import REASONING_FIELDS
from toolgauge.core.records import Call, Json, Step
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.io.hashing import digest
from toolgauge.io.variables import with_variables

SYSTEM_IN_FIRST_MESSAGE = "system_in_first_message"
ONE_CALL_PER_MESSAGE = "one_call_per_message"
# The fields of a request that make vLLM and llama-server show what the model wrote.
VLLM_TOKENS = "return_token_ids"
LLAMA_SERVER_TEXT = "verbose"
_NEWER_LIMIT = "max_completion_tokens"
_TEMPLATE_OPTIONS = "chat_template_kwargs"


@dataclass(frozen=True)
class Rewrite:
    """A change to the messages of a request, for a server that cannot take them as they are."""

    name: str
    notice: str  # what the user is told when it is adopted
    applies: Callable[[list[Json]], bool]
    apply: Callable[[list[Json]], list[Json]]
    sample: list[Json]  # a short conversation that it applies to
    complaint: str = ""  # a pattern for the refusals that it could explain. An empty one fits any

    def could_explain(self, complaint: str, messages: list[Json]) -> bool:
        """Whether the lack of this rewrite could be why the server refused `messages` with `complaint`."""
        return bool(re.search(self.complaint, complaint, re.IGNORECASE)) and self.applies(messages)


def _message_rewrite(
    name: str,
    notice: str,
    *,
    needs_change: Callable[[Json], object],
    change: Callable[[Json], Json],
    sample: list[Json],
    complaint: str = "",
) -> Rewrite:
    """Make a rewrite that changes each message on its own, if it needs that."""

    def applies(messages: list[Json]) -> bool:
        return any(map(needs_change, messages))

    def apply(messages: list[Json]) -> list[Json]:
        return [change(message) if needs_change(message) else message for message in messages]

    return Rewrite(name, notice, applies, apply, sample, complaint)


def _merge_system(messages: list[Json]) -> list[Json]:
    """Move the system prompt to the start of the first user message, or make it one if there is none."""
    system, *rest = messages
    for position, message in enumerate(rest):
        if message["role"] == "user":
            rest[position] = message | {"content": f"{system['content']}\n\n{message['content']}"}
            return rest
    return [system | {"role": "user"}, *rest]


def _without_later_system(messages: list[Json]) -> list[Json]:
    """Remove the system role from all but the first message.

    The text of each later system message keeps its place. It joins the first, or is said by the user.
    """
    rewritten = messages[:1]
    is_after_system = False
    for message in messages[1:]:
        previous = rewritten[-1]
        is_system = message["role"] == "system"
        # Two user messages in a row would be refused by the templates that want roles to alternate.
        joins_previous = is_system and previous["role"] in ("system", "user")
        is_question_after_it = is_after_system and previous["role"] == message["role"] == "user"
        if joins_previous or is_question_after_it:
            rewritten[-1] = previous | {"content": f"{previous['content']}\n\n{message['content']}"}
        elif is_system:
            rewritten.append(message | {"role": "user"})
        else:
            rewritten.append(message)
        is_after_system = is_system
    return rewritten


def _as_written(message: Json) -> Json:
    """Replace a message's calls with the text in which the model wrote them.

    A worked example or a recorded call has no such text, and is written in the same form.
    """
    other_fields = {name: value for name, value in message.items() if name not in ("tool_calls", AS_WRITTEN)}
    return other_fields | {"content": message.get(AS_WRITTEN) or calls_as_text(message)["content"]}


def _split_calls(messages: list[Json]) -> list[Json]:
    """Give each call an assistant message of its own, just before its result."""
    split: list[Json] = []
    waiting: dict[str, Json] = {}  # by id, the calls after a message's first
    for message in messages:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            call = waiting.pop(message["tool_call_id"])
            split.append({"role": "assistant", "content": "", "tool_calls": [call]})
        if message.get("tool_calls"):
            first_call, *later_calls = message["tool_calls"]
            waiting |= {call["id"]: call for call in later_calls}
            split.append(message | {"tool_calls": [first_call]})
        else:
            split.append(message)
    return split


def _without_reasoning(message: Json) -> Json:
    return {name: value for name, value in message.items() if name not in REASONING_FIELDS}


def _has_unusual_id(message: Json) -> bool:
    """Whether a message names a call by an id that is not nine letters and digits."""
    call_ids = [call["id"] for call in message.get("tool_calls") or ()]
    if not call_ids and "tool_call_id" in message:
        call_ids = [message["tool_call_id"]]
    return any(len(call_id) != 9 or not call_id.isalnum() for call_id in call_ids)


def _with_short_ids(message: Json) -> Json:
    """Replace each call id with nine characters of its hash, so that a call and its result still match."""
    if message["role"] == "tool":
        return message | {"tool_call_id": digest(message["tool_call_id"])[:9]}
    return message | {"tool_calls": [call | {"id": digest(call["id"])[:9]} for call in message["tool_calls"]]}


def _one_call(reply: Json | None = None, result: Json | None = None, call_id: str = "c0001n000") -> list[Json]:
    """Make a sample conversation with one call. `reply` and `result` replace fields of those two messages."""
    call = {"id": call_id, "type": "function", "function": {"name": "get_time", "arguments": "{}"}}
    return [
        _HELLO,
        {"role": "assistant", "content": "One moment.", "tool_calls": [call]} | (reply or {}),
        {"role": "tool", "tool_call_id": call_id, "content": "12:00"} | (result or {}),
    ]


_ABOUT_EMPTY_TEXT = "empty|blank|too short|at least 1"
_HELLO = {"role": "user", "content": "Hello."}
_BE_BRIEF = {"role": "system", "content": "Be brief."}
_TWO_CALLS = Step({}, calls=(Call("get_time", arguments={}), Call("get_date", arguments={})))
REWRITES = (
    Rewrite(
        SYSTEM_IN_FIRST_MESSAGE,
        "The chat template has no system role, so the system prompt opens the first user message.",
        applies=lambda messages: messages[0]["role"] == "system",
        apply=_merge_system,
        sample=[_BE_BRIEF, _HELLO],
    ),
    Rewrite(
        "no_later_system_message",
        "The chat template takes a system message only at the start, so a later one is sent as the user's.",
        applies=lambda messages: any(message["role"] == "system" for message in messages[1:]),
        apply=_without_later_system,
        sample=[_HELLO, {"role": "assistant", "content": "Hi."}, _BE_BRIEF, _HELLO],
    ),
    Rewrite(
        ONE_CALL_PER_MESSAGE,
        "The chat template takes one call per message, so parallel calls go back to the model one after another.",
        applies=lambda messages: any(len(message.get("tool_calls") or ()) > 1 for message in messages),
        apply=_split_calls,
        sample=[_HELLO, *round_of_calls(_TWO_CALLS, "auto", 1)],
    ),
    _message_rewrite(
        "null_for_no_text",
        "The server refuses empty text beside a call, so null is sent in its place.",
        needs_change=lambda message: message.get("tool_calls") and message["content"] == "",
        change=lambda message: message | {"content": None},
        sample=_one_call(reply={"content": ""}),
        complaint=_ABOUT_EMPTY_TEXT,
    ),
    _message_rewrite(
        "no_empty_results",
        'The server refuses an empty tool result, so "(empty)" is sent in its place.',
        needs_change=lambda message: message["role"] == "tool" and not message["content"].strip(),
        change=lambda message: message | {"content": "(empty)"},
        sample=_one_call(result={"content": ""}),
        complaint=_ABOUT_EMPTY_TEXT,
    ),
    _message_rewrite(
        "no_reasoning_sent_back",
        "The server refuses its own reasoning in the history, so that is left out.",
        needs_change=lambda message: message.keys() & REASONING_FIELDS,
        change=_without_reasoning,
        sample=_one_call(reply={"reasoning": "I need the time.", "reasoning_content": "I need the time."}),
        complaint="reasoning|thinking",
    ),
    _message_rewrite(
        "short_call_ids",
        "The server takes only call ids of nine letters and digits, so recorded ids are shortened.",
        needs_change=_has_unusual_id,
        change=_with_short_ids,
        sample=_one_call(call_id="call_0123456789"),
        complaint=r"(\b|_)id\b",
    ),
)
# With this repair, calls are also read from the text of a reply.
# No refusal leads to it: only the preflight or the user's settings do.
CALLS_AS_TEXT = _message_rewrite(
    "calls_as_text",
    "Calls are read from the model's text, and go back to it as that text.",
    needs_change=lambda message: message.get("tool_calls"),
    change=_as_written,
    sample=[],
)
BY_NAME = {rewrite.name: rewrite for rewrite in (CALLS_AS_TEXT, *REWRITES)}


@dataclass(frozen=True)
class RequestFormat:
    """How a task's request is changed for one server."""

    model: str
    extra: Json  # the fields that are added
    omit: tuple[str, ...]  # the fields that are left out
    stream: bool
    repairs: tuple[str, ...] = ()  # the names of rewrites for requests that the server would take, and pass on in part
    rewrites: tuple[str, ...] = ()  # the names of rewrites for requests that it would refuse
    text_field: str | None = None  # VLLM_TOKENS or LLAMA_SERVER_TEXT, if this server has either

    @classmethod
    def of(cls, config: Config, engine: ResolvedEngine) -> "RequestFormat":
        """Return the format that the settings ask for, before anything is learnt of the server."""
        repairs = (CALLS_AS_TEXT.name,) if engine.reads_text else ()
        sampling = config.sampling
        return cls(engine.served_name, sampling.extra_body or {}, sampling.omitted, config.rollout.stream, repairs)

    @cached_property
    def key(self) -> str:
        """A hash of the format's settings, for the journal.

        It is empty for a plain request, whose replies an earlier release may have kept.
        """
        if not (self.extra or self.omit or self.stream):
            return ""
        return digest(self.extra, sorted(self.omit), self.stream)

    def key_for(self, messages: list[Json]) -> str:
        """Return the part of the journal's key that depends on how these messages are changed.

        It names the changes that set the request apart from the one that an earlier release sent in its place.
        """
        changes = [name for name in self.repairs if BY_NAME[name].applies(messages)]
        if SYSTEM_IN_FIRST_MESSAGE in self.rewrites:
            first_roles = [message["role"] for message in messages[:2]]
            if first_roles == ["system", "assistant"]:
                changes.append("greeting")
        return "".join(changes)

    @property
    def reads_text(self) -> bool:
        """Whether we read calls from the model's text, and send them back as text."""
        return CALLS_AS_TEXT.name in self.repairs

    def rewritten(self, messages: list[Json]) -> list[Json]:
        """Return the messages after the repairs, and then the rewrites."""
        for name in (*self.repairs, *self.rewrites):
            rewrite = BY_NAME[name]
            if rewrite.applies(messages):
                messages = rewrite.apply(messages)
        return messages

    def as_sent(self, request: Json) -> Json:
        """Return the body that the server is sent for a task's request."""
        messages = self.rewritten(request["messages"])
        # `stream` is said outright, since some gateways stream unless they are told not to.
        fields: Json = {"model": self.model, "stream": self.stream, **request, "messages": messages}
        if self.text_field:
            fields[self.text_field] = True
        if self.stream:
            fields["stream_options"] = {"include_usage": True}
        for name, value in with_variables(self.extra).items():
            if name in ("max_tokens", _NEWER_LIMIT) and isinstance(value, int):
                fields[name] = min(value, request["max_tokens"])  # a task's own limit, or a probe's, still holds
            elif isinstance(fields.get(name), dict) and isinstance(value, dict):
                fields[name] = fields[name] | value
            else:
                fields[name] = value
        for name in self.omit:
            fields.pop(name, None)
        return fields

    def without(self, field: str, complaint: str, max_tokens: int) -> "RequestFormat | None":
        """Return the format that leaves out a field which the server refused, or None if it is left out already.

        If the server's `complaint` names a newer field for the token limit, `max_tokens` is sent in that one.
        """
        if field in self.omit:
            return None
        extra = self.extra
        if field == "max_tokens" and _NEWER_LIMIT in complaint:
            extra = extra | {_NEWER_LIMIT: max_tokens}
        return replace(self, omit=(*self.omit, field), extra=extra)

    def without_reasoning(self) -> "RequestFormat":
        """Return the format that turns thinking off in OpenAI's way, which Ollama has too."""
        return replace(self, extra=self.extra | {"reasoning_effort": "none"})

    def overrides_from(self, configured: "RequestFormat") -> str:
        """Return what a user must add to a command whose format is `configured`, so that it has this one."""
        words = []
        omitted = list(self.omit)
        if _TEMPLATE_OPTIONS in omitted and _TEMPLATE_OPTIONS not in configured.omit:
            words.append("model.thinking=null")  # which is all that the field holds
            omitted.remove(_TEMPLATE_OPTIONS)
        if omitted != list(configured.omit):
            words.append(f"sampling.omit=[{','.join(omitted)}]")
        added = {name: value for name, value in self.extra.items() if configured.extra.get(name) != value}
        if configured.extra:
            words += [f"sampling.extra_body.{name}={value}" for name, value in added.items()]
        elif added:
            members = ",".join(f"{name}:{value}" for name, value in added.items())
            words.append(f"sampling.extra_body={{{members}}}")
        return shlex.join(words)
