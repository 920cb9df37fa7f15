"""What scripted agents score on the same examples: the ceiling and the floor."""

from collections import defaultdict
from dataclasses import dataclass

from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import grade
from toolgauge.core.records import SCORED, ToolMode
from toolgauge.io.console import notice
from toolgauge.io.files import write_json
from toolgauge.pipeline.setup import RunSetup
from toolgauge.stats.figure import rounded
from toolgauge.store.metadata import Baselines, BaselineScore
from toolgauge.store.reader import own_run
from toolgauge.store.run_dir import BASELINES, RunDir


@dataclass
class _Total:
    n: int = 0
    success: int = 0
    reward: float = 0.0


def _totals(setup: RunSetup, folder: RunDir) -> dict[tuple[str, ToolMode, str], _Total]:
    totals: dict[tuple[str, ToolMode, str], _Total] = defaultdict(_Total)
    for example in own_run(folder).examples():
        bound = setup.tasks[example.task]
        for mode in bound.modes(setup.config.tool_modes):
            if example.is_control(mode) or not example.judged:
                continue
            for agent in bound.agents:
                for turn in play(bound, example, mode, agent).turns:
                    if turn.status not in SCORED:
                        notice(f"Warning: the baseline {agent} leaves out a turn. {turn.error}")
                        continue
                    total, score = totals[bound.name, mode, agent], grade(bound, example, turn)
                    total.n += 1
                    total.success += score.success
                    total.reward += score.reward
    return totals


def baseline(setup: RunSetup, folder: RunDir) -> None:
    report: Baselines = {}
    if setup.config.baselines:
        for (task, mode, agent), total in _totals(setup, folder).items():
            bound = setup.tasks[task]
            uses_key = agent == "oracle" and bound.oracle_uses_key
            means = rounded(total.success / total.n), rounded(total.reward / total.n)
            solver = agent in bound.task.solvers.get(mode, ())
            report.setdefault(task, {}).setdefault(mode, {})[agent] = BaselineScore(total.n, *means, uses_key, solver)
    write_json(folder / BASELINES, report, levels=3)
