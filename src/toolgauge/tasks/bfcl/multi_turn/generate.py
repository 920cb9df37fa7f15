"""Read the multi-turn cases, play their keys, and make each a problem: whole, or one turn after the key's history."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from toolgauge.core.records import Json
from toolgauge.core.resources import Resources
from toolgauge.core.task import Problem
from toolgauge.core.toolbox import ToolFault
from toolgauge.io import strictjson
from toolgauge.io.hashing import digest
from toolgauge.io.schema import violations
from toolgauge.tasks.bfcl import source
from toolgauge.tasks.bfcl.case import Function, Message, as_tool, file_content, read_with_keys, records
from toolgauge.tasks.bfcl.multi_turn.backends import Backends, BackendSetup, Host
from toolgauge.tasks.bfcl.multi_turn.host import MODULES, PACKAGE
from toolgauge.tasks.bfcl.multi_turn.key import Changes, MultiTurnKey, TurnKey

_PROMPTS = "bfcl_eval/constants/default_prompts.py"
_REVEAL = "DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC"
# The key has no words, and a chat template needs a reply between a result and the next request.
_DONE = "Done."
_NOT_YET = "I cannot do that yet."


class Case(Struct, frozen=True):
    """A multi-turn case, as BFCL's files hold it."""

    id: str
    question: Annotated[tuple[Annotated[tuple[Message, ...], Meta(max_length=1)], ...], Meta(min_length=1)]
    involved_classes: tuple[str, ...]
    initial_config: Json
    missed_function: dict[int, tuple[str, ...]] = {}
    ground_truth: tuple[tuple[str, ...], ...] = ()

    def hidden_at(self, turn: int) -> tuple[str, ...]:
        """Return the functions that are not on offer yet in this turn."""
        return tuple(name for at, names in self.missed_function.items() if turn < at for name in names)


class _Answer(Struct, frozen=True):
    id: str
    ground_truth: tuple[tuple[str, ...], ...]


class _Function(Function, frozen=True):
    response: Json | None = None


class _Played(Struct, frozen=True):
    calls: tuple[Json, ...]
    results: tuple[str, ...]
    changes: Changes
    own_changes: Changes


def read_cases(folder: source.Folder, category: str) -> list[Case]:
    """Read the cases of a multi-turn category."""
    return read_with_keys(folder, category, Case, _Answer)


def code_files(code: Path) -> list[Path]:
    """Return the files in a folder of BFCL's code that the multi-turn cases depend on."""
    docs = code.glob("bfcl_eval/data/multi_turn_func_doc/*.json")
    return sorted([*docs, *code.joinpath(*PACKAGE.split(".")).glob("*.py"), *code.glob(_PROMPTS)])


def _in_words(call: Json) -> str:
    arguments = ", ".join(f"{name}: {strictjson.dumps(value)}" for name, value in call["arguments"].items())
    return f"{call['name']}({arguments})"


def _expected(wanted: TurnKey) -> str:
    return f"the outcome of {', then '.join(map(_in_words, wanted.calls))}" if wanted.calls else "words, and no change"


def _can_be_passed(wanted: TurnKey, tools: Sequence[Json]) -> bool:
    """True if a model that keeps to the tools and the schemas that it is given can pass the turn."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    return not any(
        call["name"] in wanted.hidden or any(violations(schemas[call["name"]], call["arguments"]))
        for call in wanted.calls
    )


def _history(requests: Sequence[str], played: Sequence[_Played]) -> Iterator[Json]:
    """Yield the messages of the earlier turns, as if the model had made the expected calls."""
    for number, (request, turn) in enumerate(zip(requests, played, strict=False)):
        yield {"role": "user", "content": request}
        for position, (call, result) in enumerate(zip(turn.calls, turn.results, strict=True)):
            call_id = f"k{number:04d}n{position:03d}"
            function = {"name": call["name"], "arguments": strictjson.dumps(call["arguments"])}
            tool_call = {"id": call_id, "type": "function", "function": function}
            yield {"role": "assistant", "content": "", "tool_calls": [tool_call]}
            yield {"role": "tool", "tool_call_id": call_id, "content": result}
        yield {"role": "assistant", "content": _DONE if turn.calls else _NOT_YET}


def _put_off(category: str, played: Sequence[_Played], number: int) -> tuple[str, ...]:
    """Return the tools of a job that must wait for the next turn, since this one lacks a function or a parameter."""
    if played[number].calls or "miss_" not in category or number + 1 == len(played):
        return ()
    return tuple(call["name"] for call in played[number + 1].calls)


def _whole_key(category: str, case: Case, setup: BackendSetup, played: Sequence[_Played]) -> MultiTurnKey:
    turns = [
        TurnKey(turn.calls, turn.results, turn.changes, case.hidden_at(number), _put_off(category, played, number))
        for number, turn in enumerate(played)
    ]
    return MultiTurnKey(case.id, setup, tuple(turns))


def _key_of_one_turn(whole: MultiTurnKey, played: Sequence[_Played], number: int) -> MultiTurnKey:
    """Cut out one turn, which starts from the state that the expected calls before it leave."""
    earlier_calls: list[Json] = []
    earlier_results: list[str] = []
    for turn in played[:number]:
        earlier_calls += turn.calls
        earlier_results += turn.results
    return MultiTurnKey(
        case=whole.case,
        scenario=replace(whole.scenario, earlier=tuple(earlier_calls)),
        turns=(replace(whole.turns[number], changes=played[number].own_changes),),
        is_whole=False,
        known=tuple(map(digest, earlier_results)),
    )


class Problems:
    """Makes problems of multi-turn cases, by playing their expected calls on BFCL's backends."""

    def __init__(self, location: Path, resources: Resources) -> None:
        self._data = source.data_folder(location)
        self._code = source.code_root(location)
        self._resources = resources
        self._tools_of = lru_cache(self._read_tools)
        self._catalog = lru_cache(maxsize=256)(self._joined)
        self._last: tuple[str, list[_Played]] = "", []

    @property
    def host(self) -> Host:
        """The run's process of backends."""
        return self._resources.started((Host, self._code), lambda: Host(self._code))

    @cached_property
    def _reveal(self) -> str:
        for node in ast.parse(file_content(source.inside(self._code, _PROMPTS))).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == _REVEAL:
                return str(ast.literal_eval(node.value))
        raise LookupError(_REVEAL)

    def _read_tools(self, name: str) -> list[Json]:
        tools = []
        for function in records(self._data / f"multi_turn_func_doc/{MODULES[name]}.json", _Function):
            tool = as_tool(function)
            if function.response is not None:
                tool["function"]["response"] = function.response
            tools.append(tool)
        return tools

    def _joined(self, classes: tuple[str, ...], late: tuple[str, ...]) -> tuple[Json, ...]:
        tools = {tool["function"]["name"]: tool for name in classes for tool in self._tools_of(name)}
        from_the_start = [name for name in tools if name not in late]
        return tuple(tools[name] for name in (*from_the_start, *late))

    def _played(self, case: Case, scenario: BackendSetup) -> list[_Played]:
        """Play a case's expected calls. The last case is remembered, since its turns are drawn in a row."""
        if self._last[0] != case.id:
            with closing(Backends(self.host, scenario)) as backends:
                try:
                    self._last = case.id, msgspec.convert(backends.ask("play", case.ground_truth), list[_Played])
                except ToolFault as fault:
                    raise ValueError(str(fault)) from None
        return self._last[1]

    def problem(self, category: str, case: Case, turn: int | None) -> Problem:
        """Make a problem of the whole case, or of the one `turn` if that is given."""
        config = {name: state for name, state in case.initial_config.items() if name in case.involved_classes}
        setup = BackendSetup(case.involved_classes, config, "long_context" in category)
        played = self._played(case, setup)
        tools = self._catalog(case.involved_classes, case.hidden_at(0))
        # A turn with no message is the one in which hidden functions are revealed.
        requests = [
            messages[0].content if messages else self._reveal for messages, _ in zip(case.question, played, strict=True)
        ]
        key = _whole_key(category, case, setup, played)
        if turn is not None:
            key = _key_of_one_turn(key, played, turn)
        return Problem(
            family=category,
            system=None,
            history=tuple(_history(requests, played[: turn or 0])),
            turns=tuple(requests) if turn is None else (requests[turn],),
            tools=tools,
            key=msgspec.json.decode(msgspec.json.encode(key)),
            identity=digest(case.id, case.ground_truth, turn),
            cluster=f"multi_turn_{case.id.rpartition('_')[2]}",  # the four categories are variants of one scenario
            expected=tuple(map(_expected, key.turns)),
            passable=all(_can_be_passed(wanted, tools) for wanted in key.turns),
            name=case.id if turn is None else f"{case.id}.{turn + 1}",
        )
