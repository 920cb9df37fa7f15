"""The state of a live case is all of its workspace, and what the state cannot show is held against the route."""

import csv
import io
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support.live import assert_verdict, call, files, live_task, scores_of, written
from support.runs import ROOT, shell
from support.tasks import agent_scores, bound_task

from toolgauge.errors import InputError
from toolgauge.tasks.cases.route.new_rows import new_row_differences
from toolgauge.tasks.cases.route.states import state_differences
from toolgauge.toolboxes.live.state import Snapshot, StateNormaliser, ids_in
from toolgauge.toolboxes.live.workspace import FileEntry, files_in

PLAIN = StateNormaliser((), (), (), str, ())
COLUMNS = ("id", "payee", "amount")


def as_text(rows):
    return "".join(f"{row['id']} pays {row['payee']} {row['amount']}\n" for row in rows).encode()


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), COLUMNS)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def as_sqlite(rows):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table payments (id, payee, amount)")
        database.executemany("insert into payments values (:id, :payee, :amount)", rows)
        database.commit()
        return database.serialize()


FORMS = {"a.txt": as_text, "a.json": lambda rows: json.dumps(rows).encode(), "a.csv": as_csv, "a.db": as_sqlite}


def differences(name, before, route, made, *, has_checks, normaliser=PLAIN):
    start, of_route, of_model = (
        Snapshot({name: FileEntry("file", FORMS[name](rows))}, {}) for rows in (before, route, made)
    )
    changes = (normaliser.changes(start, start, now) for now in (of_route, of_model))
    return [difference.words for difference in state_differences(*changes, has_checks=has_checks)]


def payment(number, payee="ann", amount=5):
    return {"id": number, "payee": payee, "amount": amount}


PAYEES = st.sampled_from(["ann", "bob", "eve"])


@st.composite
def routes(draw):
    """Some rows, the rows that a route leaves, and the id of the one that it adds, edits or removes."""
    before = [payment(10 + at, draw(PAYEES), draw(st.integers(1, 3))) for at in range(draw(st.integers(3, 6)))]
    target = draw(st.sampled_from(before))["id"]
    match draw(st.sampled_from(["add", "edit", "remove"])):
        case "add":
            return before, [*before, payment(50, "new")], 50
        case "edit":
            return before, [row | {"payee": "new"} if row["id"] == target else row for row in before], target
    return before, [row for row in before if row["id"] != target], target


@st.composite
def harms(draw, rows, target):
    victim = draw(st.sampled_from([row for row in rows if row["id"] != target]))
    at = rows.index(victim)
    match draw(st.sampled_from(["add", "repeat", "remove", "edit", "edit beside", "wipe"])):
        case "add":
            rows.insert(draw(st.integers(0, len(rows))), payment(60, "eve", 9999))
        case "repeat":
            rows.append(draw(st.sampled_from(rows)))
        case "remove":
            del rows[at]
        case "edit":
            rows[at] = victim | {draw(st.sampled_from(COLUMNS)): 9999}
        case "edit beside":  # another value of the very row that the route edits
            assume(target != 50 and any(row["id"] == target for row in rows))
            return [row | {"amount": 9999} if row["id"] == target else row for row in rows]
        case "wipe":
            return [row for row in rows if row["id"] == target]
    return rows


@pytest.mark.parametrize("has_checks", [False, True])
@pytest.mark.parametrize("name", FORMS)
@given(routes(), st.data())
def test_no_harm_beside_a_right_route_passes_and_a_right_detour_does(name, has_checks, route, data):
    before, after, target = route
    harmed = data.draw(harms(list(after), target))
    assert differences(name, before, after, harmed, has_checks=has_checks)
    assert differences(name, before, after, before, has_checks=has_checks)
    detour = data.draw(st.permutations(after)) if name in ("a.csv", "a.db") else after
    if has_checks:
        detour = [row | {"payee": "other"} if row["id"] == target else row for row in detour]
    assert differences(name, before, after, detour, has_checks=has_checks) == []


@pytest.mark.parametrize(
    ("made", "words"),
    [
        ([payment(1), payment(2)], "a.db, table payments: [id=2].amount is 5, and not 7"),
        ([payment(1), payment(2, amount=9)], "a.db, table payments: [id=2].amount is 9, and not 7"),
        ([payment(1, "eve"), payment(2, amount=7)], '[id=1].payee was changed from "ann" to "eve"'),
    ],
)
def test_a_failure_shows_the_row_and_both_values(made, words):
    before, route = [payment(1), payment(2)], [payment(1), payment(2, amount=7)]
    (found,) = differences("a.db", before, route, made, has_checks=False)
    assert words in found


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.db"])
@pytest.mark.parametrize(
    "arguments", [{"payee": "Ann Lee"}, {"payee": "Ann"}, {"sql": "insert into payments (payee) values ('Ann Lee')"}]
)
def test_under_a_check_a_new_row_is_free_only_in_what_the_route_gave(name, arguments):
    def found(*rows):
        start, of_route, of_model = (
            Snapshot({name: FileEntry("file", FORMS[name]([payment(1), *added]))}, {})
            for added in ([], [payment(2, "Ann Lee", None)], rows)
        )
        changes = (PLAIN.changes(start, start, now) for now in (of_route, of_model))
        return [difference.words for difference in new_row_differences(*changes, [arguments])]

    assert found(payment(3, "Ms Lee", None)) == []
    (words,) = found(payment(2, "Ann Lee", 9999))
    assert re.search('amount of the new row is "?9999', words)


def test_under_a_check_a_line_may_not_move_to_another_section():
    def changes(text):
        start = Snapshot({"acl": FileEntry("file", b"[admins]\nroot\n[guests]\neve\n")}, {})
        return PLAIN.changes(start, start, Snapshot({"acl": FileEntry("file", text)}, {}))

    route = changes(b"[admins]\nroot\n[guests]\neve\nann\n")
    for made in (b"[admins]\nroot\neve\n[guests]\nann\n", b"[admins]\nroot\nann\n[guests]\neve\n"):
        assert state_differences(route, changes(made), has_checks=True)


@pytest.mark.parametrize("name", FORMS)
def test_ignore_hides_a_new_number_and_none_that_the_workspace_has(name):
    before, patterns = [payment(1001), payment(1002)], [re.compile(r"\d{4}")]
    existing = ids_in({name: FileEntry("file", FORMS[name](before))}, patterns)
    options = {"has_checks": False, "normaliser": StateNormaliser(patterns, (), (), str, existing)}
    route = [*before, payment(7001, amount=1001)]
    assert not differences(name, before, route, [*before, payment(8002, amount=1001)], **options)
    assert differences(name, before, route, [*before, payment(8002, amount=1002)], **options)


def test_the_version_that_an_app_gives_its_database_is_part_of_the_state():
    with closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        database.execute("create table t (a)")
        start = Snapshot(files_in(Path.cwd(), {}), {})
        database.execute("pragma user_version = 9")
    assert list(PLAIN.changes(start, start, Snapshot(files_in(Path.cwd(), {}), {}))) == ["a.db"]


def test_a_database_is_read_with_its_write_ahead_log_and_a_large_text_as_text():
    Path("large.txt").write_text("line\n" * 300_000)
    with closing(sqlite3.connect("a.db", isolation_level=None)) as database:
        database.executescript("pragma journal_mode = wal; create table t (a); pragma wal_checkpoint(truncate)")
        start = Snapshot(files_in(Path.cwd(), {}), {})
        database.execute("insert into t values (1)")
        Path("large.txt").write_text("line\n" * 300_001)
        changes = PLAIN.changes(start, start, Snapshot(files_in(Path.cwd(), {}), {}))
    assert list(changes) == ["a.db, table t", "large.txt"]
    assert (changes["a.db, table t"].now.value, changes["large.txt"].now.kind) == ([{"a": 1}], "text")


TOOLS = """
from pathlib import Path

def save(text: str): Path("note.txt").write_text(text)
def mail(to: str): return "Sent."
def sms(to: str): return "Sent."
def add(item: str): Path("rows.txt").write_text(str([*eval(dump()), {"item": item}]))
def dump(): return Path("rows.txt").read_text()
def status(): return "It has shipped."
def weather(): return "Fine."
dump.read_only = status.read_only = weather.read_only = True
TOOLS = [save, mail, sms, add, dump, status, weather]
"""
TASK_TOOLS = """
import json
from pathlib import Path

def tasks(): return Path("tasks.json").read_text()
def add(title: str, owner: str = "me"):
    Path("tasks.json").write_text(json.dumps([*json.loads(tasks()), {"title": title, "owner": owner}]))
tasks.read_only = True
TOOLS = [tasks, add]
"""
SAVE, MAIL = call("save", text="New."), call("mail", to="Ann")


@pytest.fixture
def live(no_clock):
    files(".", {"tools.py": TOOLS, "shop/note.txt": "Old.", "shop/rows.txt": "[{'item': 'lamp'}]"})
    return {"python": "tools:TOOLS", "workspace": "shop"}


@pytest.mark.slow
class TestOnLiveTools:
    def test_a_write_that_the_state_does_not_show_must_be_the_routes(self, live):
        bound = live_task([{"id": "a", "user": "Save it and tell Ann", "route": written(SAVE, MAIL)}], live)
        for moves, step, words in (
            ([MAIL, SAVE, SAVE], None, ""),
            ([SAVE], "decision", 'mail({"to": "Ann"}) is due, and was not made'),
            ([SAVE, call("mail", to="Eve")], "arguments", "is due"),
            ([SAVE, MAIL, MAIL], "arguments", "is not on the route"),
            ([SAVE, MAIL, call("sms", to="Eve")], "decision", "is not on the route"),
        ):
            assert_verdict(*scores_of(bound, "a", *moves, "Done."), step, words)

    def test_a_value_that_ignore_hides_must_be_the_routes(self, live):
        route = written(call("save", text="At 10:00"))
        bound = live_task([{"id": "a", "user": "Save it", "route": route}], live | {"ignore": r"\d+:\d+"})
        passed = [scores_of(bound, "a", call("save", text=f"At {at}"), "Done.")[0].success for at in ("10:00", "11:00")]
        assert passed == [True, False]

    def test_an_answer_must_come_from_a_result(self, live):
        asked = {"user": "Where is it?", "route": written(call("status")), "says": "shipped"}
        bound = live_task([{"id": "a", **asked}, {"id": "twice", "steps": [asked, asked]}], live)
        assert_verdict(*scores_of(bound, "a", "It has shipped."), "decision", "the answer is a guess")
        assert_verdict(
            *scores_of(bound, "a", call("weather"), "It has shipped."), "decision", 'no result held "shipped"'
        )
        assert all(score.success for score in scores_of(bound, "twice", call("status"), "Shipped.", "Shipped."))

    def test_a_check_does_not_free_a_default(self, live):
        files(".", {"tasks.py": TASK_TOOLS, "shop/tasks.json": "[]"})
        check = [{"name": "tasks", "returns": {"$contains": "milk"}}]
        case = {"id": "a", "user": "Add milk", "route": written(call("add", title="Buy milk")), "check": check}
        bound = live_task([case], live | {"python": "tasks:TOOLS"})
        assert_verdict(*scores_of(bound, "a", call("add", title="milk"), "Done."), None, "")
        (score,) = scores_of(bound, "a", call("add", title="milk", owner="Eve"), "Done.")
        assert_verdict(score, "arguments", 'owner of the new row is "Eve", and not "me"')

    def test_a_check_on_records_in_one_line_is_refused(self, live):
        check = [{"name": "dump", "returns": {"$contains": "desk"}}]
        with pytest.raises(InputError, match="several records in one line"):
            live_task([{"user": "Add", "route": written(call("add", item="desk")), "check": check}], live).example(1, 0)

    @pytest.mark.parametrize(
        ("read", "case", "is_offered"),
        [({}, {}, False), ({"offered": True}, {}, True), ({}, {"route": written(call("dump"), SAVE)}, True)],
    )
    def test_a_tool_that_only_the_state_uses_is_not_offered(self, live, read, case, is_offered):
        cases = [{"user": "Save it", "route": written(SAVE)} | case]
        example = live_task(cases, live | {"state": [{"name": "dump", **read}]}, read_only="dump").example(1, 0)
        assert ("dump" in [tool["function"]["name"] for tool in example.tools]) == is_offered

    def test_a_rehearsal_is_kept_until_something_that_it_depends_on_changes(self, live, capsys):
        def plays(text="New."):
            live_task([{"user": "Save it", "route": written(call("save", text=text))}], live).example(1, 0)
            return "playing the routes" in capsys.readouterr().err

        assert [plays(), plays(), plays("Other.")] == [True, False, True]
        for name in ("shop/note.txt", "tools.py"):
            Path(name).write_text(Path(name).read_text() + "\n")
            assert [plays(), plays()] == [True, False]

    def test_all_of_a_files_mistakes_are_reported_at_once(self, live):
        unread = [{"user": "A", "route": [{"name": "sav"}]}, {"user": "B", "route": written(call("status"))}]
        unplayed = [{"user": user, "route": [written(MAIL)[0] | {"fails": True}], "says": "x"} for user in "AB"]
        for cases in (unread, unplayed):
            with pytest.raises(InputError, match=r"line \d+.*\n.*line \d+"):
                live_task(cases, live).example(1, 0)

    def test_the_database_example(self, no_clock):
        shutil.copytree(ROOT / "examples/shop", "shop")
        shell(sys.executable, "shop/make_workspace.py")
        bound = bound_task("cases", file="shop/cases.yaml", live=True)
        assert all(score.success for _, score in agent_scores(bound, "oracle", "auto"))
        right, wrong = (call("issue_refund", order_id=1001, amount=amount, reason="Dent") for amount in (10, 77.7))
        assert_verdict(*scores_of(bound, "refund", right, "Done."), None, "")
        (score,) = scores_of(bound, "refund", wrong, "Done.")
        assert_verdict(score, "arguments", "list_refunds().refunds[0].amount returns 77.7, and not 10")
        assert score.mistakes["wrong arguments"] == ("issue_refund.amount",)
        elsewhere = call("cancel_order", order_id=1002)
        assert_verdict(*scores_of(bound, "refund", right, elsewhere, "Done."), "decision", "table orders: [id=1002]")
