"""With a calculator for tables at hand, does the model get more sums right, and still answer in form?"""

from toolgauge.core.task import Task
from toolgauge.tasks.analysis import agents, generate, questions, score, tools

TASK = Task(
    aliases=("meta-data-analysis-lite",),
    settings=generate.AnalysisSettings,
    families=tuple(questions.QUESTIONS),
    family_groups={"default": questions.BASE, "base": questions.BASE, "tool_routing": questions.TOOL_ROUTING},
    draw=generate.draw,
    tools=(tools.ANALYZE,),
    tools_by_default=False,
    score=score.score,
    scorer_version=2,
    metrics=score.METRICS,
    highlights=("table_copy_intact",),
    contrasts=("answer_exact", "format_valid"),
    lower_is_better=score.FAULTS,
    agents=agents.agents,
)
