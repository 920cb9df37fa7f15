"""Each guide's commands run as they are written, and lead to a verdict. Scripts stand in for every model."""

import json
import re
from pathlib import Path
from urllib.request import urlopen

import pytest
from support.llama_cpp import install_stand_ins
from support.logs import chat, recorder, say
from support.runs import ROOT, TOOLGAUGE, checkpoint, new_repository, shell
from support.server import agent, completion

pytestmark = pytest.mark.slow
GUIDES = ROOT / "docs/guides"
SERVER_IN_THE_GUIDES = "http://127.0.0.1:8080/v1"


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    install_stand_ins(tmp_path, monkeypatch)


def blocks_of(guide, server=None, **placeholders):
    """The guide's blocks of commands, with each placeholder filled in."""
    text = (GUIDES / f"{guide}.md").read_text()
    for name, value in placeholders.items():
        text = re.sub(rf"\b{name}\b", value, text)
    if server:
        text = text.replace(SERVER_IN_THE_GUIDES, server.url)
    return re.findall(r"```sh\n(.*?)```", text, re.DOTALL)


def run(block, code=0):
    return " ".join(shell("bash", "-ec", block, code=code).split())


def gguf(name, script):
    Path(name).write_text(f"GGUF {script} {name}")
    return name


def test_every_guide_is_run_here_and_says_what_to_do_when_undecided():
    for guide in GUIDES.glob("*.md"):
        assert f'"{guide.stem}"' in Path(__file__).read_text()
        assert "## If the verdict is UNDECIDED" in guide.read_text()


def test_measure_a_model():
    models = {"MODEL": gguf("first.gguf", "oracle"), "OTHER_MODEL": gguf("other.gguf", "idle")}
    measure, show_failures, gate, compare = blocks_of("measure-a-model", **models)
    assert "100.0%" in run(measure)
    run(show_failures)
    assert Path("runs/first/reports/report.html").exists()
    assert "WORSE" in run(gate, code=1)
    assert "WORSE" in run(compare)


def test_gate_a_quantisation():
    gguf("BF16.gguf", "oracle")
    gguf("Q8_0.gguf", "oracle")
    checkpoint("oracle")
    gate, study, tolerate = blocks_of("gate-a-quantisation", MODEL="checkpoint")
    assert "PASS" in run(gate)
    smaller = "toolgauge study set . overrides task=scenarios num_examples=130; toolgauge study set . sizes Q8_0 Q6_K\n"
    said = run(study.replace("dvc repro", smaller + "dvc repro") + tolerate)
    at_first, with_more_tolerance = said.split("> toolgauge study compare ")[1:]
    assert at_first.startswith("UNDECIDED")
    assert with_more_tolerance.startswith("PASS: both candidates pass. Ship runs/Q6_K")


def test_gate_a_fine_tune():
    Path("trainer").mkdir()
    for step, script in ((0, "always_call"), (500, "oracle"), (1000, "idle")):
        engine = checkpoint(script, f"trainer/checkpoint-{step}")[:2]
    gate, choose, train = blocks_of(
        "gate-a-fine-tune",
        BASE_MODEL=gguf("base.gguf", "oracle"),
        TUNED_MODEL=gguf("tuned.gguf", "idle"),
        TRAINER_OUTPUT="trainer",
        BASE_FOLDER="trainer/checkpoint-0",
        TRAINING_PYTHON=str(Path("bin/trl").absolute()),
    )
    assert "WORSE" in run(gate, code=1)

    smaller = "toolgauge study set . overrides task=coherence num_examples=60"
    on_the_stand_in = " ".join([smaller, *(f'"{override}"' for override in engine)])
    assert "Ship runs/checkpoint-500" in run(choose.replace("dvc repro", f"{on_the_stand_in}\ndvc repro"))
    assert "Ship runs/percent-25" in run(train.replace("dvc repro", f"{smaller}\ndvc repro"))


def test_run_a_sweep():
    sweep, show, compare, more_seeds = blocks_of("run-a-sweep", MODEL=gguf("model.gguf", "oracle"))
    run(sweep)
    assert len(json.loads(Path("runs/sweep/sweep.json").read_text())["jobs"]) == 12
    assert "shots=2" in run(show)
    assert Path("runs/sweep/sweep.csv").exists()
    assert "PASS" in run(compare)
    run(more_seeds)
    assert len(json.loads(Path("runs/sweep/sweep.json").read_text())["jobs"]) == 20


def weather_agent(is_always_right):
    """Names the right city for a town with a 1 in its name, or when its prompt says to copy the city."""

    def respond(request):
        asked = str(request["messages"][-1]["content"])
        if not asked.startswith("Weather"):
            return agent("oracle")(request)
        is_right = is_always_right or "Copy the city" in str(request) or "1" in asked
        return completion(calls=[("weather", {"city": asked.split()[-1] if is_right else "Paris"})])

    return respond


def test_test_my_agent_and_then_gate_pull_requests(server):
    record, make_cases, measure, gate, as_tests = blocks_of("test-my-agent", server)
    server.respond = weather_agent(is_always_right=True)
    with recorder(server.url) as proxy:
        assert record.replace("8081", "0").split()[1:] == proxy.args[len(TOOLGAUGE) :]
        for town in range(30):
            asked = chat(messages=[say("system", "Be brief."), say("user", f"Weather in Town{town}")])
            urlopen(f"{proxy.url}/chat/completions", json.dumps(asked).encode()).close()
    server.respond = weather_agent(is_always_right=False)
    new_repository()
    Path("prompt.txt").write_text("Be brief. Copy the city from the request.")
    assert "Wrote 30 cases" in run(make_cases)
    assert "18 turns" in run(measure)
    assert "PASS" in run(gate)
    assert "12 passed, 18 xfailed" in run(as_tests)

    create, commit_baseline, try_a_change = blocks_of("gate-pull-requests", server)
    run(create + commit_baseline)
    assert "--max-broken 0" in Path(".github/workflows/toolgauge.yml").read_text()
    assert "PASS" in run(f"cd evals\n{try_a_change}")
