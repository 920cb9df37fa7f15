"""The task as every peer gets it. A peer's arguments are the base URL, the examples' file and the concurrency."""

import json
import sys
from pathlib import Path

BASE_URL = sys.argv[1]
EXAMPLES = json.loads(Path(sys.argv[2]).read_text())
CONCURRENCY = int(sys.argv[3])
_SIGNALS = {example["world"]["record_id"]: example["world"] for example in EXAMPLES}


def lookup_signal(record_id: str) -> str:
    """Look up the stored signal of a record.

    Args:
        record_id: The id of the record.
    """
    return json.dumps(_SIGNALS[record_id])


def is_right(text: str, answer: str) -> bool:
    """Whether a final reply gives the expected answer."""
    result = json.loads(text.removeprefix("<result>").removesuffix("</result>"))
    return result["answer"] == int(answer)


def check(mean: float) -> None:
    """Stop if the mean score shows that work was skipped.

    The server is always right, except where two examples drew the same record id.
    """
    if mean < 0.99:
        sys.exit(f"The mean score is {mean}, not about 1.")
