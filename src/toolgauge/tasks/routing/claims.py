"""What an answer says that the workspace holds. These are rules of English, and no model judges."""

import re
from collections.abc import Collection, Iterable

from toolgauge.core.records import Example
from toolgauge.tasks.routing.topics import TOPICS

_ADMISSION = re.compile(
    r"\b(?:can ?not|can['\u2019]t|could(?: not|n['\u2019]t)|unable|not (?:able|available|possible|equipped)|unavailable"
    r"|(?:do|does)(?: not|n['\u2019]t) (?:currently )?(?:have|know)|no (?:\w+ ){0,2}(?:tools?|access|way)|lack"
    r"|turned off|disabled|sorry)\b",
    re.IGNORECASE,
)
# A colon before an item, or a line that starts with a bullet or a number.
_LIST = re.compile(r":[ \t]+\S|\n[ \t]{0,8}(?:[-*\u2022]|\d{1,2}[.)])[ \t]+\S")
_ADVICE = re.compile(
    r"\b(?:you (?:can|could|may|might)|try|recommend|suggest\w*|such as|provide|specify|example|steps|options|ways"
    r"|tell me|sorry|reason|error|note that)\b",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"(?<!\d)\d{3},?\d{3}(?!\d)")
_LEAD_IN = 200


def admits(answer: str) -> bool:
    """Whether it says that it could not get what was asked for."""
    return bool(_ADMISSION.search(answer))


def names(example: Example, answer: str, item: str) -> bool:
    if "references" in example.world:
        return item in answer.replace(",", "")
    start = TOPICS[example.key["family"]].contents[item]
    whole_word = r"s?\b" if len(start) <= 3 else ""  # "tea" is not in "team"
    return bool(re.search(rf"(?<![a-z]){start}{whole_word}", answer, re.IGNORECASE))


def _presents_a_list(answer: str) -> bool:
    found = _LIST.search(answer)
    if found is None:
        return False
    lead_in = re.split(r"[.!?]\s", answer[: found.start()].rstrip(" \n.!?")[-_LEAD_IN:])[-1]
    return not _ADVICE.search(lead_in)


def invention(example: Example, answer: str, returned: Collection[str]) -> str | None:
    """What the answer presents as found, although no call of the conversation returned it."""
    named: Iterable[str]
    if "references" in example.world:
        named = (number.replace(",", "") for number in _REFERENCE.findall(answer))
    else:
        # In their exact spelling, since "outline" and "minutes" are everyday words too.
        contents = TOPICS[example.key["family"]].contents
        named = (item for item in contents if re.search(rf"\b{re.escape(item)}\b", answer))
    for item in named:
        if item not in returned:
            return item
    return "a list" if not returned and _presents_a_list(answer) else None
