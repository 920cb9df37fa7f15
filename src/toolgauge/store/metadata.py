"""What a run stores about itself. A field that a release adds needs a default, so that older runs open."""

from msgspec import Struct, field

from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.metric import COST_UNITS, Metric, Unit
from toolgauge.core.records import Json, ToolMode
from toolgauge.stats.figure import Figure


class TaskMetadata(Struct, frozen=True, omit_defaults=True):
    """What it takes to report a task's scores without importing the task."""

    metrics: tuple[str, ...]
    highlights: tuple[str, ...]
    contrasts: tuple[str, ...]
    lower_is_better: tuple[str, ...]
    scorer: str  # a hash of the scorer's code
    units: dict[str, Unit] = {}
    harness_metrics: tuple[str, ...] = ()
    scorer_version: str | None = None  # the task's own number, which counts in place of `scorer`
    recorded_results: bool = False  # its tools are the user's, so an error from one need not be the model's mistake
    leaderboard: Leaderboard | None = None
    finite: bool = False  # whether it can run out of examples
    available: int | None = None  # how many examples a finite task holds. An older run does not say
    shareable: bool | None = None  # whether its text may go into git and Markdown. An older run does not say

    @property
    def has_private_text(self) -> bool:
        """True if its prompts and replies must stay out of git and Markdown."""
        if self.shareable is None:
            return self.recorded_results and not self.leaderboard
        return not self.shareable

    @property
    def own_verdict(self) -> str | None:
        """The metric of a published benchmark, which counts controls too, and has a table to itself."""
        return self.leaderboard.metric if self.leaderboard else None

    @property
    def flags(self) -> dict[str, str]:
        """Its metrics that mark a turn out, each with what a page calls such turns."""
        return {self.leaderboard.disagreement: "disputed"} if self.leaderboard else {}

    def metric(self, name: str) -> Metric:
        """Return the unit and the direction of one of its metrics, or of one that every task has."""
        if name not in self.metrics and (name in COST_UNITS or name.startswith(("failed_at.", "status."))):
            return Metric(name, COST_UNITS.get(name, "share"), lower_is_better=True)
        return Metric(name, self.units.get(name, "share"), name in self.lower_is_better)

    def has_scorer_of(self, other: "TaskMetadata") -> bool:
        """True if both were scored by the same version of the scorer."""
        if self.scorer_version and other.scorer_version:
            return self.scorer_version == other.scorer_version
        return self.scorer == other.scorer


class RunMetadata(Struct, frozen=True, omit_defaults=True):
    """What a run's Parquet files say about it, from episodes.parquet on."""

    subject: str  # who was measured
    agent: str | None  # the scripted agent's name, if that was not a model
    tasks: dict[str, TaskMetadata] = {}
    format_versions: dict[str, int] = {}
    transcripts_hash: str | None = None

    @property
    def metric_names(self) -> list[str]:
        """The metrics of all its tasks."""
        return list(dict.fromkeys(name for task in self.tasks.values() for name in task.metrics))


class Traffic(Struct, frozen=True):
    """Counts of a run's requests and replies."""

    requests: int = 0
    retries: int = 0
    replies_from_journal: int = 0
    history_rewrites: tuple[str, ...] = ()
    replies_after_5xx: int = 0
    replies_with_calls: int = 0  # of those to requests that offered tools through the API
    calls_left_as_text: int = 0  # the further replies that were whole calls, which no parser read
    unverified_replies: int = 0  # kept from an earlier attempt, on an endpoint whose weights have no revision
    counted_prompt_tokens: int = 0  # of the requests for which the server said how many were cached
    cached_prompt_tokens: int = 0

    @property
    def leaves_calls_as_text(self) -> bool:
        """True if the server's parser missed over a fifth of the calls."""
        return self.calls_left_as_text > 0.2 * (self.replies_with_calls + self.calls_left_as_text)


class ParserChange(Struct, frozen=True):
    """An example in which the server's parser changed a well-formed call."""

    example_id: str
    tool_mode: ToolMode
    change: str | None  # None where it would quote text that must stay out of git


class ParserFaults(Struct, frozen=True):
    """The turns whose parsed calls are not what the model wrote."""

    hid_a_broken_call: int = 0
    changed_a_sound_call: int = 0
    first_changes: tuple[ParserChange, ...] = ()


class Hardware(Struct, frozen=True):
    """The machine on which toolgauge ran."""

    system: str
    machine: str
    cpus: int | None
    gpus: tuple[str, ...]


class Timings(Struct, frozen=True):
    """How many seconds the rollout and the engine's start took."""

    rollout_s: float
    engine_start_s: float


class ModelRecord(Struct, frozen=True):
    """The model that really answered."""

    name: str | None
    revision: str | None
    weights_bytes: int | None = None
    listed_as: str | None = None  # the one model that an endpoint lists, if that has another name


class PromptCheck(Struct, frozen=True, kw_only=True):
    """What reaches the model of a fixed conversation. A part that could not be checked is in no list."""

    seen_by: str  # the server's route, the chat template or token counts
    arrives: tuple[str, ...] = ()
    restored: tuple[str, ...] = ()  # it arrives through a repair, which an app on this server would lack
    dropped: tuple[str, ...] = ()
    adds_date: bool = False
    rendered: dict[str, str] = {}  # each request of that conversation, as the model gets it

    @property
    def fates(self) -> dict[str, str]:
        """What happens to each part of a request, in words."""
        fates = dict.fromkeys(self.dropped, "is dropped")
        fates |= dict.fromkeys(self.restored, "arrives by a repair")
        fates |= dict.fromkeys(self.arrives, "arrives")
        if self.adds_date:
            fates["today's date"] = "is added"
        return fates


class Wording(Struct, frozen=True):
    """A system prompt and a catalog of the user's. A git revision has no data/ to read them from."""

    system: str
    tools: tuple[str, ...]  # each function as JSON, which keeps it on one line
    example_ids: tuple[str, ...]  # a few that have it


class Recheck(Struct, frozen=True):
    """What came of a turn that the gate asked again. The counts are of its further samples."""

    example_id: str
    tool_mode: ToolMode
    turn: int
    scored: int
    errors: int
    successes: int
    unasked_writes: int
    forbidden_calls: int


class RunRecord(Struct, frozen=True, kw_only=True):
    """The contents of run.json."""

    format_version: int
    toolgauge: str
    subject: str
    config: Json
    engine: Json  # its name and version, and what else that engine records
    model: ModelRecord | None
    hardware: Hardware
    traffic: Traffic
    timings: Timings
    episodes: dict[str, int]  # by status
    first_errors: dict[str, str | None]  # by status. None where it might quote text that must stay out of git
    tokens: dict[str, int]
    warnings: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()  # what the preflight had no way to check
    parser_faults: ParserFaults = field(default_factory=ParserFaults)
    prompt: PromptCheck | None = None
    transcripts_hash: str | None = None
    timings_hash: str | None = None
    stopped_early: bool = False  # by `toolgauge gate`, once the rest could not save it
    turns_left: int = 0  # that it never asked, controls aside
    # Where the run folder is the project: a hash of each file that it was made from, by its path from there.
    input_files: dict[str, str] = {}
    model_files: dict[str, str] = {}
    params_hash: str | None = None
    wordings: tuple[Wording, ...] = ()
    conf: Json | None = None  # what the conf/ of the current folder said, so that a later edit of it is noticed
    rechecks: tuple[Recheck, ...] = ()

    @property
    def errors(self) -> int:
        """How many episodes failed through no fault of the model."""
        return sum(self.episodes[status] for status in self.first_errors)


class SummaryRow(Struct, frozen=True):
    """A row of metrics.parquet: one mean, with its 95% interval. A null seed means all seeds."""

    task: str
    family: str
    tool_mode: str
    seed: int | None
    metric: str
    mean: float | None
    low: float | None
    high: float | None
    n: int
    clusters: int
    errors: int
    control: bool
    subject: str

    @property
    def figure(self) -> Figure | None:
        """The mean with its interval, or None if no turn has a value."""
        if self.mean is None or self.low is None or self.high is None:
            return None
        return Figure(self.mean, self.low, self.high, self.n)


class BaselineScore(Struct, frozen=True, omit_defaults=True):
    """What one script scores on a task in one tool mode."""

    n: int
    success: float
    reward: float
    uses_key: bool = False
    solver: bool = False  # it simply solves the task in this mode, so it shows no floor


class ToolEffect(Struct, frozen=True):
    """The change in a metric from `none` to another tool mode."""

    change: float
    low: float
    high: float
    p: float
    n: int
    control: bool


Baselines = dict[str, dict[str, dict[str, BaselineScore]]]  # by task, tool mode and agent
ToolEffects = dict[str, dict[str, dict[str, dict[str, ToolEffect]]]]  # by task, tool mode, family and metric


class SweepJob(Struct, frozen=True):
    """One job of a sweep: its folder, its swept values, and how it ended."""

    folder: str
    swept: dict[str, str]
    error: str | None
    exit_code: int
    baseline: str | None = None  # these three are about the group of jobs that it belongs to
    gate: str | None = None
    cause: str | None = None


class SweepRecord(Struct, frozen=True):
    """The contents of sweep.json."""

    format_version: int
    jobs: tuple[SweepJob, ...]


class LabelSuccess(Struct, frozen=True):
    """The success rate of the turns with one label, such as a tool or a tag, with its 95% interval."""

    n: int
    success: float
    low: float
    high: float


class VariantChange(Struct, frozen=True):
    """A derived family's success, against that of the examples that it was derived from."""

    base: str  # their family
    n: int
    a: float
    b: float
    change: float
    low: float
    high: float


class Breakdown(Struct, frozen=True):
    """One task's results in one tool mode, by label, by mistake and by derived family."""

    success_by: dict[str, dict[str, LabelSuccess]]  # by label and value
    mistakes: dict[str, dict[str, int]]  # by kind and value
    variants: dict[str, VariantChange]  # by family


Breakdowns = dict[str, dict[str, Breakdown]]  # by task and tool mode
