"""What agents without a model score on the same examples: the ceiling and the floor."""

from collections import defaultdict
from dataclasses import dataclass

from toolgauge import store
from toolgauge.config import Config
from toolgauge.files import write_json
from toolgauge.folder import BASELINES, EXAMPLES, Folder
from toolgauge.grading import grade
from toolgauge.plan import load_plans
from toolgauge.records import Json
from toolgauge.rollout.scripted import play


@dataclass
class _Total:
    n: int = 0
    success: int = 0
    reward: float = 0.0


def baseline(config: Config, folder: Folder) -> None:
    plans = load_plans(config)
    totals: dict[tuple[str, str, str], _Total] = defaultdict(_Total)
    for example in store.read_examples(folder / EXAMPLES) if config.baselines else ():
        plan = plans[example.task]
        for mode in plan.modes(config.tool_modes):
            for agent in () if example.is_control(mode) else plan.agents:
                total = totals[plan.name, mode, agent]
                for turn in play(plan, example, mode, agent).turns:
                    score = grade(plan, example, turn)
                    total.n += 1
                    total.success += score.success
                    total.reward += score.reward

    report: Json = {}
    for (task, tool_mode, agent), total in totals.items():
        cell = {
            "n": total.n,
            "success": round(total.success / total.n, 4),
            "reward": round(total.reward / total.n, 4),
        }
        if agent == "oracle" and plans[task].task.oracle_uses_key(plans[task].settings):
            cell["uses_key"] = True
        report.setdefault(task, {}).setdefault(tool_mode, {})[agent] = cell
    write_json(folder / BASELINES, report)
