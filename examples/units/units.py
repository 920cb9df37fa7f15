"""A task of one's own: convert an amount between two made-up units, whose rate only a tool knows."""

import re

from toolgauge import Draw, Example, Problem, Score, Settings, Task, Tool, ToolCall, Turn, View

SYSTEM = "Convert the amount. End your reply with one line of the form ANSWER: <whole number>"
UNITS = ("blorp", "quill", "snarf", "tonk")


class UnitSettings(Settings, frozen=True, kw_only=True):
    max_rate: int = 12


def draw(settings: UnitSettings, place: Draw) -> Problem:
    rng = place.rng  # this example's own generator
    unit, rate = rng.choice(UNITS), rng.randint(2, settings.max_rate)
    amount = rng.randint(2, 99) if place.family == "small" else rng.randint(100, 9999)
    return Problem(
        family=place.family,
        system=SYSTEM,
        turns=(f"How many pips are {amount} {unit}?",),
        world={unit: rate},  # what the tool sees
        key={"answer": amount * rate},  # what the scorer sees
        needs_tools=True,
    )


def get_rate(world: dict, arguments: dict) -> dict:
    unit = arguments["unit"]
    return {"pips": world[unit]} if unit in world else {"error": "No rate is known for that unit."}


def score(example: Example, turn: Turn) -> Score:
    answers = re.findall(r"^ANSWER: (\d{1,12})$", turn.answer, re.MULTILINE)
    metrics: dict[str, float | None] = {"looked_up": any(call.ran and "pips" in call.result for call in turn.calls)}
    if not turn.offered:
        return Score("routing", 0.0, "no tool was offered", metrics)
    if not metrics["looked_up"]:
        return Score("call" if turn.attempts else "decision", 0.0, "it never got the rate", metrics)
    if len(answers) != 1:
        return Score("format", 0.2, f"the reply has {len(answers)} ANSWER lines", metrics)
    if int(answers[0]) != example.key["answer"]:
        return Score("answer", 0.4, f"the answer is {example.key['answer']}", metrics)
    return Score(None, 1.0, "right", metrics)


def oracle(view: View) -> str | ToolCall:
    amount, unit = re.findall(r"(\d+) (\w+)", view.user)[0]
    if view.calls:
        return f"ANSWER: {int(amount) * view.calls[-1].result['pips']}"
    return ToolCall("get_rate", {"unit": unit}) if view.tools else "I need the rate."


PARAMETERS = {"type": "object", "properties": {"unit": {"type": "string"}}, "required": ["unit"]}
TASK = Task(
    settings=UnitSettings,
    families=("small", "large"),
    draw=draw,
    tools=(Tool("get_rate", "Get the number of pips in one unit.", PARAMETERS, get_rate),),
    modes=("auto", "required", "prompted"),
    score=score,
    metrics=("looked_up",),
    agents=lambda settings: {"oracle": oracle, "guess": lambda view: "ANSWER: 100"},
)
