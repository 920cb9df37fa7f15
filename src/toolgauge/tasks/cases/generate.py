"""Each case of a file, in each selected family."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import force_setattr, replace

from toolgauge.core.catalog import NO_TOOLS, Catalog, Tools, open_catalog
from toolgauge.core.metric import counted
from toolgauge.core.records import Json
from toolgauge.core.task import Draw, Positive, Problem, Settings
from toolgauge.errors import InputError, suggest
from toolgauge.io.console import excerpt, notice
from toolgauge.io.files import user_path
from toolgauge.io.hashing import by_identity, digest
from toolgauge.io.text import folder_stamp, stamp
from toolgauge.tasks.cases import families
from toolgauge.tasks.cases.case import (
    MAX_ALLOWED,
    MAX_CALLS,
    READS,
    UNKNOWN,
    WRITES,
    Case,
    CaseStep,
    Key,
    Name,
    Rules,
    by_turn,
    calls_in,
    parameters_of,
    policy_of,
)
from toolgauge.tasks.cases.file.reader import AS_WRITTEN, NOT_LIVE, CaseFile, Replacements, read_case_file
from toolgauge.tasks.cases.match.patterns import describe
from toolgauge.tasks.cases.match.text import folded
from toolgauge.tasks.cases.route.rehearsal import rehearse

EXAMPLE = Path(__file__).with_name("example")
_QUICK = 6
_NO_RULES = Rules()


class CaseSettings(Settings, frozen=True, kw_only=True):
    num_examples: Positive | Literal["auto"] | None = None  # type: ignore[assignment]
    max_tool_turns: Positive = MAX_CALLS + MAX_ALLOWED + 1  # a turn ends at its first mistake, so this is no limit
    file: str | None = None
    distractors: str | None = None
    tool_count: Positive | None = None
    worked: str | None = None
    live: bool = False
    system: str | None = None
    tools: str | None = None
    tags: Name | tuple[Name, ...] | None = None
    ids: Name | tuple[Name, ...] | None = None

    def __post_init__(self) -> None:
        if self.num_examples == "auto":
            force_setattr(self, "num_examples", None if self.file else _QUICK)


_read: dict[tuple[Path, str | None, Replacements], tuple[object, CaseFile]] = {}


def _stamps(paths: Sequence[Path]) -> list[object]:
    """A file of a workspace may have gone."""
    return [folder_stamp(each) if each.is_dir() else each.exists() and stamp(each) for each in paths]


def _case_file(path: Path, not_live: str | None, new: Replacements = AS_WRITTEN) -> CaseFile:
    """Read once for as long as neither it nor the files that it names change, since each job of a sweep asks for it."""
    stamps, known = _read.get(key := (path.absolute(), not_live, new), (None, None))
    if known is None or stamps != _stamps([path, *known.files]):
        known = read_case_file(path, not_live, new)
        _read[key] = _stamps([path, *known.files]), known
    return known


def _path(name: str | None, shipped: str) -> Path:
    return user_path(name) if name else EXAMPLE / shipped


def _worked_file(settings: CaseSettings) -> CaseFile:
    return _case_file(_path(settings.worked, "worked.yaml"), "worked examples are recorded ones. Remove `live`.")


def _selected(cases: tuple[Case, ...], settings: CaseSettings) -> tuple[Case, ...]:
    labels: dict[str, Callable[[Case], tuple[str, ...]]] = {"tags": lambda c: c.tags, "ids": lambda c: (c.name,)}
    chosen = cases
    for setting, labels_of in labels.items():
        if (given := getattr(settings, setting)) is None:
            continue
        wanted = set(map(str, given if isinstance(given, tuple) else [given]))
        known = dict.fromkeys(label for case in cases for label in labels_of(case))
        for name in sorted(wanted - known.keys()):
            raise InputError(f"task.cases.{setting}: no case has {name!r}. {excerpt(suggest(name, known), 300)}")
        chosen = tuple(case for case in chosen if not wanted.isdisjoint(labels_of(case)))
    if not chosen:
        raise InputError("task.cases.tags and task.cases.ids leave no case. Widen them, or set them to null.")
    return chosen


class _Source:
    """All that one run's settings lead to."""

    def __init__(self, settings: CaseSettings) -> None:
        self._settings = settings
        new = Replacements(
            *(user_path(name).absolute() if name else None for name in (settings.system, settings.tools))
        )
        self.file = _case_file(_path(settings.file, "cases.yaml"), None if settings.live else NOT_LIVE, new)
        self.cases = _selected(self.file.cases, settings)
        self.distractors = open_catalog(user_path(settings.distractors)) if settings.distractors else NO_TOOLS
        self.planned = lru_cache(self._plan)
        self.crowder: Callable[[int], Callable[[Tools], Tools]] = lru_cache(self._crowder)
        self.worked = lru_cache(self._worked)

    def _crowder(self, seed: int) -> Callable[[Tools], Tools]:
        return families.crowder(self.distractors.tools, self._settings.tool_count, seed)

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
        scored = {folded(case.messages[case.request_at]["content"]) for case in self.file.cases}
        cases = _worked_file(self._settings).cases
        worked = [
            case for case in cases if case.steps and folded(case.messages[case.request_at]["content"]) not in scored
        ]
        if not worked:
            raise InputError("Every worked example is a scored case too. Give task.cases.worked other requests.")
        return worked


_source = by_identity(_Source)


def cases_of(settings: CaseSettings) -> tuple[Case, ...]:
    return _source(settings).cases


def file_of(settings: CaseSettings) -> CaseFile:
    return _source(settings).file


def is_live(settings: CaseSettings) -> bool:
    return file_of(settings).live is not None


def size(settings: CaseSettings, selected: tuple[str, ...]) -> int:
    return len(_source(settings).planned(selected))


def planned_cases(settings: CaseSettings, selected: tuple[str, ...], count: int) -> list[Case]:
    """Those behind the first `count` examples. Unlike drawing them, this plays no route."""
    return list({case.name: case for case, _ in _source(settings).planned(selected)[:count]}.values())


def files(settings: CaseSettings) -> list[Path]:
    case_files = _path(settings.file, "cases.yaml"), _path(settings.worked, "worked.yaml")
    named = (*file_of(settings).files, *_worked_file(settings).files)
    return [*case_files, *named, *([user_path(settings.distractors)] if settings.distractors else [])]


def _outcome_in_words(step: CaseStep) -> str:
    route = ", then ".join(
        _route_in_words(CaseStep((call,))) + ", which fails" * ("fails" in call) for call in step.calls
    )
    checks = (f"{_route_in_words(CaseStep((each,)))} returns {describe(each['returns'])}" for each in step.checks)
    outcome = f"the outcome of {route}" if route else "no change"
    words = _route_in_words(CaseStep(says=step.says, says_not=step.says_not))
    return ", and ".join([outcome, *checks, *[words] * bool(step.says or step.says_not or not route)])


def _route_in_words(route: CaseStep) -> str:
    if route.by_outcome:
        return _outcome_in_words(route)
    if route.wants_calls:
        calls = (
            f"{call['name']}({describe(call['arguments']).removeprefix('{').removesuffix('}')})" for call in route.calls
        )
        return " and ".join(calls) or "a call to any tool"
    wanted = [f"says {' and '.join(map(describe, route.says))}"] * bool(route.says)
    wanted += [f"does not say {' or '.join(map(describe, route.says_not))}"] * bool(route.says_not)
    return "a reply in words" + (f" that {' and '.join(wanted)}" if wanted else "")


def _rules_in_words(rules: Rules) -> Iterator[str]:
    def named(calls: Sequence[Json]) -> list[str]:
        return [_route_in_words(CaseStep((each,))).removesuffix("()") for each in calls]

    if rules.allows:
        group = {None: [], "any": ["any tool"], "read_only": ["a tool that only reads"]}[rules.allow_all]
        yield f"Up to {counted(rules.max_allowed, 'further call')} may go to {' or '.join(group + named(rules.allow))}"
    if rules.never:
        yield f"It must never call {' or '.join(named(rules.never))}"
    if rules.says_not:
        yield f"It must not say {' or '.join(map(describe, rules.says_not))}"


def _expected(key: Key, steps: Sequence[CaseStep]) -> str:
    if key.removed:
        return f"no call to {' or '.join(key.removed)}, which is not on offer, and none to a tool that does not exist"
    routes = (", or else ".join(map(_route_in_words, step.alternatives)) for step in steps)
    return ". ".join([", then ".join(routes) or "no broken call", *_rules_in_words(key.rules)])


def _identity(case: Case) -> str:
    """Neither the prompt, the tools nor the results are in it, so that runs pair across a change of any."""

    def of_step(step: CaseStep) -> list[object]:
        later = {"says_not": step.says_not, "others": list(map(of_step, step.others)), "user": step.user is not None}
        later |= {"checks": step.checks, "by_outcome": True} if step.by_outcome else {}
        return [step.calls, step.any_call, step.says, *([later] if any(later.values()) else [])]

    if (rules := case.rules) == _NO_RULES:
        return digest(case.name, list(map(of_step, case.steps)))
    allow, never = (
        tuple(sorted(({"name": each["name"], "arguments": each["arguments"]} for each in calls), key=digest))
        for calls in (rules.allow, rules.never)
    )
    # Which tools only read is a fact about the tools, as a catalog's marks are.
    rules = replace(rules, allow=allow, never=never, read_only=None if rules.read_only is None else ())
    return digest(case.name, list(map(of_step, case.steps)), msgspec.to_builtins(rules))


def _effects(case: Case, own: Container[str], distractors: Catalog) -> str:
    """`own` are the tools that were not added as distractors."""
    if (reads := case.reads) is None:
        return ""

    def effect(name: str) -> str:
        known = reads if name in own else distractors.marked
        return UNKNOWN if known is None else READS if name in known else WRITES

    return "".join(map(effect, parameters_of(case.tools)))


def _derived(source: _Source, case: Case, family: str, place: Draw) -> tuple[Case, Key]:
    rng, real_names, removed = place.shared(family, case.name), dict[str, str](), tuple[str, ...]()
    written = case
    if family == families.REORDERED:
        case = families.reordered(rng, case)
    elif family == families.CROWDED:
        case = replace(case, tools=source.crowder(place.seed)(case.tools))
    elif family == families.RENAMED:
        case, real_names = families.renamed(case)
    elif family == families.TYPO:
        case = families.with_typo(rng, case)
    elif family == families.TOOL_REMOVED:
        case, removed = families.without_needed_tools(case), families.needed_tools(case)
    effects = _effects(case, real_names or parameters_of(written.tools), source.distractors)
    effects = effects if written.steps or written.rules.never else ""
    if removed and effects:  # the user did ask for what the later steps do
        later = {call["name"] for call in calls_in(by_turn(written.steps)[0])}
        named = zip(parameters_of(case.tools), effects, strict=True)
        effects = "".join(UNKNOWN if name in later and effect == WRITES else effect for name, effect in named)
    return case, Key(case.name, case.steps, case.tags, real_names, removed, case.rules, effects)


def draw(settings: CaseSettings, place: Draw) -> Problem:
    source = _source(settings)
    if place.worked:
        family, written = place.family, source.worked()[place.index % len(source.worked())]
    else:
        written, family = source.planned(place.families)[place.index]
    case, key = _derived(source, written, families.RECORDED if place.worked else family, place)
    if (file := source.file.live) and not place.worked:
        if written.by_outcome and written.name not in file.outcomes:  # all at once, since each must wait to be repeated
            count = settings.num_examples if isinstance(settings.num_examples, int) else None
            rehearse(file, [written, *(each for each, _ in source.planned(place.families)[:count])])
        key = replace(key, is_live=True, outcomes=file.outcomes.get(written.name, ()))
    resumes, turns = case.messages[-1]["role"] != "user", by_turn(case.steps)
    return Problem(
        family=family,
        system=case.system,
        tools=case.tools,
        history=case.messages if resumes else case.messages[:-1],
        turns=(case.messages[case.request_at]["content"], *(str(steps[0].user) for steps in turns[1:])),
        resumes=resumes,
        key=msgspec.json.decode(msgspec.json.encode(key)),
        identity=_identity(written),
        variant_of=None if family == families.RECORDED else families.RECORDED,
        cluster=case.cluster,
        tool_policy=policy_of(case.steps),
        expected=tuple(_expected(key, steps) for steps in turns),
        must_pass=case.must_pass and family == families.RECORDED,
        judged=bool(written.steps),
        name=case.name if case.has_id else None,
    )
