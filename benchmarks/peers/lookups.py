"""The task as every peer gets it. Usage of each: PEER.py BASE_URL EXAMPLES.json CONCURRENCY"""

import json
import sys
from pathlib import Path

BASE_URL, CONCURRENCY = sys.argv[1], int(sys.argv[3])
EXAMPLES = json.loads(Path(sys.argv[2]).read_text())
_SIGNALS = {example["world"]["record_id"]: example["world"] for example in EXAMPLES}


def lookup_signal(record_id: str) -> str:
    """Look up the stored signal of a record.

    Args:
        record_id: The id of the record.
    """
    return json.dumps(_SIGNALS[record_id])


def is_right(text: str, answer: str) -> bool:
    return json.loads(text.removeprefix("<result>").removesuffix("</result>"))["answer"] == int(answer)


def check(mean: float) -> None:
    """The server is always right, save where two examples drew one record id. Less means skipped work."""
    if mean < 0.99:
        sys.exit(f"The mean score is {mean}, not about 1.")
