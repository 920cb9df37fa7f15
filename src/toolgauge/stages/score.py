from collections.abc import Iterator

from toolgauge import store
from toolgauge.config import Config
from toolgauge.errors import InputError
from toolgauge.fingerprint import scorer_version
from toolgauge.folder import EPISODES, EXAMPLES, SCORES, Folder
from toolgauge.grading import grade
from toolgauge.plan import Plan, load_plans
from toolgauge.records import SCORED, Json


def _rows(plans: dict[str, Plan], folder: Folder, subject: str) -> Iterator[Json]:
    for example, episode in store.read_transcripts(folder / EXAMPLES, folder / EPISODES):
        for turn in episode.turns:
            row: Json = {
                "example_id": example.example_id,
                "cluster_id": example.cluster_id,
                "task": example.task,
                "family": example.family,
                "seed": example.seed,
                "tool_mode": episode.tool_mode,
                "repeat": episode.repeat,
                "turn": turn.index,
                "status": turn.status,
                "reason": turn.error,
                "control": example.is_control(episode.tool_mode),
                "prompt_hash": example.prompt_hash,
                "subject": subject,
            }
            if turn.status in SCORED:
                score = grade(plans[example.task], example, turn)
                row.update(success=score.success, reward=float(score.reward))
                row.update(failed_at=score.failed_at, reason=score.reason)
                row.update({name: float(value) for name, value in score.metrics.items() if value is not None})
            yield row


def score(config: Config, folder: Folder) -> None:
    plans = load_plans(config)
    metrics = {name: float for plan in plans.values() for name in plan.task.metrics}
    if taken := metrics.keys() & set(store.SCORE_SCHEMA.names):
        raise InputError(f"A task names a metric {min(taken)}, which is a column of every score. Rename it.")
    about = store.read_about(folder / EPISODES)
    described = ("metrics", "highlights", "contrasts", "lower_is_better")
    about["tasks"] = {
        name: {field: getattr(plan.task, field) for field in described} | {"scorer": scorer_version(plan)}
        for name, plan in plans.items()
    }
    columns = store.extend(store.SCORE_SCHEMA, metrics)
    store.write_rows(folder / SCORES, columns, about, _rows(plans, folder, about["subject"]))
