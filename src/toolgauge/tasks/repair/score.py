from toolgauge.core.calls import CALL_ATTEMPTS, VALID_CALLS
from toolgauge.core.metric import RIGHT_DESPITE_FORMAT
from toolgauge.core.records import Example, Json, Score, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place, violations
from toolgauge.tasks import judging, rewards
from toolgauge.tasks.judging import Failure
from toolgauge.tasks.repair.schema import leaves, without_defaults

WEIGHTS = {
    "call_exact": 0.50,
    "schema_conformance_reward": 0.25,
    "argument_fidelity_reward": 0.20,
    "tool_syntax_reward": 0.05,
    "wrapped": -0.15,
}
METRICS = (*WEIGHTS, "wrapped_call_exact", RIGHT_DESPITE_FORMAT, VALID_CALLS, CALL_ATTEMPTS)
_NO_CALL = dict.fromkeys(WEIGHTS, 0.0)
_DIFFERENCES_SHOWN = 2


def _as_call(text: str) -> Json | None:
    call = strictjson.load_object(text)
    return call if call and isinstance(call.get("name"), str) and isinstance(call.get("arguments"), dict) else None


def _violation(key: Json, call: Json) -> str | None:
    if call["name"] != key["name"]:
        return f"it names {excerpt(call['name'], 40)}, not {key['name']}"
    error = next(violations(key["schema"], call["arguments"]), None)
    return f"it breaks the schema at {excerpt(error.path)}: {excerpt(error.message)}" if error else None


def _fidelity(key: Json, call: Json) -> tuple[float, list[str]]:
    """The share of values that match, out of those that either side has, and the first differences in words."""
    given, wanted = (leaves(without_defaults(key["schema"], side["arguments"])) for side in (call, key))
    given |= {("", name): (False, call[name]) for name in call if name not in ("name", "arguments")}
    places = [place for place in wanted | given if place]
    wrong = [place for place in places if given.get(place) != wanted.get(place)]

    def difference(place: Place) -> str:
        got, expected = (
            excerpt(strictjson.dumps(side[place][1]), 40) if place in side else "nothing" for side in (given, wanted)
        )
        return f"{excerpt('.'.join(map(str, place)).lstrip('.'), 40)}: expected {expected}, got {got}"

    return 1 - len(wrong) / max(len(places), 1), [difference(place) for place in wrong[:_DIFFERENCES_SHOWN]]


def _no_call(turn: Turn, braced: str) -> Failure:
    if turn.status != "completed":
        return judging.ending_failure(turn) or ("format", "the reply is not one JSON call")
    if not braced:
        return "format", "the reply holds no JSON call"
    if braced.count('"arguments"') > 1:
        return "format", "the reply holds more than one call"
    if strictjson.load_object(braced) is None:
        return "call", "the call is not valid JSON"
    return "call", 'the JSON is not a call with a "name" and an "arguments" object'


def score(example: Example, turn: Turn) -> Score:
    key, text = example.key, turn.answer
    # From the first brace to the last, so that of several calls none is picked.
    braced = text[text.find("{") : text.rfind("}") + 1 or None] if "{" in text else ""
    call = _as_call(braced)
    if call is None:
        step, reason = _no_call(turn, braced)
        calls = {VALID_CALLS: 0 if braced else None, CALL_ATTEMPTS: bool(braced)}
        return Score(step, 0.0, reason, {**_NO_CALL, **calls, RIGHT_DESPITE_FORMAT: 0 if step == "format" else None})

    violation, (fidelity, wrong), wrapped = _violation(key, call), _fidelity(key, call), braced != text.strip()
    parts = {
        "call_exact": not violation and not wrong,
        "schema_conformance_reward": violation is None,
        "argument_fidelity_reward": round(fidelity, 6),
        "tool_syntax_reward": 1.0,
        "wrapped": wrapped,
    }
    # The reward sees through wrapping. The metrics are of the reply as a program would read it.
    metrics: dict[str, float | None] = {
        **(_NO_CALL | {"wrapped": True, "wrapped_call_exact": parts["call_exact"]} if wrapped else parts),
        VALID_CALLS: violation is None,
        CALL_ATTEMPTS: 1,
    }
    failure: Failure | None = None
    if violation:
        failure = "call", violation
    elif wrapped:
        failure = "format", "; ".join(["the call is wrapped in other text", *wrong])
    elif wrong:
        failure = "answer", f"the call is valid, but differs from the request at {'; '.join(wrong)}"
    failed_at, reason = failure or (None, "an exact repair")
    metrics[RIGHT_DESPITE_FORMAT] = parts["call_exact"] if failed_at == "format" else None
    return Score(failed_at, rewards.weigh(WEIGHTS, parts), reason, metrics)
