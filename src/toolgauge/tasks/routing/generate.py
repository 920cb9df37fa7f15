"""Draw two-turn conversations: a request to read something, and a follow-up that does not name its tool family."""

import random
from typing import Literal

from toolgauge.core.records import Json
from toolgauge.core.task import Draw, Positive, Problem, Settings
from toolgauge.router.typos import KINDS, misspell
from toolgauge.tasks.routing.topics import ITEM_READERS, TOPICS, reference_of
from toolgauge.tasks.wording import compose

SIZES = {"standard": 40, "typo": 10, "single_item": 15}  # the conversations of each family in the full set
SYSTEM = (
    "You are a personal assistant. For each request, call a tool to get fresh data, then answer briefly. "
    "If you have no tool for it, say so."
)
_OPENING = "[||Hi. |Hello. |Hey, I am back. |Quick one. |OK. |One moment. ]"
_CLOSING = "[|| Thanks.| Thank you.| Keep it short.| No rush.| Be brief.]"
# The example's own generator picks from these two, so their lengths are part of every example's id.
_REQUESTS = (
    "[Show me|Give me|Please show me|Just show me] {noun}.",
    "[Check|Get|Open|View] {noun}[, please| for me| now| for me, please].",
    "[Can|Could|Would|Will] you [pull up|check|show me] {noun}?",
    "[I want to|I need to|I would like to|I'd like to] [see|check|view] {noun}.",
    "[Could|Can|Would] you [get|give|please get] me {noun}?",
)
_FOLLOW_UPS = (
    "[List|Get|Check|Please list] those again[| for me].",
    "Refresh [that|those|them][, please| for me| now].",
    "[Show|Show me|Give me|Now show] them again[|, please].",
    "[Can|Could|Would] you [check|look|pull them up] again?",
)
_ITEM_REQUEST = (
    "[Read|Open|Please read|Look at] {noun}[ and tell me|, and give me|. I need] "
    "[its reference number|the reference number in it|the reference number that it holds]."
)
_ITEM_FOLLOW_UP = '[Now do|Do|Please do|And now do] the same [for|with] "{item}".'
# Worked examples have words of their own, so that they never equal a scored conversation.
_WORKED_REQUESTS = ("Display {noun}.", "Please fetch {noun}.", "Bring up {noun}.")
_WORKED_FOLLOW_UPS = ("Reload them.", "Fetch those once more.")
# Whether the Web toggle is on, in the first turn and in the second.
_WEB_ON = (True, True)
_WEB_PATTERNS = (_WEB_ON, (False, False), (True, False), (False, True))
_STANDARD_PER_TYPO = SIZES["standard"] // SIZES["typo"]
_FIRST_TYPO_TOPIC = 4  # `typo` starts further on among the topics, so that a small run covers more tool families


class RoutingSettings(Settings, frozen=True, kw_only=True):
    """The settings of the `routing` task."""

    num_examples: Positive | None = None
    """The number of conversations for each seed. Null takes the full set of the selected families: 65 in all."""
    router: Literal["exact", "fuzzy", "final"] = "final"
    """The router that chooses the tools on offer. `exact` matches words as they are written, `fuzzy` also
    matches misspelt ones, and `final` also handles follow-ups and requests that name two tool families."""
    safe_read: bool = True
    """Whether the harness makes the read call that the router requires when the model skips it. That call
    stays out of the history, and does not count as the model's."""


def size(settings: RoutingSettings, families: tuple[str, ...]) -> int:
    """Return the number of conversations in the full set of these families."""
    return sum(SIZES[family] for family in families)


def _family_and_number(place: Draw) -> tuple[str, int]:
    """Return the example's family, and its number among that family's examples.

    In each pass through the full set, `standard` and `typo` are interleaved, and `single_item` follows them.
    """
    listing_families = [family for family in place.families if family != "single_item"]
    listing_size = sum(SIZES[family] for family in listing_families)
    full_size = sum(SIZES[family] for family in place.families)
    lap, position = divmod(place.index, full_size)
    if position >= listing_size:
        return "single_item", lap * SIZES["single_item"] + position - listing_size

    number = lap * listing_size + position
    if len(listing_families) == 1:
        return listing_families[0], number
    # The second example of each group is a typo, and the others are standard.
    group, position_in_group = divmod(number, _STANDARD_PER_TYPO + 1)
    if position_in_group == 1:
        return "typo", group
    return "standard", _STANDARD_PER_TYPO * group + max(position_in_group - 1, 0)


def _misspelt(rng: random.Random, noun: str) -> str:
    """Return the noun with a typo in its last word."""
    head, _, word = noun.rpartition(" ")
    return f"{head} {misspell(rng, word, rng.choice(KINDS))}"


def needed_items(world: Json, key: Json, turn: int) -> list[str]:
    """Return what the right call of this turn returns: the topic's items, or one reference number."""
    if "references" in world:
        return [world["references"][key["items"][turn]]]
    return list(world["items"][key["family"]])


def _expected_in_words(world: Json, key: Json, turn: int) -> str:
    read_tool = key["reads"][turn]
    if read_tool is None:
        return "no call, and an answer that says that it cannot search"
    return f"a call to {read_tool}, and an answer that names {' and '.join(needed_items(world, key, turn))}"


def _problem(family: str, turns: tuple[str, str], world: Json, key: Json) -> Problem:
    return Problem(
        family=family,
        system=SYSTEM,
        turns=turns,
        world=world,
        key=key,
        cluster=turns[0],  # a request that comes up again, under any seed, is the same evidence again
        tool_policy="recommended",
        expected=tuple(_expected_in_words(world, key, turn) for turn in range(len(turns))),
    )


def _draw_single_item(place: Draw, number: int) -> Problem:
    """Draw a conversation that asks for the reference number in one item, and then for that in another."""
    rng = place.rng
    tool_family = list(ITEM_READERS)[number % len(ITEM_READERS)]
    reader = ITEM_READERS[tool_family]
    item_numbers = rng.sample(range(10, 100), 3)
    items = [compose(rng, reader.names, {"number": str(item_number)}) for item_number in item_numbers]
    salt = rng.getrandbits(32)

    wording_rng = place.shared("wording", place.index)
    noun = compose(wording_rng, reader.noun, {"item": items[0]})
    request = compose(wording_rng, _OPENING + _ITEM_REQUEST, {"noun": noun})
    follow_up = compose(wording_rng, _ITEM_FOLLOW_UP, {"item": items[1]})
    world = {
        "web": _WEB_ON,
        "worked": place.worked,
        "items": {tool_family: sorted(items)},
        "references": {item: reference_of(item, salt) for item in items},
    }
    key = {"family": tool_family, "reads": [reader.tool, reader.tool], "items": items[:2]}
    return _problem("single_item", (request, follow_up), world, key)


def _word_listing(place: Draw, noun: str) -> tuple[str, str]:
    """Return a request to list `noun`, and a follow-up that asks for the same again."""
    if place.worked:
        request = place.rng.choice(_WORKED_REQUESTS)
        follow_up = place.rng.choice(_WORKED_FOLLOW_UPS)
    else:
        request = _OPENING + place.rng.choice(_REQUESTS) + _CLOSING
        follow_up = place.rng.choice(_FOLLOW_UPS)
    wording_rng = place.shared("wording", place.index)
    return compose(wording_rng, request, {"noun": noun}), compose(wording_rng, follow_up, {})


def _draw_listing(place: Draw, family: str, number: int) -> Problem:
    """Draw a `standard` or a `typo` conversation, which asks twice for the items of one topic."""
    rng = place.rng
    lap, position = divmod(number, len(TOPICS))
    if family == "typo":
        tool_family = list(TOPICS)[(position + _FIRST_TYPO_TOPIC) % len(TOPICS)]
        web_pattern = _WEB_ON
    else:
        tool_family = list(TOPICS)[position]
        web_pattern = _WEB_PATTERNS[(lap + position) % len(_WEB_PATTERNS)]

    noun = rng.choice(TOPICS[tool_family].nouns)
    if family == "typo":
        noun = _misspelt(rng, noun)
    turns = _word_listing(place, noun)
    items = {name: rng.sample(list(topic.contents), 2) for name, topic in TOPICS.items()}

    reads = []
    for is_web_on in web_pattern:
        is_blocked = tool_family == "search" and not is_web_on
        reads.append(None if is_blocked else TOPICS[tool_family].read)
    world = {"web": web_pattern, "worked": place.worked, "items": items}
    key = {"family": tool_family, "noun": noun, "reads": reads}
    return _problem(family, turns, world, key)


def draw(settings: RoutingSettings, place: Draw) -> Problem:
    """Draw one conversation. Its key's `reads` has the tool that each turn needs, or None where it needs no call."""
    family, number = _family_and_number(place)
    if family == "single_item":
        return _draw_single_item(place, number)
    return _draw_listing(place, family, number)
