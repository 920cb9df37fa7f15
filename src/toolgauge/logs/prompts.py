"""Read labelled prompts: a table in CSV, JSON Lines or Parquet, or any log that `import` reads."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from toolgauge.errors import InputError, suggest
from toolgauge.io.console import excerpt
from toolgauge.io.csv_table import CsvTable
from toolgauge.io.files import user_path
from toolgauge.io.json_records import records_in
from toolgauge.io.text import text_chunks
from toolgauge.logs.containers import PlacedRecord, ignore_skip, is_parquet, parquet_rows, records_of
from toolgauge.logs.forms.dialects import CALL_FAILED
from toolgauge.logs.records import ReadOptions, Recorded, holds_conversations, read_log
from toolgauge.router.catalog import Catalog
from toolgauge.router.labelled import DEFAULT_PROMPTS, NO_FAMILY, Prompts, label_of, normalise

MAX_ROWS = 1_000_000
_COLUMNS = ("prompt", "family")
_UNREADABLE = "chat that cannot be read"
_SEVERAL_FAMILIES = "mixed trace"


class _Row(Struct, frozen=True):
    """A prompt and its label as the file has them, or the reason why the row is left out."""

    place: str
    prompt: Any = None
    label: Any = None
    left_out: str | None = None


def _column_indexes(header: list[str], place: str) -> tuple[int, int]:
    """Return the indexes of the prompt's column and the family's. Raises InputError unless there is one of each."""
    names = [label_of(name) for name in header]
    if any(names.count(column) != 1 for column in _COLUMNS):
        listed = excerpt(", ".join(header))
        raise InputError(f'{place}: there must be one "prompt" and one "family" column, and it has: {listed}.')
    return names.index("prompt"), names.index("family")


def _csv_rows(chunks: Iterator[str], path: Path) -> Iterator[_Row]:
    """Yield the rows of a CSV table. Raises InputError at the first that is broken."""

    def refuse(line: int, problem: str) -> None:
        raise InputError(f'{path}, line {line}: {problem}. Inside quotes, write " as "".')

    table = CsvTable(chunks, _COLUMNS)
    if not table.header:
        raise InputError(f'{path} is empty. It needs a header with "prompt" and "family", and rows.')
    prompt_index, family_index = _column_indexes(table.header, f"{path}, line {table.header_line}")
    last_named_column = max(index for index, name in enumerate(table.header) if name)
    width = last_named_column + 1
    for line, cells in table.rows(refuse):
        place = f"{path}, line {line}"
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{place}: the row has more cells than the header. "
                f"Put quotes around a prompt that holds {table.delimiter!r}."
            )
        if [cell.strip() for cell in cells] == table.header:
            yield _Row(place, left_out="repeated header")
        else:
            padded = cells + [""] * width
            yield _Row(place, padded[prompt_index], padded[family_index])


def _first_turn(recorded: Recorded, user_positions: list[int]) -> range:
    """Return the positions of the messages between the user's first and second ones."""
    if not user_positions:
        return range(0)
    end = user_positions[1] if len(user_positions) > 1 else len(recorded.messages)
    return range(user_positions[0] + 1, end)


def _first_turn_row(recorded: Recorded, user_positions: list[int], family_by_tool: dict[str, str]) -> _Row:
    """Return the user's first message, labelled with the tool family of the calls that answered it."""
    place = recorded.place
    prompt = recorded.messages[user_positions[0]]["content"] if user_positions else None
    turn = _first_turn(recorded, user_positions)
    families: set[str | None] = set()
    for position in turn:
        for call in recorded.messages[position].get("tool_calls", ()):
            families.add(family_by_tool.get(call["function"]["name"]))

    # A tool that failed was still the one that the request called for, so that reason does not count.
    has_skip_reason = any(recorded.skip_reasons.get(position) not in (None, CALL_FAILED) for position in turn)
    may_lack_its_calls = bool(recorded.unread) and not families and len(user_positions) < 2
    if recorded.must_call or has_skip_reason or may_lack_its_calls:
        return _Row(place, prompt, left_out=_UNREADABLE)
    offered_no_tools = recorded.is_exact and not recorded.tools and not recorded.trace
    if not turn or offered_no_tools:
        return _Row(place, prompt, left_out="chat without a question and a reply")
    if None in families:
        return _Row(place, prompt, left_out="call to an unknown tool")
    if len(families) > 1:
        return _Row(place, prompt, left_out=_SEVERAL_FAMILIES)
    return _Row(place, prompt, label=families.pop() if families else NO_FAMILY)


def _rows_of_log(path: Path, tools_by_family: Mapping[str, Sequence[str]]) -> Iterator[_Row]:
    """Yield a row for each user's message in a log. Later turns are left out, as they depend on their context."""
    family_by_tool: dict[str, str] = {}
    for family, tools in tools_by_family.items():
        family_by_tool |= dict.fromkeys(tools, family)
    rows: list[_Row] = []

    def skip(_reason: str, place: str, _detail: str) -> None:
        rows.append(_Row(place, left_out=_UNREADABLE))

    for recorded in read_log(path, ReadOptions(), skip):
        user_positions = [position for position, message in enumerate(recorded.messages) if message["role"] == "user"]
        rows.append(_first_turn_row(recorded, user_positions, family_by_tool))
        for _ in user_positions[1:]:
            rows.append(_Row(recorded.place, left_out="later turn of a chat"))

    # A log of single requests also has the start of such a turn, when it had used only one family.
    prompts_with_several_families = {row.prompt for row in rows if row.left_out == _SEVERAL_FAMILIES}
    for row in rows:
        if row.prompt in prompts_with_several_families:
            yield _Row(row.place, left_out=_SEVERAL_FAMILIES)
        else:
            yield row


def _rows_of_records(records: Iterable[PlacedRecord]) -> Iterator[_Row]:
    """Yield the rows of a JSON or Parquet table. Raises InputError at a record that lacks either field."""
    for place, record in records:
        fields = {}
        if isinstance(record, dict):
            fields = {label_of(name): value for name, value in record.items()}
        if "prompt" not in fields or "family" not in fields:
            raise InputError(f'{place}: a record needs "prompt" and "family", or a conversation.')
        yield _Row(place, fields["prompt"], fields["family"])


def _is_a_log(path: Path) -> bool:
    """Return whether a file's first record is a conversation, and not a labelled prompt."""
    try:
        first = next(records_of(path, ignore_skip), None)
        if first is None:
            return False
        place, record = first
        is_labelled = isinstance(record, dict) and set(_COLUMNS) <= {label_of(name) for name in record}
        return not is_labelled and holds_conversations(record, place)
    except InputError:
        return False


def _is_json(path: Path, opening_text: str) -> bool:
    """Return whether a text file is JSON and not CSV, by its suffix or else by how it begins."""
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl"):
        return True
    if suffix in (".csv", ".tsv"):
        return False
    return opening_text.lstrip().startswith(("{", "["))


def _rows(path: Path, tools_by_family: Mapping[str, Sequence[str]]) -> Iterator[_Row]:
    """Return the rows of a file or a folder, in whichever format it has."""
    if path.is_dir() or _is_a_log(path):
        return _rows_of_log(path, tools_by_family)
    if is_parquet(path):
        return _rows_of_records(parquet_rows(path))
    later_chunks = text_chunks(path)
    first_chunk = next(later_chunks, "").lstrip("\ufeff")
    chunks = chain([first_chunk], later_chunks)
    if _is_json(path, first_chunk):
        return _rows_of_records((f"{path}, line {line}", record) for line, record in records_in(chunks, path))
    return _csv_rows(chunks, path)


def _cell_text(cell: Any) -> str:
    """Return a cell as text, with each run of white space made one space."""
    if cell is None:
        return ""
    return " ".join(str(cell).split())


def _family_of(row: _Row, family_by_label: dict[str, str]) -> str:
    """Return the tool family that a row's label names. Raises InputError if it names none."""
    label = _cell_text(row.label)
    if not label:
        raise InputError(f'{row.place}: the prompt has no family. Write "none" if it needs no tool.')
    family = family_by_label.get(label_of(label))
    if family is None:
        hint = suggest(label_of(label[:80]), family_by_label)
        raise InputError(f"{row.place}: unknown family {excerpt(label)!r}. {hint}")
    return family


def _without_duplicates(groups: dict[str, list[tuple[str, str]]], left_out: Counter[str]) -> dict[str, str]:
    """Keep one prompt of each group of duplicates, or none if their families differ. The rest count in `left_out`."""
    labelled = {}
    for _, duplicates in sorted(groups.items()):
        if len({family for _, family in duplicates}) > 1:
            left_out["duplicate with another label"] += len(duplicates)
            continue
        prompt, family = min(duplicates)
        labelled[prompt] = family
        if len(duplicates) > 1:
            left_out["duplicate"] += len(duplicates) - 1
    return labelled


def read_prompts(path: Path, tools_by_family: Mapping[str, Sequence[str]]) -> Prompts:
    """Read labelled prompts, given the names of each family's tools. Raises InputError if none is usable."""
    family_by_label = {label_of(name): name for name in (*tools_by_family, NO_FAMILY)}
    rows = list(islice(_rows(path, tools_by_family), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Take a sample.")

    groups: dict[str, list[tuple[str, str]]] = {}  # Prompts and their families, by the normalised prompt.
    left_out = Counter[str]()
    for row in rows:
        if row.left_out:
            left_out[row.left_out] += 1
            continue
        prompt = _cell_text(row.prompt)
        if not prompt:
            left_out["empty"] += 1
            continue
        family = _family_of(row, family_by_label)
        duplicates = groups.setdefault(normalise(prompt), [])
        duplicates.append((unicodedata.normalize("NFC", prompt), family))

    labelled = _without_duplicates(groups, left_out)
    if not labelled:
        raise InputError(f"{path} holds no prompt to audit. Left out: {dict(left_out)}.")
    return Prompts(labelled, dict(sorted(left_out.items())))


def load_prompts(path: str | None, catalog: Catalog) -> Prompts:
    """Read the user's labelled prompts, or the built-in ones if `path` is None."""
    tools_by_family = {family.name: [tool.name for tool in family.tools] for family in catalog.families}
    prompts = read_prompts(user_path(path or DEFAULT_PROMPTS), tools_by_family)
    return replace(prompts, are_built_in=path is None)
