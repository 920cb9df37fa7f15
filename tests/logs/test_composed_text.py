"""An import frees no value by a guess."""

import json
import shlex
from pathlib import Path

import pytest
from support.cases import lines_of
from support.logs import ARGUMENTS, ASK, chat

QUOTED = "tell them that it is cold today"
QUERY = "SELECT name FROM users"


def with_notes(*notes):
    return [chat(f"{number}: {QUOTED}", ARGUMENTS | {"note": note}) for number, note in enumerate(notes)]


def notes_in(cases):
    return [call["arguments"]["note"] for case in cases for call in case["expect"]]


def test_a_value_that_was_given_or_is_short_is_checked(imported):
    values = [QUOTED.capitalize(), "2024-05-19", "(350 - 122) + (499 - 127)", "Oslo, NO"]
    assert notes_in(imported(with_notes(*values))) == values
    assert imported([chat(ASK, {"city": "Oslo", "$any": 1})])[0]["expect"][0]["arguments"]["$$any"] == 1


@pytest.mark.parametrize("text", [QUERY, "rm -rf build", "今日はとても寒いと伝えてください"])
def test_composed_text_is_skipped_and_so_is_any_short_text_of_its_own_in_that_argument(imported, text):
    assert notes_in(imported(with_notes(text, "Done.", QUOTED))) == [QUOTED]
    assert "Skipped 2 because an argument holds text that the model composed" in imported.said


def test_the_printed_command_keeps_the_text_and_frees_it_only_if_the_user_changes_the_flag(cli, imported):
    imported(with_notes(QUERY, ""), "--sample", "9")
    command = imported.said.splitlines()[-1]
    cli(*shlex.split(command)[1:])
    assert notes_in(lines_of()) == [QUERY, ""]
    assert "2 left as $any" in cli(*shlex.split(command.replace("--keep", "--free"))[1:])
    assert notes_in(lines_of()) == [{"$any": True}, {"$optional": {"$any": True}}]


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--free weather.notes", "Did you mean weather.note?"), ("--free weather.note --keep weather.note", "Choose one")],
)
def test_a_flag_that_could_have_no_effect_is_refused(cli, flags, message):
    Path("log.json").write_text(json.dumps(with_notes(QUERY)))
    assert message in cli("import", "log.json", *flags.split(), code=2)
