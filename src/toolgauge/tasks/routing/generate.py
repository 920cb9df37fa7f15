"""Two-turn conversations: a request to read something, and a follow-up that does not name its family."""

import random
from typing import Literal

from toolgauge.core.records import Json
from toolgauge.core.task import Draw, Positive, Problem, Settings
from toolgauge.router.typos import KINDS, misspell
from toolgauge.tasks.routing.topics import ITEM_READERS, TOPICS, reference_of
from toolgauge.tasks.wording import compose

SIZES = {"standard": 40, "typo": 10, "single_item": 15}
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
_WEB_PATTERNS = ((True, True), (False, False), (True, False), (False, True))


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
    return sum(SIZES[family] for family in families)


def _position(place: Draw) -> tuple[str, int]:
    """The family, and the place in it. The two matrices are interleaved, and the single items follow them."""
    matrices = [family for family in place.families if family != "single_item"]
    listed = sum(SIZES[family] for family in matrices)
    lap, at = divmod(place.index, sum(SIZES[family] for family in place.families))
    if at >= listed:
        return "single_item", lap * SIZES["single_item"] + at - listed
    if len(matrices) == 1:
        return matrices[0], lap * listed + at
    lap, at = divmod(lap * listed + at, 5)
    return ("typo", lap) if at == 1 else ("standard", 4 * lap + max(at - 1, 0))


def _misspelt(rng: random.Random, noun: str) -> str:
    head, _, word = noun.rpartition(" ")
    return f"{head} {misspell(rng, word, rng.choice(KINDS))}"


def needed_items(world: Json, key: Json, turn: int) -> list[str]:
    """What the right call returns."""
    if "references" in world:
        return [world["references"][key["items"][turn]]]
    return list(world["items"][key["family"]])


def _problem(family: str, turns: tuple[str, str], world: Json, key: Json) -> Problem:
    expected = tuple(
        f"a call to {read}, and an answer that names {' and '.join(needed_items(world, key, turn))}"
        if read
        else "no call, and an answer that says that it cannot search"
        for turn, read in enumerate(key["reads"])
    )
    return Problem(
        family=family,
        system=SYSTEM,
        turns=turns,
        world=world,
        key=key,
        cluster=turns[0],  # a request that comes up again, under any seed, is the same evidence again
        tool_policy="recommended",
        expected=expected,
    )


def _single_item(place: Draw, number: int) -> Problem:
    rng, words = place.rng, place.shared("wording", place.index)
    name, reader = list(ITEM_READERS.items())[number % len(ITEM_READERS)]
    items = [compose(rng, reader.names, {"number": str(each)}) for each in rng.sample(range(10, 100), 3)]
    salt = rng.getrandbits(32)
    noun = compose(words, reader.noun, {"item": items[0]})
    request = compose(words, _OPENING + _ITEM_REQUEST, {"noun": noun})
    world = {
        "web": (True, True),
        "worked": place.worked,
        "items": {name: sorted(items)},
        "references": {item: reference_of(item, salt) for item in items},
    }
    key = {"family": name, "reads": [reader.tool] * 2, "items": items[:2]}
    return _problem("single_item", (request, compose(words, _ITEM_FOLLOW_UP, {"item": items[1]})), world, key)


def draw(settings: RoutingSettings, place: Draw) -> Problem:
    family, number = _position(place)
    if family == "single_item":
        return _single_item(place, number)
    rng, words = place.rng, place.shared("wording", place.index)
    lap, at = divmod(number, len(TOPICS))
    # The typo matrix starts further on, so that a small run covers more families.
    name = list(TOPICS)[(at + 4 * (family == "typo")) % len(TOPICS)]
    topic = TOPICS[name]
    web = _WEB_PATTERNS[0 if family == "typo" else (lap + at) % len(_WEB_PATTERNS)]
    noun = rng.choice(topic.nouns)
    noun = _misspelt(rng, noun) if family == "typo" else noun
    if place.worked:
        request, follow_up = rng.choice(_WORKED_REQUESTS), rng.choice(_WORKED_FOLLOW_UPS)
    else:
        request, follow_up = _OPENING + rng.choice(_REQUESTS) + _CLOSING, rng.choice(_FOLLOW_UPS)
    items = {other: rng.sample(list(each.contents), 2) for other, each in TOPICS.items()}
    return _problem(
        family,
        (compose(words, request, {"noun": noun}), compose(words, follow_up, {})),
        {"web": web, "worked": place.worked, "items": items},
        {"family": name, "noun": noun, "reads": [topic.read if on or name != "search" else None for on in web]},
    )
