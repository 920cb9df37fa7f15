"""A run's failures by cause. `toolgauge show --failures --json` prints them with these field names."""

from collections import Counter, defaultdict
from typing import NamedTuple

import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from toolgauge.comparison.explaining import SampleKey, turn_results
from toolgauge.core.metric import counted
from toolgauge.core.records import SCORED
from toolgauge.io.console import excerpt
from toolgauge.report.causes import CAUSES, FILTER, causes_of, main_cause, was_not_asked
from toolgauge.report.render.tables import Cell, Table, absent, address, cells, linked, without_absent_columns
from toolgauge.report.render.transcripts import LABEL_COLUMNS, label_filter
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES, RUN
from toolgauge.store.run_group import RunGroup

FEW = 3  # the examples of each cause that a summary shows
SEVERAL_CAUSES = "A turn may have several causes."
_MOST_NAMES = 6
_COLUMNS = [
    *("example_id", "example_name", "task", "tool_mode", "repeat", "turn"),
    *("success", "control", "status", "failed_at", "reward", *LABEL_COLUMNS),
]
_PROMPT_FILE_SETTINGS = ("file", "system", "tools")


class FailedTurn(Struct, frozen=True):
    """A failed turn, as an example of one cause.

    `about` holds the tools or arguments concerned. The last four fields are None if the transcript is not here.
    """

    example_id: str
    name: str | None
    repeat: int
    turn: int
    about: list[str]
    request: str | None = None
    expected: str | None = None
    reply: str | None = None
    reason: str | None = None


class Group(Struct, frozen=True, kw_only=True):
    """The turns of one task and tool mode that failed for one cause."""

    task: str
    tool_mode: str
    cause: str
    title: str
    turns: int
    about: dict[str, int]  # the tools or arguments, commonest first
    advice: str  # empty if there is nothing that the user could change
    examples: list[FailedTurn]

    @property
    def named(self) -> str:
        """The commonest tools or arguments with their counts, as one phrase."""
        commonest = list(self.about.items())[:_MOST_NAMES]
        names = [f"{excerpt(name, 60)} ({count:,})" for name, count in commonest]
        if others := len(self.about) - len(commonest):
            names.append(f"and {others:,} more")
        return ", ".join(names)


class Failures(Struct, frozen=True):
    """A run's failed turns, grouped by cause with the commonest first."""

    turns: int
    failed: int
    not_asked: int  # of those that failed, since an earlier turn had
    errors: int
    causes: list[Group]

    @property
    def has_several_parts(self) -> bool:
        """True if the failures come from more than one task or tool mode."""
        return len({(group.task, group.tool_mode) for group in self.causes}) > 1


class _GroupName(NamedTuple):
    task: str
    tool_mode: str
    cause: str


def user_owns_prompts(run: StoredRun, task: str) -> bool:
    """True if the user can edit this task's prompts and tools: it is their own task, or it runs their own files."""
    settings = run.record.config["task"].get(task, {}) if run.has(RUN) else {}
    if not settings.get("_target_", "toolgauge.").startswith("toolgauge."):
        return True
    metadata = run.metadata.tasks[task]
    if metadata.leaderboard or not metadata.recorded_results:
        return False
    # With no file of the user's, the cases are the example that ships with toolgauge.
    return not settings or any(settings.get(name) for name in _PROMPT_FILE_SETTINGS)


def _advice(run: StoredRun, name: _GroupName, commonest_subject: str) -> str:
    """Return the thing to try for a group of failures, or nothing if the user could not act on it."""
    cause = CAUSES[name.cause]
    if cause.edits_prompt and not user_owns_prompts(run, name.task):
        return ""
    if name.cause == "call" and name.tool_mode == "none":
        return ""  # no tools were offered, so the server's template and parser had no part in it
    return cause.advice.format(excerpt(commonest_subject, 120))


def _one_of_each_case(turns: list[FailedTurn]) -> list[FailedTurn]:
    first_turns: dict[str, FailedTurn] = {}
    for turn in turns:
        first_turns.setdefault(turn.name or turn.example_id, turn)
    return list(first_turns.values())


def _group(run: StoredRun, name: _GroupName, turns: list[FailedTurn], most: int | None) -> Group:
    """Make a group. Its examples begin with those about the tool or argument that the advice names."""
    subjects = Counter[str]()
    for turn in turns:
        subjects.update(list(dict.fromkeys(turn.about)))
    about = dict(subjects.most_common())
    commonest = next(iter(about), "")
    examples = sorted(turns, key=lambda turn: commonest not in turn.about)
    if most is not None:
        examples = _one_of_each_case(examples)[:most]
    return Group(
        task=name.task,
        tool_mode=name.tool_mode,
        cause=name.cause,
        title=CAUSES[name.cause].title,
        turns=len(turns),
        about=about,
        advice=_advice(run, name, commonest),
        examples=examples,
    )


def _sample_key(group: Group, turn: FailedTurn) -> SampleKey:
    return turn.example_id, group.tool_mode, turn.repeat, turn.turn


def _with_excerpts(run: StoredRun, groups: list[Group]) -> list[Group]:
    """Add to each example its request, expected answer, reply and reason, where the run has them."""
    keys: list[SampleKey] = []
    for group in groups:
        keys += [_sample_key(group, turn) for turn in group.examples]
    result_of = turn_results(RunGroup.of(run), keys)

    def with_excerpt(group: Group, turn: FailedTurn) -> FailedTurn:
        texts = result_of[_sample_key(group, turn)].excerpt
        if texts is None:
            return turn
        return replace(turn, request=texts.request, expected=texts.expected, reply=texts.reply, reason=texts.reason)

    return [replace(group, examples=[with_excerpt(group, turn) for turn in group.examples]) for group in groups]


def failures_of(run: StoredRun, most: int | None = FEW, *, main_cause_only: bool = False) -> Failures:
    """Group a run's failed turns by cause. Controls are left out, as they are of the success rate.

    Args:
        run: The run to read.
        most: How many examples to keep of each cause, each from a different case. None keeps every turn.
        main_cause_only: Put a turn that has several causes into one group, and not into each of them.
    """
    scored = failed = not_asked = errors = 0
    turns_by_group: dict[_GroupName, list[FailedTurn]] = defaultdict(list)
    for batch in run.file(OUTCOMES).batches(_COLUMNS):
        turns = batch.filter(~pc.field("control"))
        scored += len(turns) - turns["success"].null_count
        errors += len(turns.filter(~pc.field("status").isin(sorted(SCORED))))
        for row in turns.filter(~pc.field("success")).to_pylist():
            failed += 1
            if was_not_asked(row):
                not_asked += 1
                continue
            causes = causes_of(row)
            listed_under = [main_cause(causes)] if main_cause_only else list(causes)
            for cause in listed_under:
                turn = FailedTurn(row["example_id"], row["example_name"], row["repeat"], row["turn"], causes[cause])
                turns_by_group[_GroupName(row["task"], row["tool_mode"], cause)].append(turn)
    groups = [_group(run, name, group_turns, most) for name, group_turns in turns_by_group.items()]
    groups.sort(key=lambda group: (-group.turns, list(CAUSES).index(group.cause)))
    return Failures(scored, failed, not_asked, errors, _with_excerpts(run, groups))


def headline(failures: Failures) -> str:
    """Say how many turns failed, and why the groups' counts may not add up to that."""
    if failures.failed:
        sentences = [f"{failures.failed:,} of {counted(failures.turns, 'turn')} failed."]
    elif failures.turns:
        sentences = [f"Every turn passed ({failures.turns:,} in all)."]
    else:
        sentences = ["No turn was scored."]
    if failures.not_asked:
        sentences.append(f"That includes {counted(failures.not_asked, 'turn')} skipped after an earlier failure.")
    if sum(group.turns for group in failures.causes) > failures.failed - failures.not_asked:
        sentences.append(SEVERAL_CAUSES)
    if failures.errors:
        sentences.append(f"{counted(failures.errors, 'more turn')} failed through no fault of the model.")
    return " ".join(sentences)


def _examples_cell(group: Group) -> Cell:
    """Name a group's examples, each with a link to its transcript."""
    items = []
    for turn in group.examples:
        name = excerpt(turn.name or turn.request or turn.example_id, 50)
        items.append(Cell(name, link=address(open=f"{turn.example_id}/{group.tool_mode}/{turn.repeat}")))
    return Cell("; ".join(item.text for item in items), items=tuple(items))


def _row(failures: Failures, group: Group) -> tuple[Cell, ...]:
    where = f"{group.task}/{group.tool_mode}" if failures.has_several_parts else ""
    filters = {"task": group.task, "mode": group.tool_mode, label_filter(FILTER): group.title}
    return cells(
        Cell(group.title, where),
        linked(Cell(f"{group.turns:,}"), **filters),
        group.named or absent("not about one tool"),
        group.advice or absent("nothing to edit"),
        _examples_cell(group),
    )


def failures_table(failures: Failures) -> Table:
    """Tabulate the causes for a run's page."""
    header = ("cause", "failed turns", "tool or argument", "to try", "such as")
    rows = [_row(failures, group) for group in failures.causes]
    return without_absent_columns(Table("Failures by cause", header, rows, headline(failures)))
