"""A single-turn case ends at its calls, and a multi-turn case runs them."""

from collections.abc import Sequence

from toolgauge.core.records import Example, Turn
from toolgauge.core.task import Offer
from toolgauge.core.toolbox import Calls, Toolbox
from toolgauge.tasks.bfcl.generate import BfclSettings, backends_code
from toolgauge.tasks.bfcl.multi_turn import playing
from toolgauge.tasks.bfcl.multi_turn.key import is_multi_turn


class _NoResults(Toolbox):
    def call(self, asked: Calls) -> None:
        return None


def open_toolbox(settings: BfclSettings, example: Example) -> Toolbox:
    if is_multi_turn(example):
        return playing.BackendResults(backends_code(settings), example, settings.max_tool_turns)
    return _NoResults()


def offer(settings: BfclSettings, example: Example, earlier: Sequence[Turn]) -> Offer:
    if is_multi_turn(example):
        return playing.offer(example, earlier, settings.max_tool_turns)
    return Offer(tuple(dict.fromkeys(tool["function"]["name"] for tool in example.tools)))
