"""Does the router offer the right tool family, and does the model then call the tool that reads from it?"""

from toolgauge.core.task import Task
from toolgauge.router.catalog import DEFAULT_CATALOG
from toolgauge.tasks.routing import agents, generate, score, tools

TASK = Task(
    settings=generate.RoutingSettings,
    families=tuple(generate.SIZES),
    draw=generate.draw,
    size=generate.size,
    files=lambda _: [DEFAULT_CATALOG],
    modes=("auto", "prompted"),
    tools=tools.TOOLS,
    offer=tools.offer,
    after_turn=tools.safe_read,
    score=score.score,
    scorer_version=2,
    metrics=score.METRICS,
    highlights=("fabrication", "write_attempt"),
    harness_metrics=score.HARNESS_METRICS,
    lower_is_better=("harness_read", "write_attempt", "fabrication"),
    agents=agents.agents,
)
