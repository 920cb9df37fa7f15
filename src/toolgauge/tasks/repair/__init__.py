"""Can the model turn a broken call into a valid one that keeps the user's intent?"""

from toolgauge.core.task import Task
from toolgauge.tasks.repair import agents, corrupt, editing, generate, score

TASK = Task(
    aliases=("tool-call-repair",),
    settings=generate.RepairSettings,
    families=(*corrupt.MODES, corrupt.ALREADY_VALID, *editing.CONTRADICTIONS),
    family_groups={"default": corrupt.MODES, "hard": editing.CONTRADICTIONS},
    draw=generate.draw,
    size=generate.size,
    files=generate.files,
    modes=("none",),
    score=score.score,
    scorer_version=2,
    metrics=score.METRICS,
    lower_is_better=("wrapped",),
    highlights=("wrapped_call_exact",),
    agents=agents.agents,
    oracle_uses_key=lambda settings: settings.calls is not None,
)
