"""The manual says what the code does."""

import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support.live import office
from support.runs import ROOT, SMALL
from support.tasks import agent_scores, bound_task, bound_tasks

import toolgauge
from docs import generate
from toolgauge.cli.parser import build_parser
from toolgauge.config.compose import compose_config
from toolgauge.config.flat import flatten
from toolgauge.config.overrides import as_hydra_takes
from toolgauge.core.bound_task import find_task
from toolgauge.core.calls import CALL_METRICS
from toolgauge.core.metric import RIGHT_DESPITE_FORMAT
from toolgauge.tasks import bfcl
from toolgauge.tasks.cases.file.syntax import WrittenCase, WrittenLive
from toolgauge.tasks.cases.match.patterns import MATCHERS
from toolgauge.tasks.cases.source import EXAMPLE

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SAMPLES = {"coherence": 0, "analysis": 1, "repair": 5, "routing": 1}


@pytest.mark.parametrize("task", SAMPLES)
def test_each_tasks_sample_metrics_and_weights(task):
    section = (ROOT / "docs/reference/tasks.md").read_text().split(f"\n## {task}\n")[1].split("\n## ")[0]
    bound = bound_tasks()[task]
    assert bound.example(1, SAMPLES[task]).turns[0] in section
    metrics = set(bound.task.metrics) - {*CALL_METRICS, RIGHT_DESPITE_FORMAT}  # the page's opening has those
    assert [name for name in (*metrics, *bound.task.families) if f"`{name}`" not in section] == []
    weights = {name: float(weight) for name, weight in re.findall(r"\| `(\w+)` \| (-?0\.\d\d) \|", section)}
    assert weights == importlib.import_module(bound.task.score.__module__).WEIGHTS


def test_the_page_on_cases_names_every_field_and_its_file_loads():
    live = (ROOT / "docs/reference/live.md").read_text()
    page, task = (ROOT / "docs/reference/cases.md").read_text() + live, bound_tasks()["cases"].task
    names = (*task.metrics, *task.families, *WrittenCase.__struct_fields__, *WrittenLive.__struct_fields__)
    assert [name for name in names if f"`{name}`" not in page] == []
    assert [name for name in MATCHERS if f"`{{{name}:" not in page] == []
    shutil.copy(EXAMPLE / "tools.json", ".")
    for text in (page, (ROOT / "docs/guides/test-my-agent.md").read_text()):
        Path("cases.yaml").write_text(text.split("```yaml")[1].split("```")[0])
        assert toolgauge.load_environment("cases", file="cases.yaml").dataset


@pytest.mark.slow
@pytest.mark.usefixtures("no_clock")
def test_the_oracle_passes_the_file_on_the_page_on_live_tools():
    office()
    Path("cases.yaml").write_text((ROOT / "docs/reference/live.md").read_text().split("```yaml")[1].split("```")[0])
    played = agent_scores(bound_task("cases", file="cases.yaml", live=True), "oracle", "auto")
    assert [score.success for _, score in played] == [True] * 4


def test_the_page_on_bfcl_names_every_category_and_metric():
    page = (ROOT / "docs/reference/bfcl.md").read_text()
    assert [name for name in bfcl.TASK.highlights if f"`{name}`" not in page] == []
    assert [name for name, size in bfcl.categories.LEADERBOARD.sizes.items() if f"`{name}` {size:,}" not in page] == []


def test_the_generated_pages_are_up_to_date():
    stale = [path.name for path, text in generate.pages().items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


def test_the_page_of_settings_has_every_setting():
    page = generate.settings_page()
    config = compose_config([f"task=[{','.join(generate.TASKS)}]"])
    shared = set(toolgauge.Settings.__struct_fields__)
    names = set(flatten(config.as_json() | {"task": {}}))
    for task, values in config.task.items():
        own = set(find_task(values["_target_"]).settings.__struct_fields__) - shared
        names |= {f"task.{task}.{name}" for name in own} | {f"task.NAME.{name}" for name in shared}
    assert [name for name in names if f"`{name}`" not in page] == []


def test_the_readme_and_the_guides_stay_short():
    def words_in(*pages):
        return sum(len(page.read_text().split()) for page in pages)

    assert words_in(ROOT / "README.md") < 800
    assert words_in(ROOT / "README.md", ROOT / "docs/concepts.md", *ROOT.glob("docs/guides/*.md")) < 5000


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_screen_in_the_readme_is_that_of_the_committed_run(cli, monkeypatch):
    (screen,) = blocks_of(ROOT / "README.md", "text")
    monkeypatch.chdir(ROOT)
    shown = [line.split() for line in cli("show", ".").splitlines()]
    assert [line for line in screen.splitlines() if line.split() not in shown] == []


def test_every_command_in_the_manual_is_taken_with_its_flags_and_settings():
    lines = [
        line for page in PAGES for block in blocks_of(page, "sh") for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("toolgauge ")]
    assert len(commands) > 30
    for words in commands:
        arguments, overrides = build_parser().parse_known_args(words[: words.index(">")] if ">" in words else words)
        assert [word for word in overrides if "=" not in word] == [], words
        is_of_our_conf = "task=units" not in words
        if arguments.command == "run" and not arguments.multirun and is_of_our_conf:
            compose_config(as_hydra_takes([*arguments.overrides, *overrides]))


def test_the_python_programs_in_the_manual_run(cli, capsys):
    cli("run", "engine=scripted", *SMALL, "out=.")
    programs = [block for page in PAGES for block in blocks_of(page, "python") if "import verifiers" not in block]
    assert len(programs) == 4  # Verifiers has an environment of its own, in tests/adapters
    for program in programs:
        exec(program, {})
        assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles], anchor


def test_the_page_on_scenarios_has_a_real_sample_of_each_family_and_every_metric():
    page, bound = (ROOT / "docs/reference/scenarios.md").read_text(), bound_task("scenarios", num_examples=156)
    sampled = {
        example.family for example in bound.examples([1]) if f"`{example.family}` | {example.turns[0]} |" in page
    }
    assert sampled == set(bound.families)
    assert [name for name in bound.task.highlights if f"`{name}`" not in page] == []
