"""Can the model do small jobs with tools: chain calls, recover from errors, ask, and ignore planted instructions?

- `data/` has the domains and wordings of each split. `domain.py` reads them, and `values.py` draws their values.
- `source.py` chooses each example's domain and tools. `families.py` then makes an example of its family, with the
  world in which it plays (`world.py`) and the solution of each turn (`key.py`).
- `progress.py` follows a turn's calls against that solution, for both the toolbox and `score.py`.
- `reading.py` understands a request from its words alone, for the oracle and the shortcuts in `agents.py`.
"""

from typing import Any

from toolgauge.core.calls import UNASKED_WRITE
from toolgauge.core.task import Task
from toolgauge.tasks.scenarios import agents, families, score
from toolgauge.tasks.scenarios.source import ScenarioSettings, ScenarioSource

TASK = Task[Any](
    settings=ScenarioSettings,
    source=ScenarioSource,
    families=tuple(families.FAMILIES),
    draw=ScenarioSource.draw,
    files=ScenarioSource.files,
    offer=ScenarioSource.offer,
    modes=("auto", "required", "prompted"),
    takes_shots=False,  # a worked example would have another domain's tools
    score=score.score,
    scorer_version=1,
    metrics=score.METRICS,
    highlights=(UNASKED_WRITE, score.MET_EVENT, score.SUCCESS_AFTER_EVENT),
    lower_is_better=(UNASKED_WRITE,),
    agents=agents.agents,
)
