"""Verifiers 0.3.1, where `load_environment` returns an environment."""

from typing import Any

import verifiers as vf
from datasets import Dataset

from toolgauge.adapters import messages_after
from toolgauge.api.environment import Environment
from toolgauge.core.records import Example, Json, Score


def _replies(state: Any) -> list[Json]:
    return [message.model_dump(exclude_none=True) for step in state["trajectory"] for message in step["completion"]]


def _was_cut(state: Any) -> bool:
    return any(step["is_truncated"] for step in state["trajectory"][-1:])


class Adapter(vf.MultiTurnEnv):
    def __init__(self, ours: Environment) -> None:
        self._ours = ours
        # No key in the rows, which trainers log and may show to the model.
        rows = [
            {
                "prompt": (ours.next_request(example) or {})["messages"],
                "info": {"index": example.index, "family": example.family, "tool_policy": example.tool_policy},
            }
            for example in ours.dataset
        ]
        rubric = vf.Rubric(funcs=[self._signal("reward")])
        for name in ("success", *ours.metrics):
            rubric.add_metric(self._signal(name))
        tools = [schema["function"] for schema in ours.tools]
        super().__init__(dataset=Dataset.from_list(rows), rubric=rubric, tool_defs=tools or None)

    def _example(self, state: Any) -> Example:
        return self._ours.dataset[int(state["info"]["index"])]

    async def setup_state(self, state: Any) -> Any:
        """An example may have a catalog of its own."""
        request = self._ours.next_request(self._example(state)) or {}
        state["tool_defs"] = [vf.Tool(**schema["function"]) for schema in request.get("tools", ())]
        return state

    def _signal(self, name: str) -> Any:
        def signal(state: Any) -> float:
            if "toolgauge_score" not in state:
                state["toolgauge_score"] = self._ours.score(
                    self._example(state), _replies(state), truncated=_was_cut(state)
                )
            score: Score = state["toolgauge_score"]
            # This version has no null, so a metric that does not apply reads 0.
            return float(({"reward": score.reward, "success": score.success} | score.metrics)[name] or 0)

        signal.__name__ = "task_reward" if name == "reward" else name
        return signal

    @vf.stop
    async def conversation_over(self, state: Any) -> bool:
        return _was_cut(state) or self._ours.next_request(self._example(state), _replies(state)) is None

    async def env_response(self, messages: Any, state: Any, **_: Any) -> Any:
        replies = _replies(state)
        request = self._ours.next_request(self._example(state), replies) or {}
        kinds = {"tool": vf.ToolMessage, "user": vf.UserMessage}
        return [kinds[message["role"]](**message) for message in messages_after(replies[-1], request)]
