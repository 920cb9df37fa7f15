"""Our tasks as Verifiers environments. The two versions have nothing in common, so each has a module."""

import importlib
from importlib.util import find_spec
from typing import Any

from toolgauge.api.environment import load_environment
from toolgauge.core.records import Json
from toolgauge.errors import install_hint


def _import_adapter(module_name: str) -> Any:
    """Import the module for one version of Verifiers. Raises ModuleNotFoundError if no version is installed."""
    if find_spec("verifiers") is None:
        raise ModuleNotFoundError(f"Verifiers is not installed. {install_hint('verifiers')}")
    return importlib.import_module(f"{__name__}.{module_name}")


def messages_after(reply: Json, request: Json) -> list[Json]:
    """Return the messages that follow a reply in our next request.

    They are the results of its calls, under the reply's own call ids, or else the user's next message.
    Trainers need each prompt to extend the last one token for token, so no history is rewritten here.
    """
    calls = reply.get("tool_calls")
    if not calls:
        return [request["messages"][-1]]
    results = request["messages"][-len(calls) :]
    return [result | {"tool_call_id": call["id"]} for call, result in zip(calls, results, strict=True)]


def load(id: str, /, **arguments: Any) -> Any:
    """Return a task as an environment of Verifiers 0.3.1. The arguments are those of `load_environment`."""
    adapter = _import_adapter("verifiers_0_3")
    return adapter.MultiTurnAdapter(load_environment(id, **arguments))


def plugin(id: str, name: str) -> Any:
    """Return a task's `Taskset` or `Harness` class for Verifiers 0.4. Any other name raises AttributeError.

    It serves as an entry module's `__getattr__`, which is lazy so that the module loads under either version.
    """
    if name not in ("Taskset", "Harness"):
        raise AttributeError(name)
    return _import_adapter("verifiers_0_4").plugins(id)[name]
