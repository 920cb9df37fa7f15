import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolgauge.io.json_records import records_in

RECORDS = [{"a": "x\ny", "b": [1.5, {"c": None}]}, {"é": "]\n["}, {"d": True}]
LAYOUTS = {
    "\n\n".join(map(json.dumps, RECORDS)): [1, 3, 5],
    json.dumps(RECORDS): [1, 1, 1],
    json.dumps(RECORDS, indent=1): [2, 11, 14],
}


@given(st.sampled_from(list(LAYOUTS)), st.integers(1, 40))
def test_where_a_file_is_cut_into_pieces_changes_nothing(text, size):
    pieces = (text[at : at + size] for at in range(0, len(text), size))
    assert list(records_in(pieces, "log")) == list(zip(LAYOUTS[text], RECORDS, strict=True))


def test_an_array_that_never_ends_is_refused():
    with pytest.raises(ValueError, match="log, line 2: this is not valid JSON"):
        list(records_in(['[{"a": 1},\n{"a": 2}'], "log"))
