import json
import random
from collections import Counter

import pandas as pd
import pytest
from rapidfuzz.distance import OSA
from support.runs import SMALL, report

from toolgauge.logs.prompts import load_prompts
from toolgauge.router import load_catalog
from toolgauge.router.audit import split_of
from toolgauge.router.typos import KINDS, misspell

CATALOG = load_catalog()


def test_the_shipped_set_covers_every_family_and_is_a_fifth_tool_free():
    shipped = load_prompts(None, CATALOG)
    counts = Counter(shipped.labelled.values())
    assert (counts.total(), counts["none"], len(counts), shipped.left_out) == (625, 125, 11, {})


def test_the_split_is_three_to_one_and_ignores_case_and_spacing():
    assert 2900 < sum(split_of(f"prompt {number}") == "dev" for number in range(4000)) < 3100
    assert all(split_of(f"Prompt  {number} ") == split_of(f"prompt {number}") for number in range(50))


@pytest.mark.parametrize("kind", KINDS)
def test_a_typo_is_one_edit(kind):
    assert {OSA.distance("meeting", misspell(random.Random(seed), "meeting", kind)) for seed in range(50)} == {1}


def test_the_figures_of_a_small_audit(cli):
    kinds = {"check my email": "email", "open my calendar": "email", "hello": "email", "open my notes": "none"}
    rows = [(f"{text} {number}", label) for number in range(200) for text, label in kinds.items()]
    dev = [[row for row in rows if row[0].startswith(text) and split_of(row[0]) == "dev"][:5] for text in kinds]
    pd.DataFrame([row for part in dev for row in part], columns=["prompt", "family"]).to_csv("p.csv")
    cli("audit", "p.csv", "--json", "--dev-only", "--protocol", "clean", code=1)
    audit = json.loads(cli.out)
    clean = audit["routers"]["final"]["clean"]["dev"]
    assert [round(clean[name], 2) for name in ("n", "exact", "wrong_family", "abstained", "false_authorization")] == [
        20,
        0.33,
        0.33,
        0.33,
        1,
    ]
    assert clean["confusion"]["email"] == {"email": 5, "calendar": 5, "none": 5}
    assert audit["trigger_coverage"] == {"dev": 0.3333}
    assert audit["routers"]["exact"]["trigger"]["dev"]["n"] == 25
    assert "Not accepted" in cli("audit", "p.csv", code=1)  # it has no blind prompt


def test_the_command_gates_and_the_stage_only_records(cli):
    cli("audit", "--json", "--min-exact", "0.5", "--max-wrong-family", "0.5")
    assert {failure["split"] for failure in json.loads(cli.out)["failures"]} == {"dev"}
    assert json.loads(cli.out)["routers"]["fuzzy"]["trigger"]["dev"]["wrong_family"] < 0.01
    assert "Under typo, where the typo may be in any word" in cli("audit", "--dev-only")
    assert "model-written" in cli("run", "--all", "engine=scripted", *SMALL, "audit.enabled=true", "audit.min_exact=1")
    assert report("routing_audit")["accepted"] is False
    assert "is not a file" in cli("run", "engine=scripted", "audit.prompts=missing.csv", code=2)


def test_the_dev_split_of_the_public_prompts_does_not_slip(cli, public_data):
    cli(
        "audit",
        public_data / "routing_prompts.csv",
        "--json",
        "--dev-only",
        "--min-exact",
        "0.98",
        "--max-wrong-family",
        "0.003",
    )
    audit = json.loads(cli.out)
    assert audit["trigger_coverage"]["dev"] >= 0.8
    for protocol in ("clean", "typo"):
        figures = audit["routers"]["final"][protocol]["dev"]
        assert figures["exact"] >= 0.9
        assert figures["false_authorization"] <= 0.02
