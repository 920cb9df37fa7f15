import json
import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from rapidfuzz.distance import OSA
from support.runs import SMALL, report

from toolgauge.errors import InputError
from toolgauge.router import load_catalog
from toolgauge.router.audit import split_of
from toolgauge.router.prompts_file import DEFAULT_PROMPTS, read_prompts
from toolgauge.router.typos import KINDS, misspell

CATALOG = load_catalog()
ROWS = {"List my files, please": "shell_files", "Note the café's hours": "notes", "Hello there": "none"}
TABLE = pd.DataFrame({"prompt": list(ROWS), "family": list(ROWS.values())})
CSV = TABLE.to_csv(index=False)
SAVED = {
    **{name: CSV.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "crlf": CSV.replace("\n", "\r\n"),
    "semicolons": TABLE.to_csv(index=False, sep=";"),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "case and spaces": CSV.replace("prompt,family", " Prompt , FAMILY").replace("shell_files", " Shell Files "),
    "empty rows": CSV.replace("\n", "\n,\n\n"),
    "title": f"Prompt list, March\n\n{CSV}",
    "index and order": TABLE[["family", "prompt"]].to_csv(),
    "json lines": TABLE.to_json(orient="records", lines=True),
    "parquet": TABLE.to_parquet(),
}


def read(content):
    Path("prompts").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_prompts(Path("prompts"), CATALOG)


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_prompts(form):
    assert read(SAVED[form]).labelled == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV + "Check it,emial\n", "line 5: unknown family 'emial'. Did you mean email"),
        (CSV + "Check it,\n", "line 5: the prompt has no family"),
        (CSV + "Check it, now,email\n", "line 5: the row has more cells"),
        (CSV + '"Check it,email\nMore,email\n', "line 5: a quote is misplaced"),
        ("Title\nprompt,label\nHi,none\n", 'line 2: there must be one "prompt" and one "family"'),
        ('{"prompt": "Hi"}', 'line 1: a record needs "prompt" and "family"'),
        ('{"messages": 3}', "line 1: the messages are not in OpenAI's chat form"),
        (CSV.encode() + b"caf\xe9,none\n", "line 5: these bytes do not fit"),
        ("prompt,family\n", "holds no prompt"),
        ("", "is empty"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_line(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_rows_left_out_are_counted():
    found = read(CSV + "hello  THERE,none\n,\nOpen it,notes\nopen it,email\n")
    assert found.labelled == ROWS
    assert found.left_out == {"duplicate": 1, "duplicate with another label": 2, "empty": 1}


def test_chat_logs_are_labelled_by_their_calls():
    def chat(text, *names):
        calls = [{"id": "a", "type": "function", "function": {"name": name, "arguments": "{}"}} for name in names]
        return json.dumps({"messages": [{"role": "user", "content": text}, {"role": "assistant", "tool_calls": calls}]})

    logs = [chat("a", "list_emails", "send_email"), chat("b"), chat("c", "list_emails", "list_notes"), chat("d", "x")]
    logs.append(chat("e").replace('"tool_calls": []', '"content": [{"type": "tool_use"}]'))
    found = read("\n".join(logs))
    assert found.labelled == {"a": "email", "b": "none"}
    assert found.left_out == {"call to an unknown tool": 1, "mixed trace": 1, "calls that are not in OpenAI's form": 1}


def test_the_shipped_set_covers_every_family_and_is_a_fifth_tool_free():
    shipped = read_prompts(DEFAULT_PROMPTS, CATALOG)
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
    assert "model-written" in cli("run", "engine=scripted", *SMALL, "audit.enabled=true", "audit.min_exact=1")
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
