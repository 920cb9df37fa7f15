"""Toolboxes, which answer a model's calls. There is one module for each way to do that."""

from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Example
from toolgauge.core.toolbox import Toolbox
from toolgauge.toolboxes.functions import GivenResults, TaskTools


def open_toolbox(bound: BoundTask, example: Example) -> Toolbox:
    """The toolbox for one episode of this example. Close it when the episode ends."""
    if bound.source:
        return bound.source.open_toolbox(example)
    if bound.task.answer_calls:
        return GivenResults(bound, example, bound.task.answer_calls)
    return TaskTools(bound, example)
