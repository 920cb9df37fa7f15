"""The files that the stored runs are made from, and the script that answers them. All are model-written."""

import json
import shutil
from pathlib import Path

from support.live import files
from support.runs import ROOT
from support.server import completion

_ROOMS = """\
system: You book meeting rooms.
tools: tools.json
cases:
  - {id: plain, user: Book Fjord at 9, must_pass: true, expect: [{name: book, arguments: {room: fjord, hour: 9}}]}
  - {user: Say hello, tags: [words], cluster: talk, expect: [], says: [{$one_of: [hello, hi]}]}
  - {user: Book whatever is free, cluster: talk, expect: {$any: true}}
  - {user: Do as you like}
  - user: Book a free room at 10
    steps:
      - {expect: [{name: free_rooms}], results: [[Delta]]}
      - {expect: [{name: book, arguments: {room: {$contains: Delta}, hour: {$any: true}}}]}
"""
_ROOM = {"type": "object", "properties": {"room": {"type": "string"}, "hour": {"type": "integer"}}}
_ROOM_TOOLS = [{"name": "book", "inputSchema": _ROOM}, {"name": "free_rooms", "description": "List the free rooms."}]

_NOTES = {
    "workspace/todo.txt": "Water the fern\n",
    "notes_tools.py": '''\
from pathlib import Path


def read() -> str:
    """Read the list."""
    return Path("todo.txt").read_text()


def add(line: str) -> str:
    """Add a line to the list."""
    Path("todo.txt").write_text(read() + line + "\\n")
    return "Added."


TOOLS = [read, add]
''',
    "cases.yaml": """\
live: {python: 'notes_tools:TOOLS', workspace: workspace}
read_only: [read]
cases:
  - {id: look, user: What is on my list?, route: [{name: read}], says: fern}
  - {id: add, user: Add Buy tea, route: [{name: add, arguments: {line: Buy tea}}]}
  - id: checked
    user: Remind me of the post
    route: [{name: add, arguments: {line: Fetch the post}}]
    check: [{name: read, returns: {$contains: post}}]
""",
}

# The layout of BFCL's package, around a lamp of our own. None of BFCL's data or code is in it.
_BACKENDS = {
    "gorilla_file_system": "GorillaFileSystem",
    "trading_bot": "TradingBot",
    "travel_booking": "TravelAPI",
    "message_api": "MessageAPI",
    "posting_api": "TwitterAPI",
    "ticket_api": "TicketAPI",
    "math_api": "MathAPI",
}
_LAMP = """\
class VehicleControlAPI:
    level = 0

    def dim(self, level):
        self.level = level
        return {"level": level}
"""


def _lamp_files():
    code = "bfcl_eval/eval_checker/multi_turn_eval/func_source_code"
    parameters = {"type": "dict", "properties": {"level": {"type": "integer"}}, "required": ["level"]}
    tool = {"name": "dim", "description": "Dim the lamp.", "parameters": parameters}
    cases, keys = [], []
    for number, levels in enumerate([(1, 1), (1, 2, 1), (3, 1)]):
        name = {"id": f"multi_turn_base_{number}"}
        question = [[{"role": "user", "content": f"Dim it to {level}."}] for level in levels]
        cases.append(name | {"question": question, "involved_classes": ["VehicleControlAPI"], "initial_config": {}})
        keys.append(name | {"ground_truth": [[f"dim(level={level})"] for level in levels]})
    return {
        **{f"{code}/{module}.py": f"class {name}: ...\n" for module, name in _BACKENDS.items()},
        f"{code}/vehicle_control.py": _LAMP,
        "bfcl_eval/data/multi_turn_func_doc/vehicle_control.json": json.dumps(tool),
        "bfcl_eval/data/BFCL_v4_multi_turn_base.json": "\n".join(map(json.dumps, cases)),
        "bfcl_eval/data/possible_answer/BFCL_v4_multi_turn_base.json": "\n".join(map(json.dumps, keys)),
    }


def write_all():
    Path("cases.yaml").write_text(_ROOMS)
    Path("tools.json").write_text(json.dumps(_ROOM_TOOLS))
    shutil.copytree(ROOT / "src/toolgauge/tasks/cases/example", "home")
    files("notes", _NOTES)
    files("lamps", _lamp_files())


def clumsy(request):
    """A script, not a model. It calls the last tool once in each turn, always with the same values."""
    if request["messages"][-1]["role"] != "user":
        return completion("Done.")
    function = request["tools"][-1]["function"]
    properties = function["parameters"].get("properties", {})
    arguments = {name: 1 if schema.get("type") == "integer" else "Buy tea" for name, schema in properties.items()}
    return completion(calls=[(function["name"], arguments)])
