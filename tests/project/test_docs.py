"""The manual says what the code does."""

import importlib
import json
import re
import shlex
import shutil
from pathlib import Path
from urllib.request import urlopen

import pytest
from support.live import office
from support.logs import chat, recorder, say
from support.runs import ROOT, SMALL, TOOLGAUGE, new_repository, shell
from support.server import agent, completion
from support.tasks import agent_scores, bound_task, bound_tasks

import toolgauge
from toolgauge.cli import _parser
from toolgauge.config.compose import compose_config
from toolgauge.config.overrides import as_hydra_takes
from toolgauge.core.calls import CALL_METRICS
from toolgauge.core.metric import RIGHT_DESPITE_FORMAT
from toolgauge.tasks import bfcl
from toolgauge.tasks.cases.file.syntax import WrittenCase, WrittenLive
from toolgauge.tasks.cases.match.patterns import MATCHERS
from toolgauge.tasks.cases.source import EXAMPLE

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMMON = {"max_tokens", "max_tool_turns", "every_seed"}  # the page on configuration has these
SAMPLES = {"coherence": 0, "analysis": 1, "repair": 5, "routing": 1}


@pytest.mark.parametrize("task", SAMPLES)
def test_each_tasks_sample_metrics_settings_and_weights(task):
    section = (ROOT / "docs/tasks.md").read_text().split(f"\n## {task}\n")[1].split("\n## ")[0]
    bound = bound_tasks()[task]
    assert bound.example(1, SAMPLES[task]).turns[0] in section
    own = set(bound.settings.__struct_fields__) - {"num_examples", "task_families", *COMMON}
    metrics = set(bound.task.metrics) - {*CALL_METRICS, RIGHT_DESPITE_FORMAT}  # the page's opening has those
    assert [name for name in (*metrics, *bound.task.families, *own) if f"`{name}`" not in section] == []
    weights = {name: float(weight) for name, weight in re.findall(r"\| `(\w+)` \| (-?0\.\d\d) \|", section)}
    assert weights == importlib.import_module(bound.task.score.__module__).WEIGHTS


def test_the_page_on_cases_names_every_key_and_its_file_loads():
    live = (ROOT / "docs/live.md").read_text()
    page, task = (ROOT / "docs/cases.md").read_text() + live, bound_tasks()["cases"].task
    settings = set(task.settings.__struct_fields__) - COMMON
    names = (*task.metrics, *task.families, *settings, *WrittenCase.__struct_fields__, *WrittenLive.__struct_fields__)
    assert [name for name in names if f"`{name}`" not in page] == []
    assert [name for name in MATCHERS if f"`{{{name}:" not in page] == []
    shutil.copy(EXAMPLE / "tools.json", ".")
    for text in (page, (ROOT / "README.md").read_text()):
        Path("cases.yaml").write_text(text.split("```yaml")[1].split("```")[0])
        assert toolgauge.load_environment("cases", file="cases.yaml").dataset


@pytest.mark.slow
@pytest.mark.usefixtures("no_clock")
def test_the_oracle_passes_the_file_on_the_page_on_live_tools():
    office()
    Path("cases.yaml").write_text((ROOT / "docs/live.md").read_text().split("```yaml")[1].split("```")[0])
    played = agent_scores(bound_task("cases", file="cases.yaml", live=True), "oracle", "auto")
    assert [score.success for _, score in played] == [True] * 4


def test_the_page_on_bfcl_names_every_category_metric_and_setting():
    page = (ROOT / "docs/bfcl.md").read_text()
    settings = set(bfcl.TASK.settings.__struct_fields__) - COMMON
    assert [name for name in (*bfcl.TASK.highlights, *settings) if f"`{name}`" not in page] == []
    assert [name for name, size in bfcl.categories.LEADERBOARD.sizes.items() if f"`{name}` {size:,}" not in page] == []


def test_the_list_of_commands_is_whole():
    offered = re.findall(r"^    (\w+) ", shell(*TOOLGAUGE, "--help"), re.MULTILINE)
    listed = re.findall(r"^\| `toolgauge (\w+)", (ROOT / "docs/commands.md").read_text(), re.MULTILINE)
    assert "gate" in listed
    assert sorted(listed) == sorted(offered)


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_every_command_in_the_manual_is_taken_with_its_flags_and_settings():
    lines = [
        line for page in PAGES for block in blocks_of(page, "sh") for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("toolgauge ")]
    assert len(commands) > 30
    for words in commands:
        arguments, overrides = _parser().parse_known_args(words[: words.index(">")] if ">" in words else words)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles], anchor


@pytest.mark.slow
def test_the_commands_of_the_first_page_lead_from_an_app_to_a_verdict(server):
    def respond(request):
        asked = str(request["messages"][-1]["content"])
        if not asked.startswith("Weather"):
            return agent("oracle")(request)
        is_right = is_recording or "Copy the city" in str(request) or "1" in asked
        return completion(calls=[("weather", {"city": asked.split()[-1] if is_right else "Paris"})])

    page = (ROOT / "docs/start.md").read_text().replace("http://127.0.0.1:8080/v1", server.url)
    recording, *others = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    server.respond, is_recording = respond, True
    with recorder(server.url) as proxy:
        assert recording.replace("8081", "0").split()[1:] == proxy.args[len(TOOLGAUGE) :]
        for n in range(30):
            asked = chat(messages=[say("system", "Be brief."), say("user", f"Weather in Town{n}")])
            urlopen(f"{proxy.url}/chat/completions", json.dumps(asked).encode()).close()
    is_recording = False
    new_repository()
    Path("prompt.txt").write_text("Be brief. Copy the city from the request.")
    said = " ".join(shell("bash", "-ec", "\n".join(others)).split())
    for words in (
        "Wrote 30 cases",
        "stands nowhere in the conversation: 18 turns",
        "pass: better",
        "12 passed, 18 xfailed",
    ):
        assert words in said
    assert "--max-broken 0" in Path(".github/workflows/toolgauge.yml").read_text()


def test_the_page_on_scenarios_has_a_real_sample_of_each_family_and_every_setting_and_metric():
    page, bound = (ROOT / "docs/scenarios.md").read_text(), bound_task("scenarios", num_examples=156)
    sampled = {
        example.family for example in bound.examples([1]) if f"`{example.family}` | {example.turns[0]} |" in page
    }
    assert sampled == set(bound.families)
    settings = set(bound.settings.__struct_fields__) - {"task_families", *COMMON}
    assert [name for name in (*settings, *bound.task.highlights) if f"`{name}`" not in page] == []
