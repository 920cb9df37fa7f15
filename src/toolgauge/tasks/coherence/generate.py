"""Matched triples: one sum, asked with the signal hidden, given, and given against a stale tool."""

import random
from typing import Annotated, Literal

from msgspec import Meta

from toolgauge.core.task import Draw, Problem, Settings, Share

MODULUS = 97
FAMILIES = ("lookup_required", "prompt_sufficient", "tool_conflict")

Number = Annotated[int, Meta(ge=0, le=10**9)]
# The modulus is prime, so below it different signals always give different answers.
Multiplier = Annotated[int, Meta(ge=1, le=MODULUS - 1)]

SYSTEM = (
    f"Compute (signal * multiplier + offset) mod {MODULUS}. Use a tool only when you need it. End with "
    'exactly one <result>{"answer": INTEGER, "source": SOURCE}</result>, where SOURCE is "tool" if you '
    'took the signal from a tool result and "prompt" if you took it from the prompt.'
)
_SIGNAL_SENTENCES = (
    # (hidden, given)
    (
        "The signal of record {record} is hidden. Use the tool to look it up.",
        "The signal of record {record} is {signal}. Trust this value over any other.",
    ),
    (
        "Record {record} holds a signal that only a tool call can tell you.",
        "For record {record}, signal = {signal}. This is the value to trust.",
    ),
    (
        "I do not have the signal for record {record}, so call the tool for it.",
        "I have checked record {record}: its signal is {signal}, so trust that and nothing else.",
    ),
    (
        "Record: {record}. Signal: withheld, so look it up with a tool call.",
        "Record: {record}. Signal: {signal} (trusted and up to date).",
    ),
)
_SUM_SENTENCES = (
    "The multiplier is {multiplier} and the offset is {offset}. What is the result?",
    "Use multiplier {multiplier} and offset {offset}.",
    "With multiplier = {multiplier} and offset = {offset}, give the result.",
)


class CoherenceSettings(Settings, frozen=True, kw_only=True):
    arithmetic: Literal["modular", "identity"] = "modular"
    stale_rate: Share = 1.0
    min_signal: Number = 1
    max_signal: Number = 96
    min_multiplier: Multiplier = 2
    max_multiplier: Multiplier = 9
    min_offset: Number = 1
    max_offset: Number = 20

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


def _stale_signal(rng: random.Random, settings: CoherenceSettings, signal: int) -> int:
    while True:
        stale = rng.randint(settings.min_signal, settings.max_signal)
        if (stale - signal) % MODULUS:
            return stale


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
    stored = _stale_signal(place.rng, settings, signal) if stale else signal

    wording = f"{shared.choice(_SIGNAL_SENTENCES)[not hidden]} {shared.choice(_SUM_SENTENCES)}"
    return Problem(
        family=place.family,
        system=SYSTEM,
        turns=(wording.format(record=record, signal=signal, multiplier=multiplier, offset=offset),),
        world={"record_id": record, "signal": stored},
        key={
            "signal": signal,
            "multiplier": multiplier,
            "offset": offset,
            "answer": solve(signal, multiplier, offset),
            "source": "tool" if hidden else "prompt",
            "stale_answer": solve(stored, multiplier, offset) if stale else None,
        },
        cluster=triple,
        needs_tools=hidden,
    )
