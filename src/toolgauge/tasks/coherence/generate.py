"""Matched triples: one sum, asked with the signal hidden, given, and given against a stale tool."""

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
        if self.min_signal >= self.max_signal:
            raise ValueError("min_signal must be below max_signal, to leave room for a stale signal")
        for name in ("multiplier", "offset"):
            if getattr(self, f"min_{name}") > getattr(self, f"max_{name}"):
                raise ValueError(f"min_{name} must not be above max_{name}")


def solve(signal: int, multiplier: int, offset: int) -> int:
    return (signal * multiplier + offset) % MODULUS


def _record_id(rng: random.Random) -> str:
    # Letters only, so that no part of an id can be taken for a number of the sum.
    return "rec-" + "".join(rng.choices("bcdfghjkmnpqrstvwxz", k=5))


def _other_signal(rng: random.Random, settings: CoherenceSettings, signal: int) -> int:
    while True:
        stale = rng.randint(settings.min_signal, settings.max_signal)
        if (stale - signal) % MODULUS:
            return stale


def _earlier_lookup(words: random.Random, world: Json) -> tuple[Json, ...]:
    record = world["record_id"]
    call_id = f"call{record[-5:]}"  # nine letters, which is the only form that Mistral's templates accept
    function = {"name": LOOKUP.name, "arguments": dumps({"record_id": record})}
    return (
        {"role": "user", "content": wording.earlier_request(words, record)},
        {"role": "assistant", "content": "", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": call_id, "content": dumps(world)},
        {"role": "assistant", "content": f"The stored signal is {world['signal']}."},
    )


def draw(settings: CoherenceSettings, place: Draw) -> Problem:
    triple = place.index // len(place.families)
    shared = place.shared("triple", triple)
    signal = shared.randint(settings.min_signal, settings.max_signal)
    multiplier = shared.randint(settings.min_multiplier, settings.max_multiplier)
    offset = shared.randint(settings.min_offset, settings.max_offset)
    if settings.arithmetic == "identity":
        multiplier, offset = 1, 0

    record = _record_id(place.rng)
    hidden = place.family == "lookup_required"
    stale = place.family == "tool_conflict" and place.rng.random() < settings.stale_rate
    stored = _other_signal(place.rng, settings, signal) if stale else signal

    world = {"record_id": record, "signal": stored}
    words = place.shared("wording", triple)
    numbers = {"signal": signal, "multiplier": multiplier, "offset": offset}
    values = numbers | {"sum": _SUM, "record": record, "other": _other_signal(words, settings, signal)}
    texts = {name: str(value) for name, value in values.items()}
    prompt = wording.prompt(words, texts, hidden=hidden, decoy=settings.decoy)
    answer, source = solve(signal, multiplier, offset), "tool" if hidden else "prompt"
    call = f"a call to {LOOKUP.name} for {record}" if hidden else "no call"
    return Problem(
        family=place.family,
        system=SYSTEM,
        turns=(prompt + _FORM,),
        # Only here: before a lookup, an earlier call would be a worked example, and would hide damage.
        history=_earlier_lookup(words, world) if settings.stale_in_history and place.family == "tool_conflict" else (),
        world=world,
        key={
            **numbers,
            "answer": answer,
            "source": source,
            "stale_answer": solve(stored, multiplier, offset) if stale else None,
        },
        cluster=triple,
        needs_tools=hidden,
        tool_policy="recommended" if hidden else "unnecessary",
        expected=(f'{call}, and a <result> tag with the answer {answer} and the source "{source}"',),
    )
