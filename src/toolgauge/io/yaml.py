"""Read and write YAML. It is read as YAML 1.2, as DVC does, where `off`, `NO` and `12:30` are text."""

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
_NO_WRAPPING = 2**30  # as the width of a line
_HASH_IN_PROSE = re.compile(r" #\w| +#\d")  # A real comment usually has a space after its #.
_THOUSANDS_COMMA = re.compile(r"(?<=\d),\d{3}(?!\d)")
_WINDOWS_PATH = re.compile(r'"[C-H]:\\(?!\\)')
# Under these keys, even one word may be the start of a text, as in `issue #12`.
_FREE_TEXT = ("arguments", "result", "results", "says", "says_not", "user", "system", "content", "description")


class _Constructor(SafeConstructor):
    """Builds values as JSON has them. Neither it nor YAML 1.2 has dates, so a date stays text."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """Read every key as text, so that a property called 404 or 2024-01-01 keeps its name."""
        if isinstance(node, MappingNode):
            for key, _ in node.value:
                if isinstance(key, ScalarNode) and not str(key.tag).endswith(":merge"):
                    key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _may_be_cut_at_a_hash(node: ScalarNode, under: str, text: str) -> bool:
    """Whether YAML took part of an unquoted text for a comment, as in `user: Close issue #12`."""
    if node.style:
        return False
    hash_mark = _HASH_IN_PROSE.match(text, node.end_mark.index)
    if not hash_mark:
        return False
    is_in_a_sentence = " " in node.value and hash_mark[0].startswith(" #")
    if is_in_a_sentence:
        return True
    is_text = str(node.tag).endswith(":str") or not node.value
    is_before_a_digit = hash_mark[0][-1].isdigit()
    return under in _FREE_TEXT and (is_text or is_before_a_digit)


def _is_a_path_with_escapes(node: ScalarNode, text: str) -> bool:
    """Whether this is a Windows path in double quotes, where its backslashes start escapes."""
    return node.style == '"' and bool(_WINDOWS_PATH.match(text, node.start_mark.index))


def _may_be_cut_at_a_comma(node: ScalarNode, under: str, text: str) -> bool:
    """Whether YAML split a number at its comma, as it makes two phrases of `says: [$1,200]`."""
    is_a_plain_phrase = under in ("says", "says_not") and not node.style
    return is_a_plain_phrase and bool(_THOUSANDS_COMMA.match(text, node.end_mark.index))


def _misreading(node: ScalarNode, under: str, text: str) -> str | None:
    """Say how YAML changed what the writer most likely meant, and how to fix it. Return None if it did not.

    `under` is the key that the value stands under, and `text` is the whole file.
    """
    if _may_be_cut_at_a_hash(node, under, text):
        fix = "Put the text in quotes or, if it is a comment, put a space after the #."
        return f"YAML drops all that follows the #. {fix}"
    if _may_be_cut_at_a_comma(node, under, text):
        return "YAML splits this number at its comma. Put it in quotes or, if it is two, put a space after the comma."
    if _is_a_path_with_escapes(node, text):
        return "in double quotes, a backslash starts an escape such as \\t. Put this path in single quotes."
    return None


def _syntax_error(path: Path, error: Exception) -> InputError:
    mark = getattr(error, "problem_mark", None)
    line = mark.line + 1 if mark else 1
    problem = getattr(error, "problem", None) or type(error).__name__
    message = f"{path}, line {line}: this is not valid YAML ({problem})."
    if "mapping values" in problem:
        message += " Put a text with a colon in quotes."
    return InputError(message)


def _member_of(mapping: MappingNode, name: str | int) -> tuple[Any, Any] | None:
    """Return the nodes of this key and its value, or None if the mapping has no such key."""
    for key, value in mapping.value:
        if key.value == name:
            return key, value
    return None


class YamlFile:
    """A YAML file's `values`, kept with their positions so that every complaint has a line number.

    Making one raises InputError if the file is not valid YAML. With `has_prose`, it also refuses text that YAML
    would silently change, such as `issue #12` without quotes.
    """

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
            raise _syntax_error(path, error) from None

    def _check_nodes(self, prose: str) -> None:
        """Refuse repeated keys, too many values, and misread text. `prose` is the file's text, if it is checked."""
        pending: list[tuple[Any, str]] = [(self._root, "")]  # each node with the key that it stands under
        for _ in range(_MAX_NODES):
            if not pending:
                return
            node, under = pending.pop()
            if isinstance(node, ScalarNode):
                if problem := _misreading(node, under, prose):
                    raise InputError(f"{self.path}, line {node.end_mark.line + 1}: {problem}")
            elif isinstance(node, SequenceNode):
                pending += [(item, under) for item in node.value]
            elif isinstance(node, MappingNode):
                pending += self._checked_members(node, under)
        raise InputError(f"{self.path} is over the limit of {_MAX_NODES:,} values, with its aliases written out.")

    def _checked_members(self, mapping: MappingNode, under: str) -> Iterator[tuple[Any, str]]:
        """Yield each value with the key that it stands under, and refuse a repeated key."""
        seen = set()
        for key, value in mapping.value:
            name = str(key.value)
            if name in seen:
                raise InputError(f"{self.path}, line {key.start_mark.line + 1}: {name} is given twice.")
            seen.add(name)
            if isinstance(value, ScalarNode) and not value.value and not value.style:
                # The parser ends an empty value at whatever comes next, which would hide a # after the colon.
                value.end_mark = copy(key.end_mark)
                value.end_mark.index += len(":")
            # Everything inside a key of free text is free text too.
            yield value, under if under in _FREE_TEXT else name

    def refuse(self, place: Place, problem: str) -> NoReturn:
        """Raise InputError with the line of the value at `place`, or of its nearest parent that the file has."""
        node = self._root
        line = 0
        for step in place:
            if isinstance(node, SequenceNode) and isinstance(step, int):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, MappingNode):
                member = _member_of(node, step)
                if member is None:
                    break
                key, node = member
                line = key.start_mark.line
        raise InputError(f"{self.path}, line {line + 1}: {problem}")

    def convert(self, place: tuple[str | int, ...], values: object, kind: type[T], name: str) -> T:
        """Return the values from `place` as a typed record, or refuse them. Messages call them `name`."""
        try:
            return convert(values, kind, name)
        except ConversionError as error:
            self.refuse((*place, *error.place), str(error))


class _Representer(SafeRepresenter):
    """Writes YAML for people to edit: with no aliases, and with a text of several lines as a block."""

    def ignore_aliases(self, data: Any) -> bool:
        return True  # An edit in one place must not change another.

    def represent_str(self, data: str) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Representer.add_representer(str, _Representer.represent_str)


def write_yaml(value: object, out: TextIO) -> None:
    """Write a value as YAML for people to edit, with its keys in the order given."""
    writer = YAML(typ="safe", pure=True)
    writer.Representer = _Representer
    writer.default_flow_style = False
    writer.width = _NO_WRAPPING
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(value, out)


class _RoundTripRepresenter(RoundTripRepresenter):
    def represent_none(self, data: None) -> Any:
        return self.represent_scalar("tag:yaml.org,2002:null", "null")  # ruamel would leave the value blank


_RoundTripRepresenter.add_representer(type(None), _RoundTripRepresenter.represent_none)


def quoted(text: str) -> str:
    """Mark a text so that `edited_yaml` saves it in quotes.

    Hydra reads YAML 1.1, in which a plain `no` or `12:30` would not be text.
    """
    marked: str = DoubleQuotedScalarString(text)
    return marked


@contextmanager
def edited_yaml(path: Path) -> Iterator[Any]:
    """Yield the values of a file that toolgauge wrote, and then save any changes, keeping comments and order."""
    editor = YAML()
    editor.width = _NO_WRAPPING
    editor.indent(mapping=2, sequence=4, offset=2)
    editor.Representer = _RoundTripRepresenter
    values = editor.load(path)
    yield values
    editor.dump(values, path)
