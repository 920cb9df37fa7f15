"""Other ways to write the same conversation, for chat templates that refuse the usual one."""

from collections.abc import Callable
from dataclasses import dataclass

from toolgauge.conversation.history import round_of_calls
from toolgauge.core.records import Call, Json, Step


@dataclass(frozen=True)
class Rewrite:
    name: str
    notice: str
    applies: Callable[[list[Json]], bool]
    apply: Callable[[list[Json]], list[Json]]
    sample: list[Json]  # a short conversation that it applies to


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
)
