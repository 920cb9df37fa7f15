"""What answers a case's calls: its recorded results, or live tools."""

from collections.abc import Sequence
from typing import Any

import msgspec

from toolgauge.core.records import Call, Example, Json
from toolgauge.core.toolbox import Calls, Toolbox
from toolgauge.tasks.cases.case import Key
from toolgauge.tasks.cases.expected.matcher import UNRECORDED, RecordedResults, key_of
from toolgauge.tasks.cases.generate import CaseSettings, file_of
from toolgauge.tasks.cases.permissions import Permissions
from toolgauge.tasks.cases.route.score import Route
from toolgauge.toolboxes.live.session import Live
from toolgauge.toolboxes.live.toolbox import LiveToolbox


class _LiveResults(LiveToolbox):
    def __init__(self, live: Live, example: Example, key: Key) -> None:
        super().__init__(live)
        self._key, self._permissions, self._turn = key, Permissions(example, key), 0
        self._recorded = RecordedResults(example, self._result)

    def _result(self, call: Call) -> Any:
        name = self._key.real_names.get(call.name, call.name)
        return self.run(name, call.arguments or {}) if self.live.may_run(name) else UNRECORDED

    def call(self, asked: Calls) -> Sequence[Any] | None:
        if not self._key.outcomes:
            return self._recorded.call(asked)
        route = Route(self._permissions, self._key.steps[asked.turn])
        if route.stopped_by([call for reply in asked.replies for call in reply.calls]):
            return None
        return [self._result(call) if call.ran else None for call in asked.calls]

    def state(self) -> Json | None:
        """It is asked once, at the end of each turn."""
        if not self._key.outcomes:
            return None
        self._turn += 1
        stored: Json = msgspec.json.decode(msgspec.json.encode(self.outcome(self._key.steps[self._turn - 1].checks)))
        return stored or None


def open_toolbox(settings: CaseSettings, example: Example) -> Toolbox:
    file = file_of(settings).live if example.key.get("is_live") else None
    return _LiveResults(file.live, example, key_of(example)) if file else RecordedResults(example)
