"""Our tasks as Verifiers environments. The two versions have nothing in common, so each has a module."""

import importlib
from importlib.util import find_spec
from typing import Any

from toolgauge.api.environment import load_environment
from toolgauge.core.records import Json
from toolgauge.errors import install_hint


def _adapter(version: str) -> Any:
    if find_spec("verifiers") is None:
        raise ModuleNotFoundError(f"Verifiers is not installed. {install_hint('verifiers')}")
    return importlib.import_module(f"{__name__}.{version}")


def messages_after(reply: Json, request: Json) -> list[Json]:
    """What follows the reply in our next request: results under the reply's own call ids, or the user's next turn.

    Trainers need each prompt to extend the last one token for token, so no history is rewritten here.
    """
    calls = reply.get("tool_calls")
    if not calls:
        return [request["messages"][-1]]
    results = request["messages"][-len(calls) :]
    return [result | {"tool_call_id": call["id"]} for call, result in zip(calls, results, strict=True)]


def load(id: str, /, **arguments: Any) -> Any:
    return _adapter("verifiers_0_3").Adapter(load_environment(id, **arguments))


def plugin(id: str, name: str) -> Any:
    """For an entry module's `__getattr__`, which is lazy so that the module loads under either version."""
    if name not in ("Taskset", "Harness"):
        raise AttributeError(name)
    return _adapter("verifiers_0_4").plugins(id)[name]
