"""Write down what DVC cannot see: installed code, the user's files, the engine and the weights."""

import secrets

from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Json
from toolgauge.io.files import user_path, write_json
from toolgauge.pipeline.audit_inputs import check_inputs, input_hashes
from toolgauge.pipeline.fingerprint import code_hash, file_hash, playing, task_hash
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.sharing import are_shareable
from toolgauge.report.render import ASSETS
from toolgauge.store.run_dir import FINGERPRINTS, RunDir


def _task_code(bound: BoundTask) -> dict[str, str]:
    task = bound.task
    tools = [tool.run for tool in task.tools]
    return {
        "generate": task_hash(bound, task.draw, *tools),
        "rollout": task_hash(bound, task.draw, *playing(bound)),  # it draws and plays the worked examples
        "score": task_hash(bound, task.score),
        "baseline": task_hash(bound, task.score, *playing(bound)),
    }


def resolve(setup: RunSetup, folder: RunDir) -> None:
    """Write a fingerprint for each stage. DVC runs a stage again when its fingerprint changes."""
    tasks = {name: _task_code(bound) for name, bound in setup.tasks.items()}
    engine = setup.engine
    audit = setup.config.audit
    if audit.enabled:
        check_inputs(audit)
    prints: dict[str, Json] = {
        stage: {"tasks": {name: roles[stage] for name, roles in tasks.items()}}
        for stage in ("generate", "rollout", "score", "baseline")
    }
    # The top-level `num_examples` is not among the stage's params, since an older params.yaml has no such key.
    prints["generate"]["sizes"] = {name: bound.size for name, bound in setup.tasks.items()}
    prints["aggregate"] = {}
    prints["report"] = {"files": [file_hash(path) for path in sorted(ASSETS.iterdir())]}
    prints["audit"] = {"files": input_hashes(audit) if setup.audits_the_router else []}
    prints["rollout"] |= {"engine": engine.name, "revision": engine.revision, "identity": engine.identity}
    if private_tasks := sorted(setup.private_tasks):  # so that untracking a file takes its text out of reports/
        prints["rollout"]["private"] = prints["score"]["private"] = private_tasks
    if audit.prompts:
        prints["audit"]["shareable"] = are_shareable([user_path(audit.prompts)])
    if setup.config.rollout.stream:
        prints["rollout"]["stream"] = True
    if setup.config.engine.as_deployed:
        prints["rollout"]["as_deployed"] = True
    if tool_prompt := setup.config.model.tool_prompt:
        prints["rollout"]["tool_prompt"] = file_hash(user_path(tool_prompt))
    if not engine.pinned:
        prints["rollout"]["unseen_weights"] = secrets.token_hex(8)  # so that DVC always asks again
    for stage, content in prints.items():
        write_json(folder / f"{FINGERPRINTS}/{stage}.json", content | {"code": code_hash([f"{__package__}.{stage}"])})
