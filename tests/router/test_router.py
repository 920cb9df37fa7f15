import csv
import dataclasses
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolgauge.errors import InputError
from toolgauge.router import Router, load_catalog

CATALOG = load_catalog()
ROUTERS = {kind: Router(CATALOG, kind) for kind in ("exact", "fuzzy", "final")}
FINAL = ROUTERS["final"]
OWN = """\
families:
  billing:
    terms: [invoice, credit note]
    tools:
      - {name: list_invoices, safe_read: true}
      - {name: refund}
  fleet:
    terms: [truck, invoke]
    tools:
      - {name: list_trucks, safe_read: true}
"""


def opened(text, kind="final", **options):
    return "+".join(ROUTERS[kind].route(text, **options).families)


@pytest.mark.parametrize("typo", ["calndar", "callendar", "calednar", "calemdar", "cale ndar", "calender"])
def test_each_kind_of_typo_defeats_only_the_exact_router(typo):
    assert [opened(f"open my {typo}", kind) for kind in ROUTERS] == ["", "calendar", "calendar"]


@pytest.mark.parametrize(
    ("text", "families"),
    [
        ("search my email", "email"),
        ("search my emial", "email"),
        ("search the web for kettles", "search"),
        ("list all files", "shell_files"),
        ("add the meeting to my list", "notes"),
        ("open my meeting notes", "notes"),
        ("emial Jo about the meeting", "email"),
        ("check my email and show my calendar", "calendar+email"),
        ("cat /etc/hosts", "shell_files"),
        ("how does email work?", ""),
        ("waht is a shell script?", ""),
        ("show me what it does", ""),
        ("give me five", ""),
        ("call Lisa", ""),
        ("the calndar was invented long ago", ""),
        ("", ""),
    ],
)
def test_decisions(text, families):
    assert opened(text) == families


def test_a_stray_hint_does_not_stop_the_fallback_from_reading_a_misspelt_name():
    assert [opened("archive my docuents", kind) for kind in ROUTERS] == ["shell_files", "documents", "documents"]


def test_a_typo_counts_at_either_end_of_a_paste_and_not_inside_it():
    paste = "lorem " * 300
    texts = [f"open my calndar {paste * 2}", f"{paste * 2} open my calndar", f"open {paste} calndar {paste}"]
    assert [opened(text) for text in texts] == ["calendar", "calendar", ""]


def test_only_final_has_precedence_follow_ups_and_the_safe_read():
    assert opened("add the meeting to my list", "fuzzy") == "notes+calendar"
    notes = ROUTERS["fuzzy"].route("show my notes")
    assert (notes.required, opened("list those again", "fuzzy", previous=notes)) == ((), "")


def test_a_follow_up_inherits_the_last_family_used():
    notes = FINAL.route("show my notes")
    thanks = FINAL.route("thanks, that was quick", previous=notes)
    again = FINAL.route("list those again", previous=thanks)
    assert (thanks.families, again.families, again.required) == ((), ("notes",), ("list_notes",))
    assert FINAL.route("delete them", previous=notes).required == ()
    assert opened("now check my email again", previous=notes) == "email"
    assert opened("tell me a joke again", previous=notes) == opened("list those again") == ""


def test_the_web_toggle_permits_and_never_selects():
    assert opened("hello there", web=True) == ""
    withheld = FINAL.route("check the weather", web=False)
    assert (withheld.offered, "Web toggle is off" in withheld.reason) == ((), True)
    assert opened("check again", previous=withheld, web=True) == "search"


@pytest.mark.parametrize(
    ("text", "required"),
    [
        ("what's in my inbox?", ("list_emails",)),
        ("list my emials", ("list_emails",)),
        ("list my emails and delete them", ()),
        ("delte my emails", ()),
        ("don't show my emails", ()),
        ("show my emails from the bank", ()),
        ("show my notes and my emails", ()),
        ("list my files", ()),
        ("show the news", ()),
    ],
)
def test_the_safe_read_covers_only_a_plain_list_request(text, required):
    assert FINAL.route(text).required == required


def test_a_contract_cannot_be_changed():
    contract = FINAL.route("send an email")
    with pytest.raises(dataclasses.FrozenInstanceError):
        contract.families = ()
    contract.offered[1].parameters["required"].clear()
    assert contract.offered[1].schema["function"]["parameters"]["required"] == ["to", "body"]


WORDS = [word for family in CATALOG.families for word in (*family.terms, *family.hints[:5])]
GRAMMAR = ["list", "show", "my", "those", "again", "and", "delete", "send", "run", "please", "emial", "no tes"]
MESSAGES = st.lists(st.sampled_from(WORDS) | st.sampled_from(GRAMMAR) | st.text(max_size=6), max_size=6).map(" ".join)
PLAIN = st.builds("{} my {}".format, st.sampled_from(GRAMMAR), st.sampled_from(WORDS))


@pytest.mark.parametrize("kind", ROUTERS)
@given(st.lists(st.tuples(MESSAGES | PLAIN, st.booleans()), min_size=1, max_size=4))
def test_contracts_hold_whole_families_and_only_safe_reads(kind, conversation):
    contract = None
    for text, web in conversation:
        contract = ROUTERS[kind].route(text, previous=contract, web=web)
        assert contract.offered == tuple(t for f in CATALOG.families if f.name in contract.families for t in f.tools)
        assert set(contract.required) <= {tool.name for tool in contract.offered if tool.safe_read}
        assert not contract.required or not {"search", "shell_files"} & set(contract.families)
        assert web or "search" not in contract.families


def own(text=OWN):
    Path("catalog.yaml").write_text(text)
    return Router(load_catalog("catalog.yaml"))


def test_a_users_catalog_needs_no_code_and_an_ambiguous_near_miss_opens_nothing():
    router = own()
    assert router.route("list my invoicse").required == ("list_invoices",)
    assert router.route("show my invoce").families == ()
    assert router.route("check my email").families == ()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("terms: [truck", "trems: [truck", "line 8: .*Did you mean terms"),
        ("[truck, invoke]", "[truck, 7]", "line 8: .*expected text"),
        ("[truck, invoke]", "[truck, '!']", "line 8: .*holds no word"),
        ("[truck, invoke]", "[truck", "line 9: this is not valid YAML"),
        ("{name: refund}", "{name: refund, safe: true}", "line 6: .*Did you mean safe_read"),
        ("list_trucks", "refund", "line 10: refund is listed twice"),
        ("fleet:", "billing:", "line 7: billing is given twice"),
        ("fleet:", "none:", "line 7: the name none is taken"),
        ("fleet:", "fleet:\n    web: true", "line 11: .*cannot be a safe read"),
        ("fleet:", "fleet:\n    patterns: ['(']", "line 8: .*not a regular expression"),
        ("families:", "format_version: 2\nfamilies:", "line 1: .*format version 1"),
        (OWN, "", "line 1: .*expected a mapping"),
    ],
)
def test_a_bad_catalog_is_refused_with_its_line(old, new, message):
    with pytest.raises(InputError, match=f"catalog.yaml, {message}"):
        own(OWN.replace(old, new))


def test_route_shows_the_decision_and_its_reason(cli):
    assert '"emials", read as "emails", names email' in cli("route", "list my emials")
    cli("route", "show them again", "--after", "check my calendar", "--json")
    decision = json.loads(cli.out)
    assert (decision["families"], decision["required"]) == (["calendar"], ["list_events"])
    assert decision["offered"][1]["parameters"]["required"] == ["title", "start"]


def test_most_real_typos_resolve(public_data):
    with (public_data / "real_typos.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if ROUTERS["final"].route(f"show my {row['word']}").evidence]
    pairs = [(opened(f"show my {row['word']}"), opened(f"show my {row['typo']}")) for row in rows]
    assert len(pairs) == 537  # the misspellings of a term or a hint
    assert sum(meant == found for meant, found in pairs) >= 518
    assert [pair for pair in pairs if pair[1] not in ("", pair[0])] == []


def test_a_catalogs_yaml_changes_no_schema():
    properties = "{on: {enum: [on, off, NO]}, at: {default: 12:30}, 2024-01-01: {}, 404: {}}"
    Path("c.yaml").write_text(
        f"families: {{a: {{terms: [lamp], tools: [{{name: t, parameters: {{properties: {properties}}}}}]}}}}"
    )
    assert load_catalog("c.yaml").families[0].tools[0].parameters["properties"] == {
        "on": {"enum": ["on", "off", "NO"]},
        "at": {"default": "12:30"},
        "2024-01-01": {},
        "404": {},
    }
