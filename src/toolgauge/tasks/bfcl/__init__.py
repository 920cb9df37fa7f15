"""The single-turn Python categories and the multi-turn ones of the Berkeley Function Calling Leaderboard (BFCL).

The cases are the work of the Gorilla team at UC Berkeley, under the Apache-2.0 licence. None is kept here.
"""

from toolgauge.core.toolbox import ToolboxTask
from toolgauge.tasks.bfcl import agents, case, categories, generate, score, toolbox

TASK = ToolboxTask(
    settings=generate.BfclSettings,
    families=tuple(categories.EVERY_CATEGORY),
    family_groups=categories.GROUPS,
    draw=generate.draw,
    size=generate.size,
    finite=True,
    files=generate.files,
    modes=("auto", "prompted"),
    toolbox=toolbox.open_toolbox,
    offer=toolbox.offer,
    edit_request=case.as_bfcl_sends_it,
    takes_shots=False,
    score=score.score,
    scorer_version=1,
    metrics=score.METRICS,
    highlights=score.HIGHLIGHTS,
    lower_is_better=(categories.DISAGREEMENT,),
    leaderboard=generate.leaderboard,
    agents=agents.agents,
    oracle_uses_key=lambda _: True,
)
