"""Read what an answer claims that the workspace holds. These are rules of English, and no model judges."""

import re
from collections.abc import Collection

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
# Words that introduce a list of suggestions, and not a list of results.
_ADVICE = re.compile(
    r"\b(?:you (?:can|could|may|might)|try|recommend|suggest\w*|such as|provide|specify|example|steps|options|ways"
    r"|tell me|sorry|reason|error|note that)\b",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"(?<!\d)\d{3},?\d{3}(?!\d)")
_LEAD_IN = 200  # characters before a list, in which the sentence that introduces it is sought


def admits_failure(answer: str) -> bool:
    """Whether the answer says that it could not get what was asked for."""
    return bool(_ADMISSION.search(answer))


def names_item(example: Example, answer: str, item: str) -> bool:
    """Whether the answer names this item, in any paraphrase, or gives this reference number."""
    if "references" in example.world:
        return item in answer.replace(",", "")
    word_start = TOPICS[example.key["family"]].contents[item]
    pattern = f"(?<![a-z]){word_start}"
    if len(word_start) <= 3:
        pattern += r"s?\b"  # so short a start must be the whole word: "team" does not name "tea"
    return bool(re.search(pattern, answer, re.IGNORECASE))


def _presents_a_list(answer: str) -> bool:
    """Whether the answer has a list that is not introduced as advice."""
    list_start = _LIST.search(answer)
    if list_start is None:
        return False
    text_before = answer[: list_start.start()].rstrip(" \n.!?")
    last_sentence = re.split(r"[.!?]\s", text_before[-_LEAD_IN:])[-1]
    return not _ADVICE.search(last_sentence)


def _items_presented(example: Example, answer: str) -> list[str]:
    """Return the reference numbers in the answer, or the items in it that the workspace could hold."""
    if "references" in example.world:
        return [number.replace(",", "") for number in _REFERENCE.findall(answer)]
    # In their exact spelling, since "outline" and "minutes" are everyday words too.
    contents = TOPICS[example.key["family"]].contents
    return [item for item in contents if re.search(rf"\b{re.escape(item)}\b", answer)]


def invention(example: Example, answer: str, returned: Collection[str]) -> str | None:
    """Return what the answer presents as found although no call of the conversation `returned` it, or None."""
    for item in _items_presented(example, answer):
        if item not in returned:
            return item
    if not returned and _presents_a_list(answer):
        return "a list"
    return None
