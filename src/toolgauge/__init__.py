"""Deterministic tool-use evaluation for small language models.

The names here and in `toolgauge.router` are the whole Python API. Every other module is private.
To write a task, start with `help(toolgauge.Task)`.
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


def __getattr__(name: str) -> Any:
    # Lazy, and lightest first, so that the command line and the router never wait for pandas.
    if name in __all__:
        for module in ("core.records", "core.task", "api.environment", "api.running", "api.frames", "api.comparing"):
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
