"""Check the fields of a `Task` when it is made, so that its author hears of a mistake before any run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from toolgauge.core.calls import CALL_METRICS
from toolgauge.core.metric import COMMON_METRICS, UNITS
from toolgauge.core.records import ALL_FAMILIES, TOOL_MODES
from toolgauge.core.tool import Tool
from toolgauge.errors import InputError, suggest

if TYPE_CHECKING:
    from toolgauge.core.task import Task

_FUNCTION_FIELDS = ("draw", "score", "agents")
_FIELDS_OF_NAMES = (
    "families",
    "metrics",
    "highlights",
    "contrasts",
    "harness_metrics",
    "lower_is_better",
    "modes",
    "aliases",
)
# The summary derives these metrics from any task's scores, such as failed_at.call and pass@4.
_DERIVED_METRIC_PREFIXES = ("failed_at.", "status.", "pass@", "pass^")


def check_task(task: "Task[Any]") -> None:
    """Raise InputError for the first mistake in the task's fields."""
    # Each check relies on those before it.
    _check_types(task)
    _check_families_and_modes(task)
    _check_references(task)
    _check_tools(task)


def _refuse(problem: str) -> NoReturn:
    raise InputError(f"This Task is not valid: {problem}")


def _is_collection_of(values: object, kind: type) -> bool:
    return isinstance(values, Iterable) and all(isinstance(value, kind) for value in values)


def _check_types(task: "Task[Any]") -> None:
    if not (isinstance(task.settings, type) and hasattr(task.settings, "task_families")):
        _refuse("settings must be toolgauge.Settings, or a subclass of it.")
    for field in _FUNCTION_FIELDS:
        if not callable(getattr(task, field)):
            _refuse(f"{field} must be a function.")
    for field in _FIELDS_OF_NAMES:
        names = getattr(task, field)
        if isinstance(names, str) or not _is_collection_of(names, str):
            _refuse(f'{field} must be a tuple of names. A tuple of one needs its comma: ("name",).')


def _check_families_and_modes(task: "Task[Any]") -> None:
    if not task.families or not task.modes:
        _refuse("families and modes each need at least one name.")
    if ALL_FAMILIES in task.families:
        _refuse(f"reports use {ALL_FAMILIES!r} for every family together, so no family can have that name. Rename it.")


def _check_known(field: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            _refuse(f"{field} has the unknown name {name!r}. {suggest(str(name), known)}")


def _without_derived(metrics: Iterable[str]) -> list[str]:
    return [name for name in metrics if not name.startswith(_DERIVED_METRIC_PREFIXES)]


def _check_references(task: "Task[Any]") -> None:
    """Check that every tool mode, family, metric and unit that a field names exists."""
    scored = (*COMMON_METRICS, *task.metrics, *CALL_METRICS)
    _check_known("modes", task.modes, TOOL_MODES)
    for families in task.family_groups.values():
        _check_known("family_groups", families, task.families)
    _check_known("highlights", _without_derived(task.highlights), scored)
    _check_known("contrasts", task.contrasts, scored)
    _check_known("lower_is_better", _without_derived(task.lower_is_better), scored)
    _check_known("units", task.units, task.metrics)
    _check_known("harness_metrics", task.harness_metrics, task.metrics)
    _check_known("solvers", task.solvers, TOOL_MODES)
    _check_known("a value of units", task.units.values(), UNITS)


def _check_tools(task: "Task[Any]") -> None:
    if not _is_collection_of(task.tools, Tool):
        _refuse("tools must be a tuple of toolgauge.Tool.")
    for name, count in Counter(tool.name for tool in task.tools).items():
        if count > 1:
            _refuse(f"two tools are called {name}. Rename one.")
