"""How the two runs were set up differently: their settings, prompts and tools."""

from os.path import commonprefix

from toolgauge.comparison.result import ComparisonResult
from toolgauge.comparison.wording import PromptEdit
from toolgauge.io.console import excerpt
from toolgauge.io.strictjson import dumps
from toolgauge.report.render.tables import Table, cells

_MOST_PROMPT_STRETCHES = 8
_MOST_EDITS = 40
_EDITS_ON_A_SCREEN = 3


def _setting_text(value: object) -> str:
    return "(not set)" if value is None else excerpt(str(value), 60)


def settings_table(result: ComparisonResult) -> Table:
    """List each setting that differs between the runs."""
    rows = [
        cells(key, _setting_text(baseline), _setting_text(candidate))
        for key, (baseline, candidate) in result.config_differences.items()
    ]
    return Table("Settings that differ", ("setting", "baseline", "candidate"), rows)


def _start_near_difference(baseline: str, candidate: str, context: int) -> int:
    """Return the position that lies `context` characters before the texts first differ, or else 0."""
    shared = commonprefix([baseline, candidate])  # noqa: RUF071 (these are not paths)
    return max(0, len(shared) - context)


def prompts_table(result: ComparisonResult) -> Table:
    """List how the two servers treated the preflight's test conversation differently."""
    difference = result.prompt_difference
    rows = [cells(part, *fates) for part, fates in difference.parts.items()]
    for baseline, candidate in difference.lines[:_MOST_PROMPT_STRETCHES]:
        start = _start_near_difference(baseline, candidate, context=30)
        ellipsis = "..." if start else ""
        # As JSON strings, so that a difference in white space can be seen.
        texts = [ellipsis + dumps(text[start : start + 150]) for text in (baseline, candidate)]
        rows.append(cells(f"prompt {difference.request}", *texts))
    header = ("in a test conversation", "baseline", "candidate")
    return Table("What reaches the model", header, rows, "run.json holds each run's whole prompts.")


def _edit_label(edit: PromptEdit) -> str:
    return f"{edit.part}: {edit.place}" if edit.place else edit.part


def _edit_text(edit: PromptEdit, text: str) -> str:
    """Shorten one side of an edit, starting near the place where the sides differ."""
    start = _start_near_difference(edit.a or "", edit.b or "", context=60)
    ellipsis = "..." if start else ""
    return ellipsis + excerpt(text[start:], 400)


def edits_table(result: ComparisonResult) -> Table:
    """List the edits to the system prompt and the tools."""
    rows = []
    for edit in result.edits[:_MOST_EDITS]:
        texts = ["(absent)" if text is None else _edit_text(edit, text) for text in (edit.a, edit.b)]
        rows.append(cells(_edit_label(edit), *texts))
    note = "--json lists the rest." if len(result.edits) > _MOST_EDITS else ""
    return Table("Edits to the system prompt and the tools", ("edit", "baseline", "candidate"), rows, note)


def edit_lines(result: ComparisonResult) -> list[str]:
    """Give the first few edits as the lines of a diff."""
    lines = []
    for edit in result.edits[:_EDITS_ON_A_SCREEN]:
        for sign, text in (("-", edit.a), ("+", edit.b)):
            if text is not None:
                lines.append(excerpt(f"{sign} {_edit_label(edit)}: {_edit_text(edit, text)}", 180))
    if len(result.edits) > _EDITS_ON_A_SCREEN:
        lines.append("--all gives the other edits.")
    return lines
