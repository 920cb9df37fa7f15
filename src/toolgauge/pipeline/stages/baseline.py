"""What the oracle and the shortcut scripts score on the run's examples."""

from collections import defaultdict
from dataclasses import dataclass

from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import BoundTask, grade
from toolgauge.core.records import SCORED, Example, ToolMode
from toolgauge.io.console import notice
from toolgauge.io.files import write_json
from toolgauge.pipeline.setup import RunSetup
from toolgauge.stats.figure import rounded
from toolgauge.store.metadata import Baselines, BaselineScore
from toolgauge.store.reader import own_run
from toolgauge.store.run_dir import BASELINES, RunDir


@dataclass
class _Total:
    """The sums of one script's scores over the turns of one task and tool mode."""

    turns: int = 0
    successes: int = 0
    reward: float = 0.0


_Totals = dict[tuple[str, ToolMode, str], _Total]  # by task, tool mode and script


def _play_scripts(bound: BoundTask, example: Example, mode: ToolMode, totals: _Totals) -> None:
    """Play each of the task's scripts on one example, and add its scores to the totals."""
    for agent in bound.agents:
        for turn in play(bound, example, mode, agent).turns:
            if turn.status not in SCORED:
                notice(f"Warning: a turn of the script {agent} could not be scored, and is left out. {turn.error}")
                continue
            score = grade(bound, example, turn)
            total = totals[bound.name, mode, agent]
            total.turns += 1
            total.successes += score.success
            total.reward += score.reward


def _totals(setup: RunSetup, folder: RunDir) -> _Totals:
    """Sum the scripts' scores over the examples that count towards a model's success rate."""
    totals: _Totals = defaultdict(_Total)
    for example in own_run(folder).examples():
        bound = setup.tasks[example.task]
        for mode in bound.modes(setup.config.tool_modes):
            if example.judged and not example.is_control(mode):
                _play_scripts(bound, example, mode, totals)
    return totals


def baseline(setup: RunSetup, folder: RunDir) -> None:
    """Write each script's success rate and reward. With `baselines=false`, the file lists none."""
    scores: Baselines = {}
    if setup.config.baselines:
        for (task, mode, agent), total in _totals(setup, folder).items():
            bound = setup.tasks[task]
            scores.setdefault(task, {}).setdefault(mode, {})[agent] = BaselineScore(
                n=total.turns,
                success=rounded(total.successes / total.turns),
                reward=rounded(total.reward / total.turns),
                uses_key=agent == "oracle" and bound.oracle_uses_key,
                solver=agent in bound.task.solvers.get(mode, ()),
            )
    write_json(folder / BASELINES, scores, levels=3)
