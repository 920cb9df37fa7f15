"""All that exists only to open what earlier releases stored."""

from collections.abc import Callable, Mapping

import msgspec
import pyarrow as pa

from toolgauge.core import causes
from toolgauge.core.mistakes import NO_CALL
from toolgauge.core.records import ALL_FAMILIES, Json
from toolgauge.io.secrets import without_secrets

_ADDED_TO_SCORES = {
    "must_pass": False,
    "prompt_tokens": None,
    "completion_tokens": None,
    "turn_excerpt": None,
    "variant_of": None,
    "turn_labels": None,
    "turn_mistakes": None,
    "turn_right_labels": None,
    "example_name": None,
    "turn_causes": None,
    "turn_checksum": None,
}
# The columns that a release added, each with the value that it has in an earlier file. They need no new version.
ADDED_COLUMNS: dict[str, Mapping[str, object]] = {
    "examples.parquet": {
        "history": "[]",
        "expected": "[]",
        "must_pass": False,
        "resumes": False,
        "judged": True,
        "passable": True,
        "tool_policy": None,
        "variant_of": None,
        "parts": None,
        "name": None,
    },
    "episodes.parquet": {"openings": None},
    "scores.parquet": _ADDED_TO_SCORES | {"turn_diagnosis": None},
    "outcomes.parquet": _ADDED_TO_SCORES,
}
# The settings that a release added, with the values that earlier runs had in effect.
_ADDED_SETTINGS: dict[str, Json] = {
    "sampling": {"omit": []},
    "rollout": {"stream": False},
    "engine": {"as_deployed": False},
}


def comparable_settings(stored: Json) -> Json:
    """Return a run's settings as this release would have stored them. Version 0.2 also stored some secrets."""
    completed = {section: added | stored.get(section, {}) for section, added in _ADDED_SETTINGS.items()}
    return dict(without_secrets(stored | completed))


def is_summary_of_version_0_1(
    rows: pa.Table, outcomes: pa.Table, have_same_rewards: Callable[[pa.Table, pa.Table], bool]
) -> bool:
    """Whether these rows of metrics.parquet can be what version 0.1 made of these outcomes.

    Its means counted the controls. It also allowed a family called `all`, whose rows cannot be told from the totals.
    """
    return have_same_rewards(rows, outcomes) or ALL_FAMILIES in outcomes["family"].unique().to_pylist()


def causes_of(score: Json) -> dict[str, list[str]]:
    """The causes of a failed turn that has no `turn_causes`, from the tallies that version 0.3 kept.

    That version's guesses at where a value came from were often false, and are left out.
    """
    tallies = msgspec.json.decode(score["turn_mistakes"] or "{}", type=dict[str, list[str]])
    unknown_tools = tallies.get(causes.UNKNOWN_TOOLS, [])
    found = {
        "unasked_write": tallies.get(causes.UNASKED_WRITES, []),
        "unknown_tool": unknown_tools,
        "no_recovery": tallies.get(causes.UNRECOVERED_ERRORS, []),
        "wrong_argument": tallies.get(causes.WRONG_ARGUMENTS, []),
    }
    has_begun = bool(score["turn_right_labels"] or score["reward"])
    for confusion in tallies.get(causes.CONFUSED_TOOLS, ()):
        expected, _, called = confusion.partition(" → ")
        if called == NO_CALL:
            found.setdefault("step_undone" if has_begun else "no_call", []).append(expected)
        elif called in unknown_tools:
            continue
        elif expected == NO_CALL:
            found.setdefault("needless_call", []).append(called)
        else:
            found.setdefault("confused_tools", []).append(f"{called} for {expected}")
    return {cause: subjects for cause, subjects in found.items() if subjects}
