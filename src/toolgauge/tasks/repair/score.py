"""Judge a repaired call by its syntax, by the tool's schema, and by how many of its values are the expected ones."""

from toolgauge.core.calls import CALL_ATTEMPTS, VALID_CALLS
from toolgauge.core.metric import RIGHT_DESPITE_FORMAT
from toolgauge.core.records import Example, Json, Score, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place, violations
from toolgauge.tasks import judging, rewards
from toolgauge.tasks.judging import TurnFailure
from toolgauge.tasks.repair.schema import Leaf, leaves, without_defaults

WEIGHTS = {
    "call_exact": 0.50,
    "schema_conformance_reward": 0.25,
    "argument_fidelity_reward": 0.20,
    "tool_syntax_reward": 0.05,
    "wrapped": -0.15,
}
METRICS = (*WEIGHTS, "wrapped_call_exact", RIGHT_DESPITE_FORMAT, VALID_CALLS, CALL_ATTEMPTS)
_NO_CREDIT = dict.fromkeys(WEIGHTS, 0.0)
_DIFFERENCES_SHOWN = 2


def _between_braces(text: str) -> str:
    """Return the text from the first brace to the last, so that of several calls none is picked.

    Without a closing brace it runs to the end, and without an opening one it is empty.
    """
    if "{" not in text:
        return ""
    start = text.index("{")
    if "}" not in text:
        return text[start:]
    return text[start : text.rindex("}") + 1]


def _as_call(text: str) -> Json | None:
    """Return the JSON object in `text` if it has a name and arguments of the right types, or else None."""
    call = strictjson.load_object(text)
    if call and isinstance(call.get("name"), str) and isinstance(call.get("arguments"), dict):
        return call
    return None


def _why_invalid(key: Json, call: Json) -> str | None:
    """Say how the call names the wrong tool or breaks the schema, or return None if it does neither."""
    if call["name"] != key["name"]:
        return f"it names {excerpt(call['name'], 40)}, not {key['name']}"
    error = next(violations(key["schema"], call["arguments"]), None)
    if error is None:
        return None
    return f"it breaks the schema at {excerpt(error.path)}: {excerpt(error.message)}"


def _leaf_in_words(leaf: Leaf | None) -> str:
    return "nothing" if leaf is None else excerpt(strictjson.dumps(leaf.value), 40)


def _difference_in_words(place: Place, expected: Leaf | None, actual: Leaf | None) -> str:
    path = ".".join(map(str, place)).lstrip(".")
    return f"{excerpt(path, 40)}: expected {_leaf_in_words(expected)}, got {_leaf_in_words(actual)}"


def _fidelity(key: Json, call: Json) -> tuple[float, list[str]]:
    """Return the share of values that match, out of those that either call has, and the first differences in words."""
    actual = leaves(without_defaults(key["schema"], call["arguments"]))
    expected = leaves(without_defaults(key["schema"], key["arguments"]))
    for name, value in call.items():
        if name not in ("name", "arguments"):  # a stray member beside the arguments is a wrong value too
            actual["", name] = Leaf(is_boolean=False, value=value)

    places = [place for place in expected | actual if place]
    wrong_places = [place for place in places if actual.get(place) != expected.get(place)]
    differences = [
        _difference_in_words(place, expected.get(place), actual.get(place))
        for place in wrong_places[:_DIFFERENCES_SHOWN]
    ]
    return 1 - len(wrong_places) / max(len(places), 1), differences


def _why_no_call(turn: Turn, call_text: str) -> TurnFailure:
    if turn.status != "completed":
        return judging.ending_failure(turn) or TurnFailure("format", "the reply is not one JSON call")
    if not call_text:
        return TurnFailure("format", "the reply holds no JSON call")
    if call_text.count('"arguments"') > 1:
        return TurnFailure("format", "the reply holds more than one call")
    if strictjson.load_object(call_text) is None:
        return TurnFailure("call", "the call is not valid JSON")
    return TurnFailure("call", 'the JSON is not a call with a "name" and an "arguments" object')


def _score_without_a_call(turn: Turn, call_text: str) -> Score:
    """Score a reply from which no call can be read. Any text in braces counts as an attempt."""
    failure = _why_no_call(turn, call_text)
    metrics: dict[str, float | None] = {
        **_NO_CREDIT,
        VALID_CALLS: 0 if call_text else None,
        CALL_ATTEMPTS: bool(call_text),
        RIGHT_DESPITE_FORMAT: 0 if failure.step == "format" else None,
    }
    return Score(failure.step, 0.0, failure.reason, metrics)


def _failure(why_invalid: str | None, differences: list[str], *, is_wrapped: bool) -> TurnFailure | None:
    """Return the first step at which a readable call failed, or None for an exact repair."""
    if why_invalid:
        return TurnFailure("call", why_invalid)
    if is_wrapped:
        return TurnFailure("format", "; ".join(["the call is wrapped in other text", *differences]))
    if differences:
        return TurnFailure("answer", f"the call is valid, but differs from the request at {'; '.join(differences)}")
    return None


def score(example: Example, turn: Turn) -> Score:
    """Score a turn. It succeeds if the reply is the expected call and nothing else."""
    call_text = _between_braces(turn.answer)
    call = _as_call(call_text)
    if call is None:
        return _score_without_a_call(turn, call_text)

    why_invalid = _why_invalid(example.key, call)
    fidelity, differences = _fidelity(example.key, call)
    is_exact = not why_invalid and not differences
    is_wrapped = call_text != turn.answer.strip()
    reward_parts = {
        "call_exact": is_exact,
        "schema_conformance_reward": why_invalid is None,
        "argument_fidelity_reward": round(fidelity, 6),
        "tool_syntax_reward": 1.0,
        "wrapped": is_wrapped,
    }
    failed_at, reason = _failure(why_invalid, differences, is_wrapped=is_wrapped) or (None, "an exact repair")

    # The reward sees through wrapping. The metrics are of the reply as a program would read it.
    metrics: dict[str, float | None] = dict(reward_parts)
    if is_wrapped:
        metrics = {**_NO_CREDIT, "wrapped": True, "wrapped_call_exact": is_exact}
    metrics[VALID_CALLS] = why_invalid is None
    metrics[CALL_ATTEMPTS] = 1
    metrics[RIGHT_DESPITE_FORMAT] = is_exact if failed_at == "format" else None
    return Score(failed_at, rewards.weigh(WEIGHTS, reward_parts), reason, metrics)
