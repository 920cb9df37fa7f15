"""Another system prompt, other tools or some of the cases, with no copy of the case file."""

import json
import shutil
from pathlib import Path

import pytest
from support.cases import bound_cases, tool
from support.runs import commit, new_repository, report
from support.server import completion
from support.tasks import bound_task

from toolgauge.errors import InputError

TOOLS = [tool("ring", bell={"type": "string"}) | {"description": "Ring a bell."}, tool("knock")]
CASES = [{"id": n, "user": f"Ring {n}", "tags": [n % 2, "all"], "expect": [{"name": "ring"}]} for n in range(40)]
OWN = ["task=cases", "task.cases.file=cases.json", "rollout.preflight=false", "baselines=false"]


@pytest.fixture(autouse=True)
def files(isolated):
    Path("cases.json").write_text(json.dumps({"system": "Be brief. Be kind.", "tools": TOOLS, "cases": CASES}))
    Path("new.txt").write_text("Be brief. Use the tools.\n")
    Path("new.json").write_text(json.dumps([TOOLS[0] | {"description": "Ring the door's bell."}, tool("wave")]))


def offers(bound):
    return [(each.system, each.tools[-1]["function"]["name"]) for each in bound.examples([1])]


def test_a_new_prompt_or_catalog_reaches_every_case():
    new = {"system": "new.txt", "tools": "new.json"}
    own = {"system": "Old", "tools": TOOLS}
    in_messages = {
        "messages": [{"role": "system", "content": "Old"}, {"role": "user", "content": "Hi"}],
        "tools": TOOLS,
    }
    replaced = ("Be brief. Use the tools.", "wave")
    assert offers(bound_cases([CASES[0] | own, in_messages], None, **new)) == [replaced] * 2
    assert offers(bound_cases([CASES[0], in_messages], TOOLS, {"system": "Old"}, **new)) == [replaced] * 2
    assert offers(bound_cases(CASES[:1], None, **new)) == [replaced]
    Path("new.txt").write_text("Edited.")
    assert offers(bound_task("cases", file="cases.json", **new)) == [("Edited.", "wave")]


def test_cases_with_different_prompts_keep_them_inside_the_new_one_or_it_is_refused():
    days = [CASES[0] | {"system": "It is Monday."}, CASES[1] | {"system": "It is Tuesday."}, CASES[2]]
    with pytest.raises(InputError, match="would replace 3 different system prompts"):
        bound_cases(days, TOOLS, system="new.txt")
    assert len(offers(bound_cases(days, TOOLS, system="new.txt", ids=[CASES[1]["id"]]))) == 1
    Path("new.txt").write_text("Be {brief}. {system}")
    prompts = [system for system, _ in offers(bound_cases(days, TOOLS, system="new.txt"))]
    assert prompts == ["Be {brief}. It is Monday.", "Be {brief}. It is Tuesday.", "Be {brief}."]


def test_one_catalog_cannot_replace_different_ones():
    with pytest.raises(InputError, match="has other tools than the first"):
        bound_cases([CASES[0], CASES[1] | {"tools": [*TOOLS, tool("own")]}], TOOLS, tools="new.json")


def test_tags_and_ids_select_cases_which_keep_their_ids(cli):
    def ids(**settings):
        return [each.example_id for each in bound_task("cases", file="cases.json", **settings).examples([1])]

    assert ids(tags=1) == ids()[1::2]
    assert ids(tags=[0, 1]) == ids()
    assert ids(tags="0", ids=[3, 4]) == ids()[4:5]
    assert "no case has 'al'. Did you mean all?" in cli("run", *OWN, "task.cases.tags=al", code=2)
    assert "leave no case" in cli("run", *OWN, "task.cases.tags=[]", code=2)
    Path("new.json").write_text(json.dumps(TOOLS[1:]))
    assert "those of task.cases.tools" in cli("run", *OWN, "task.cases.tools=new.json", code=2)
    assert "absent.txt" in cli("run", *OWN, "task.cases.system=absent.txt", code=2)


def test_a_comparison_shows_the_edits_and_says_when_they_are_better(server, cli):
    def respond(request):
        is_right = "Use the tools" in str(request) or int(request["messages"][-1]["content"][5:]) < 20
        return completion(calls=[("ring", {})]) if is_right else completion("No.")

    server.respond, run = respond, ["run", *server.overrides, *OWN]
    new_repository()
    commit()  # the cases, whose prompt then may go into reports/
    cli(*run, "out=a")
    shutil.copytree("a/reports", "reports")
    commit()
    said = " ".join(cli("gate", "HEAD", "task.cases.system=new.txt", "task.cases.tools=new.json", "out=b").split())
    assert "PASS: the success rate rose from 50.0% to 100.0%, a statistically significant improvement." in said
    assert "- the system prompt: Be kind. + the system prompt: Use the tools." in said
    cli("compare", "HEAD", "b", "--json")
    found = json.loads(cli.out)
    assert found["better"] is True
    assert [tuple(each.values()) for each in found["edits"][1:]] == [
        ("ring", "description", "Ring a bell.", "Ring the door's bell."),
        ("knock", "", "offered", None),
        ("wave", "", None, "offered"),
    ]
    cli(*run, "task.cases.tags=1", "out=half")
    cli("compare", "a", "half", "--json")
    assert (json.loads(cli.out)["edits"], json.loads(cli.out)["better"]) == ([], False)

    Path("old.txt").write_text("Be brief. Be kind.")
    assert "better" in cli("run", "-m", *run[1:], "task.cases.system=old.txt,new.txt", "out=sweep")
    assert [report("metrics", job)["cases"]["auto"]["success"] for job in sorted(Path("sweep").glob("*.txt"))] == [
        1,
        0.5,
    ]
