"""Recognise a case in two runs after an edit of what it expects, which gives its example a new id."""

import pandas as pd

_SAME_DRAW = ["task", "family", "seed"]


def _ids_by(examples: pd.DataFrame, column: str) -> dict[tuple[object, ...], str]:
    """Return the ids of the examples that this column tells apart from all the others, by what identifies them."""
    identifying = [*_SAME_DRAW, column]
    distinct = examples[examples[column] != ""].drop_duplicates(identifying, keep=False)
    return dict(zip(distinct[identifying].itertuples(index=False, name=None), distinct["example_id"], strict=True))


def _examples_only_in(turns: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each example of `turns` that `others` lacks."""
    ids = turns["example_id"].astype(object)  # on a column of Arrow strings, `isin` is twenty times slower
    return turns[~ids.isin(others["example_id"])].drop_duplicates("example_id")


def new_ids(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, str]:
    """Find each edited example's id in the second run, by its author's id or else by its prompt."""
    found: dict[str, str] = {}
    old = _examples_only_in(before, after)
    if old.empty:
        return found
    new = _examples_only_in(after, before)
    for column in ("name", "prompt_hash"):
        old_ids = _ids_by(old[~old["example_id"].isin(found)], column)
        later_ids = _ids_by(new[~new["example_id"].isin(found.values())], column)
        found |= {example_id: later_ids[key] for key, example_id in old_ids.items() if key in later_ids}
    return found
