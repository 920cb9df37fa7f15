"""Draw examples, each with a request, a tool's schema and a broken call."""

import random
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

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
_INSTRUCTIONS = (
    "\n\nThis call may be wrong. Correct it, so that it is valid for the tool's schema and true to the request, and "
    "change nothing else. Reply with only the corrected call, as one JSON object with its name and its arguments, "
    "with no other text and no code fence."
)
_TOOL = "\n\nTool:\n"
_CALL = "\n\nCall:\n"
_TOOL_STRIDE = 3  # it shares no factor with the ten tools, which lets each family meet every tool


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


class RepairPrompt(NamedTuple):
    """The parts of an example's message."""

    request: str
    tool: str
    parameters: Json
    call: str  # as it is shown, with its faults


class _UsableCase(NamedTuple):
    case: ValidCall
    families: list[str]  # the selected ones that apply to it


class _BrokenCall(NamedTuple):
    case: ValidCall
    text: str
    faults: list[str]


def split_prompt(user: str) -> RepairPrompt:
    """Split an example's message into the request, the tool's name and parameters, and the call."""
    before_call, _, call = user.removesuffix(_INSTRUCTIONS).rpartition(_CALL)
    request, _, tool_text = before_call.rpartition(_TOOL)
    tool = strictjson.loads(tool_text)
    function = tool.get("function", tool)
    parameters = function.get("parameters", function.get("input_schema"))
    return RepairPrompt(request.removeprefix("Request: "), function["name"], parameters, call)


def _show_tool(case: ValidCall, form: str) -> Json:
    """Return the case's tool in OpenAI's or Anthropic's form."""
    header = {"name": case.name, "description": case.description}
    if form == "anthropic":
        return header | {"input_schema": case.parameters}
    return {"type": "function", "function": header | {"parameters": case.parameters}}


@lru_cache(maxsize=4)
def _read_usable_cases(path: Path, version: object, families: tuple[str, ...]) -> list[_UsableCase]:
    """Return the file's cases to which at least one of these families applies.

    `version` is there for the cache alone, so that a file that has changed is read again.
    """
    cases = read_calls(path)
    usable = []
    for case in cases:
        applicable = [family for family in families if corrupt(generator(), case, [family])]
        if applicable:
            usable.append(_UsableCase(case, applicable))
    if not usable:
        raise InputError(f"None of {', '.join(families)} applies to a call in {path}. Widen task_families.")
    if len(usable) < len(cases):
        notice(f"{path}: {len(cases) - len(usable)} of {len(cases)} cases are left out, as no chosen family applies.")
    return usable


def _user_cases(calls: str, families: tuple[str, ...]) -> list[_UsableCase]:
    path = user_path(calls)
    return _read_usable_cases(path, stamp(path), families)


def size(settings: RepairSettings, families: tuple[str, ...]) -> int | None:
    """Return the number of usable cases in the user's file, or None without one, as generated cases have no end."""
    if settings.calls is None:
        return None
    return len(_user_cases(settings.calls, families))


def files(settings: RepairSettings) -> list[Path]:
    """Return the files that the examples are drawn from."""
    if settings.calls:
        return [TOOLS_FILE, user_path(settings.calls)]
    return [TOOLS_FILE]


def _break(rng: random.Random, case: ValidCall, family: str, most_faults: int) -> _BrokenCall | None:
    """Break the call in the family's way, and in other ways up to `most_faults`. None if the family does not apply."""
    faults = [] if family == ALREADY_VALID else [family]
    text = corrupt(rng, case, faults)
    if text is None:
        return None
    if family == ALREADY_VALID:
        return _BrokenCall(case, text, faults)
    for mode in rng.sample(MODES, len(MODES)):
        if len(faults) >= most_faults or mode == family:
            continue
        with_one_more = corrupt(rng, case, [*faults, mode])
        if with_one_more:
            text = with_one_more
            faults.append(mode)
    return _BrokenCall(case, text, faults)


def _break_user_case(calls: str, place: Draw, most_faults: int) -> tuple[str, _BrokenCall]:
    """Return a family and a broken call from the user's file. Each pass through it gives a case its next family."""
    usable = _user_cases(calls, place.families)
    lap, position = divmod(place.index, len(usable))
    case, families = usable[position]
    first_family = place.shared("first mode", position).randrange(len(families))
    family = families[(first_family + lap) % len(families)]
    while True:  # the family applies, but perhaps only in a form that the last attempt did not try
        broken = _break(place.rng, case, family, most_faults)
        if broken is not None:
            return family, broken


def _break_generated_case(place: Draw, most_faults: int) -> _BrokenCall:
    """Draw calls to one of the built-in tools, until one can be broken in the family's way and often enough."""
    lap, position = divmod(place.index, len(place.families))
    names = list(tools())
    name = names[(lap + _TOOL_STRIDE * position) % len(names)]
    if place.family == ALREADY_VALID:
        fewest_faults = 0
    elif place.family in CONTRADICTIONS:
        fewest_faults = 1  # a contradiction can take away the very value that another fault needs
    else:
        fewest_faults = most_faults

    wording_rng = place.shared("wording", place.index)
    while True:
        case = draw_case(place.rng, wording_rng, name)
        broken = _break(place.rng, case, place.family, most_faults)
        if broken is not None and len(broken.faults) >= fewest_faults:
            return broken


def draw(settings: RepairSettings, place: Draw) -> Problem:
    """Draw one example, from the user's file of calls if there is one."""
    # Worked examples are always generated, so that they never overlap the user's cases.
    if settings.calls is not None and not place.worked:
        family, broken = _break_user_case(settings.calls, place, settings.corruptions)
    else:
        family = place.family
        broken = _break_generated_case(place, settings.corruptions)

    case = broken.case
    tool = strictjson.dumps(_show_tool(case, settings.schema_form))
    right_call = {"name": case.name, "arguments": case.arguments}
    return Problem(
        family=family,
        system=SYSTEM,
        turns=(f"Request: {case.request}{_TOOL}{tool}{_CALL}{broken.text}{_INSTRUCTIONS}",),
        key=right_call | {"schema": without_prose(case.parameters), "faults": broken.faults},
        cluster=digest(case.name, case.arguments),
        expected=(strictjson.dumps(right_call),),
    )
