"""On the user's own tools and requests, does the model make the calls that they expect?"""

from toolgauge.core.task import Task
from toolgauge.tasks.cases import agents, families, follow, generate, score

TASK = Task(
    settings=generate.CaseSettings,
    families=families.FAMILIES,
    family_groups={"default": (families.RECORDED,), "all": families.FAMILIES},
    draw=generate.draw,
    size=generate.size,
    finite=True,
    files=generate.files,
    modes=("auto", "required", "prompted"),
    answer_calls=follow.answer_calls,
    score=score.score,
    scorer_version=1,
    metrics=score.METRICS,
    highlights=score.METRICS,
    lower_is_better=("unknown_tool",),
    agents=agents.agents,
    oracle_uses_key=lambda _: True,
)
