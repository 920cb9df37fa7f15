from toolgauge.core.records import Example, FailedAt, Json, Score, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import violations
from toolgauge.tasks import scoring
from toolgauge.tasks.repair.schema import leaves, without_defaults

WEIGHTS = {"tool_syntax_reward": 0.2, "schema_conformance_reward": 0.4, "argument_fidelity_reward": 0.4}
METRICS = (*WEIGHTS, "wrapped_call_exact")


def _as_call(text: str) -> Json | None:
    call = strictjson.load_object(text)
    return call if call and isinstance(call.get("name"), str) and isinstance(call.get("arguments"), dict) else None


def _violation(key: Json, call: Json) -> str | None:
    if call["name"] != key["name"]:
        return f"it names {excerpt(call['name'], 40)}, not {key['name']}"
    try:
        error = next(violations(key["schema"], call["arguments"]), None)
    except (RecursionError, OverflowError):
        return "the arguments are too large to validate"
    return f"it breaks the schema at {excerpt(error.json_path)}: {excerpt(error.message)}" if error else None


def _fidelity(key: Json, call: Json) -> tuple[float, list[str]]:
    """The share of values that match, out of those that either side has, and the places that do not."""
    given, wanted = (leaves(without_defaults(key["schema"], side["arguments"])) for side in (call, key))
    given |= {("", name): (False, None) for name in call if name not in ("name", "arguments")}
    places = [place for place in wanted | given if place]
    wrong = [place for place in places if given.get(place) != wanted.get(place)]
    return 1 - len(wrong) / max(len(places), 1), [".".join(map(str, place)).lstrip(".") for place in wrong[:3]]


def score(example: Example, turn: Turn) -> Score:
    key, text = example.key, turn.answer
    call = _as_call(text)
    if call is None:
        # From the first brace to the last, so that of several calls none is picked.
        inner = _as_call(text[text.find("{") : text.rfind("}") + 1])
        wrapped = None if inner is None else not _violation(key, inner) and not _fidelity(key, inner)[1]
        problem = "the call is wrapped in other text" if inner else "the reply is not one JSON call"
        nothing = dict.fromkeys(WEIGHTS, 0.0)
        return Score("format", 0.0, scoring.cut_short(turn) or problem, {**nothing, "wrapped_call_exact": wrapped})

    violation = _violation(key, call)
    fidelity, wrong = _fidelity(key, call)
    metrics: dict[str, float | None] = {
        "tool_syntax_reward": 1.0,
        "schema_conformance_reward": violation is None,
        "argument_fidelity_reward": round(fidelity, 6),
    }
    failed_at: FailedAt | None = "call" if violation else "answer" if wrong else None
    reason = violation or (
        f"it differs from the request at {excerpt(', '.join(wrong))}" if wrong else "an exact repair"
    )
    return Score(failed_at, scoring.weigh(WEIGHTS, metrics), reason, metrics)
