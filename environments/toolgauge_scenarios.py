"""`toolgauge-scenarios` for Verifiers: `load_environment` up to 0.3.1, and a taskset from 0.4."""

from functools import partial

from toolgauge.adapters import load, plugin

__all__ = ["Harness", "Taskset"]  # noqa: F822 (made on first use)
load_environment = partial(load, "scenarios")
__getattr__ = partial(plugin, "scenarios")
