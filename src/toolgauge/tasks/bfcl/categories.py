"""What the pinned release holds, and how the leaderboard averages it."""

from typing import NamedTuple

from toolgauge.core.leaderboard import Average, Leaderboard

ACCURACY = "bfcl_accuracy"
DISAGREEMENT = "bfcl_disagreement"


class Category(NamedTuple):
    """One category of the pinned release."""

    size: int
    fingerprint: str  # the start of the SHA-256 of its cases followed by its keys


CATEGORIES = {
    "simple_python": Category(400, "ed0304766560ac7d"),
    "multiple": Category(200, "fc493c97b63eecb3"),
    "parallel": Category(200, "515e39fbb9b184c5"),
    "parallel_multiple": Category(200, "9a811de869a8a97d"),
    "irrelevance": Category(240, "2b6ed4c2e992cdcf"),
    "live_simple": Category(258, "fe9566dcbaa39036"),
    "live_multiple": Category(1053, "749305f14fe52743"),
    "live_parallel": Category(16, "73cc296a25e29830"),
    "live_parallel_multiple": Category(24, "95828cf211f08180"),
    "live_irrelevance": Category(884, "6559fda2beaceb60"),
    "live_relevance": Category(16, "e03f9e241657a137"),
}
MULTI_TURN = {
    "multi_turn_base": Category(200, "014da4aae0f24fbe"),
    "multi_turn_miss_func": Category(200, "56c0ecd1b85dbfe3"),
    "multi_turn_miss_param": Category(200, "654578fc3a38d7aa"),
    "multi_turn_long_context": Category(200, "d34ca863f554a31c"),
}
EVERY_CATEGORY = CATEGORIES | MULTI_TURN
IRRELEVANCE = ("irrelevance", "live_irrelevance")
RELEVANCE = "live_relevance"
WITH_KEYS = tuple(name for name in EVERY_CATEGORY if name not in (*IRRELEVANCE, RELEVANCE))
GROUPS = {
    "default": tuple(CATEGORIES),
    "all": tuple(CATEGORIES),
    "multi_turn": tuple(MULTI_TURN),
    "live": tuple(name for name in CATEGORIES if name.startswith("live_")),
    "non_live": tuple(name for name in CATEGORIES if not name.startswith("live_")),
}

LEADERBOARD = Leaderboard(
    name="BFCL",
    metric=ACCURACY,
    disagreement=DISAGREEMENT,
    categories=tuple(EVERY_CATEGORY),
    sizes={name: category.size for name, category in EVERY_CATEGORY.items()},
    averages=(
        Average("Live", {name: CATEGORIES[name].size for name in WITH_KEYS if name in GROUPS["live"]}),
        Average("Irrelevance", dict.fromkeys(IRRELEVANCE, 1)),
        Average("Multi-turn", dict.fromkeys(MULTI_TURN, 1)),
        Average("Non-live", lacking="its Java and JavaScript cases"),
        Average("Overall", lacking="its Java, JavaScript and agentic cases"),
    ),
    restraint=IRRELEVANCE,
    credit="The cases are from the Berkeley Function Calling Leaderboard, by the Gorilla team at UC Berkeley.",
)
