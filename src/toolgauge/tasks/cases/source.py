"""The cases of one run: which of them the settings select, and in which families."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from toolgauge.core.catalog import NO_TOOLS, Tools, open_catalog
from toolgauge.core.records import Example, Turn
from toolgauge.core.resources import Resources
from toolgauge.core.task import Draw, Offer, Problem
from toolgauge.core.toolbox import Source, Toolbox, ToolKind
from toolgauge.errors import InputError, suggest
from toolgauge.io.console import excerpt, notice
from toolgauge.io.files import user_path
from toolgauge.tasks.cases import families
from toolgauge.tasks.cases.case import Case, RouteCase, schemas_by_name
from toolgauge.tasks.cases.file.reader import CaseFile, Replacements, read_case_file
from toolgauge.tasks.cases.generate import problem_of, variant_of
from toolgauge.tasks.cases.key import must_call
from toolgauge.tasks.cases.match.characters import folded
from toolgauge.tasks.cases.route.rehearsal import rehearse
from toolgauge.tasks.cases.settings import CaseSettings, Names
from toolgauge.tasks.cases.toolbox import open_toolbox
from toolgauge.toolboxes.live.pool import pool_of
from toolgauge.toolboxes.live.state import Outcome

EXAMPLE = Path(__file__).with_name("example")
_LIVE_IS_OFF = (
    "this file starts programs and runs their tools, with your rights. If you trust it, add task.cases.live=true."
)
_TOOLS_WITHOUT_A_FILE = "task.cases.tools replaces the tools of a case file. Name yours in task.cases.file."
_OWN_PROMPT = "{system}"
_WORKED_IS_LIVE = "worked examples cannot use live tools. Remove `live`."


def _wanted_labels(setting: str, given: Names, labels_of_cases: Iterable[str]) -> set[str]:
    """Return the tags or ids that a setting names. Raises InputError for one that no case has."""
    names = given if isinstance(given, tuple) else (given,)
    wanted = {str(name) for name in names}
    known = dict.fromkeys(labels_of_cases)
    for name in sorted(wanted):
        if name not in known:
            raise InputError(f"task.cases.{setting}: no case has {name!r}. {excerpt(suggest(name, known), 300)}")
    return wanted


def _select(cases: tuple[Case, ...], settings: CaseSettings) -> tuple[Case, ...]:
    """Return the cases that `tags` and `ids` select. Raises InputError if they leave none."""
    selected = cases
    if settings.tags is not None:
        tags = _wanted_labels("tags", settings.tags, chain.from_iterable(case.tags for case in cases))
        selected = tuple(case for case in selected if tags.intersection(case.tags))
    if settings.ids is not None:
        ids = _wanted_labels("ids", settings.ids, (case.name for case in cases))
        selected = tuple(case for case in selected if case.name in ids)
    if not selected:
        raise InputError("task.cases.tags and task.cases.ids leave no case. Widen them, or set them to null.")
    return selected


def _with_new_system(cases: tuple[Case, ...], new_system: str) -> tuple[Case, ...]:
    """Give every case the new system prompt, with its own prompt in place of `{system}`."""
    own_prompts = {case.system for case in cases}
    if len(own_prompts) > 1 and _OWN_PROMPT not in new_system:
        raise InputError(
            f"task.cases.system would replace {len(own_prompts):,} different system prompts with one, and lose what "
            f"each tells its cases. Write {_OWN_PROMPT} in the file where a case's own prompt should stand, or choose "
            "cases that share a prompt with task.cases.tags or task.cases.ids."
        )
    new_prompts = {}
    for own_prompt in own_prompts:
        filled_in = new_system.replace(_OWN_PROMPT, own_prompt or "").strip()
        new_prompts[own_prompt] = filled_in or None
    return tuple(replace(case, system=new_prompts[case.system]) for case in cases)


def _with_instructions(case: Case, instructions: str) -> Case:
    """Add the MCP servers' instructions to the case's system prompt, as an editor does."""
    if not case.system:
        return replace(case, system=instructions)
    return replace(case, system=f"{case.system}\n\n{instructions}")


def _absolute_path(setting: str | None) -> Path | None:
    return user_path(setting).absolute() if setting else None


class _PlannedExample(NamedTuple):
    case: Case
    family: str


class CaseSource(Source):
    """Reads one run's case file, and draws an example from each selected case in each selected family."""

    settings: CaseSettings

    def __init__(self, settings: CaseSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self._path = user_path(settings.file) if settings.file else EXAMPLE / "cases.yaml"
        self._worked_path = user_path(settings.worked) if settings.worked else EXAMPLE / "worked.yaml"
        replacements = Replacements(system=_absolute_path(settings.system), tools=_absolute_path(settings.tools))
        live_refusal = None if settings.live else _LIVE_IS_OFF
        try:
            self._file = self._read(self._path, live_refusal, replacements)
        except InputError as error:
            if settings.file or not settings.tools:
                raise
            raise InputError(
                f"{_TOOLS_WITHOUT_A_FILE} Without one, it is tried on the built-in example: {error}"
            ) from None
        self.cases = _select(self._file.cases, settings)
        if self._file.new_system is not None:
            self.cases = _with_new_system(self.cases, self._file.new_system)
        live = self._file.live
        if live and live.listing.instructions:
            self.cases = tuple(_with_instructions(case, live.listing.instructions) for case in self.cases)
        self._distractors = open_catalog(user_path(settings.distractors)) if settings.distractors else NO_TOOLS
        # Each example asks for these again.
        self._plan = lru_cache(self._make_plan)
        self._distractor_mixer = lru_cache(self._make_distractor_mixer)

    def _read(self, path: Path, live_refusal: str | None, replacements: Replacements) -> CaseFile:
        """Read a file once, though each job of a sweep asks for it."""
        return self.resources.loaded(
            (CaseFile, path.absolute(), live_refusal, replacements),
            lambda: read_case_file(path, self.resources, live_refusal, replacements),
        )

    @property
    def _worked_file(self) -> CaseFile:
        return self._read(self._worked_path, _WORKED_IS_LIVE, Replacements())

    def _make_distractor_mixer(self, seed: int) -> Callable[[Tools], Tools]:
        return families.distractor_mixer(self._distractors.tools, self.settings.tool_count, seed)

    def _check_distractors(self, selected_families: tuple[str, ...]) -> None:
        """Raise InputError unless `distractors` and `tool_count` agree with the selected families."""
        settings = self.settings
        is_crowded = families.CROWDED in selected_families
        if is_crowded and not settings.distractors:
            raise InputError("The family crowded needs other tools to add. Name a catalog in task.cases.distractors.")
        if not is_crowded and (settings.distractors or settings.tool_count):
            raise InputError(
                "task.cases.distractors and tool_count are for the family crowded. Add it to task_families."
            )
        if settings.tool_count:
            largest_count = len(self._distractor_mixer(0)(self.cases[0].tools))
            if largest_count < settings.tool_count:
                raise InputError(
                    f"task.cases.tool_count is {settings.tool_count}, and the distractors allow only {largest_count}."
                )

    def _make_plan(self, selected_families: tuple[str, ...]) -> list[_PlannedExample]:
        """List the case and the family of each example, in order."""
        self._check_distractors(selected_families)
        plan = []
        for case in self.cases:
            for family in selected_families:
                if families.applies(family, case):
                    plan.append(_PlannedExample(case, family))
        if not plan:
            raise InputError(
                f"No case can be made into {', '.join(selected_families)}. Widen task.cases.task_families."
            )
        return plan

    @cached_property
    def _worked_cases(self) -> list[Case]:
        """The cases to show as worked examples. A case whose request is also scored is left out."""
        if self.settings.file and not self.settings.worked:
            notice("cases: the worked examples are ours, with other tools. Name a file of yours in task.cases.worked.")
        scored = {folded(case.request) for case in self._file.cases}
        worked = [case for case in self._worked_file.cases if case.is_judged and folded(case.request) not in scored]
        if not worked:
            raise InputError("Every worked example is a scored case too. Give task.cases.worked other requests.")
        return worked

    def _outcomes_of(self, case: Case, selected_families: tuple[str, ...]) -> tuple[Outcome, ...]:
        """Return the state that each of a case's routes leaves, or nothing if it has no route.

        The first call plays the routes of all the run's cases together, since each route must wait before it is played
        again.
        """
        live = self._file.live
        if live is None or not isinstance(case, RouteCase):
            return ()
        if case.name not in live.outcomes:
            count = self.settings.num_examples if isinstance(self.settings.num_examples, int) else None
            rehearse(live, pool_of(self.resources), [case, *self.planned_cases(selected_families, count)])
        return live.outcomes[case.name]

    def planned_cases(self, selected_families: tuple[str, ...], count: int | None) -> list[Case]:
        """Return the cases behind the first `count` examples, each once. Unlike drawing those, this plays no route."""
        examples = self._plan(selected_families)[:count]
        cases_by_name = {example.case.name: example.case for example in examples}
        return list(cases_by_name.values())

    def size(self, selected_families: tuple[str, ...]) -> int:
        """Count the examples: one for each case in each of these families that applies to it."""
        return len(self._plan(selected_families))

    def files(self) -> list[Path]:
        """List every file that the examples are made from, so that DVC can watch them."""
        paths = [self._path, self._worked_path, *self._file.named_files, *self._worked_file.named_files]
        if self.settings.distractors:
            paths.append(user_path(self.settings.distractors))
        return paths

    def _draw_worked(self, draw: Draw) -> Problem:
        """Draw a worked example. It is shown as it was written, whichever family it stands for."""
        case = self._worked_cases[draw.index % len(self._worked_cases)]
        variant = variant_of(case, families.RECORDED, draw.rng, self._distractor_mixer(draw.seed), is_live=False)
        problem = problem_of(variant, self._distractors, is_live=False, outcomes=())
        return replace(problem, family=draw.family)

    def draw(self, draw: Draw) -> Problem:
        """Draw the example at `draw.index`. For a live case, this may first play the routes."""
        if draw.worked:
            return self._draw_worked(draw)
        case, family = self._plan(draw.families)[draw.index]
        is_live = self._file.live is not None
        rng = draw.shared(family, case.name)
        variant = variant_of(case, family, rng, self._distractor_mixer(draw.seed), is_live=is_live)
        outcomes = self._outcomes_of(case, draw.families)
        return problem_of(variant, self._distractors, is_live=is_live, outcomes=outcomes)

    @property
    def tool_kind(self) -> ToolKind:
        """LIVE if the case file has a `live` block, and RECORDED otherwise."""
        return ToolKind.LIVE if self._file.live else ToolKind.RECORDED

    @property
    def served(self) -> object:
        """The tools and instructions that the live servers listed, or None without live tools."""
        live = self._file.live
        if live is None:
            return None
        return live.listing.listed, live.listing.instructions

    @property
    def forces_calls(self) -> bool:
        """Whether any selected case has `tool_choice: required`."""
        return any(case.rules.must_call for case in self.cases)

    def offer(self, example: Example, turns: Sequence[Turn]) -> Offer:
        """Offer all of the example's tools, in every turn."""
        return Offer(tuple(schemas_by_name(example.tools)), must_call=must_call(example))

    def open_toolbox(self, example: Example) -> Toolbox:
        """Open what answers the calls of one episode: recorded results, or live tools."""
        live = self._file.live
        return open_toolbox(example, live.config if live else None, self.resources)
