"""Other ways to write the same conversation, for chat templates that refuse the usual one."""

from collections.abc import Callable
from dataclasses import dataclass

from toolgauge.conversation.history import round_of_calls
from toolgauge.conversation.reply import REASONING_FIELDS
from toolgauge.core.records import Call, Json, Step
from toolgauge.io.hashing import digest

Test = Callable[[list[Json]], bool]
Change = Callable[[list[Json]], list[Json]]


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
