"""One JSON or YAML document that a user wrote, as plain JSON values, with a line for every complaint."""

from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.json_records import json_records
from toolgauge.io.schema import Place, walk
from toolgauge.io.yaml import YamlFile

MAX_RECORDS = 1_000_000
_LARGEST_TO_LOCATE = 2 << 20  # finding a line in JSON takes the YAML reader, which is slow


class Document:
    """`values` is a list if the file is a JSON array or JSON Lines."""

    def __init__(self, path: Path, *, has_prose: bool = False) -> None:
        self.path = path
        self._lines: list[int] = []
        self._yaml = YamlFile(path, has_prose=has_prose) if path.suffix.lower() in (".yaml", ".yml") else None
        self.values: Any
        if self._yaml:
            self.values = self._yaml.values
            self._check_plain()
        else:
            records = list(islice(json_records(path), MAX_RECORDS + 1))
            if len(records) > MAX_RECORDS:
                raise InputError(f"{path} is over the limit of {MAX_RECORDS:,} records. Take a sample.")
            self._lines, self.values = [line for line, _ in records], [record for _, record in records]

    def _check_plain(self) -> None:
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
        if self._lines and len(self.values) == 1 and isinstance(self.values[0], dict) and self.values[0].keys() & keys:
            self.values, self._lines = self.values[0], []

    def refuse(self, place: Place, problem: str) -> NoReturn:
        if self._yaml:
            self._yaml.refuse(place, problem)
        if self._lines:
            raise InputError(f"{self.path}, line {self._lines[int(place[0]) if place else 0]}: {problem}")
        try:
            located = YamlFile(self.path) if self.path.stat().st_size < _LARGEST_TO_LOCATE else None
        except InputError:
            located = None
        if located:
            located.refuse(place, problem)
        raise InputError(f"{self.path}, at {'.'.join(map(str, place)) or 'its top'}: {problem}")
