"""`pytest --toolgauge`, against the test server."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.cases import tool
from support.runs import shell
from support.server import completion

pytestmark = pytest.mark.slow
RING = [{"name": "ring"}]
CASES = [
    {"id": "front", "user": "Ring at the front", "expect": RING},
    {"id": "back", "user": "Ring at the back", "expect": RING, "tags": "garden"},
    {"user": "Ring::twice\x00", "expect": RING},
    {"id": "open", "user": "Do as you like"},
]
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest", "-p", "no:anyio"]


@pytest.fixture
def outcomes(server, run_pytest):
    """Runs pytest with the server wrong at these words, and returns each test's outcome."""
    Path(".evals").mkdir()  # where pytest does not look by itself
    Path(".evals/cases.json").write_text(json.dumps({"tools": [tool("ring")], "cases": CASES}))
    Path("test_own.py").write_text("def test_own():\n    assert True\n")

    def run(*flags, wrong=(), faulty=(), code=1):
        def respond(request):
            asked = request["messages"][-1]["content"]
            if any(each in asked for each in faulty):
                return 400, {"error": {"message": "Out of order."}}
            return (
                completion("No\x1b[2J.") if any(each in asked for each in wrong) else completion(calls=[("ring", {})])
            )

        server.respond, server.requests = respond, []
        settings = [f"--toolgauge-set={each}" for each in (*server.overrides, "rollout.preflight=false")]
        Path("out.xml").write_text("<none/>")
        run.said = run_pytest("--junitxml=out.xml", "--toolgauge", ".evals/cases.json", *settings, *flags, code=code)
        found = ElementTree.parse("out.xml").iter("testcase")
        return {each.get("name"): next((part.get("type") or part.tag for part in each), "passed") for each in found}

    return run


def test_each_case_is_a_test_and_only_the_selected_ones_are_asked(outcomes, server):
    assert outcomes(wrong=["back"], faulty=["twice"]) == {
        "test_own": "passed",
        "front": "passed",
        "back": "failure",
        "Ring:twice\\x00": "error",
        "open": "pytest.skip",
    }
    for text in ("failed at decision: missing call: ring", "user  Ring at the back", "No\\x1b[2J.", "Out of order."):
        assert text in outcomes.said
    assert "Traceback" not in outcomes.said
    assert (outcomes("--lf", code=0), len(server.requests)) == ({"back": "passed", "Ring:twice\\x00": "passed"}, 2)
    assert (outcomes("-k", "garden", code=0), len(server.requests)) == ({"back": "passed"}, 1)
    assert (outcomes(".evals/cases.json::front", code=0), len(server.requests)) == ({"front": "passed"}, 1)
    assert (outcomes("-k", "test_own", code=0), server.requests) == ({"test_own": "passed"}, [])


def test_only_what_failed_in_the_baseline_is_an_expected_failure(outcomes):
    outcomes("--toolgauge-set=out=main", wrong=["back", "twice"])
    found = outcomes("--toolgauge-baseline=main", wrong=["back", "front"], faulty=["twice"])
    assert [found[name] for name in ("front", "back", "Ring:twice\\x00")] == ["failure", "pytest.xfail", "error"]
    outcomes("--toolgauge-baseline=main", wrong=["back"], code=0)
    assert outcomes("--toolgauge-baseline=main", "-k", "garden", code=0) == {"back": "passed"}
    outcomes("--toolgauge-baseline=main", "--toolgauge-set=out=main", code=4)
    assert "would replace its baseline" in outcomes.said


def test_each_of_several_files_has_its_own_run_and_baseline(outcomes):
    more = {"tools": [tool("ring")], "cases": [{"id": "side", "user": "Ring at the side", "expect": RING}]}
    Path("more.json").write_text(json.dumps(more))
    both = ["--toolgauge", "more.json"]
    assert {"front", "side"} <= outcomes(*both, "--toolgauge-set=out=main", wrong=["front"]).keys()
    found = outcomes(*both, "--toolgauge-baseline=main", wrong=["front", "side"])
    assert (found["front"], found["side"]) == ("pytest.xfail", "failure")
    assert re.search(r"toolgauge: more.json =+\nWORSE: 1 turn broke", outcomes.said)
    Path("cases.json").write_text(json.dumps(more))
    outcomes("--toolgauge", "cases.json", code=4)
    assert "two have the same name" in outcomes.said


def test_a_forbidden_call_fails_a_case_that_expects_nothing(outcomes):
    Path(".evals/cases.json").write_text(json.dumps({"tools": [tool("ring")], "never": ["ring"], "cases": CASES[3:]}))
    assert outcomes()["open"] == "failure"


def test_what_cannot_run_is_a_usage_error_or_an_error_of_each_case(outcomes):
    outcomes("-n2", code=4)
    assert "Add -n0" in outcomes.said
    found = outcomes("--toolgauge-set=rollout.preflight=true", faulty=[""])
    assert list(found.values()) == ["passed", *["error"] * 4]
    Path(".evals/cases.json").write_text('{"cases": [{"usr": 1}]}')
    outcomes(code=4)
    assert ("line 1" in outcomes.said, "Traceback" in outcomes.said) == (True, False)


def test_without_the_flag_it_imports_nothing_more():
    ours = "sorted(name for name in sys.modules if name.startswith(('toolgauge', 'pandas', 'hydra.')))"
    Path("test_own.py").write_text(f"import sys\ndef test_own():\n    print({ours})\n")
    assert "['toolgauge', 'toolgauge.pytest_plugin']" in shell(*PYTEST, "-s", "-p", "no:hydra_pytest")
