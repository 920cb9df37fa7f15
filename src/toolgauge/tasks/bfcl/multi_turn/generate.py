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
from toolgauge.tasks.bfcl.multi_turn.backends import Backends, Host, Scenario
from toolgauge.tasks.bfcl.multi_turn.host import MODULES, PACKAGE
from toolgauge.tasks.bfcl.multi_turn.key import Changes, Key, TurnKey

_PROMPTS = "bfcl_eval/constants/default_prompts.py"
_REVEAL = "DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC"
# The key has no words, and a chat template needs a reply between a result and the next request.
_DONE, _NOT_YET = "Done.", "I cannot do that yet."


class Case(Struct, frozen=True):
    id: str
    question: Annotated[tuple[Annotated[tuple[Message, ...], Meta(max_length=1)], ...], Meta(min_length=1)]
    involved_classes: tuple[str, ...]
    initial_config: Json
    missed_function: dict[int, tuple[str, ...]] = {}
    ground_truth: tuple[tuple[str, ...], ...] = ()

    def hidden_at(self, turn: int) -> tuple[str, ...]:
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
    return read_with_keys(folder, category, Case, _Answer)


def code_files(code: Path) -> list[Path]:
    docs = code.glob("bfcl_eval/data/multi_turn_func_doc/*.json")
    return sorted([*docs, *code.joinpath(*PACKAGE.split(".")).glob("*.py"), *code.glob(_PROMPTS)])


def _in_words(call: Json) -> str:
    return f"{call['name']}({', '.join(f'{k}: {strictjson.dumps(v)}' for k, v in call['arguments'].items())})"


def _expected(wanted: TurnKey) -> str:
    return f"the outcome of {', then '.join(map(_in_words, wanted.calls))}" if wanted.calls else "words, and no change"


def _can_be_passed(wanted: TurnKey, tools: Sequence[Json]) -> bool:
    """By a model that keeps to the tools and the schemas that it is given."""
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in tools}
    return not any(
        call["name"] in wanted.hidden or any(violations(schemas[call["name"]], call["arguments"]))
        for call in wanted.calls
    )


def _history(requests: Sequence[str], played: Sequence[_Played]) -> Iterator[Json]:
    for turn, (request, own) in enumerate(zip(requests, played, strict=False)):
        yield {"role": "user", "content": request}
        for at, (call, result) in enumerate(zip(own.calls, own.results, strict=True)):
            function, id_ = (
                {"name": call["name"], "arguments": strictjson.dumps(call["arguments"])},
                f"k{turn:04d}n{at:03d}",
            )
            yield {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"id": id_, "type": "function", "function": function}],
            }
            yield {"role": "tool", "tool_call_id": id_, "content": result}
        yield {"role": "assistant", "content": _DONE if own.calls else _NOT_YET}


class Problems:
    def __init__(self, location: Path, resources: Resources) -> None:
        self._data = source.data_folder(location)
        self._code = source.code_root(location)
        self._resources = resources
        self._tools_of = lru_cache(self._read_tools)
        self._catalog = lru_cache(maxsize=256)(self._joined)
        self._last: tuple[str, list[_Played]] = "", []

    @property
    def host(self) -> Host:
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
            tools.append(tool := as_tool(function))
            tool["function"] |= {"response": function.response} if function.response is not None else {}
        return tools

    def _joined(self, classes: tuple[str, ...], late: tuple[str, ...]) -> tuple[Json, ...]:
        tools = {tool["function"]["name"]: tool for name in classes for tool in self._tools_of(name)}
        return (*(tool for name, tool in tools.items() if name not in late), *map(tools.__getitem__, late))

    def _played(self, case: Case, scenario: Scenario) -> list[_Played]:
        """The turns of one case are drawn in a row."""
        if self._last[0] != case.id:
            with closing(Backends(self.host, scenario)) as backends:
                try:
                    self._last = case.id, msgspec.convert(backends.ask("play", case.ground_truth), list[_Played])
                except ToolFault as fault:
                    raise ValueError(str(fault)) from None
        return self._last[1]

    def problem(self, category: str, case: Case, turn: int | None) -> Problem:
        """The whole case, or else that one turn."""
        config = {name: each for name, each in case.initial_config.items() if name in case.involved_classes}
        scenario = Scenario(case.involved_classes, config, "long_context" in category)
        played, tools = self._played(case, scenario), self._catalog(case.involved_classes, case.hidden_at(0))
        requests = [each[0].content if each else self._reveal for each, _ in zip(case.question, played, strict=True)]
        turns = []
        for at, own in enumerate(played):
            waits = not own.calls and "miss_" in category and at + 1 < len(played)
            put_off = tuple(call["name"] for call in played[at + 1].calls) if waits else ()
            changes = own.changes if turn is None else own.own_changes
            turns.append(TurnKey(own.calls, own.results, changes, case.hidden_at(at), put_off))
        key, before = Key(case.id, scenario, tuple(turns)), played[: turn or 0]
        if turn is not None:
            scenario = replace(scenario, earlier=tuple(call for each in before for call in each.calls))
            key = Key(
                case.id, scenario, (turns[turn],), False, tuple(digest(r) for each in before for r in each.results)
            )
        return Problem(
            family=category,
            system=None,
            history=tuple(_history(requests, before)),
            turns=tuple(requests) if turn is None else (requests[turn],),
            tools=tools,
            key=msgspec.json.decode(msgspec.json.encode(key)),
            identity=digest(case.id, case.ground_truth, turn),
            cluster=f"multi_turn_{case.id.rpartition('_')[2]}",  # the four categories are variants of one scenario
            expected=tuple(map(_expected, key.turns)),
            passable=all(_can_be_passed(each, tools) for each in key.turns),
            name=case.id if turn is None else f"{case.id}.{turn + 1}",
        )
