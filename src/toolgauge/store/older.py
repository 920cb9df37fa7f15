"""All that exists only to open what earlier releases stored."""

from collections.abc import Callable, Mapping

import pyarrow as pa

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
    "scores.parquet": _ADDED_TO_SCORES,
    "outcomes.parquet": _ADDED_TO_SCORES,
}
# The settings that a release added, with the values that earlier runs had in effect.
_ADDED_SETTINGS: dict[str, Json] = {"sampling": {"omit": []}, "rollout": {"stream": False}}


def comparable_settings(stored: Json) -> Json:
    """A run's settings as this release would have stored them. Version 0.2 also stored some secrets."""
    completed = {section: added | stored.get(section, {}) for section, added in _ADDED_SETTINGS.items()}
    return dict(without_secrets(stored | completed))


def is_summary_of_version_0_1(
    rows: pa.Table, outcomes: pa.Table, have_same_rewards: Callable[[pa.Table, pa.Table], bool]
) -> bool:
    """Whether these rows of metrics.parquet can be what version 0.1 made of these outcomes.

    Its means counted the controls. It also allowed a family called `all`, whose rows cannot be told from the totals.
    """
    return have_same_rewards(rows, outcomes) or ALL_FAMILIES in outcomes["family"].unique().to_pylist()
