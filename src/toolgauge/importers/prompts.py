"""Read labelled prompts: a table in CSV, JSON Lines or Parquet, or chat logs."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from toolgauge.errors import InputError, suggest
from toolgauge.importers.messages import joined_messages
from toolgauge.io.console import excerpt
from toolgauge.io.json_records import records_in
from toolgauge.io.text import MAX_BYTES, lines_in, stamp, text_chunks

NO_FAMILY = "none"
MAX_ROWS = 1_000_000
_COLUMNS = ("prompt", "family")
_HEADER_WITHIN = 50

# A row's place, and either its prompt and label or the reason that it is left out.
_Row = tuple[str, tuple[Any, Any] | str]


@dataclass(frozen=True)
class Prompts:
    labelled: dict[str, str]  # prompt -> family
    left_out: dict[str, int]


def label_of(text: str) -> str:
    """A family's name, however it was typed."""
    return "_".join(re.split(r"[\s_-]+", text.strip().casefold()))


def normalise(prompt: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", prompt).casefold().split())


def _columns(names: list[str], where: str) -> list[int]:
    labels = list(map(label_of, names))
    for column in _COLUMNS:
        if labels.count(column) != 1:
            found = excerpt(", ".join(names))
            raise InputError(f'{where}: there must be one "prompt" and one "family" column, and it has: {found}.')
    return [labels.index(column) for column in _COLUMNS]


def _find_header(lines: list[str], path: Path) -> tuple[int, str]:
    """The line of the header, which may stand under a title, and its delimiter."""
    splits = [
        (len(set(_COLUMNS) & set(map(label_of, names))), len(names) > 1, -at, delimiter, names)
        for at, line in enumerate(lines)
        for delimiter in ",;\t|"
        for names in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]
    if not splits:
        raise InputError(f'{path} is empty. It needs a header with "prompt" and "family", and rows.')
    *_, at, delimiter, names = max(splits)
    _columns(names, f"{path}, line {1 - at}")
    return -at, delimiter


def _csv_rows(chunks: Iterator[str], path: Path) -> Iterator[_Row]:
    csv.field_size_limit(MAX_BYTES)
    lines = lines_in(chunks)
    first_lines = list(islice(lines, _HEADER_WITHIN))
    top, delimiter = _find_header(first_lines, path)
    reader = csv.reader(chain(first_lines[top:], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"line {top + 1}"
    try:
        header = next(reader)
        prompt, family = _columns(header, place)
        width = max(at for at, name in enumerate(header) if name.strip()) + 1
        place = f"line {top + reader.line_num + 1}"
        for row in reader:
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{path}, {place}: the row has more cells than the header. "
                    f"Put quotes around a prompt that holds {delimiter!r}."
                )
            cells = row + [""] * width
            yield place, "repeated header" if row == header else (cells[prompt], cells[family])
            place = f"line {top + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f'{path}, {place}: a quote is misplaced ({error}). Inside quotes, write " as "".') from None


def _too_many_rows(path: Path) -> InputError:
    return InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Take a sample.")


def _parquet_rows(path: Path) -> Iterator[_Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        if file.metadata.num_rows > MAX_ROWS:
            raise _too_many_rows(path)
        names = [file.schema_arrow.names[at] for at in _columns(file.schema_arrow.names, str(path))]
        rows = (row for batch in file.iter_batches(columns=names) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"row {number}", (row[names[0]], row[names[1]])
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}).") from None


def _from_chat(items: list[Any], owners: dict[str, str]) -> Iterator[tuple[Any, Any] | str]:
    """The first user turn, labelled by the calls that answered it. Later turns lean on their context."""
    try:
        messages = list(joined_messages(items))
    except ValueError:
        yield "chat that cannot be read"
        return
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    yield from ["later turn of a chat"] * len(asked[1:])
    answers = messages[asked[0] + 1 : asked[1] if asked[1:] else None] if asked else []
    families = {owners.get(call["function"]["name"]) for each in answers for call in each.get("tool_calls", ())}
    if not answers or (not families and any(each["role"] == "tool" for each in answers)):
        yield "chat without a question and a reply"
    elif None in families or len(families) > 1:
        yield "call to an unknown tool" if None in families else "mixed trace"
    else:
        yield messages[asked[0]]["content"], families.pop() if families else NO_FAMILY


def _json_rows(chunks: Iterator[str], path: Path, families: Mapping[str, Sequence[str]]) -> Iterator[_Row]:
    owners = {tool: family for family, tools in families.items() for tool in tools}
    for line, record in records_in(chunks, path):
        place = f"line {line}"
        fields = {label_of(name): value for name, value in record.items()} if isinstance(record, dict) else {}
        if "prompt" not in fields and ("messages" in fields or isinstance(record, list)):
            if not isinstance(items := fields.get("messages", record), list):
                raise InputError(f"{path}, {place}: the messages are not a list.")
            yield from ((place, row) for row in _from_chat(items, owners))
        elif set(_COLUMNS) <= set(fields):
            yield place, (fields["prompt"], fields["family"])
        else:
            raise InputError(f'{path}, {place}: a record needs "prompt" and "family", or "messages".')


def _rows(path: Path, families: Mapping[str, Sequence[str]]) -> Iterator[_Row]:
    stamp(path)
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return _parquet_rows(path)
    rest = text_chunks(path)
    text = next(rest, "").lstrip("\ufeff")
    chunks = chain([text], rest)
    suffix = path.suffix.lower()
    is_json = suffix in (".json", ".jsonl") or (suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "[")))
    return _json_rows(chunks, path, families) if is_json else _csv_rows(chunks, path)


def read_prompts(path: Path, families: Mapping[str, Sequence[str]]) -> Prompts:
    """`families` has the names of each family's tools."""
    names = {label_of(name): name for name in (*families, NO_FAMILY)}
    groups: dict[str, list[tuple[str, str]]] = {}
    left_out = Counter[str]()
    rows = list(islice(_rows(path, families), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise _too_many_rows(path)
    for place, row in rows:
        if isinstance(row, str):
            left_out[row] += 1
            continue
        prompt, label = ("" if cell is None else " ".join(str(cell).split()) for cell in row)
        if not prompt:
            left_out["empty"] += 1
        elif not label:
            raise InputError(f'{path}, {place}: the prompt has no family. Write "none" if it needs no tool.')
        elif label_of(label) not in names:
            raise InputError(
                f"{path}, {place}: unknown family {excerpt(label)!r}. {suggest(label_of(label[:80]), names)}"
            )
        else:
            groups.setdefault(normalise(prompt), []).append(
                (unicodedata.normalize("NFC", prompt), names[label_of(label)])
            )

    labelled: dict[str, str] = {}
    for _, group in sorted(groups.items()):
        if len({family for _, family in group}) > 1:
            left_out["duplicate with another label"] += len(group)
        else:
            labelled.update([min(group)])
            left_out["duplicate"] += len(group) - 1
    if not labelled:
        raise InputError(f"{path} holds no prompt to audit. Left out: {dict(+left_out)}.")
    return Prompts(labelled, dict(sorted((+left_out).items())))
