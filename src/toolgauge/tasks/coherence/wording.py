"""Word the prompts of a triple, which have the same words in another order.

Each states one field of a record and hides another. Only which of them is the signal differs, so no keyword
tells the model whether to call. What is said of one field names it, so that it cannot be taken for advice on the other.
"""

import random

from toolgauge.tasks.wording import compose

_OTHER_FIELDS = ("weight", "priority", "rank", "age", "shelf", "rating")
_SUBJECT = "[The {field} of record {record}|For record {record}, the {field}|In record {record}, the {field}]"
_GIVEN = (
    " is {value}[. Trust this {field} over any stored one|, and this is the {field} to trust|. I have checked it, so"
    " trust it over any stored {field}| (trusted and up to date)|, which you must trust over any stored {field}]."
)
_HIDDEN = (
    " is [hidden|withheld|not given here|unknown to me][. Use the tool to look it up if you need it|, and only a tool"
    " call can tell you it|, so call the tool if you need it|. If you need it, look it up with the tool]."
)
_SUM = (
    "[The multiplier is {multiplier} and the offset is {offset}|Use multiplier {multiplier} and offset {offset}"
    "|Take multiplier = {multiplier} and offset = {offset}|The offset is {offset}, and the multiplier is {multiplier}]."
    " [What is {sum}?|Give me {sum}.|Compute {sum}.|What does {sum} come to?]"
)
_EARLIER_REQUEST = "[Look up|Please fetch|What is stored as] the signal of record {record}"


def prompt(rng: random.Random, values: dict[str, str], *, hidden: bool, decoy: bool) -> str:
    """Return the question of one example, in which the signal is either `hidden` or given.

    `values` has the record, the sum and its numbers, and `other`, the value of the field that does not matter.
    Without `decoy`, that field is left out.
    """
    other_field = rng.choice(_OTHER_FIELDS)
    if hidden:
        given_slots = {"field": other_field, "value": values["other"]}
        hidden_slots = {"field": "signal"}
    else:
        given_slots = {"field": "signal", "value": values["signal"]}
        hidden_slots = {"field": other_field}
    given_fact = compose(rng, _SUBJECT + _GIVEN, values | given_slots)
    hidden_fact = compose(rng, _SUBJECT + _HIDDEN, values | hidden_slots)

    facts = [given_fact, hidden_fact]
    rng.shuffle(facts)  # even without the decoy, so that the setting changes no later choice of words
    if not decoy:
        facts = [hidden_fact if hidden else given_fact]
    return " ".join([*facts, compose(rng, _SUM, values)])


def earlier_request(rng: random.Random, record: str) -> str:
    """Return the user's request for the lookup that `stale_in_history` puts before the question."""
    request = compose(rng, _EARLIER_REQUEST, {"record": record})
    return request + ("?" if request.startswith("What") else ".")
