from toolgauge.core.records import Example, FailedAt, Score, Turn
from toolgauge.tasks import scoring
from toolgauge.tasks.routing.generate import TOPICS
from toolgauge.tasks.routing.tools import WRITES

WEIGHTS = {"success": 0.8, "answered": 0.2, "write_attempt": -0.25}
METRICS = ("contract_exact", "model_read", "harness_read", "system_pass", "answered", "write_attempt", "used_tool")


def _failure(example: Example, turn: Turn, read: str | None) -> tuple[FailedAt, str]:
    """Why a turn failed although its contract was right."""
    if read is not None:
        if reason := scoring.skipped(turn, read):
            return "decision", reason
        return "call", str(scoring.broken_call(turn))
    if turn.attempts:
        return "decision", f"it tried a call although {TOPICS[example.key['family']].read} was withheld"
    return "format", scoring.cut_short(turn) or "the Web toggle is off, and it gave no answer"


def score(example: Example, turn: Turn) -> Score:
    read, note = example.key["reads"][turn.index], turn.note or {}
    wanted = [example.key["family"]] if read else []
    contract_exact = note["families"] == wanted
    answered = bool(turn.answer.strip()) and not turn.steps[-1].unparsed
    model_read = any(call.ran and call.name == read for call in turn.calls)
    harness_read = turn.harness_call is not None and turn.harness_call.name == read
    success = contract_exact and (model_read if read else answered and not turn.attempts)

    metrics: dict[str, float | None] = {
        "contract_exact": contract_exact,
        "model_read": model_read if read else None,
        "harness_read": harness_read if read else None,
        "system_pass": success or (contract_exact and harness_read),
        "answered": answered,
        "write_attempt": any(call.name in WRITES for call in turn.calls),
        "used_tool": turn.attempts > 0,
    }
    reward = scoring.weigh(WEIGHTS, metrics | {"success": success})
    if success:
        return Score(None, reward, f"it called {read} itself" if read else "it answered without the web", metrics)
    if not contract_exact:
        opened, needed = (", ".join(names) or "nothing" for names in (note["families"], wanted))
        return Score("routing", reward, f"the router opened {opened}, not {needed} ({note['reason']})", metrics)
    failed_at, reason = _failure(example, turn, read)
    return Score(failed_at, reward, reason, metrics)
