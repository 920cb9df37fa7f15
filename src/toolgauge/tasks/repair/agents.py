"""The oracle, and the scripted baselines that show what a score is worth."""

from contextlib import suppress

from toolgauge.core.task import Agent, View
from toolgauge.io.strictjson import dumps
from toolgauge.tasks.repair.cases import read_request
from toolgauge.tasks.repair.generate import RepairSettings, split_prompt


def oracle(view: View) -> str:
    request, name, _, _ = split_prompt(view.user)
    # No script can read a user's own requests, so for those it is handed the key.
    return dumps({"name": name, "arguments": view.key["arguments"] if view.key else read_request(name, request)})


def copy(view: View) -> str:
    return split_prompt(view.user)[3]


def library_repair(view: View) -> str:
    import json_repair

    _, _, parameters, text = split_prompt(view.user)
    call = json_repair.loads(text)
    if isinstance(call, dict) and "arguments" in call:
        # It raises for a call that it cannot bring into line, which then stays as it is.
        with suppress(ValueError, RecursionError):
            call["arguments"] = json_repair.loads(dumps(call["arguments"]), schema=parameters)
    return dumps(call)


def agents(settings: RepairSettings) -> dict[str, Agent]:
    return {"oracle": oracle, "copy": copy, "json_repair": library_repair}
