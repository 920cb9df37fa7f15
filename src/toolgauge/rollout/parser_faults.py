"""Count the turns in which the server's parser did not return what the model wrote, for run.json."""

from collections.abc import Collection

from toolgauge.conversation.parser_check import BROKEN_CALL_RESTORED
from toolgauge.core.records import Episode
from toolgauge.store.metadata import ParserChange, ParserFaults

_MOST_LISTED = 50


class ParserFaultTally:
    def __init__(self, private_tasks: Collection[str]) -> None:
        self._private_tasks = private_tasks
        self._hidden = 0
        self._changed = 0
        self._changes: list[ParserChange] = []

    def add(self, episode: Episode) -> None:
        for turn in episode.turns:
            self._hidden += any(BROKEN_CALL_RESTORED in step.flags for step in turn.steps)
            changes = [change for step in turn.steps for change in step.parser_changes]
            self._changed += bool(changes)
            if changes and len(self._changes) < _MOST_LISTED:
                shown = None if episode.task in self._private_tasks else changes[0]
                self._changes.append(ParserChange(episode.example_id, episode.tool_mode, shown))

    def record(self) -> ParserFaults:
        return ParserFaults(self._hidden, self._changed, tuple(self._changes))
