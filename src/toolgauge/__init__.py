"""Deterministic tool-use evaluation for small language models.

- To measure a model, call `run`. To open an earlier run, call `load_run`.
- To compare a candidate with a baseline, call `compare`.
- To play and score a task's examples in your own loop, call `load_environment`.
- To write a task, start with `help(toolgauge.Task)`.

The names here and in `toolgauge.router` are the whole Python API. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolgauge.api.comparing import Comparison, compare
    from toolgauge.api.environment import Environment, load_environment
    from toolgauge.api.frames import Run, load_run
    from toolgauge.api.running import run
    from toolgauge.core.records import Call, Example, Score, Turn
    from toolgauge.core.task import Draw, Offer, Problem, Settings, Task, Tool, ToolCall, View

__all__ = [
    "Call",
    "Comparison",
    "Draw",
    "Environment",
    "Example",
    "Offer",
    "Problem",
    "Run",
    "Score",
    "Settings",
    "Task",
    "Tool",
    "ToolCall",
    "Turn",
    "View",
    "compare",
    "load_environment",
    "load_run",
    "run",
]


# The quickest to import come first, so that the command line and the router never wait for pandas.
_PUBLIC_MODULES = ("core.records", "core.task", "api.environment", "api.running", "api.frames", "api.comparing")


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used."""
    if name in __all__:
        for module_name in _PUBLIC_MODULES:
            module = importlib.import_module(f"{__name__}.{module_name}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
