"""Scripted agents: functions that reply in place of a model, such as a task's oracle and its shortcuts."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from toolgauge.core.records import Call, Json, Turn
from toolgauge.core.tool import ToolCall


class View(Struct, frozen=True):
    """What a scripted agent knows when it replies. Apart from `key`, a model would know the same.

    An agent is called once for each reply. It returns a `ToolCall`, or a list of them to make at once, and is then
    called again with their results in `calls`. To end the turn, it returns its answer as a string.

    Attributes:
        user: The user's latest message.
        tools: The names of the tools on offer.
        must_call: Whether the tool mode forces this reply to be a call.
        calls: The agent's calls so far in this turn, with their results.
        earlier: The turns before this one.
        key: The expected answer. It is None except for the oracle of a task that sets `oracle_uses_key`.
        system: The system prompt.
        history: The example's earlier messages, in OpenAI's form.
    """

    user: str
    tools: tuple[str, ...]
    must_call: bool
    calls: tuple[Call, ...]
    earlier: tuple[Turn, ...]
    key: Json | None = None
    system: str | None = None
    history: tuple[Json, ...] = ()


Agent = Callable[[View], str | ToolCall | Sequence[ToolCall]]
