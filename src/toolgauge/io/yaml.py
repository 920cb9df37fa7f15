"""The one YAML reader. It reads YAML 1.2, as DVC does, where `off`, `NO` and `12:30` are text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any, NoReturn, TextIO, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.representer import RoundTripRepresenter, SafeRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from toolgauge.errors import InputError
from toolgauge.io.convert import ConversionError, convert
from toolgauge.io.schema import Place
from toolgauge.io.text import read_text

T = TypeVar("T")
_MAX_NODES = 1_000_000
_HASH_IN_PROSE = re.compile(r" #\w| +#\d")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),\d{3}(?!\d)")
_WINDOWS_PATH = re.compile(r'"[C-H]:\\(?!\\)')
# Under these keys, even one word may be the start of a text, as in `issue #12`.
_FREE_TEXT = ("arguments", "result", "results", "says", "says_not", "user", "system", "content", "description")


class _Constructor(SafeConstructor):
    """YAML 1.2 has no dates, and nor has JSON, so a date stays the text that it was."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """A key is text, as in JSON, so that a property called 404 or 2024-01-01 keeps its name."""
        if isinstance(node, MappingNode):
            for key, _ in node.value:
                if isinstance(key, ScalarNode) and not str(key.tag).endswith(":merge"):
                    key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _may_be_cut_at_a_hash(node: ScalarNode, under: str, text: str) -> bool:
    if node.style or not (found := _HASH_IN_PROSE.match(text, node.end_mark.index)):
        return False
    is_word = str(node.tag).endswith(":str") or not node.value
    return (" " in node.value and found[0][1] == "#") or (under in _FREE_TEXT and (is_word or found[0][-1].isdigit()))


def _is_a_path_with_escapes(node: ScalarNode, text: str) -> bool:
    return node.style == '"' and bool(_WINDOWS_PATH.match(text, node.start_mark.index))


def _may_be_cut_at_a_comma(node: ScalarNode, under: str, text: str) -> bool:
    """`says: [$1,200]` is a list of two phrases."""
    is_a_plain_phrase = under in ("says", "says_not") and not node.style
    return is_a_plain_phrase and bool(_THOUSANDS_COMMA.match(text, node.end_mark.index))


def _misreading(node: ScalarNode, under: str, text: str) -> str | None:
    """How YAML changes what the writer most likely meant, with the fix."""
    if _may_be_cut_at_a_hash(node, under, text):
        fix = "Put the text in quotes or, if it is a comment, put a space after the #."
        return f"YAML drops all that follows the #. {fix}"
    if _may_be_cut_at_a_comma(node, under, text):
        return "YAML splits this number at its comma. Put it in quotes or, if it is two, put a space after the comma."
    if _is_a_path_with_escapes(node, text):
        return "in double quotes, a backslash starts an escape such as \\t. Put this path in single quotes."
    return None


class YamlFile:
    """The values of a file, kept with their positions so that every complaint has a line."""

    def __init__(self, path: Path, *, has_prose: bool = False) -> None:
        self.path = path
        reader = YAML(typ="safe", pure=True)  # its C parser reads YAML 1.1
        reader.Constructor = _Constructor
        text = read_text(path)
        try:
            self._root = reader.compose(text)
            self._check_nodes(text if has_prose else "")
            self.values: Any = None if self._root is None else reader.constructor.construct_document(self._root)
        except InputError:
            raise
        except (YAMLError, RecursionError, TypeError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or type(error).__name__
            fix = " Put a text with a colon in quotes." if "mapping values" in problem else ""
            raise InputError(
                f"{path}, line {mark.line + 1 if mark else 1}: this is not valid YAML ({problem}).{fix}"
            ) from None

    def _check_nodes(self, prose: str) -> None:
        pending: list[tuple[Any, str]] = [(self._root, "")]  # each with the key that it stands under
        for _ in range(_MAX_NODES):
            if not pending:
                return
            node, under = pending.pop()
            if isinstance(node, ScalarNode):
                if problem := _misreading(node, under, prose):
                    raise InputError(f"{self.path}, line {node.end_mark.line + 1}: {problem}")
            elif isinstance(node, SequenceNode):
                pending += [(each, under) for each in node.value]
            elif isinstance(node, MappingNode):
                seen = set()
                for key, value in node.value:
                    if str(key.value) in seen:
                        raise InputError(f"{self.path}, line {key.start_mark.line + 1}: {key.value} is given twice.")
                    seen.add(str(key.value))
                    if isinstance(value, ScalarNode) and not (value.value or value.style):
                        value.end_mark = copy(key.end_mark)  # the parser ends it at whatever comes next
                        value.end_mark.index += len(":")
                    pending.append((value, under if under in _FREE_TEXT else str(key.value)))
        raise InputError(f"{self.path} is over the limit of {_MAX_NODES:,} values, with its aliases written out.")

    def refuse(self, place: Place, problem: str) -> NoReturn:
        node, line = self._root, 0
        for step in place:
            if isinstance(node, SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, MappingNode):
                members = ((value, key.start_mark.line) for key, value in node.value if key.value == step)
                node, line = next(members, (None, line))
        raise InputError(f"{self.path}, line {line + 1}: {problem}")

    def convert(self, place: tuple[str | int, ...], values: object, kind: type[T], name: str) -> T:
        """The values at `place` as a typed record. `name` is what a message calls them."""
        try:
            return convert(values, kind, name)
        except ConversionError as error:
            self.refuse((*place, *error.place), str(error))


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True  # an edit of one place must not change another

    def represent_str(self, data: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Representer.add_representer(str, _Representer.represent_str)


def write_yaml(value: object, out: TextIO) -> None:
    """In the order given, for people to edit."""
    writer = YAML(typ="safe", pure=True)
    writer.Representer, writer.default_flow_style, writer.width = _Representer, False, 1 << 30
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(value, out)


class _RoundTripRepresenter(RoundTripRepresenter):
    def represent_none(self, data: None) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:null", "null")  # ruamel would leave the value blank


_RoundTripRepresenter.add_representer(type(None), _RoundTripRepresenter.represent_none)


def quoted(text: str) -> str:
    """For `edited_yaml`. Hydra reads YAML 1.1, in which a plain `no` or `12:30` would not be text."""
    marked: str = DoubleQuotedScalarString(text)
    return marked


@contextmanager
def edited_yaml(path: Path) -> Iterator[Any]:
    """The values of one of our own files, to change. It is then saved, with its comments and its order."""
    editor = YAML()
    editor.width = 1 << 30
    editor.indent(mapping=2, sequence=4, offset=2)
    editor.Representer = _RoundTripRepresenter
    values = editor.load(path)
    yield values
    editor.dump(values, path)
