"""The process that holds BFCL's backends. It imports nothing of toolgauge.

It loads them once, and forks for each socket that it is sent. So an episode starts in a millisecond, and nothing that
the backends keep in their modules reaches another. A method is found by its name: no text of a model is evaluated.
"""

import ast
import copy
import importlib
import inspect
import json
import math
import os
import resource
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

# Times are of the CPU, so that a busy machine changes no result.
CALL_SECONDS = 2
EPISODE_SECONDS = 120
MEMORY_BYTES = 1 << 30
MODULES = {
    "GorillaFileSystem": "gorilla_file_system",
    "VehicleControlAPI": "vehicle_control",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "MessageAPI": "message_api",
    "TwitterAPI": "posting_api",
    "TicketAPI": "ticket_api",
    "MathAPI": "math_api",
}
PACKAGE = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code"
FAILED = "Error during execution: "
Json = dict[str, Any]


def _too_long(*_: object) -> NoReturn:
    raise TimeoutError("the call took too long")


@contextmanager
def _limited() -> Iterator[None]:
    signal.setitimer(signal.ITIMER_VIRTUAL, CALL_SECONDS, 0.1)  # again and again, since a backend may catch it
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _whole(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _as_text(result: object) -> str:
    if type(result) is dict:
        with suppress(TypeError, ValueError):
            return json.dumps(result)
    return _whole(str(result))


def _name(key: object) -> str:
    """Keys that Python takes for equal get one name."""
    return repr(int(key) if isinstance(key, int | float) and key % 1 == 0 else key)


def _plain(value: Any) -> Any:
    """As JSON that is equal exactly where the values are."""
    if isinstance(value, dict):
        return {_name(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, int | float) and not abs(value) < 2**62:
        return {"number": hex(int(value)) if isinstance(value, int) or math.isfinite(value) else repr(value)}
    if isinstance(value, set):
        return {"set": sorted(map(_name, value))}
    if value is None or isinstance(value, int | float):
        return value
    return _whole(value) if isinstance(value, str) else {type(value).__name__: repr(value)}


def _leaves(path: str, value: Any, key: object = None) -> Iterator[tuple[str, Any]]:
    """Files and folders are equal by their names and contents alone."""
    if type(value).__name__ in ("File", "Directory"):
        if key is not None and value.name != key:
            yield f"{path}.name", _plain(value.name)
        value = value.content if type(value).__name__ == "File" else value.contents
    if isinstance(value, dict):
        yield path, {}
        for name, member in value.items():
            yield from _leaves(f"{path}[{_name(name)}]", member, name)
    else:
        yield path, _plain(value)


def _first_not_finite(value: Any) -> float | None:
    if isinstance(value, dict | list):
        found = map(_first_not_finite, value.values() if isinstance(value, dict) else value)
        return next((number for number in found if number is not None), None)
    return value if isinstance(value, float) and not math.isfinite(value) else None


class _Backends:
    def __init__(self, classes: dict[str, type], scenario: Json) -> None:
        self._instances = {name: classes[name]() for name in scenario["classes"]}
        self._methods = {}
        for class_name, instance in self._instances.items():
            if hasattr(instance, "_load_scenario"):
                instance._load_scenario(scenario["config"].get(class_name, {}), long_context=scenario["long_context"])
            for name, member in vars(type(instance)).items():
                if inspect.isfunction(member) and not name.startswith("_"):
                    self._methods[name] = getattr(instance, name)
        for call in scenario.get("earlier", ()):
            self._call(call["name"], call["arguments"])
        self._start = self._state()

    def _public_leaves(self) -> Iterator[tuple[str, Any]]:
        for class_name, instance in self._instances.items():
            for attribute, value in vars(instance).items():
                if not attribute.startswith("_"):
                    yield from _leaves(f"{class_name}.{attribute}", value)

    def _state(self) -> Json:
        try:
            with _limited():
                return dict(self._public_leaves())
        except (RecursionError, TimeoutError, MemoryError):
            return {"the state": "endless, as after a folder is copied into itself"}

    def _call(self, name: str, arguments: Json) -> str:
        if name not in self._methods:
            return _whole(f"{FAILED}name '{name}' is not defined")
        # BFCL writes a call as Python, in which `nan` and `inf` are unknown names.
        if (number := _first_not_finite(arguments)) is not None:
            return f"{FAILED}name '{abs(number)}' is not defined"
        try:
            with _limited():
                return _as_text(self._methods[name](**copy.deepcopy(arguments)))
        except Exception as error:
            return _whole(f"{FAILED}{error}")

    def call(self, calls: list[list[str]]) -> list[str]:
        return [self._call(name, json.loads(arguments)) for name, arguments in calls]

    def changes(self, _: None = None) -> Json:
        return _changes(self._start, self._state())

    def _named(self, text: str) -> Json:
        """A call of the key, which is Python with literal arguments, some of them by position."""
        call = ast.parse(text, mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise ValueError(f"{text} is not a call")
        names = inspect.signature(self._methods[call.func.id]).parameters if call.args else ()
        given = [*zip(names, call.args, strict=False), *((keyword.arg, keyword.value) for keyword in call.keywords)]
        return {"name": call.func.id, "arguments": {name: ast.literal_eval(value) for name, value in given}}

    def play(self, key: list[list[str]]) -> list[Json]:
        turns = []
        before = self._start
        for texts in key:
            calls = list(map(self._named, texts))
            results = [self._call(call["name"], call["arguments"]) for call in calls]
            now = self._state()
            changes = {"changes": _changes(self._start, now), "own_changes": _changes(before, now)}
            turns.append({"calls": calls, "results": results, **changes})
            before = now
        return turns


def _changes(before: Json, now: Json) -> Json:
    """For each path that differs, its value then and now, each in a list that is empty if there is none."""
    changes = {}
    for path in before | now:
        old = [before[path]] if path in before else []
        new = [now[path]] if path in now else []
        if old != new:
            changes[path] = [old, new]
    return changes


def _serve(classes: dict[str, type], connection: socket.socket) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (EPISODE_SECONDS, EPISODE_SECONDS))
    with suppress(ValueError):  # the limit is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGVTALRM, _too_long)
    lines = connection.makefile("rb")
    backends = None
    scenario = json.loads(lines.readline())
    for method, given in map(json.loads, lines):
        try:
            backends = backends or _Backends(classes, scenario)
            reply = {"value": getattr(backends, method)(given)}
        except Exception as error:
            reply = {"error": repr(error)}
        connection.sendall(json.dumps(reply).encode() + b"\n")


def main(source: str) -> None:
    """Load the backends from `source`, and then fork for each socket that arrives on standard input."""
    control = socket.socket(fileno=0)
    sys.path.insert(0, source)
    try:
        classes = {name: getattr(importlib.import_module(f"{PACKAGE}.{own}"), name) for name, own in MODULES.items()}
    except Exception as error:
        control.sendall(f"{error!r}\n".encode())
        return
    control.sendall(b"\n")
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(control, 1, 1)[1]:  # it ends with its owner, however that one ends
        if os.fork() == 0:
            try:
                control.close()
                _serve(classes, socket.socket(fileno=descriptors[0]))
            finally:
                os._exit(0)
        os.close(descriptors[0])


if __name__ == "__main__":
    main(sys.argv[1])
