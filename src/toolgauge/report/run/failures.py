"""A run's failures by cause. `toolgauge show --failures --json` prints them with these keys."""

from collections import Counter, defaultdict

import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from toolgauge.comparison.explaining import SampleKey, attempts
from toolgauge.core.metric import counted
from toolgauge.core.records import SCORED
from toolgauge.io.console import excerpt
from toolgauge.report.causes import CAUSES, FILTER, causes_of, was_not_asked
from toolgauge.report.render.tables import Cell, Table, cells, linked
from toolgauge.report.render.transcripts import LABEL_COLUMNS, label_filter
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES
from toolgauge.store.run_group import RunGroup

FEW = 3
SEVERAL_CAUSES = "A turn may have several causes."
_KEY = ("example_id", "tool_mode", "repeat", "turn")


class FailedTurn(Struct, frozen=True):
    example_id: str
    name: str | None
    repeat: int
    turn: int
    about: list[str]
    request: str | None = None  # these are null where the transcript is not here
    expected: str | None = None
    reply: str | None = None
    reason: str | None = None


class Group(Struct, frozen=True, kw_only=True):
    task: str
    tool_mode: str
    cause: str
    title: str
    turns: int
    about: dict[str, int]  # the tools or arguments, commonest first
    advice: str
    examples: list[FailedTurn]

    @property
    def named(self) -> str:
        first = [f"{excerpt(name, 60)} ({count:,})" for name, count in list(self.about.items())[: 2 * FEW]]
        return ", ".join(first + [f"and {len(self.about) - len(first):,} more"] * (len(self.about) > len(first)))


class Failures(Struct, frozen=True):
    turns: int
    failed: int
    not_asked: int  # of those that failed, since an earlier turn had
    errors: int
    causes: list[Group]

    @property
    def has_several_parts(self) -> bool:
        return len({(each.task, each.tool_mode) for each in self.causes}) > 1


def _group(place: tuple[str, str, str], turns: list[FailedTurn], most: int | None) -> Group:
    """Its examples are of different cases, and begin with the tool or argument that the advice names."""
    task, mode, cause = place
    about = dict(Counter(name for each in turns for name in dict.fromkeys(each.about)).most_common())
    top = next(iter(about), "")
    examples = sorted(turns, key=lambda each: top not in each.about)
    if most is not None:
        cases: dict[str, FailedTurn] = {}
        for each in examples:
            cases.setdefault(each.name or each.example_id, each)
        examples = list(cases.values())[:most]
    title, advice = CAUSES[cause].title, CAUSES[cause].advice.format(excerpt(top, 120))
    named = {"task": task, "tool_mode": mode, "cause": cause, "title": title, "advice": advice}
    return Group(**named, turns=len(turns), about=about, examples=examples)


def _with_excerpts(run: StoredRun, groups: list[Group]) -> list[Group]:
    def key(group: Group, each: FailedTurn) -> SampleKey:
        return each.example_id, group.tool_mode, each.repeat, each.turn

    found = attempts(RunGroup.of(run), [key(group, each) for group in groups for each in group.examples])

    def told(group: Group, each: FailedTurn) -> FailedTurn:
        if (said := found[key(group, each)].excerpt) is None:
            return each
        return replace(each, request=said.request, expected=said.expected, reply=said.reply, reason=said.reason)

    return [replace(group, examples=[told(group, each) for each in group.examples]) for group in groups]


def failures_of(run: StoredRun, most: int | None = FEW) -> Failures:
    """With at most this many examples of each cause. Controls are left out, as they are of `success`."""
    file, counts = run.file(OUTCOMES), Counter[str]()
    columns = [*_KEY, "task", "example_name", "success", "control", "status", "failed_at", "reward", *LABEL_COLUMNS]
    by_cause: dict[tuple[str, str, str], list[FailedTurn]] = defaultdict(list)
    for batch in file.batches(columns):
        batch = batch.filter(~pc.field("control"))
        counts["turns"] += len(batch) - batch["success"].null_count
        counts["errors"] += len(batch.filter(~pc.field("status").isin(sorted(SCORED))))
        for row in batch.filter(~pc.field("success")).to_pylist():
            counts["failed"] += 1
            counts["not asked"] += was_not_asked(row)
            for cause, about in causes_of(row).items():
                turn = FailedTurn(row["example_id"], row["example_name"], row["repeat"], row["turn"], about)
                by_cause[row["task"], row["tool_mode"], cause].append(turn)
    groups = [_group(place, turns, most) for place, turns in by_cause.items()]
    groups.sort(key=lambda each: (-each.turns, list(CAUSES).index(each.cause)))
    return Failures(
        counts["turns"], counts["failed"], counts["not asked"], counts["errors"], _with_excerpts(run, groups)
    )


def headline(failures: Failures) -> str:
    sentences = [f"{failures.failed:,} of {counted(failures.turns, 'turn')} failed."]
    if failures.not_asked:
        sentences.append(f"Of those, {failures.not_asked:,} went unasked, since an earlier turn had failed.")
    if sum(group.turns for group in failures.causes) > failures.failed - failures.not_asked:
        sentences.append(SEVERAL_CAUSES)
    if failures.errors:
        sentences.append(f"{counted(failures.errors, 'more turn')} failed through no fault of the model.")
    return " ".join(sentences)


def failures_table(failures: Failures) -> Table:
    def row(group: Group) -> tuple[Cell, ...]:
        part = f"{group.task}/{group.tool_mode}" * failures.has_several_parts
        where = {"task": group.task, "mode": group.tool_mode, label_filter(FILTER): group.title}
        such_as = "; ".join(excerpt(each.name or each.request or each.example_id, 50) for each in group.examples)
        count = linked(Cell(f"{group.turns:,}"), **where)
        return cells(Cell(group.title, part), count, group.named or "-", group.advice, such_as)

    header = "cause", "failed turns", "tool or argument", "to try", "such as"
    return Table("Failures by cause", header, list(map(row, failures.causes)), headline(failures))
