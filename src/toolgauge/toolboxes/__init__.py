"""One module for each way to answer calls."""

from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Example
from toolgauge.core.toolbox import Toolbox, ToolboxTask
from toolgauge.toolboxes.functions import GivenResults, TaskTools


def open_toolbox(bound: BoundTask, example: Example) -> Toolbox:
    if isinstance(bound.task, ToolboxTask):
        return bound.task.toolbox(bound.settings, example)
    if bound.task.answer_calls:
        return GivenResults(bound, example, bound.task.answer_calls)
    return TaskTools(bound, example)
