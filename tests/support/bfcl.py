"""BFCL's own code, loaded from its wheel as the reference for ours, and seeded replies to hold the two together."""

import ast
import copy
import importlib
import json
import re
import sys
import zipfile
from types import SimpleNamespace
from unittest.mock import patch

from toolgauge.tasks.bfcl.categories import CATEGORIES


class Official:
    def __init__(self, wheel):
        self._files = zipfile.Path(wheel, "bfcl_eval/")
        # The real module imports every vendor's SDK, and the checker reads this one flag from it.
        models = SimpleNamespace(MODEL_CONFIG_MAPPING={"any": SimpleNamespace(underscore_to_dot=True)})
        with (
            patch.object(sys, "path", [str(wheel), *sys.path]),
            patch.dict(sys.modules, {"bfcl_eval.constants.model_config": models}),
        ):
            self._checker = importlib.import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")
            self._enums = importlib.import_module("bfcl_eval.constants.enums")
            self._types = importlib.import_module("bfcl_eval.constants.type_mappings").GORILLA_TO_OPENAPI
        self._scope = {"copy": copy, "re": re, "GORILLA_TO_OPENAPI": self._types, **vars(self._enums)}
        self._load("model_handler/utils.py", "_cast_to_openai_type", "convert_to_tool")
        self._load("utils.py", "is_java", "is_js", "is_empty_output", "is_function_calling_format_output")
        self._load("utils.py", "_get_language_specific_hint", "_func_doc_language_specific_pre_processing")
        self.cases = {case["id"]: case for name in CATEGORIES for case in self._lines(f"data/BFCL_v4_{name}.json")}
        keys = (key for name in CATEGORIES for key in self._lines(f"data/possible_answer/BFCL_v4_{name}.json"))
        self.keys = {key["id"]: key["ground_truth"] for key in keys}

    def _lines(self, name):
        file = self._files / name
        return [json.loads(line) for line in file.read_bytes().splitlines()] if file.exists() else []

    def _load(self, module, *names):
        """Single functions, from modules whose imports are too heavy to run."""
        tree = ast.parse((self._files / module).read_bytes())
        tree.body = [node for node in tree.body if getattr(node, "name", None) in names]
        exec(compile(tree, module, "exec"), self._scope)

    def tools(self, case_id, category):
        functions = copy.deepcopy(self.cases[case_id]["function"])
        hinted = self._scope["_func_doc_language_specific_pre_processing"](functions, category)
        return self._scope["convert_to_tool"](hinted, self._types, self._enums.ModelStyle.OPENAI_COMPLETIONS)

    def verdict(self, case_id, category, calls):
        """Whether calls pass, and the checker's name for why not. Each is a name and its arguments as text."""
        try:
            decoded = [{name: json.loads(raw)} for name, raw in calls]
        except ValueError:
            decoded = None
        if "relevance" in category:
            return self._scope["is_empty_output"](decoded) == ("irrelevance" in category), "relevance"
        if not self._scope["is_function_calling_format_output"](decoded):
            return False, "decoding"
        given = (self.cases[case_id]["function"], decoded, self.keys[case_id], self._enums.Language.PYTHON)
        found = self._checker.ast_checker(*given, category, "any")
        return found["valid"], found.get("error_type")


def _picked(random, option):
    """One value that an entry of a key stands for."""
    if isinstance(option, list):
        return [_picked(random, each) for each in option]
    if isinstance(option, dict) and all(isinstance(each, list) and each for each in option.values()):
        chosen = {name: random.choice(each) for name, each in option.items()}
        return {name: value for name, value in chosen.items() if value != ""}
    return copy.deepcopy(option)


def near_miss(random, value):
    """A value that is close to this one, on either side of what the checker accepts."""
    others = [None, "", [], {}, str(value), [value], True, 0]
    if isinstance(value, bool):
        near = [not value, int(value), float(value)]
    elif isinstance(value, int | float):
        near = [float(value), int(value), value + 1, value + 1e-9, -value, bool(value)]
    elif isinstance(value, str):
        at = random.randint(0, len(value))
        near = [value[:at] + mark + value[at:] for mark in " ,./-_*^\t:!x"]
        near += [value.upper(), value.title(), value.replace("'", '"'), value.replace(" ", ""), value[:-1]]
    elif isinstance(value, list) and value:
        at = random.randrange(len(value))
        changed = [*value[:at], near_miss(random, value[at]), *value[at + 1 :]]
        near = [changed, changed, changed, value[::-1], value[1:], [*value, value[0]], value[0]]
    elif isinstance(value, dict) and value:
        name = random.choice(list(value))
        changed, rest = value | {name: near_miss(random, value[name])}, {k: v for k, v in value.items() if k != name}
        near = [changed, changed, rest, value | {"extra": 1}, rest | {name.upper(): value[name]}]
    else:
        near = others
    return random.choice(near if random.random() < 0.75 else others)


def _right_calls(random, case, key):
    if not key:
        names = [function["name"] for function in case["function"]] or ["search"]
        return [[random.choice(names).replace(".", "_"), {"query": 1}] for _ in range(random.choice([0, 0, 1, 2]))]
    chosen = [
        (name, {each: _picked(random, random.choice(options or [""])) for each, options in accepted.items()})
        for call in key
        for name, accepted in call.items()
    ]
    return [[name.replace(".", "_"), {k: v for k, v in given.items() if v != ""}] for name, given in chosen]


def _spoil(random, case, calls):
    call = random.choice(calls)
    arguments, functions = call[1], case["function"] or [{"name": "search", "parameters": {"properties": {}}}]
    declared = [name for function in functions for name in function["parameters"]["properties"]]
    match random.choice(["value"] * 10 + ["drop", "drop", "add", "add", "name", "count", "order", "text"]):
        case "value" if arguments:
            name = random.choice(list(arguments))
            arguments[name] = near_miss(random, arguments[name])
        case "drop" if arguments:
            del arguments[random.choice(list(arguments))]
        case "add":
            arguments.setdefault(random.choice([*declared, "extra"]), random.choice(["", [], None, 0, False, "x"]))
        case "name":
            other = random.choice(functions)["name"]
            call[0] = random.choice([other, other.replace(".", "_"), call[0].upper(), call[0][:-1]])
        case "count":
            calls[:] = random.choice([calls[1:], [*calls, call], [call] * len(calls)])
        case "order":
            random.shuffle(calls)
        case "text":
            call[1:] = [{}, random.choice(["", "[]", "null", '"{}"', json.dumps(arguments)[:-1], '{"a": NaN}'])]


def seeded_reply(random, case, key):
    """Calls that are right or nearly so, each as a name and its arguments in text. No code of ours shapes them."""
    calls = _right_calls(random, case, key)
    for _ in range(random.choice([0, 1, 1, 1, 1, 2])):
        if calls:
            _spoil(random, case, calls)
    return [(name, text[0] if text else json.dumps(arguments)) for name, arguments, *text in calls]
