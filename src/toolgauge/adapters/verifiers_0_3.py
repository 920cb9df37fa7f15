"""Verifiers 0.3.1, where `load_environment` returns an environment."""

from typing import Any

import verifiers as vf
from datasets import Dataset

from toolgauge.adapters import messages_after
from toolgauge.api.environment import Environment
from toolgauge.core.records import Example, Json, Score


def _replies(state: Any) -> list[Json]:
    """Return the model's messages so far in a rollout."""
    replies = []
    for step in state["trajectory"]:
        replies += [message.model_dump(exclude_none=True) for message in step["completion"]]
    return replies


def _was_cut_off(state: Any) -> bool:
    """Return whether the model's latest reply reached the token limit."""
    trajectory = state["trajectory"]
    return bool(trajectory and trajectory[-1]["is_truncated"])


def _dataset_row(environment: Environment, example: Example) -> Json:
    """Return an example's prompt, and what finds the example again.

    It holds no expected answer, since trainers log the rows and may show them to the model.
    """
    request = environment.next_request(example) or {}
    return {
        "prompt": request["messages"],
        "info": {"index": example.index, "family": example.family, "tool_policy": example.tool_policy},
    }


class MultiTurnAdapter(vf.MultiTurnEnv):
    """One of our environments as Verifiers 0.3.1 runs it. Verifiers asks the model, and we answer and score."""

    def __init__(self, environment: Environment) -> None:
        self._task_environment = environment
        rows = [_dataset_row(environment, example) for example in environment.dataset]
        rubric = vf.Rubric(funcs=[self._rubric_function("reward")])
        for name in ("success", *environment.metrics):
            rubric.add_metric(self._rubric_function(name))
        tools = [schema["function"] for schema in environment.tools]
        super().__init__(dataset=Dataset.from_list(rows), rubric=rubric, tool_defs=tools or None)

    def _example(self, state: Any) -> Example:
        return self._task_environment.dataset[int(state["info"]["index"])]

    async def setup_state(self, state: Any) -> Any:
        """Offer the tools of the rollout's example, which may have a catalog of its own."""
        request = self._task_environment.next_request(self._example(state)) or {}
        state["tool_defs"] = [vf.Tool(**schema["function"]) for schema in request.get("tools", ())]
        return state

    def _rubric_function(self, name: str) -> Any:
        """Return a function that gives a rollout's reward, its success or one of its metrics."""

        def read_value(state: Any) -> float:
            # The first function to be called scores the rollout for all of them.
            if "toolgauge_score" not in state:
                state["toolgauge_score"] = self._task_environment.score(
                    self._example(state), _replies(state), truncated=_was_cut_off(state)
                )
            score: Score = state["toolgauge_score"]
            values = {"reward": score.reward, "success": score.success} | score.metrics
            # This version has no null, so a metric that does not apply reads 0.
            return float(values[name] or 0)

        # Verifiers reports each value under the name of its function.
        read_value.__name__ = "task_reward" if name == "reward" else name
        return read_value

    @vf.stop
    async def conversation_over(self, state: Any) -> bool:
        """Return whether the rollout is over: its last turn has ended, or a reply was cut off."""
        if _was_cut_off(state):
            return True
        return self._task_environment.next_request(self._example(state), _replies(state)) is None

    async def env_response(self, messages: Any, state: Any, **_: Any) -> Any:
        """Return what follows the model's latest reply: the results of its calls, or the user's next message."""
        replies = _replies(state)
        request = self._task_environment.next_request(self._example(state), replies) or {}
        message_types = {"tool": vf.ToolMessage, "user": vf.UserMessage}
        return [message_types[message["role"]](**message) for message in messages_after(replies[-1], request)]
