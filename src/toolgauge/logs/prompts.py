"""Read labelled prompts: a table in CSV, JSON Lines or Parquet, or any log that `import` reads."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from toolgauge.errors import InputError, suggest
from toolgauge.io.console import excerpt
from toolgauge.io.csv_table import CsvTable
from toolgauge.io.files import user_path
from toolgauge.io.json_records import records_in
from toolgauge.io.text import text_chunks
from toolgauge.logs.containers import Placed, is_parquet, parquet_rows, records_of
from toolgauge.logs.forms.dialects import FAILED
from toolgauge.logs.records import ReadOptions, Recorded, holds_conversations, read_log
from toolgauge.router.catalog import Catalog
from toolgauge.router.labelled import DEFAULT_PROMPTS, NO_FAMILY, Prompts, label_of, normalise

MAX_ROWS = 1_000_000
_COLUMNS = ("prompt", "family")
_UNREAD, _MIXED = "chat that cannot be read", "mixed trace"

# A row's place, and either its prompt and label or the reason that it is left out.
_Row = tuple[str, tuple[Any, Any] | str]


def _columns(names: list[str], where: str) -> list[int]:
    labels = list(map(label_of, names))
    for column in _COLUMNS:
        if labels.count(column) != 1:
            found = excerpt(", ".join(names))
            raise InputError(f'{where}: there must be one "prompt" and one "family" column, and it has: {found}.')
    return [labels.index(column) for column in _COLUMNS]


def _csv_rows(chunks: Iterator[str], path: Path) -> Iterator[_Row]:
    def refuse(line: int, problem: str) -> None:
        raise InputError(f'{path}, line {line}: {problem}. Inside quotes, write " as "".')

    table = CsvTable(chunks, _COLUMNS)
    if not table.header:
        raise InputError(f'{path} is empty. It needs a header with "prompt" and "family", and rows.')
    prompt, family = _columns(table.header, f"{path}, line {table.header_line}")
    width = max(at for at, name in enumerate(table.header) if name) + 1
    for line, cells in table.rows(refuse):
        place = f"{path}, line {line}"
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(
                f"{place}: the row has more cells than the header. "
                f"Put quotes around a prompt that holds {table.delimiter!r}."
            )
        if [cell.strip() for cell in cells] == table.header:
            yield place, "repeated header"
        else:
            padded = cells + [""] * width
            yield place, (padded[prompt], padded[family])


def _first_turn(recorded: Recorded, owners: dict[str, str]) -> tuple[Any, Any] | str:
    """The first request, labelled by the calls that answered it. Later turns lean on their context."""
    messages = recorded.messages
    asked = [*(at for at, message in enumerate(messages) if message["role"] == "user"), len(messages)]
    turn = range(asked[0] + 1, asked[1]) if asked[1:] else range(0)
    families = {owners.get(call["function"]["name"]) for at in turn for call in messages[at].get("tool_calls", ())}
    # A tool that failed was still the one that the request called for.
    is_doubted = recorded.must_call or any(recorded.doubts.get(at, FAILED) != FAILED for at in turn)
    if is_doubted or (recorded.unread and not families and not asked[2:]):
        return _UNREAD
    if not turn or (recorded.is_exact and not recorded.tools and not recorded.trace):
        return "chat without a question and a reply"
    if None in families or len(families) > 1:
        return "call to an unknown tool" if None in families else _MIXED
    return messages[asked[0]]["content"], families.pop() if families else NO_FAMILY


def _logged_rows(path: Path, families: Mapping[str, Sequence[str]]) -> Iterator[_Row]:
    owners = {tool: family for family, tools in families.items() for tool in tools}
    rows: list[tuple[str, Any, tuple[Any, Any] | str]] = []

    def skip(_reason: str, place: str, _detail: str) -> None:
        rows.append((place, None, _UNREAD))

    for recorded in read_log(path, ReadOptions(), skip):
        first, *later = [each["content"] for each in recorded.messages if each["role"] == "user"] or [None]
        rows.append((recorded.place, first, _first_turn(recorded, owners)))
        rows.extend([(recorded.place, None, "later turn of a chat")] * len(later))
    # A log of single requests also has the start of such a turn, when it had used only one family.
    mixed = {first for _, first, row in rows if row == _MIXED}
    return ((place, _MIXED if first in mixed else row) for place, first, row in rows)


def _labelled_rows(records: Iterable[Placed]) -> Iterator[_Row]:
    for place, record in records:
        fields = {label_of(name): value for name, value in record.items()} if isinstance(record, dict) else {}
        if not set(_COLUMNS) <= set(fields):
            raise InputError(f'{place}: a record needs "prompt" and "family", or a conversation.')
        yield place, (fields["prompt"], fields["family"])


def _is_a_log(path: Path) -> bool:
    with suppress(InputError):
        for place, record in islice(records_of(path, lambda *_: None), 1):
            is_labelled = isinstance(record, dict) and set(_COLUMNS) <= set(map(label_of, record))
            return not is_labelled and holds_conversations(record, place)
    return False


def _rows(path: Path, families: Mapping[str, Sequence[str]]) -> Iterator[_Row]:
    if path.is_dir() or _is_a_log(path):
        return _logged_rows(path, families)
    if is_parquet(path):
        return _labelled_rows(parquet_rows(path))
    rest = text_chunks(path)
    text = next(rest, "").lstrip("\ufeff")
    chunks = chain([text], rest)
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl") or (suffix not in (".csv", ".tsv") and text.lstrip().startswith(("{", "["))):
        return _labelled_rows((f"{path}, line {line}", record) for line, record in records_in(chunks, path))
    return _csv_rows(chunks, path)


def read_prompts(path: Path, families: Mapping[str, Sequence[str]]) -> Prompts:
    """`families` has the names of each family's tools."""
    names = {label_of(name): name for name in (*families, NO_FAMILY)}
    groups: dict[str, list[tuple[str, str]]] = {}
    left_out = Counter[str]()
    rows = list(islice(_rows(path, families), MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} is over the limit of {MAX_ROWS:,} rows. Take a sample.")
    for place, row in rows:
        if isinstance(row, str):
            left_out[row] += 1
            continue
        prompt, label = ("" if cell is None else " ".join(str(cell).split()) for cell in row)
        if not prompt:
            left_out["empty"] += 1
        elif not label:
            raise InputError(f'{place}: the prompt has no family. Write "none" if it needs no tool.')
        elif label_of(label) not in names:
            raise InputError(f"{place}: unknown family {excerpt(label)!r}. {suggest(label_of(label[:80]), names)}")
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


def load_prompts(path: str | None, catalog: Catalog) -> Prompts:
    """The user's prompts, or ours if `path` is None."""
    tools = {family.name: [tool.name for tool in family.tools] for family in catalog.families}
    return replace(read_prompts(user_path(path or DEFAULT_PROMPTS), tools), are_ours=path is None)
