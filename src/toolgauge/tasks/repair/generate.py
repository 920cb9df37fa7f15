"""A request, a tool's schema and a broken call."""

import random
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from toolgauge.core.records import Json
from toolgauge.core.task import Draw, Positive, Problem, Settings
from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.console import notice
from toolgauge.io.files import user_path
from toolgauge.io.hashing import digest, generator
from toolgauge.io.text import stamp
from toolgauge.tasks.repair.cases import TOOLS_FILE, ValidCall, draw_case, read_calls, tools
from toolgauge.tasks.repair.corrupt import ALREADY_VALID, MODES, corrupt
from toolgauge.tasks.repair.editing import CONTRADICTIONS
from toolgauge.tasks.repair.schema import without_prose

SYSTEM = "You repair tool calls."
_ASKED = (
    "\n\nThis call may be wrong. Correct it, so that it is valid for the tool's schema and true to the request, and "
    "change nothing else. Reply with only the corrected call, as one JSON object with its name and its arguments, "
    "with no other text and no code fence."
)
_TOOL, _CALL = "\n\nTool:\n", "\n\nCall:\n"


class RepairSettings(Settings, frozen=True, kw_only=True):
    """The settings of the `repair` task."""

    num_examples: Positive | None = 50
    """The number of examples for each seed. Null takes each case in the `calls` file once, and needs that file."""
    schema_form: Literal["openai", "anthropic"] = "openai"
    """The format in which the prompt shows the tool: `openai` or `anthropic`."""
    corruptions: Annotated[int, Meta(ge=1, le=len(MODES))] = 1
    """The number of ways in which each call is broken, from 1 to 8. A call gets fewer if no more apply to it."""
    calls: str | None = None
    """A JSON Lines file of your own cases, each with a `request`, a `tool` and a valid `call`. Null uses
    generated calls to the ten built-in tools."""


def split_prompt(user: str) -> tuple[str, str, Json, str]:
    """The request, the tool's name and parameters, and the call."""
    head, _, call = user.removesuffix(_ASKED).rpartition(_CALL)
    request, _, shown = head.rpartition(_TOOL)
    tool = strictjson.loads(shown)
    tool = tool.get("function", tool)
    return request.removeprefix("Request: "), tool["name"], tool.get("parameters", tool.get("input_schema")), call


def _show_tool(case: ValidCall, form: str) -> Json:
    named = {"name": case.name, "description": case.description}
    if form == "anthropic":
        return named | {"input_schema": case.parameters}
    return {"type": "function", "function": named | {"parameters": case.parameters}}


@lru_cache(maxsize=4)
def _usable(path: Path, version: object, families: tuple[str, ...]) -> list[tuple[ValidCall, list[str]]]:
    cases = read_calls(path)
    applying = [(case, [mode for mode in families if corrupt(generator(), case, [mode])]) for case in cases]
    usable = [pair for pair in applying if pair[1]]
    if not usable:
        raise InputError(f"None of {', '.join(families)} applies to a call in {path}. Widen task_families.")
    if len(usable) < len(cases):
        notice(f"{path}: {len(cases) - len(usable)} of {len(cases)} cases are left out, as no chosen family applies.")
    return usable


def _own_cases(calls: str, families: tuple[str, ...]) -> list[tuple[ValidCall, list[str]]]:
    path = user_path(calls)
    return _usable(path, stamp(path), families)


def size(settings: RepairSettings, families: tuple[str, ...]) -> int | None:
    return None if settings.calls is None else len(_own_cases(settings.calls, families))


def files(settings: RepairSettings) -> list[Path]:
    return [TOOLS_FILE, *([user_path(settings.calls)] if settings.calls else [])]


def _break(rng: random.Random, case: ValidCall, family: str, count: int) -> tuple[str | None, list[str]]:
    """Break the call in the family's way, and in up to `count - 1` others."""
    faults = [] if family == ALREADY_VALID else [family]
    text = corrupt(rng, case, faults)
    for mode in rng.sample(MODES, len(MODES)) if text and faults else ():
        if len(faults) < count and mode != family and (stacked := corrupt(rng, case, [*faults, mode])):
            text, faults = stacked, [*faults, mode]
    return text, faults


def draw(settings: RepairSettings, place: Draw) -> Problem:
    rng, family = place.rng, place.family
    # Worked examples are always ours, so that they never overlap the user's cases.
    if settings.calls is not None and not place.worked:
        own = _own_cases(settings.calls, place.families)
        lap, at = divmod(place.index, len(own))
        case, modes = own[at]
        family = modes[(place.shared("first mode", at).randrange(len(modes)) + lap) % len(modes)]
        text = None
        while text is None:  # it applies, but perhaps only in a form that this draw did not try
            text, faults = _break(rng, case, family, settings.corruptions)
    else:
        # A stride that is prime to ten lets each family meet every tool.
        lap, at = divmod(place.index, len(place.families))
        name = list(tools())[(lap + 3 * at) % len(tools())]
        # A contradiction can take away the very value that another fault needs.
        fewest = 1 if family in CONTRADICTIONS else settings.corruptions
        text, faults, words = None, [], place.shared("wording", place.index)
        while text is None or 0 < len(faults) < fewest:
            case = draw_case(rng, words, name)
            text, faults = _break(rng, case, family, settings.corruptions)

    tool = strictjson.dumps(_show_tool(case, settings.schema_form))
    key = {"name": case.name, "arguments": case.arguments, "schema": without_prose(case.parameters), "faults": faults}
    user = f"Request: {case.request}{_TOOL}{tool}{_CALL}{text}{_ASKED}"
    return Problem(
        family=family,
        system=SYSTEM,
        turns=(user,),
        key=key,
        cluster=digest(case.name, case.arguments),
        expected=(strictjson.dumps({"name": case.name, "arguments": case.arguments}),),
    )
