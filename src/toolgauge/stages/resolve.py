"""Write down what DVC cannot see: installed code, the user's files, the engine and the weights."""

import secrets
from pathlib import Path

from toolgauge.config import Audit, Config
from toolgauge.engines.choose import resolve_engine
from toolgauge.files import user_path, write_json
from toolgauge.fingerprint import code_hash, file_hash, task_hash
from toolgauge.folder import FINGERPRINTS, Folder
from toolgauge.plan import Plan, has_native_calls, load_plans
from toolgauge.records import Json
from toolgauge.router.catalog import DEFAULT_CATALOG, load_catalog
from toolgauge.router.prompts_file import DEFAULT_PROMPTS, read_prompts

_PAGE_ASSETS = Path(__file__).parents[1] / "report/assets"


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


def audit_files(audit: Audit) -> list[Path]:
    if not audit.enabled:
        return []
    if audit.prompts or audit.catalog:  # read now, so that a bad file is refused before the model runs
        read_prompts(user_path(audit.prompts or DEFAULT_PROMPTS), load_catalog(audit.catalog))
    return [user_path(path) for path in (audit.prompts or DEFAULT_PROMPTS, audit.catalog or DEFAULT_CATALOG)]


def resolve(config: Config, folder: Folder) -> None:
    plans = load_plans(config)
    tasks = {name: _task_code(plan) for name, plan in plans.items()}
    engine = resolve_engine(config, has_native_calls(config, plans))
    prints: dict[str, Json] = {
        stage: {"tasks": {name: roles[stage] for name, roles in tasks.items()}}
        for stage in ("generate", "rollout", "score", "baseline")
    }
    prints["aggregate"] = {}
    prints["report"] = {"files": [file_hash(path) for path in sorted(_PAGE_ASSETS.glob("page.*"))]}
    prints["audit"] = {"files": [file_hash(path) for path in audit_files(config.audit)]}
    prints["rollout"] |= {"engine": engine.name, "revision": engine.revision, "identity": engine.identity}
    if not engine.pinned:
        prints["rollout"]["unseen_weights"] = secrets.token_hex(8)  # so that DVC always asks again
    for stage, content in prints.items():
        write_json(folder / f"{FINGERPRINTS}/{stage}.json", content | {"code": code_hash([f"{__package__}.{stage}"])})
