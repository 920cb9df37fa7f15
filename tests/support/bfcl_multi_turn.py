"""BFCL's own multi-turn code as the reference for ours, and seeded attempts that are right or nearly so."""

import copy
import importlib
import json
import sys
from unittest.mock import patch

from support.bfcl import Official, near_miss
from toolgauge.tasks.bfcl.categories import MULTI_TURN

_PACKAGE = "bfcl_eval.eval_checker.multi_turn_eval"


class OfficialMultiTurn(Official):
    def __init__(self, wheel):
        super().__init__(wheel)
        importlib.import_module("mpmath")  # which must outlive the modules that are forgotten below
        with patch.object(sys, "path", [str(wheel), *sys.path]), patch.dict(sys.modules):
            self._multi_turn = importlib.import_module(f"{_PACKAGE}.multi_turn_checker")
            self._executor = importlib.import_module(f"{_PACKAGE}.multi_turn_utils")
            self._config = importlib.import_module("bfcl_eval.constants.executable_backend_config")
            prompts = importlib.import_module("bfcl_eval.constants.default_prompts")
            names = [name for name in self._config.CLASS_FILE_PATH_MAPPING.values() if "memory" not in name]
            self._backends = {name: importlib.import_module(name) for name in names if "web_search" not in name}
            padding = sys.modules[f"{_PACKAGE}.func_source_code.long_context"]
        self.reveal = prompts.DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC
        self._executor.importlib = type("Loaded", (), {"import_module": self._backends.get})
        self._shared = [
            (each, json.dumps(each)) for each in (padding.CREDIT_CARD_EXTENSION, padding.BOOKING_RECORD_EXTENSION)
        ]
        self._load("model_handler/utils.py", "convert_to_function_call")
        self._scope["json"] = json
        self.cases = {case["id"]: case for name in MULTI_TURN for case in self._lines(f"data/BFCL_v4_{name}.json")}
        keys = (key for name in MULTI_TURN for key in self._lines(f"data/possible_answer/BFCL_v4_{name}.json"))
        self.keys = {key["id"]: key["ground_truth"] for key in keys}

    def forget(self):
        """Undo what one attempt leaves in BFCL's modules, as a new process would."""
        for name in [name for name in vars(self._executor) if name.endswith("_instance")]:
            delattr(self._executor, name)
        for default in self._backends[f"{_PACKAGE}.func_source_code.posting_api"].TwitterAPI.post_tweet.__defaults__:
            default.clear()
        for shared, text in self._shared:
            shared.update(json.loads(text))

    def tools_at(self, case_id, turn):
        case, files = self.cases[case_id], self._config.MULTI_TURN_FUNC_DOC_FILE_MAPPING
        functions = [
            each for name in case["involved_classes"] for each in self._lines(f"data/multi_turn_func_doc/{files[name]}")
        ]
        for at, names in case.get("missed_function", {}).items():
            held = [next(each for each in functions if each["name"] == name) for name in names]
            functions = [each for each in functions if each not in held] + held * (turn >= int(at))
        hinted = self._scope["_func_doc_language_specific_pre_processing"](functions, case_id.rpartition("_")[0])
        return self._scope["convert_to_tool"](hinted, self._types, self._enums.ModelStyle.OPENAI_COMPLETIONS)

    def _decoded(self, reply):
        try:
            return self._scope["convert_to_function_call"]([{name: raw} for name, raw in reply])
        except Exception:
            return None

    def results(self, case_id, reply):
        case = self.cases[case_id]
        given = case["initial_config"], case["involved_classes"], "any", case_id, "long_context" in case_id
        return self._executor.execute_multi_turn_func_call(self._decoded(reply), *given)[0]

    def passes(self, case_id, attempt):
        """The verdict, and its name for why not. An attempt has replies for each turn, each a list of calls."""
        turns = []
        for replies in attempt:
            decoded = list(map(self._decoded, replies))
            turns.append(decoded[: decoded.index(None) if None in decoded else None][:21])
            if len(turns[-1]) == 21:
                break
        if len(turns) < len(attempt):
            return False, "force_terminated"
        self.forget()
        found = self._multi_turn.multi_turn_checker(turns, self.keys[case_id], self.cases[case_id], "", "any")
        return found["valid"], found.get("error_type", "").removeprefix("multi_turn:")


def _spoil(random, turns, tools):
    at = random.choice([at for at, calls in enumerate(turns) if calls] or [0])
    calls, tool = turns[at], random.choice(tools)["function"]
    call = random.choice(calls) if calls else ["unknown", {}]
    match random.choice(
        ["value"] * 5
        + ["drop", "lose", "name", "twice", "order", "early", "late", "extra", "extra", "text", "none", "loop", "junk"]
    ):
        case "value" if call[1]:
            name = random.choice(list(call[1]))
            call[1][name] = near_miss(random, call[1][name])
        case "drop" if call[1]:
            del call[1][random.choice(list(call[1]))]
        case "lose" if calls:
            calls.remove(call)
        case "name":
            call[0] = random.choice([tool["name"], call[0].upper(), call[0][:-1]])
        case "twice":
            calls.append(copy.deepcopy(call))
        case "order":
            random.shuffle(calls)
        case "early" if at:
            turns[at - 1] += calls
            turns[at] = random.choice([[], [["unknown", {}]], copy.deepcopy(calls)])
        case "late" if calls and at + 1 < len(turns):
            turns[at + 1].insert(0, calls.pop())
        case "extra":
            samples = {"string": "a", "integer": 1, "number": 2.0, "boolean": True, "array": [], "object": {}}
            declared = tool["parameters"]["properties"]
            given = {name: samples[declared[name]["type"]] for name in tool["parameters"].get("required", ())}
            random.choice(turns).insert(random.randint(0, len(calls)), [tool["name"], given])
        case "text":
            call[1:] = [
                {},
                random.choice(["", "[]", "null", json.dumps(call[1])[:-1], '{"a": NaN}', '{"a": 1, "a": 2}']),
            ]
        case "none":
            calls.clear()
        case "loop":
            calls += [["unknown", {}] for _ in range(random.randint(19, 22) - len(calls))]
        case "junk":
            calls.insert(random.randint(0, len(calls)), ["unknown", {}])


def seeded_attempt(random, key_calls, tools):
    turns = [[[call["name"], copy.deepcopy(call["arguments"])] for call in calls] for calls in key_calls]
    for _ in range(random.choice([0, 1, 1, 1, 1, 2])):
        _spoil(random, turns, tools)
    written = [[(name, text[0] if text else json.dumps(given)) for name, given, *text in calls] for calls in turns]
    return [[calls] if calls and random.random() < 0.6 else [[call] for call in calls] for calls in written]
