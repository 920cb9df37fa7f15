"""Count the turns in which the server's parser did not return what the model wrote, for run.json."""

from collections.abc import Collection

from toolgauge.conversation.parser_check import BROKEN_CALL_RESTORED
from toolgauge.core.records import Episode
from toolgauge.store.metadata import ParserChange, ParserFaults

_MOST_LISTED = 50


class ParserFaultTally:
    """Counts the parser's faults over a run. The text of a change is left out for the `private_tasks`."""

    def __init__(self, private_tasks: Collection[str]) -> None:
        self._private_tasks = private_tasks
        self._turns_with_hidden_call = 0
        self._turns_with_changed_call = 0
        self._first_changes: list[ParserChange] = []

    def add(self, episode: Episode) -> None:
        """Count the turns of an episode in which the parser hid a broken call, or changed a sound one."""
        for turn in episode.turns:
            if any(BROKEN_CALL_RESTORED in step.flags for step in turn.steps):
                self._turns_with_hidden_call += 1
            changes = [change for step in turn.steps for change in step.parser_changes]
            if not changes:
                continue
            self._turns_with_changed_call += 1
            if len(self._first_changes) < _MOST_LISTED:
                shown = None if episode.task in self._private_tasks else changes[0]
                self._first_changes.append(ParserChange(episode.example_id, episode.tool_mode, shown))

    def record(self) -> ParserFaults:
        """Return the counts so far, with the first changes."""
        return ParserFaults(self._turns_with_hidden_call, self._turns_with_changed_call, tuple(self._first_changes))
