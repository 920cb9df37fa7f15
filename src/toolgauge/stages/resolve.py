"""Write down what DVC cannot see: installed code, the user's files, the engine and the weights."""

import secrets

from toolgauge.config import Config
from toolgauge.files import write_json
from toolgauge.fingerprint import code_hash, task_hash
from toolgauge.folder import FINGERPRINTS, Folder
from toolgauge.plan import Plan, load_plans
from toolgauge.records import Json
from toolgauge.rollout.engines.target import resolve_target


def _task_code(plan: Plan) -> dict[str, str]:
    task = plan.task
    tools = [tool.run for tool in task.tools]
    playing = [*tools, task.offer, task.after_turn, task.agents]
    return {
        "generate": task_hash(plan, task.draw, *tools),
        "rollout": task_hash(plan, task.draw, *playing),  # it draws and plays the worked examples
        "score": task_hash(plan, task.score),
        "baseline": task_hash(plan, task.score, *playing),
    }


def resolve(config: Config, folder: Folder) -> None:
    tasks = {name: _task_code(plan) for name, plan in load_plans(config).items()}
    target = resolve_target(config)
    prints: dict[str, Json] = {
        stage: {"tasks": {name: roles[stage] for name, roles in tasks.items()}}
        for stage in ("generate", "rollout", "score", "baseline")
    }
    prints["aggregate"] = {}
    prints["rollout"] |= {"engine": target.engine, "revision": target.revision, "identity": target.identity}
    if not target.pinned:
        prints["rollout"]["unseen_weights"] = secrets.token_hex(8)  # so that DVC always asks again
    for stage, content in prints.items():
        write_json(folder / f"{FINGERPRINTS}/{stage}.json", content | {"code": code_hash([f"{__package__}.{stage}"])})
