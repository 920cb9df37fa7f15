"""The prompts of a triple, which have the same words in another order.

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
    """`values` has the record, the sum and its numbers, and `other`, the value of the field that does not matter."""
    other = rng.choice(_OTHER_FIELDS)
    given = {"field": other, "value": values["other"]} if hidden else {"field": "signal", "value": values["signal"]}
    facts = [
        compose(rng, _SUBJECT + _GIVEN, values | given),
        compose(rng, _SUBJECT + _HIDDEN, values | {"field": "signal" if hidden else other}),
    ]
    of_signal = facts[hidden]
    rng.shuffle(facts)
    return " ".join([*(facts if decoy else [of_signal]), compose(rng, _SUM, values)])


def earlier_request(rng: random.Random, record: str) -> str:
    request = compose(rng, _EARLIER_REQUEST, {"record": record})
    return request + ("?" if request.startswith("What") else ".")
