"""`gate`, `compare`, the API and pytest agree, also on a server whose replies vary."""

import json
import os
import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from support.cases import tool
from support.runs import report, scores
from support.server import completion
from support.sizes import sample_size

import toolgauge

TOOLS = [tool("ring"), tool("wipe"), tool("burn")]
CASES = ["task=cases", "task.cases.file=cases.json", "task.cases.num_examples=null", "tool_mode=auto"]
QUIET = ["rollout.preflight=false", "baselines=false", "audit.enabled=false", "rollout.max_error_rate=1"]
REPLIES = {
    ".": completion(calls=[("ring", {})]),
    "x": completion("No."),
    "w": completion(calls=[("wipe", {})]),
    "f": completion(calls=[("burn", {})]),
    "e": (400, {"error": {"message": "Out of order."}}),
    "5": (500, {"error": {"message": "Oh."}}),
}
STEADY = ["."] * 12 + ["x", "w"]
CHANGES = [".", "x", "x.", "x.", "xxx.", "w", "wx", "f", "xf", "e", "xe", "5.", "5.x"]


def write_cases(count, must_pass=(), without_expect=(), ring="ring"):
    cases = [{"id": f"c{at}", "user": f"Ring {at}", "must_pass": at in must_pass} for at in range(count)]
    cases = [case if at in without_expect else case | {"expect": [{"name": ring}]} for at, case in enumerate(cases)]
    tools = [tool(ring), *TOOLS[1:]]
    Path("cases.json").write_text(json.dumps({"tools": tools, "read_only": [ring], "never": ["burn"], "cases": cases}))


def serve(server, scripts):
    """Each case has a letter for each time that it is asked, and the last one holds from then on."""
    asked = Counter()

    def respond(request):
        at = int(request["messages"][0]["content"].split()[-1])
        asked[at] += 1
        return REPLIES[scripts[at][min(asked[at], len(scripts[at])) - 1]]

    server.respond, server.requests = respond, []


def test_a_flip_is_asked_again_past_the_journal_and_stays_out_of_the_means(cli, server):
    write_cases(4)
    serve(server, "....")
    cli("run", *server.overrides, *CASES, *QUIET, "out=base")
    for first_replies in (["x", "x."], ["x", "x."], [".", "."]):
        serve(server, [*first_replies, ".", "."])
        said = cli("gate", "base", "model.revision=2", "--max-broken=1")
        assert len(scores("runs/gate")) == 4
        assert report("metrics", "runs/gate")["cases"]["auto"]["success"] == 0.5
        assert len(pd.read_parquet("runs/gate/data/rechecks.parquet")) == 8
        assert len(server.requests) in (8, 12)
        assert ("Broke: c0." in said) == (first_replies[0] == "x")
    cli("gate", "base", "model.revision=3", "--max-broken=0")
    assert not Path("runs/gate/data/rechecks.parquet").exists()


def test_a_renamed_tool_can_pass_and_a_case_that_then_fails_is_named(cli, server):
    write_cases(3)
    serve(server, "...")
    cli("run", *server.overrides, *CASES, *QUIET, "out=base")
    write_cases(3, ring="knock")
    server.respond = lambda request: completion(calls=[("knock", {})])
    cli("gate", "base", "--max-broken=0")
    server.respond = lambda request: (
        completion("No.") if "Ring 1" in str(request) else completion(calls=[("knock", {})])
    )
    assert "Broke: c1." in cli("gate", "base", "--max-broken=0", "--html=page.html", code=1)


@pytest.mark.parametrize("seed", range(sample_size(12, thorough=150)))
def test_every_way_to_a_verdict_agrees(cli, server, run_pytest, seed):
    rng = random.Random(seed)
    write_cases(10, must_pass=rng.sample(range(30), 1), without_expect=rng.sample(range(10), 1))
    before = rng.choices(STEADY, k=10)
    after = before.copy()
    changes = rng.sample(CHANGES, 2)
    for at in rng.sample(range(10), rng.choice([1, 1, 2, 5, 8])):
        after[at] = rng.choice(changes)
    settings = [*server.overrides, *QUIET, f"repeats={rng.choice([1, 1, 3])}", "rollout.concurrency=1"]
    serve(server, before)
    cli("run", *settings, *CASES, "out=base")

    serve(server, after)
    run_pytest(
        "--toolgauge=cases.json", "--toolgauge-baseline=base", *(f"--toolgauge-set={s}" for s in settings), code=None
    )
    result = toolgauge.compare("base", os.path.relpath(Path("runs/pytest").resolve()), max_broken=0)
    assert (run_pytest.code, result.cause in run_pytest.said) == (0 if result else 1, True), run_pytest.said
    code = {"pass": 0, "worse": 1, "undecided": 4}[result.gate]
    serve(server, after)
    cli("gate", "base", "--max-broken=0", "--json", code=code)
    gated = json.loads(cli.out)
    cli("compare", "base", gated["b"]["name"], "--max-broken=0", "--json", code=code)
    assert json.loads(cli.out) == gated
    for key in ("broke", "unsteady", "forbidden_calls"):
        assert gated[key] == result.details[key]
