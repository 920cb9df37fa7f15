"""Each case of a file, in each selected family."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import force_setattr

from toolgauge.core.records import ToolPolicy
from toolgauge.core.task import Draw, Positive, Problem, Settings
from toolgauge.errors import InputError
from toolgauge.importers.catalog import Tools, read_catalog
from toolgauge.io.console import notice
from toolgauge.io.files import user_path
from toolgauge.io.hashing import by_identity, digest
from toolgauge.io.text import stamp
from toolgauge.tasks.cases import families
from toolgauge.tasks.cases.case import Case, CaseStep, Key
from toolgauge.tasks.cases.case_file import MAX_CALLS, CaseFile, read_case_file
from toolgauge.tasks.cases.matching import folded
from toolgauge.tasks.cases.patterns import describe

EXAMPLE = Path(__file__).with_name("example")
_QUICK = 6


class CaseSettings(Settings, frozen=True, kw_only=True):
    num_examples: Positive | Literal["auto"] | None = None  # type: ignore[assignment]
    max_tool_turns: Positive = MAX_CALLS + 1  # a case ends at its first mistake, so it needs no limit of its own
    file: str | None = None
    distractors: str | None = None
    tool_count: Positive | None = None
    worked: str | None = None

    def __post_init__(self) -> None:
        if self.num_examples == "auto":
            force_setattr(self, "num_examples", None if self.file else _QUICK)


_read: dict[Path, tuple[object, CaseFile]] = {}


def _case_file(path: Path) -> CaseFile:
    """Read once for as long as neither it nor its catalogs change, since each job of a sweep asks for it."""
    stamps, known = _read.get(path.absolute(), (None, None))
    if known is None or stamps != [stamp(each) for each in (path, *known.catalogs)]:
        known = read_case_file(path)
        _read[path.absolute()] = [stamp(each) for each in (path, *known.catalogs)], known
    return known


def _path(name: str | None, shipped: str) -> Path:
    return user_path(name) if name else EXAMPLE / shipped


class _Source:
    """All that one run's settings lead to."""

    def __init__(self, settings: CaseSettings) -> None:
        self._settings = settings
        self.cases = _case_file(_path(settings.file, "cases.yaml")).cases
        self._distractors = read_catalog(user_path(settings.distractors)) if settings.distractors else ()
        self.planned = lru_cache(self._plan)
        self.crowder: Callable[[int], Callable[[Tools], Tools]] = lru_cache(self._crowder)
        self.worked = lru_cache(self._worked)

    def _crowder(self, seed: int) -> Callable[[Tools], Tools]:
        return families.crowder(self._distractors, self._settings.tool_count, seed)

    def _plan(self, selected: tuple[str, ...]) -> list[tuple[Case, str]]:
        settings = self._settings
        if families.CROWDED in selected and not settings.distractors:
            raise InputError("The family crowded needs other tools to add. Name a catalog in task.cases.distractors.")
        if families.CROWDED not in selected and (settings.distractors or settings.tool_count):
            raise InputError(
                "task.cases.distractors and tool_count are for the family crowded. Add it to task_families."
            )
        if settings.tool_count and (most := len(self.crowder(0)(self.cases[0].tools))) < settings.tool_count:
            raise InputError(f"task.cases.tool_count is {settings.tool_count}, and the distractors allow only {most}.")
        planned = [(case, family) for case in self.cases for family in selected if families.applies(family, case)]
        if not planned:
            raise InputError(f"No case can be made into {', '.join(selected)}. Widen task.cases.task_families.")
        return planned

    def _worked(self) -> list[Case]:
        if self._settings.file and not self._settings.worked:
            notice("cases: the worked examples are ours, with other tools. Name a file of yours in task.cases.worked.")
        scored = {folded(case.messages[case.request_at]["content"]) for case in self.cases}
        cases = _case_file(_path(self._settings.worked, "worked.yaml")).cases
        worked = [
            case for case in cases if case.steps and folded(case.messages[case.request_at]["content"]) not in scored
        ]
        if not worked:
            raise InputError("Every worked example is a scored case too. Give task.cases.worked other requests.")
        return worked


_source = by_identity(_Source)


def size(settings: CaseSettings, selected: tuple[str, ...]) -> int:
    return len(_source(settings).planned(selected))


def files(settings: CaseSettings) -> list[Path]:
    case_files = _path(settings.file, "cases.yaml"), _path(settings.worked, "worked.yaml")
    catalogs = [catalog for path in case_files for catalog in _case_file(path).catalogs]
    return [*case_files, *catalogs, *([user_path(settings.distractors)] if settings.distractors else [])]


def _in_words(step: CaseStep) -> str:
    if step.wants_calls:
        calls = (
            f"{call['name']}({describe(call['arguments']).removeprefix('{').removesuffix('}')})" for call in step.calls
        )
        return " and ".join(calls) or "a call to any tool"
    return "a reply in words" + (f" that says {' and '.join(map(describe, step.says))}" if step.says else "")


def _expected(key: Key) -> str:
    if key.removed:
        return f"no call to {' or '.join(key.removed)}, which is not on offer, and none to a tool that does not exist"
    return ", then ".join(map(_in_words, key.steps)) or "no broken call"


def _derived(source: _Source, case: Case, family: str, place: Draw) -> tuple[Case, Key]:
    rng, real_names, removed = place.shared(family, case.name), dict[str, str](), tuple[str, ...]()
    if family == families.REORDERED:
        case = families.reordered(rng, case)
    elif family == families.CROWDED:
        case = msgspec.structs.replace(case, tools=source.crowder(place.seed)(case.tools))
    elif family == families.RENAMED:
        case, real_names = families.renamed(case)
    elif family == families.TYPO:
        case = families.with_typo(rng, case)
    elif family == families.TOOL_REMOVED:
        case, removed = families.without_needed_tools(case), families.needed_tools(case)
    return case, Key(case.name, case.steps, case.tags, real_names, removed)


def draw(settings: CaseSettings, place: Draw) -> Problem:
    source = _source(settings)
    if place.worked:
        family, written = place.family, source.worked()[place.index % len(source.worked())]
    else:
        written, family = source.planned(place.families)[place.index]
    case, key = _derived(source, written, families.RECORDED if place.worked else family, place)
    resumes = case.messages[-1]["role"] != "user"
    policy: ToolPolicy | None = None
    if case.steps:
        policy = "recommended" if case.steps[0].wants_calls else "unnecessary"
    return Problem(
        family=family,
        system=case.system,
        tools=case.tools,
        history=case.messages if resumes else case.messages[:-1],
        turns=(case.messages[case.request_at]["content"],),
        resumes=resumes,
        key=msgspec.json.decode(msgspec.json.encode(key)),
        # Neither the prompt nor the tools are in it, so that runs pair across a change of either.
        identity=digest(written.name, [(step.calls, step.any_call, step.says) for step in written.steps]),
        variant_of=None if family == families.RECORDED else families.RECORDED,
        cluster=case.cluster,
        tool_policy=policy,
        expected=(_expected(key),),
        must_pass=case.must_pass and family == families.RECORDED,
        judged=bool(written.steps),
    )
