"""On the user's own tools and requests, does the model make the calls that they expect?"""

from toolgauge.core.calls import UNASKED_WRITE
from toolgauge.core.toolbox import ToolboxTask
from toolgauge.tasks.cases import agents, families, generate, score, toolbox
from toolgauge.tasks.cases.route.score import EXTRA_CALLS, ROUTE_CALLS, TOOL_ERROR

TASK = ToolboxTask(
    settings=generate.CaseSettings,
    families=families.FAMILIES,
    family_groups={"default": (families.RECORDED,), "all": families.FAMILIES},
    draw=generate.draw,
    size=generate.size,
    finite=True,
    files=generate.files,
    modes=("auto", "required", "prompted"),
    toolbox=toolbox.open_toolbox,
    is_live=generate.is_live,
    score=score.score,
    scorer_version=2,
    metrics=score.METRICS,
    highlights=score.HIGHLIGHTS,
    lower_is_better=("unknown_tool", UNASKED_WRITE, "unrecorded_result", EXTRA_CALLS, TOOL_ERROR),
    units={ROUTE_CALLS: "count", EXTRA_CALLS: "count"},
    agents=agents.agents,
    oracle_uses_key=lambda _: True,
)
