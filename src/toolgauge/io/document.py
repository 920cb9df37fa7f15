"""Read a user's JSON or YAML file as plain JSON values, and give every complaint about it a line number."""

from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.json_records import json_records
from toolgauge.io.schema import Place, walk
from toolgauge.io.yaml import YamlFile

MAX_RECORDS = 1_000_000
_LARGEST_TO_LOCATE = 2 * 2**20  # in bytes. Finding a line in JSON takes the YAML reader, which is slow.


class Document:
    """A JSON, JSON Lines or YAML file that has been read. Making one raises InputError if it cannot be.

    For JSON, `values` is a list of the file's records, even if it holds only one object: see `unwrap`.
    `has_prose` is passed on to `YamlFile`.
    """

    def __init__(self, path: Path, *, has_prose: bool = False) -> None:
        self.path = path
        self.values: Any
        self._yaml: YamlFile | None = None
        self._record_lines: list[int] = []  # the line on which each JSON record starts
        if path.suffix.lower() in (".yaml", ".yml"):
            self._yaml = YamlFile(path, has_prose=has_prose)
            self.values = self._yaml.values
            self._check_plain()
        else:
            records = list(islice(json_records(path), MAX_RECORDS + 1))
            if len(records) > MAX_RECORDS:
                raise InputError(f"{path} is over the limit of {MAX_RECORDS:,} records. Take a sample.")
            self._record_lines = [line for line, _ in records]
            self.values = [record for _, record in records]

    def _check_plain(self) -> None:
        """Refuse what YAML can hold and JSON cannot, such as `.nan` or a set."""
        if strictjson.too_deep(self.values):
            self.refuse((), f"it is nested more than {strictjson.MAX_DEPTH} levels deep.")
        for place, value in walk(self.values):
            if not isinstance(value, dict | list):
                try:
                    strictjson.loads(strictjson.dumps(value))
                except (TypeError, ValueError):
                    self.refuse(place, "JSON has no such value. Put it in quotes.")

    def unwrap(self, *keys: str) -> None:
        """If the file is one JSON object with any of these keys, let `values` be that object."""
        if not self._record_lines or len(self.values) != 1:
            return
        (record,) = self.values
        if isinstance(record, dict) and any(key in record for key in keys):
            self.values = record
            self._record_lines = []

    def refuse(self, place: Place, problem: str) -> NoReturn:
        """Raise InputError about the value at `place`, with its line, or with its path if no line can be found."""
        if self._yaml:
            self._yaml.refuse(place, problem)
        if self._record_lines:
            record_number = int(place[0]) if place else 0
            raise InputError(f"{self.path}, line {self._record_lines[record_number]}: {problem}")
        if as_yaml := self._reread_as_yaml():
            as_yaml.refuse(place, problem)
        where = ".".join(map(str, place)) or "its top"
        raise InputError(f"{self.path}, at {where}: {problem}")

    def _reread_as_yaml(self) -> YamlFile | None:
        """Read a JSON file with the YAML reader, which knows each value's line. None if it is too large, or fails."""
        if self.path.stat().st_size >= _LARGEST_TO_LOCATE:
            return None
        try:
            return YamlFile(self.path)
        except InputError:
            return None
