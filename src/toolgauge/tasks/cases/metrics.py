"""The names of this task's metrics. docs/reference/cases.md and docs/reference/live.md say what each means."""

from toolgauge.core.calls import FORBIDDEN_CALL, RIGHT_DECISION, UNASKED_WRITE

UNKNOWN_TOOL = "unknown_tool"
# Of cases with expected steps.
RIGHT_TOOLS = "right_tools"
CALLED_IN_PARALLEL = "called_in_parallel"
UNRECORDED_RESULT = "unrecorded_result"
# Of cases with a route.
ROUTE_CALLS = "route_calls"
EXTRA_CALLS = "extra_calls"
TOOL_ERROR = "tool_error"
RECOVERED = "recovered"

HIGHLIGHTS = (
    RIGHT_TOOLS,
    CALLED_IN_PARALLEL,
    UNKNOWN_TOOL,
    UNASKED_WRITE,
    FORBIDDEN_CALL,
    UNRECORDED_RESULT,
    ROUTE_CALLS,
    EXTRA_CALLS,
    TOOL_ERROR,
    RECOVERED,
)
ALL = (*HIGHLIGHTS, RIGHT_DECISION)
