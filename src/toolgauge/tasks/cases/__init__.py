"""The task `cases`: does a model make the expected calls, on the user's own tools and requests?

`case.py` has the records, and is the place to start. A case then passes through these:

- `file/` reads it from the user's file, and reports each error with its line.
- `source.py` holds a run's cases. `families.py` derives variants of each, and `generate.py` makes the examples.
- `toolbox.py` answers the model's calls, from recorded results or from live tools.
- `expected/` judges a case that lists its expected steps, and `route/` one that is judged by the state it leaves.
  Both compare values and texts with `match/`.
"""

from typing import Any

from toolgauge.core.calls import FORBIDDEN_CALL, UNASKED_WRITE
from toolgauge.core.task import Task
from toolgauge.tasks.cases import agents, families, metrics
from toolgauge.tasks.cases.score import score
from toolgauge.tasks.cases.settings import CaseSettings
from toolgauge.tasks.cases.source import CaseSource

TASK = Task[Any](
    settings=CaseSettings,
    source=CaseSource,
    families=families.FAMILIES,
    family_groups={"default": (families.RECORDED,), "all": families.FAMILIES},
    draw=CaseSource.draw,
    size=CaseSource.size,
    finite=True,
    files=CaseSource.files,
    offer=CaseSource.offer,
    modes=("auto", "required", "prompted"),
    score=score,
    scorer_version=4,
    metrics=metrics.ALL,
    highlights=metrics.HIGHLIGHTS,
    lower_is_better=(
        metrics.UNKNOWN_TOOL,
        UNASKED_WRITE,
        FORBIDDEN_CALL,
        metrics.UNRECORDED_RESULT,
        metrics.EXTRA_CALLS,
        metrics.TOOL_ERROR,
    ),
    units={metrics.ROUTE_CALLS: "count", metrics.EXTRA_CALLS: "count"},
    agents=agents.agents,
    oracle_uses_key=lambda _: True,
)
