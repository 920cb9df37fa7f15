"""From what a task asks to what the server is sent. `RequestFormat.as_sent` makes every change between the two."""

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

Test = Callable[[list[Json]], bool]
Change = Callable[[list[Json]], list[Json]]
SYSTEM_IN_FIRST_MESSAGE, ONE_CALL_PER_MESSAGE = "system_in_first_message", "one_call_per_message"
_NEWER_LIMIT = "max_completion_tokens"
_TEMPLATE_OPTIONS = "chat_template_kwargs"
# The fields of a request that make vLLM and llama-server show what the model wrote.
VLLM_TOKENS, LLAMA_SERVER_TEXT = "return_token_ids", "verbose"


@dataclass(frozen=True)
class Rewrite:
    name: str
    notice: str
    applies: Test
    apply: Change
    sample: list[Json]  # a short conversation that it applies to
    complaint: str = ""  # a pattern for the refusals that it could explain


def _merge_system(messages: list[Json]) -> list[Json]:
    system, *rest = messages
    at = next((at for at, message in enumerate(rest) if message["role"] == "user"), None)
    if at is None:
        return [system | {"role": "user"}, *rest]
    return [*rest[:at], rest[at] | {"content": f"{system['content']}\n\n{rest[at]['content']}"}, *rest[at + 1 :]]


def _has_later_system(messages: list[Json]) -> bool:
    return any(message["role"] == "system" for message in messages[1:])


def _without_later_system(messages: list[Json]) -> list[Json]:
    """Each later system message keeps its place. It joins the first, or is said by the user."""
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
        else:
            rewritten.append(message | {"role": "user"} if is_system else message)
        is_after_system = is_system
    return rewritten


def _as_written(message: Json) -> Json:
    """The model's own text where there is one, and else the same form: for a worked example, or a recorded call."""
    others = {name: value for name, value in message.items() if name not in ("tool_calls", AS_WRITTEN)}
    return others | {"content": message.get(AS_WRITTEN) or calls_as_text(message)["content"]}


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
        SYSTEM_IN_FIRST_MESSAGE,
        "The chat template has no system role, so the system prompt opens the first user message.",
        lambda messages: messages[0]["role"] == "system",
        _merge_system,
        [{"role": "system", "content": "Be brief."}, _HELLO],
    ),
    Rewrite(
        "no_later_system_message",
        "The chat template takes a system message only at the start, so a later one is sent as the user's.",
        _has_later_system,
        _without_later_system,
        [_HELLO, {"role": "assistant", "content": "Hi."}, {"role": "system", "content": "Be brief."}, _HELLO],
    ),
    Rewrite(
        ONE_CALL_PER_MESSAGE,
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
# Calls are also read from the text of a reply. No refusal leads to this: only the probe, or the user's word.
CALLS_AS_TEXT = Rewrite(
    "calls_as_text",
    "Calls are read from the model's text, and go back to it as that text.",
    *_each(lambda m: m.get("tool_calls"), _as_written),
    [],
)
BY_NAME = {each.name: each for each in (CALLS_AS_TEXT, *REWRITES)}


@dataclass(frozen=True)
class RequestFormat:
    """How a task's request is changed for one server."""

    model: str
    extra: Json
    omit: tuple[str, ...]
    stream: bool
    repairs: tuple[str, ...] = ()  # rewrites of requests that the server would take, and pass on in part
    rewrites: tuple[str, ...] = ()  # of requests that it would refuse
    text_field: str | None = None  # the one that this server has of those two

    @classmethod
    def of(cls, config: Config, engine: ResolvedEngine) -> "RequestFormat":
        repairs = (CALLS_AS_TEXT.name,) if engine.reads_text else ()
        sampling = config.sampling
        return cls(engine.served_name, sampling.extra_body or {}, sampling.omitted, config.rollout.stream, repairs)

    @cached_property
    def key(self) -> str:
        """For the journal. It is empty for a plain request, whose replies an earlier release may have kept."""
        return digest(self.extra, sorted(self.omit), self.stream) if self.extra or self.omit or self.stream else ""

    def key_for(self, messages: list[Json]) -> str:
        """What else sets this request apart from the one that an earlier release sent in its place."""
        changed = [name for name in self.repairs if BY_NAME[name].applies(messages)]
        if SYSTEM_IN_FIRST_MESSAGE in self.rewrites and [m["role"] for m in messages[:2]] == ["system", "assistant"]:
            changed.append("greeting")
        return "".join(changed)

    @property
    def reads_text(self) -> bool:
        return CALLS_AS_TEXT.name in self.repairs

    def rewritten(self, messages: list[Json]) -> list[Json]:
        for rewrite in map(BY_NAME.__getitem__, (*self.repairs, *self.rewrites)):
            messages = rewrite.apply(messages) if rewrite.applies(messages) else messages
        return messages

    def as_sent(self, request: Json) -> Json:
        messages = self.rewritten(request["messages"])
        # `stream` is said outright, since some gateways stream unless they are told not to.
        fields: Json = {"model": self.model, "stream": self.stream, **request, "messages": messages}
        if self.text_field:
            fields[self.text_field] = True
        if self.stream:
            fields["stream_options"] = {"include_usage": True}
        for name, value in with_variables(self.extra).items():
            own = fields.get(name)
            fields[name] = own | value if isinstance(own, dict) and isinstance(value, dict) else value
            if name in ("max_tokens", _NEWER_LIMIT) and isinstance(value, int):
                fields[name] = min(value, request["max_tokens"])  # a task's own limit, or a probe's, still holds
        for name in self.omit:
            fields.pop(name, None)
        return fields

    def without(self, field: str, said: str, max_tokens: int) -> "RequestFormat | None":
        """The format that leaves out a field which the server refused with `said`. None if it is left out already."""
        if field in self.omit:
            return None
        is_renamed = field == "max_tokens" and _NEWER_LIMIT in said
        extra = self.extra | {_NEWER_LIMIT: max_tokens} if is_renamed else self.extra
        return replace(self, omit=(*self.omit, field), extra=extra)

    def without_reasoning(self) -> "RequestFormat":
        """OpenAI's way to turn thinking off, which Ollama has too."""
        return replace(self, extra=self.extra | {"reasoning_effort": "none"})

    def overrides_from(self, configured: "RequestFormat") -> str:
        """What a user adds to a command whose format is `configured`, so that it has this one."""
        words = []
        if _TEMPLATE_OPTIONS in self.omit and _TEMPLATE_OPTIONS not in configured.omit:
            words.append("model.thinking=null")  # which is all that the field holds
        omitted = [name for name in self.omit if name != _TEMPLATE_OPTIONS or name in configured.omit]
        if omitted != list(configured.omit):
            words.append(f"sampling.omit=[{','.join(omitted)}]")
        added = {name: value for name, value in self.extra.items() if configured.extra.get(name) != value}
        if configured.extra:
            words += [f"sampling.extra_body.{name}={value}" for name, value in added.items()]
        elif added:
            members = ",".join(f"{name}:{value}" for name, value in added.items())
            words.append(f"sampling.extra_body={{{members}}}")
        return shlex.join(words)
