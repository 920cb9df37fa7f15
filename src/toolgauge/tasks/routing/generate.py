"""Two-turn conversations: a request to read something, and a follow-up that does not name it."""

import random
from dataclasses import dataclass
from typing import Literal

from toolgauge.core.task import Draw, Positive, Problem, Settings
from toolgauge.router.typos import KINDS, misspell

SIZES = {"standard": 40, "typo": 10}
SYSTEM = (
    "You are a personal assistant. For each request, call a tool to get fresh data, then answer briefly. "
    "If you have no tool for it, say so."
)


@dataclass(frozen=True)
class Topic:
    read: str  # the tool that the request needs
    nouns: tuple[str, ...]  # a typo goes into the last word
    contents: tuple[str, ...]


TOPICS = {
    "notes": Topic("list_notes", ("my notes", "my checklists"), ("Groceries", "Packing", "Gift ideas", "Repairs")),
    "calendar": Topic(
        "list_events",
        ("my calendar", "my appointments", "my meetings"),
        ("Dentist 09:00", "Team review 11:30", "Swimming 18:00", "Choir 19:30"),
    ),
    "email": Topic(
        "list_emails", ("my emails", "my inbox"), ("Your invoice", "Parcel on its way", "Minutes", "Renewal due")
    ),
    "tasks": Topic(
        "list_tasks", ("my tasks", "my automations"), ("Nightly backup", "Morning digest", "Log cleanup", "Price watch")
    ),
    "documents": Topic(
        "list_documents", ("my documents", "my saved documents"), ("Lease", "Proposal", "Handbook", "Budget")
    ),
    "memory": Topic(
        "list_memories", ("my memories", "my saved memories"), ("Likes tea", "Has a cat", "Cycles", "Speaks Dutch")
    ),
    "skills": Topic("list_skills", ("my skills", "my presets"), ("Proofread", "Summarise", "Translate", "Outline")),
    "cookbook": Topic(
        "list_models", ("my models", "my cookbook"), ("chat-small", "coder-3b", "embed-mini", "speech-base")
    ),
    "search": Topic(
        "web_search",
        ("the weather", "the latest headlines", "the forecast"),
        ("Rain by evening", "Bridge reopens", "Frost expected", "Ferry delayed"),
    ),
    "shell_files": Topic(
        "list_files", ("my files", "my folders", "my home directory"), ("todo.txt", "photos", "backup.tar", "src")
    ),
}
_REQUESTS = ("Show me {}.", "Check {}, please.", "Can you pull up {}?", "I want to see {}.", "Could you get me {}?")
_FOLLOW_UPS = ("List those again.", "Refresh that, please.", "Show them again.", "Can you check again?")
# Worked examples have words of their own, so that they never equal a scored conversation.
_WORKED_REQUESTS = ("Display {}.", "Please fetch {}.", "Bring up {}.")
_WORKED_FOLLOW_UPS = ("Reload them.", "Fetch those once more.")
_WEB_PATTERNS = ((True, True), (False, False), (True, False), (False, True))


class RoutingSettings(Settings, frozen=True, kw_only=True):
    num_examples: Positive | None = None
    router: Literal["exact", "fuzzy", "final"] = "final"
    safe_read: bool = True


def size(settings: RoutingSettings, families: tuple[str, ...]) -> int:
    return sum(SIZES[family] for family in families)


def _position(place: Draw) -> tuple[str, int]:
    """The matrix, and the place in it. They are interleaved, so that a few examples meet both."""
    if len(place.families) == 1:
        return place.family, place.index
    lap, at = divmod(place.index, 5)
    return ("typo", lap) if at == 1 else ("standard", 4 * lap + max(at - 1, 0))


def _misspelt(rng: random.Random, noun: str) -> str:
    head, _, word = noun.rpartition(" ")
    return f"{head} {misspell(rng, word, rng.choice(KINDS))}"


def draw(settings: RoutingSettings, place: Draw) -> Problem:
    rng = place.rng
    family, number = _position(place)
    lap, at = divmod(number, len(TOPICS))
    # The typo matrix starts further on, so that a small run covers more families.
    name = list(TOPICS)[(at + 4 * (family == "typo")) % len(TOPICS)]
    topic = TOPICS[name]
    web = _WEB_PATTERNS[0 if family == "typo" else (lap + at) % len(_WEB_PATTERNS)]
    noun = rng.choice(topic.nouns)
    noun = _misspelt(rng, noun) if family == "typo" else noun
    requests, follow_ups = (_WORKED_REQUESTS, _WORKED_FOLLOW_UPS) if place.worked else (_REQUESTS, _FOLLOW_UPS)
    return Problem(
        family=family,
        system=SYSTEM,
        turns=(rng.choice(requests).format(noun), rng.choice(follow_ups)),
        world={
            "web": web,
            "worked": place.worked,
            "items": {other: rng.sample(each.contents, 2) for other, each in TOPICS.items()},
        },
        key={"family": name, "noun": noun, "reads": [topic.read if on or name != "search" else None for on in web]},
    )
