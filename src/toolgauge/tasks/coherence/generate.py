"""Draw examples in triples: one sum, asked with the signal hidden, given, and given against a stale tool."""

import random
from typing import Annotated, Literal

from msgspec import Meta

from toolgauge.core.records import Json
from toolgauge.core.task import Draw, Problem, Settings, Share
from toolgauge.io.strictjson import dumps
from toolgauge.tasks import answers
from toolgauge.tasks.coherence import wording
from toolgauge.tasks.coherence.tools import LOOKUP

MODULUS = 97
FAMILIES = ("lookup_required", "prompt_sufficient", "tool_conflict")

Number = Annotated[int, Meta(ge=0, le=10**9)]
# The modulus is prime, so below it different signals always give different answers.
Multiplier = Annotated[int, Meta(ge=1, le=MODULUS - 1)]

_SUM = f"(signal * multiplier + offset) mod {MODULUS}"
SYSTEM = f"Compute {_SUM}. Use a tool only when you need it."
_FORM = answers.ask_for(
    '"answer": INTEGER, "source": SOURCE',
    'SOURCE is "tool" if you took the signal from a tool result, and "prompt" if you took it from this message.',
)


class CoherenceSettings(Settings, frozen=True, kw_only=True):
    """The settings of the `coherence` task."""

    arithmetic: Literal["modular", "identity"] = "modular"
    """`modular` asks for `(signal * multiplier + offset) mod 97`. `identity` sets the multiplier to 1 and the
    offset to 0, which measures tool use without the arithmetic."""
    stale_rate: Share = 1.0
    """The share of `tool_conflict` examples in which the tool returns a stale signal, from 0 to 1."""
    stale_in_history: bool = False
    """Whether the tool's stale result is put into the conversation before a `tool_conflict` question. A model
    that rightly makes no call then still meets the conflict."""
    decoy: bool = True
    """Whether the prompt also mentions a second field of the record, which is hidden when the signal is given
    and given when it is hidden. Without it, a keyword tells the model whether to call the tool."""
    min_signal: Number = 1
    """The smallest signal that is drawn. It must be below `max_signal`."""
    max_signal: Number = 96
    """The largest signal that is drawn."""
    min_multiplier: Multiplier = 2
    """The smallest multiplier that is drawn, from 1 to 96."""
    max_multiplier: Multiplier = 9
    """The largest multiplier that is drawn, from 1 to 96."""
    min_offset: Number = 1
    """The smallest offset that is drawn."""
    max_offset: Number = 20
    """The largest offset that is drawn."""

    def __post_init__(self) -> None:
        """Refuse a range that is too small to draw from."""
        if self.min_signal >= self.max_signal:
            raise ValueError("min_signal must be below max_signal, to leave room for a stale signal")
        for name in ("multiplier", "offset"):
            if getattr(self, f"min_{name}") > getattr(self, f"max_{name}"):
                raise ValueError(f"min_{name} must not be above max_{name}")


def solve(signal: int, multiplier: int, offset: int) -> int:
    """Return the answer to the sum that every example asks for."""
    return (signal * multiplier + offset) % MODULUS


def _record_id(rng: random.Random) -> str:
    """Draw an id of letters only, so that no part of it can be taken for a number of the sum."""
    return "rec-" + "".join(rng.choices("bcdfghjkmnpqrstvwxz", k=5))


def _other_signal(rng: random.Random, settings: CoherenceSettings, signal: int) -> int:
    """Draw a signal that gives another answer than `signal` does."""
    while True:
        other = rng.randint(settings.min_signal, settings.max_signal)
        if other % MODULUS != signal % MODULUS:
            return other


def _earlier_lookup(wording_rng: random.Random, world: Json) -> tuple[Json, ...]:
    """Return the messages of an earlier turn, in which the stored signal was looked up."""
    record = world["record_id"]
    call_id = f"call{record[-5:]}"  # nine letters, which is the only form that Mistral's templates accept
    function = {"name": LOOKUP.name, "arguments": dumps({"record_id": record})}
    return (
        {"role": "user", "content": wording.earlier_request(wording_rng, record)},
        {"role": "assistant", "content": "", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": dumps(world)},
        {"role": "assistant", "content": f"The stored signal is {world['signal']}."},
    )


def _draw_numbers(rng: random.Random, settings: CoherenceSettings) -> dict[str, int]:
    """Draw the signal, the multiplier and the offset."""
    signal = rng.randint(settings.min_signal, settings.max_signal)
    if settings.arithmetic == "identity":
        return {"signal": signal, "multiplier": 1, "offset": 0}
    return {
        "signal": signal,
        "multiplier": rng.randint(settings.min_multiplier, settings.max_multiplier),
        "offset": rng.randint(settings.min_offset, settings.max_offset),
    }


def draw(settings: CoherenceSettings, place: Draw) -> Problem:
    """Draw one example. The examples of a triple share their numbers and their words, but not their record."""
    triple = place.index // len(place.families)
    numbers = _draw_numbers(place.shared("triple", triple), settings)
    signal = numbers["signal"]
    is_hidden = place.family == "lookup_required"
    is_conflict = place.family == "tool_conflict"

    record = _record_id(place.rng)
    world: Json = {"record_id": record, "signal": signal}
    stale_answer = None
    if is_conflict and place.rng.random() < settings.stale_rate:
        world["signal"] = _other_signal(place.rng, settings, signal)
        stale_answer = solve(world["signal"], numbers["multiplier"], numbers["offset"])

    wording_rng = place.shared("wording", triple)
    values = numbers | {"sum": _SUM, "record": record, "other": _other_signal(wording_rng, settings, signal)}
    texts = {name: str(value) for name, value in values.items()}
    prompt = wording.prompt(wording_rng, texts, hidden=is_hidden, decoy=settings.decoy)
    history: tuple[Json, ...] = ()
    # Only in this family: before a lookup, an earlier call would be a worked example, and would hide damage.
    if is_conflict and settings.stale_in_history:
        history = _earlier_lookup(wording_rng, world)

    answer = solve(**numbers)
    source = "tool" if is_hidden else "prompt"
    call = f"a call to {LOOKUP.name} for {record}" if is_hidden else "no call"
    return Problem(
        family=place.family,
        system=SYSTEM,
        turns=(prompt + _FORM,),
        history=history,
        world=world,
        key={**numbers, "answer": answer, "source": source, "stale_answer": stale_answer},
        cluster=triple,
        needs_tools=is_hidden,
        tool_policy="recommended" if is_hidden else "unnecessary",
        expected=(f'{call}, and a <result> tag with the answer {answer} and the source "{source}"',),
    )
