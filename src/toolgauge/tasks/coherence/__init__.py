"""Does the model use a cheap tool when it should, and ignore it when it should not?"""

from toolgauge.core.task import Task
from toolgauge.tasks.coherence import agents, generate, score, tools

TASK = Task(
    aliases=("meta-tool-coherence",),
    settings=generate.CoherenceSettings,
    families=generate.FAMILIES,
    draw=generate.draw,
    tools=(tools.LOOKUP,),
    score=score.score,
    scorer_version=2,
    metrics=score.METRICS,
    highlights=("unsupported_tool_source", "stale_win_rate"),
    contrasts=("answer_exact", "schema_valid"),
    lower_is_better=score.FAULTS,
    agents=agents.agents,
    solvers={"none": ("always_call", "never_call", "keyword")},
)
