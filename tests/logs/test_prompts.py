import gzip
import json
from pathlib import Path

import pandas as pd
import pytest

from toolgauge.errors import InputError
from toolgauge.logs.prompts import load_prompts
from toolgauge.router import load_catalog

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
    return load_prompts("prompts", CATALOG)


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
        ('{"messages": 3}', "Left out: {'chat that cannot be read': 1}"),
        (CSV.encode() + b"\x81\x98,none\n", "line 5: these bytes do not fit"),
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
    logs.append(chat("f").replace('"tool_calls": []', '"content": [{"type": "tool_use", "name": "list_notes"}]'))
    found = read("\n".join(logs))
    assert found.labelled == {"a": "email", "b": "none", "f": "notes"}
    assert found.left_out == {"call to an unknown tool": 1, "mixed trace": 1, "chat that cannot be read": 1}


def test_a_log_of_single_requests_is_labelled_by_whole_turns_that_were_understood():
    def pairs(text, *names, **request):
        messages = [{"role": "user", "content": text}]
        for name in (*names, None):
            reply = {"role": "assistant", "content": "Done.", "tool_calls": name and [{"name": name, "arguments": {}}]}
            yield {"request": {"messages": messages, **request}, "response": reply}
            messages = [*messages, reply, {"role": "tool", "content": "Error: it is offline"}]

    records = [*pairs("a", "list_emails"), *pairs("b", "list_emails", "list_notes"), *pairs("c", tool_choice="none")]
    assert read(gzip.compress("\n".join(map(json.dumps, records)).encode())).labelled == {"a": "email"}
