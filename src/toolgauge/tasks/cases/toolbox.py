"""What answers a case's calls: its recorded results, or live tools."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from toolgauge.core.records import Call, Example, Json
from toolgauge.core.resources import Resources
from toolgauge.core.task import ToolCall
from toolgauge.core.toolbox import UNRECORDED, Calls, Toolbox
from toolgauge.tasks.cases.case import Check
from toolgauge.tasks.cases.expected.matcher import StepMatcher
from toolgauge.tasks.cases.expected.results import result_for
from toolgauge.tasks.cases.key import BaseKey, RouteKey, StepsKey, key_of
from toolgauge.tasks.cases.permissions import Permissions
from toolgauge.tasks.cases.route.checks import phrases_in
from toolgauge.tasks.cases.route.limits import reason_to_stop
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.pool import SessionPool, pool_of
from toolgauge.toolboxes.live.toolbox import LiveToolbox


class _RecordedResults(Toolbox):
    """Answers calls for as long as they follow the expected steps. `run_live` gives the results that the case lacks."""

    def __init__(self, example: Example, key: StepsKey, run_live: Callable[[Call], Any] | None = None) -> None:
        self._example = example
        self._key = key
        self._run_live = run_live
        self._matcher: StepMatcher | None = None

    def call(self, asked: Calls) -> Sequence[Any] | None:
        if self._matcher is None or self._matcher.turn_index != asked.turn:
            self._matcher = StepMatcher(self._example, self._key, asked.turn)
        matcher = self._matcher
        return matcher.take_reply(asked.replies[-1], lambda call: result_for(matcher, call, self._run_live))


class _LiveTools(LiveToolbox):
    """Live tools that the model calls by the names under which they were offered."""

    def __init__(self, config: LiveConfig, pool: SessionPool, key: BaseKey) -> None:
        super().__init__(config, pool)
        self._real_names = key.real_names

    def result_of(self, call: Call, checks: Sequence[Check] = ()) -> Any:
        """Run the call and return its result, or UNRECORDED if its tool may not run."""
        tool = self._real_names.get(call.name, call.name)
        if not self.config.may_run(tool):
            return UNRECORDED
        return self.run(ToolCall(tool, call.arguments or {}), checks)


class _StepsOnLiveTools(_LiveTools):
    """Follows a case's expected steps, and runs a live tool wherever the case records no result."""

    def __init__(self, config: LiveConfig, pool: SessionPool, example: Example, key: StepsKey) -> None:
        super().__init__(config, pool, key)
        self._recorded = _RecordedResults(example, key, self.result_of)

    def call(self, asked: Calls) -> Sequence[Any] | None:
        return self._recorded.call(asked)


class _RouteOnLiveTools(_LiveTools):
    """Runs whatever the model calls, until a call breaks one of the turn's limits."""

    def __init__(self, config: LiveConfig, pool: SessionPool, example: Example, key: RouteKey) -> None:
        super().__init__(config, pool, key)
        self._routes = key.routes
        self._permissions = Permissions(example, key)
        self._turns_ended = 0
        self._results: list[Any] = []  # of the whole episode, since a question may be answered from an earlier turn

    def call(self, asked: Calls) -> Sequence[Any] | None:
        calls_of_turn = [call for reply in asked.replies for call in reply.calls]
        if reason_to_stop(self._routes[asked.turn], self._permissions, calls_of_turn):
            return None
        checks = self._routes[asked.turn].checks
        results = [self.result_of(call, checks) if call.ran else None for call in asked.calls]
        self._results += (result for result in results if result not in (None, UNRECORDED))
        return results

    def state(self) -> Json | None:
        """Return the turn's `Outcome` as JSON, or None if it is empty.

        The turn loop asks for it once, at the end of each turn.
        """
        route = self._routes[self._turns_ended]
        self._turns_ended += 1
        outcome = self.outcome(route.checks)
        # A tool that reaches nothing outside, and has changed nothing, has done nothing.
        unseen_writes = tuple(call for call in outcome.unseen_writes if not self.config.tools[call.name].is_local)
        outcome = replace(
            outcome,
            unseen_writes=unseen_writes,
            phrases_read=phrases_in(route.says, self._results),
            made_no_call=bool(route.says) and not self._results,
        )
        stored: Json = msgspec.json.decode(msgspec.json.encode(outcome))
        return stored or None


def open_toolbox(example: Example, live: LiveConfig | None, resources: Resources) -> Toolbox:
    """Open the toolbox for one episode of a case.

    `live` is None unless the case file has live tools. Even then, worked examples get recorded results.
    """
    key = key_of(example)
    if isinstance(key, RouteKey):
        assert live
        return _RouteOnLiveTools(live, pool_of(resources), example, key)
    if key.is_live and live:
        return _StepsOnLiveTools(live, pool_of(resources), example, key)
    return _RecordedResults(example, key)
