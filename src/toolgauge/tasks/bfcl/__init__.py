"""The single-turn Python categories and the multi-turn ones of the Berkeley Function Calling Leaderboard (BFCL).

The cases are the work of the Gorilla team at UC Berkeley, under the Apache-2.0 licence. None is kept here.
"""

from typing import Any

from toolgauge.core.task import Task
from toolgauge.tasks.bfcl import agents, case, categories, generate, score
from toolgauge.tasks.bfcl.generate import BfclSource

TASK = Task[Any](
    settings=generate.BfclSettings,
    source=BfclSource,
    families=tuple(categories.EVERY_CATEGORY),
    family_groups=categories.GROUPS,
    draw=BfclSource.draw,
    size=BfclSource.size,
    finite=True,
    files=BfclSource.files,
    modes=("auto", "prompted"),
    offer=BfclSource.offer,
    edit_request=case.as_bfcl_sends_it,
    takes_shots=False,
    score=score.score,
    scorer_version=1,
    metrics=score.METRICS,
    highlights=score.HIGHLIGHTS,
    lower_is_better=(categories.DISAGREEMENT,),
    agents=agents.agents,
    oracle_uses_key=lambda _: True,
)
