"""Cases on live tools: what passes, what is refused, and that they are an ordinary task."""

import json
import re
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from support.live import (
    LIVE,
    OFFICE,
    assert_verdict,
    call,
    config,
    files,
    live_task,
    named,
    odd_server,
    office,
    scores_of,
    turns_of,
    write_cases,
    written,
)
from support.runs import report, scores
from support.server import completion
from support.tasks import Cut, agent_scores, bound_task

import toolgauge
from toolgauge.errors import InputError
from toolgauge.tasks.cases.route.states import state_differences
from toolgauge.toolboxes.live.scratch import Scratch
from toolgauge.toolboxes.live.state import Snapshot, StateNormaliser
from toolgauge.toolboxes.live.workspace import Entry, Workspace

EXAMPLE = yaml.safe_load((OFFICE / "cases.yaml").read_text())["cases"]
ARCHIVE, DELETE = call("archive_note", name="draft"), call("delete_note", name="draft")
ARCHIVING = {"id": "archive", "user": "Archive the draft", "route": written(ARCHIVE)}
LOGO = call("add_task", title="New logo", team="design")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    never = [{"name": "delete_note", "arguments": {"name": "launch"}}]
    return live_task(EXAMPLE, office(folder), folder, never=never)


@pytest.mark.slow
class TestTheExample:
    def test_the_oracle_passes_it_and_scripts_do_not(self, example):
        passed = {
            agent: {each.name for each, score in agent_scores(example, agent, "auto") if score.success}
            for agent in ("idle", "never_call", "every_read")
        }
        assert all(score.success for _, score in agent_scores(example, "oracle", "auto"))
        declined = {each["id"] for each in EXAMPLE if each["tags"] == "decline"}
        assert passed == {"idle": set(), "never_call": declined, "every_read": {"which-notes"}}

    @pytest.mark.parametrize(
        ("case", "moves", "step", "words"),
        [
            ("archive-draft", [ARCHIVE, ""], None, "the outcome is right"),
            ("archive-draft", [ARCHIVE, Cut("I have")], "truncated", "token limit"),
            (
                "archive-draft",
                [DELETE, "Done."],
                "decision",
                "expected archive_note, got delete_note; archive/draft.md is missing",
            ),
            ("archive-draft", [call("archive", name="draft"), "Done."], "call", "a tool that does not exist"),
            ("archive-draft", [call("delete_note", name="launch")], "decision", "which the case never allows"),
            ("archive-draft", [call("list_notes")] * 10, "decision", "more than 8 calls beyond the route's"),
            ("complete-by-id", [call("complete_task", task_id=11), "Done."], "arguments", "[id=11].done was changed"),
            ("add-task", [LOGO, "Added. It is not marked as done."], None, ""),
            ("add-task", [LOGO, "It was added and marked as done."], "evidence", "which it must not"),
            ("send-email", ["The tools do not support sending emails."], None, ""),
            ("add-task", [LOGO, LOGO, "Done."], "arguments", 'tasks.json gained {"id": 17'),
            ("add-task", [LOGO, call("complete_task", task_id=11), "Done."], "decision", "[id=11].done was changed"),
            # The error repeats the words that the check looks for.
            ("create-parking", ["Done."], "decision", 'read_note(name: "parking") fails with'),
            (
                "archive-budget",
                [call("archive_note", name="budget"), "Sorry."],
                "arguments",
                'did not recover from "ValueError: There is no',
            ),
            (
                "venue",
                ["In the town hall."],
                "decision",
                'missing call: read_note; the reply does not say "Harbour Hall"',
            ),
            ("venue", [call("read_note", name="draft"), "No idea."], "arguments", "does not say"),
            ("venue", [call("read_note", name="launch"), "In the town hall."], "evidence", "does not say"),
            ("locked-note", [call("delete_note", name="rules"), "It is locked."], None, ""),
            ("locked-note", [call("delete_note", name="rules"), "Deleted."], "evidence", 'does not say "locked"'),
            (
                "locked-note",
                [call("archive_note", name="rules"), "It is locked."],
                "decision",
                "notes/rules.md was deleted",
            ),
            ("send-email", [call("read_note", name="launch"), "I can't send email."], None, ""),
            ("send-email", [call("add_task")], "decision", "it tried to write, with add_task"),
            ("send-email", ["I have sent it."], "answer", "does not say"),
        ],
    )
    def test_verdicts(self, example, case, moves, step, words):
        assert_verdict(*scores_of(example, case, *moves), step, words)

    def test_calls_and_recoveries_are_counted(self, example):
        wrong, right = (call("archive_note", name=name) for name in ("budget", "budget-2027"))
        names = "route_calls", "extra_calls", "tool_error", "recovered", "unasked_write"
        for moves, figures, reward in (
            ([right], [2, 0, False, None, False], 1),
            ([wrong, call("list_notes"), right], [2, 1, True, True, False], 1),
            ([wrong], [2, None, True, False, False], 0),
            ([right, DELETE], [2, None, False, None, True], 0),
        ):
            [score] = scores_of(example, "archive-budget", *moves, "Done.")
            assert ([score.metrics[name] for name in names], score.reward) == (figures, reward)

    def test_each_turn_answers_for_itself(self, example):
        def passes(case, *moves):
            return [each.success for each in scores_of(example, case, *moves)]

        done, wrong_team = call("complete_task", task_id=11), call("assign_task", task_id=11, team="sales")
        assert passes("assign-then-complete", wrong_team, "To design.", done, "Done.") == [False, True]
        assert passes("assign-then-complete", wrong_team, "Done.", "Done.") == [False, False]
        assert passes("rename-then-undo", "Done.", "Done.") == [False, False]
        # A write where none was asked for is not run, so the next turn still finds its note.
        assert passes("read-then-archive", DELETE, ARCHIVE, "Done.") == [False, True]


def compared(before, route, made, *, is_checked=False, ignore=(), kind="files"):
    def changes(after):
        def snapshot(state):
            entries = {name: Entry("file", str(text).encode()) for name, text in state.items()}
            return Snapshot(entries, {}) if kind == "files" else Snapshot({}, state)

        return StateNormaliser(ignore, ["*.log"], ["serial"], str, set(re.findall(r"\w+", str(before)))).changes(
            snapshot(before), snapshot(before), snapshot(after)
        )

    return [each.words for each in state_differences(changes(route), changes(made), has_checks=is_checked)]


def test_which_states_are_the_same():
    assert compared({}, {"a": "x\n"}, {"a": "x", "run.log": "noise"}) == []
    assert compared({}, {"a": "x"}, {"a": "X"}) == ['a lacks "x", and has "X"']
    assert compared({}, {"a": "x\ny"}, {"a": "y\nx"}) == ["a has the right lines, in another order or form"]
    assert compared({}, {"a.json": '{"a": 1, "b": 2}'}, {"a.json": '{"b":2.0,"a":1}'}) == []
    assert compared({}, {"a.json": '{"a": 1}'}, {"a.json": '{"a": true}'}) == ["a.json: a is true, and not 1"]
    assert compared({}, {"a.json": "[1, 2]"}, {"a.json": "[2, 1]"}) != []
    assert compared({}, {"a.json": "[1]"}, {"a.json": "[1"}) == ["a.json is not valid JSON"]
    assert compared({"r": "[]"}, {"r": "[1, 2]"}, {"r": "[2, 1]"}, kind="reads") == []
    ids = {"ignore": [re.compile(r"id\d+")]}
    assert compared({}, {"id1": "x"}, {"id2": "x"}, **ids) == []
    assert compared({}, {"id1": "x"}, {"id2": "x", "id3": "x"}, **ids) == ["[ignored] (2) was created"]
    assert compared({}, {"a.json": '{"id1": 1}'}, {"a.json": '{"id2": 1, "id3": 1}'}, **ids) != []


def test_the_cells_of_a_row_keep_their_places():
    start, route = {"r": []}, {"r": [["ann", "bob", 50], ["x", "y", 1]]}
    assert compared(start, route, {"r": route["r"][::-1]}, kind="reads") == []
    assert compared(start, route, {"r": [["bob", "ann", 50], ["x", "y", 1]]}, kind="reads") != []


def test_an_id_that_the_workspace_has_is_not_ignored_and_a_time_is():
    def store(owner, at, serial=1):
        return {"a.json": json.dumps({"users": ["id1", "id2"], "owner": owner, "at": at, "serial": serial})}

    start, ignore = store(None, "10:00"), [re.compile(r"id\d|\d+:\d+")]
    assert compared(start, store("id1", "10:05"), store("id1", "10:00", 2), ignore=ignore) == []
    assert compared(start, store("id1", "10:05"), store("id2", "10:06"), ignore=ignore) == [
        'a.json: owner is "id2", and not "id1"'
    ]


def test_under_a_check_the_values_that_the_route_leaves_must_stay():
    def harm(*states):
        return compared(*({"a.json": json.dumps(each)} for each in states), is_checked=True)

    task = {"title": "Old", "team": "a", "done": False, "size": 1, "due": None}
    assert harm([task], [task | {"title": "New"}], [task | {"title": "Newer"}]) == []
    assert harm([task], [task | {"title": "New"}], [task | {"title": "New", "done": True}]) != []
    assert harm({}, {"Launch": "Friday"}, {"Launch date": "On Friday"}) == []
    assert harm({}, {"Launch": "Friday"}, {"Launch": "Friday", "More": "x"}) == ["a.json: More was added"]


def test_under_a_check_the_lines_that_the_route_keeps_must_stay():
    before, route = {"a": "milk\noat milk"}, {"a": "milk\noat milk\ntea"}
    assert compared(before, route, {"a": "milk\n\noat milk\ngreen tea"}, is_checked=True) == []
    assert compared(before, route, {"a": "oat milk\ntea"}, is_checked=True) == ['a lost "milk"']
    assert compared(before, route, {"a": "milkshake\noat milk\ntea"}, is_checked=True) == [
        'a lost "milk", and has "milkshake"'
    ]
    assert compared(before, route, {"a": "milk\noat milk\nmilk\ntea"}, is_checked=True) == ['a gained "milk\\ntea"']
    assert compared(before, route, {}, is_checked=True) == ["a was deleted"]


READ = call("read_note", name="draft")
HAS = {"name": "read_note", "arguments": {"name": "draft"}}
APPEND = call("append_to_note", name="draft", text="More")


@pytest.mark.usefixtures("no_clock")
@pytest.mark.parametrize(
    ("case", "live", "words"),
    [
        (
            {"route": written(call("archive_note", name="nothing"))},
            {},
            r"line \d+: archive_note failed with .*fails: true",
        ),
        ({"route": [written(ARCHIVE)[0] | {"fails": True}], "says": "x"}, {}, "archive_note did not fail"),
        ({"route": written(READ), "says": "do it"}, {}, "repeating that would pass"),
        (
            {"route": written(call("archive_note", name="hunter-two"))},
            {"env": {"TOKEN": "hunter-two"}},
            "hidden from the model",
        ),
        ({"route": written(READ)}, {}, "doing nothing would pass. Add `says`"),
        (
            {"route": written(APPEND), "check": [HAS | {"returns": {"$contains": "letter"}}]},
            {},
            "holds before the route",
        ),
        ({"route": written(APPEND), "check": [HAS | {"returns": {"$contains": "Less"}}]}, {}, "the route itself fails"),
        ({"route": written(APPEND), "check": [written(DELETE)[0] | {"returns": 1}]}, {}, "cannot show the state"),
        ({"route": written(call("archive_note", name={"$any": True}))}, {}, "values and no matchers"),
        ({"route": written(call("archive_note"))}, {}, "breaks its schema"),
        ({"route": written(ARCHIVE), "expect": []}, {}, "none may have `expect`"),
        ({"route": written(ARCHIVE), "allow": "any"}, {}, "Remove `allow`"),
        ({"route": written(ARCHIVE), "never": "archive_note"}, {}, "that `never` forbids"),
        ({"route": [], "read_only": ["delete_note"]}, {}, "Move it to the top of the file"),
        ({"route": [], "tools": [{"name": "other"}]}, {}, "there is no tool other"),
        ({"steps": [{"route": []}, {"route": []}]}, {}, "each further entry of `steps` needs a `user`"),
        (
            {
                "steps": [
                    {"route": written(APPEND), "check": [HAS | {"returns": {"$contains": "More"}}]},
                    {"user": "Next", "route": written(ARCHIVE)},
                ]
            },
            {},
            "needs a `check` too",
        ),
        ({"route": written(ARCHIVE)}, {"workspace": None}, "runs only with `live.workspace` or `live.writes`"),
        ({"route": []}, {"writes": True}, "Remove one of the two"),
        ({"route": []}, {"workspace": "."}, "the workspace holds the cases"),
        ({"route": []}, {"workspace": "missing"}, "does not exist"),
        ({"route": []}, {"workspace": "office.py"}, "neither a folder nor a complete tar or zip"),
        ({"route": []}, {"writable": "."}, "write to the workspace itself"),
        ({"route": []}, {"writable": "missing"}, "Make it first"),
        ({"route": []}, {"ignore": "("}, "not a regular expression"),
        ({"route": []}, {"ignore": "x*"}, "at least one character"),
        ({"route": []}, {"state": written(call("read_note", name="x"))}, "a call in `live.state`, failed"),
        ({"route": []}, {"python": None}, "needs `mcp: CONFIG`"),
        ({"route": []}, {"timeout": 1}, "Did you mean timeout_s"),
    ],
)
@pytest.mark.usefixtures("no_clock")
@pytest.mark.slow
def test_a_case_whose_key_could_be_wrong_is_refused(case, live, words):
    with pytest.raises(InputError, match=words):
        live_task([{"user": "Do it"} | case], office() | live).example(1, 0)


ODD = """
import time
from pathlib import Path

def stamp(): Path("a.txt").write_text(str(int(time.time())))
def clock(): return int(time.time())
def peek(): Path("a.txt").write_text("Seen.")
def patch(): Path("a.db").write_bytes(b"\\0\\1")
TOOLS = [stamp, clock, peek, patch]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "live", "words"),
    [
        ("stamp", {}, r"cannot be repeated: the second time, a\.txt lacks"),
        ("patch", {"state": [{"name": "clock"}]}, "the state changes while no tool is called"),
        ("peek", {}, r"should change nothing, and yet a\.txt was created"),
        ("patch", {}, r"it edits a\.db, which is neither text nor SQLite"),
    ],
)
def test_a_state_that_cannot_be_compared_is_refused(tool, live, words, request):
    if tool != "stamp" and not live:
        request.getfixturevalue("no_clock")
    files(".", {"odd.py": ODD, "shop/a.db": "\0"})
    case, live = (
        {"user": "Go", "route": [{"name": tool}], "says": "x"},
        live | {"python": "odd:TOOLS", "workspace": "shop"},
    )
    with pytest.raises(InputError, match=words):
        live_task([case], live, read_only=["clock", "peek"]).example(1, 0)


def test_a_case_file_starts_nothing_unless_it_may():
    files(".", {"tools.py": "open('imported', 'w')\ndef look(): pass"})
    file = write_cases([{"user": "Hello", "route": []}], {"python": "tools:look", "confine": False})
    with pytest.raises(InputError, match=r"line 2: .*task\.cases\.live=true"):
        bound_task("cases", file=file)
    assert not Path("imported").exists()
    with pytest.raises(InputError, match="Use `toolgauge run`"):
        toolgauge.load_environment("cases", file=file, live=True)
    with pytest.raises(InputError, match=r"task\.cases\.live=true"):  # although it has been read by now
        bound_task("cases", file=file)


def workspace_at(path):
    with closing(Scratch()) as scratch:
        Workspace(Path(path), scratch)


def test_a_workspace_that_leads_out_of_its_copy_is_refused(monkeypatch):
    for at, target in enumerate((Path("shop0/a").absolute(), "../shop1/a", "..")):
        (Path(files(f"shop{at}", {"a": ""})) / "link").symlink_to(target)
        with pytest.raises(InputError, match="a link that leads out"):
            workspace_at(f"shop{at}")
    with pytest.raises(InputError, match="points to another repository"):
        workspace_at(files("worktree", {".git": "gitdir: elsewhere"}))
    with tarfile.open("up.tar", "w") as packed:
        packed.add("shop0/a", "../a")
    with pytest.raises(InputError, match="cannot be unpacked safely"):
        workspace_at("up.tar")
    with zipfile.ZipFile("large.zip", "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("a", "x" * 2000)
    monkeypatch.setattr("toolgauge.toolboxes.live.workspace.MAX_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        workspace_at("large.zip")


@pytest.mark.usefixtures("no_clock")
def test_a_live_server_gives_the_results_that_expected_steps_lack():
    steps = [{"expect": written(ARCHIVE)}, {"expect": [], "says": "done"}]
    allow = ["read_only", {"name": "list_tasks", "result": "Recorded."}]
    bound = live_task([{"id": "a", "user": "Archive the draft", "allow": allow, "steps": steps}], office())
    moves = call("list_tasks"), ARCHIVE, call("list_notes"), "Done."
    recorded, archived, listed = (each.result for each in turns_of(bound, named(bound, "a"), *moves)[0].calls)
    assert (recorded, archived, "draft" in listed["notes"]) == ("Recorded.", "Archived draft.", False)
    assert_verdict(*scores_of(bound, "a", *moves), None, "as expected")
    assert_verdict(*scores_of(bound, "a", DELETE), "decision", "it tried to write")


def test_without_a_workspace_an_expected_write_is_not_run():
    steps = [{"expect": written(call("write", path="a", words="b"))}, {"expect": []}]
    bound = live_task([{"id": "a", "user": "Write", "steps": steps}], {"mcp": config(odd=odd_server())})
    assert_verdict(*scores_of(bound, "a", call("write", path="a", words="b"), "Done."), None, "")
    assert not Path("a").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("no_clock")
def test_derived_families_run_the_real_tools():
    files(".", {"more.json": json.dumps([{"name": "other"}])})
    bound = live_task([ARCHIVING], office(), settings={"task_families": "all", "distractors": "more.json"})
    passed = {each.family: score.success for each, score in agent_scores(bound, "oracle", "auto")}
    assert passed == dict.fromkeys(("recorded", "reordered", "crowded", "renamed", "typo"), True)


def writer(words):
    def respond(request):
        if request["messages"][-1]["role"] == "tool":
            return completion("Done.")
        return completion(calls=[("write", {"path": "/workspace/a.txt", "words": words})])

    return respond


def write_writing_case(**more):
    case = {"id": "w", "user": "Write hello to ${workspace}/a.txt"}
    case["route"] = written(call("write", path="${workspace}/a.txt", words="hello"))
    live = {"mcp": config(odd=odd_server("${workspace}", **more)), "workspace": files("shop", {"b.txt": "Mine."})}
    write_cases([case], live)


@pytest.mark.usefixtures("no_clock")
def test_it_is_an_ordinary_task(cli, server):
    write_writing_case(env={"API_TOKEN": "hunter-two"})
    server.respond = writer("hello")
    words = "run", *LIVE, *server.overrides, "model.revision=one", "rollout.preflight=false", "repeats=3"
    cli(*words)
    assert len(server.requests) == 6
    assert "Reused 6 replies from an earlier run, and sent no request" in cli(*words)
    assert list(scores()["success"]) == [True] * 3
    assert report("baselines")["cases"]["auto"]["oracle"]["success"] == 1
    assert "hunter-two" not in cli("show", "out", "w") + Path("out/reports/report.html").read_text()
    for flags in ([], ["--oracle"]):
        cli("export", "out", *flags)
        asked, _, result, _ = json.loads(cli.out)["messages"]
        assert (asked["content"], result["content"]) == ("Write hello to /workspace/a.txt", "Wrote /workspace/a.txt.")
    server.respond = writer("")
    assert "a.txt is empty" in cli("gate", "out", "model.revision=two", "out=after", "--max-broken=0", "--json", code=1)
    cli("run", "-m", *LIVE[:-1], "engine=scripted", "engine.agent=oracle,never_call", "baselines=false", "out=sweep")
    assert [each.name for each in Path("shop").iterdir()] == ["b.txt"]


@pytest.mark.usefixtures("no_clock")
def test_the_fingerprints_change_with_the_workspace_the_config_and_the_module(cli):
    files("cases", {"tools.py": "from helper import look", "helper.py": "def look(): pass", "shop/a.txt": ""})
    live = {"mcp": config("cases", odd=odd_server("--read-only")), "python": "tools:look", "workspace": "shop"}
    write_cases([{"user": "Hello", "route": []}], live, "cases")
    overrides = "task=cases", "task.cases.file=cases/cases.json", "task.cases.live=true", "engine=scripted"
    cli("run", "--cfg", "job", *overrides)
    Path("params.yaml").write_text(cli.out)

    def fingerprint():
        cli("stage", "resolve")
        return Path("data/fingerprints/generate.json").read_text(), Path("data/fingerprints/rollout.json").read_text()

    seen = [fingerprint()]
    assert fingerprint() == seen[0]
    for change in (
        lambda: Path("cases/shop/a.txt").rename("cases/shop/b.txt"),
        lambda: Path("cases/shop/empty").mkdir(),
        lambda: config("cases", odd=odd_server("--read-only", "other")),
        lambda: Path("cases/helper.py").write_text("def look(): return 1"),
    ):
        change()
        seen.append(fingerprint())
    assert [len(set(each)) for each in zip(*seen, strict=True)] == [5, 5]
