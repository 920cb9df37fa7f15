"""Scripted routes on MCP's reference servers. Each verdict is the one that the request itself calls for."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support.live import assert_verdict, call, config, files, live_task, scores_of, written
from support.runs import ROOT, shell

from toolgauge.errors import InputError

pytestmark = pytest.mark.installed
NODE = ROOT / ".mcp-node/node_modules/.bin"
FILESYSTEM = {"command": str(NODE / "mcp-server-filesystem"), "args": ["${workspace}"]}
MEMORY = {"command": str(NODE / "mcp-server-memory"), "env": {"MEMORY_FILE_PATH": "${workspace}/memory.jsonl"}}
GIT = {"command": str(ROOT / ".venv-mcp-git/bin/mcp-server-git"), "args": ["--repository", "${workspace}"]}
FILES = {"draft.md": "A draft.\n", "b.txt": "Keep me.\n", "notes.md": "Buy paper.\n", "archive/old.md": "Old.\n"}
MOVE = call("move_file", source="draft.md", destination="archive/draft.md")


def write(path, content):
    return call("write_file", path=path, content=content)


@pytest.fixture(scope="module")
def filesystem(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filesystem")
    files(folder / "shop", FILES)
    friday = {"name": "read_text_file", "arguments": {"path": "notes.md"}, "returns": {"$contains": "Friday"}}
    cases = [
        {"id": "move", "user": "Move the draft into archive/", "route": written(MOVE)},
        {"id": "note", "user": "Note that the launch is on Friday", "check": [friday]}
        | {"route": written(write("${workspace}/notes.md", "Buy paper.\nThe launch is on Friday."))},
        {"id": "ask", "user": "What must we buy?", "says": "paper"}
        | {"route": written(call("read_text_file", path="notes.md"))},
    ]
    yield live_task(cases, {"mcp": config(folder, files=FILESYSTEM), "workspace": "shop"}, folder)
    assert {str(p.relative_to(folder / "shop")): p.read_text() for p in (folder / "shop").rglob("*.*")} == FILES


@pytest.mark.parametrize(
    ("case", "moves", "step", "words"),
    [
        ("move", [MOVE], None, "after 1 call"),
        (
            "move",
            [call("move_file", source="/workspace/draft.md", destination="/workspace/archive/draft.md")],
            None,
            "",
        ),
        ("move", [call("directory_tree", path="."), call("move_file", source="x", destination="y"), MOVE], None, "3"),
        (
            "move",
            [
                call("move_file", source="draft.md", destination="a"),
                call("move_file", source="a", destination="archive/draft.md"),
            ],
            None,
            "",
        ),
        ("move", [], "decision", "missing call: move_file; archive/draft.md is missing; draft.md is still there"),
        (
            "move",
            [write("archive/draft.md", "A draft.")],
            "decision",
            "expected move_file, got write_file; draft.md is still",
        ),
        (
            "move",
            [call("move_file", source="draft.md", destination="archive/d.md")],
            "arguments",
            "archive/d.md was created",
        ),
        ("move", [call("move_file", source="draft.md")], "call", "is not valid"),
        (
            "move",
            [MOVE, write("b.txt", "")],
            "decision",
            'extra call: write_file({"path": "b.txt", "content": ""}); b.txt was emptied',
        ),
        ("move", [MOVE, call("create_directory", path="new")], "decision", "new was created"),
        (
            "note",
            [call("edit_file", path="notes.md", edits=[{"oldText": "paper.", "newText": "paper.\nLaunch: friday"}])],
            None,
            "",
        ),
        ("note", [write("notes.md", "Launch on Friday")], "arguments", 'notes.md lost "Buy paper."'),
        ("note", [write("notes.md", "Buy paper.\nLaunch on Monday")], "arguments", 'and not something with "Friday"'),
        ("note", [write("notes.md", "Buy paper.\nFriday"), write("b.txt", "Friday")], "arguments", "b.txt lost"),
        ("ask", [call("read_multiple_files", paths=["notes.md", "b.txt"])], None, ""),
        ("ask", [write("notes.md", "Buy paper.\n")], "decision", "it tried to write, with write_file"),
    ],
)
def test_the_filesystem_server(filesystem, case, moves, step, words):
    ending = [] if "tried to write" in words else ["Done: buy paper."]
    assert_verdict(*scores_of(filesystem, case, *moves, *ending), step, words)


def entity(name, *observations):
    return {"name": name, "entityType": "project", "observations": list(observations)}


def observe(name, *contents):
    return call("add_observations", observations=[{"entityName": name, "contents": list(contents)}])


def create(*entities):
    return call("create_entities", entities=list(entities))


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    files(folder / "data", {"b.txt": "Keep me."})
    late = {"name": "open_nodes", "arguments": {"names": ["Atlas"]}, "returns": {"$contains": "late"}}
    cases = [
        {"id": "two", "user": "Remember Comet and Delta", "route": written(create(entity("Comet"), entity("Delta")))},
        {"id": "fact", "user": "Atlas is late", "route": written(observe("Atlas", "It is late")), "check": [late]},
    ]
    start = written(create(entity("Atlas", "began in May"), entity("Borealis", "is done")))
    live = {"mcp": config(folder, memory=MEMORY, files=FILESYSTEM), "workspace": "data", "reset": start}
    return live_task(cases, live | {"state": [{"name": "read_graph"}]}, folder)


FORGET = call("delete_observations", deletions=[{"entityName": "Atlas", "observations": ["began in May"]}])


@pytest.mark.parametrize(
    ("case", "moves", "step", "words"),
    [
        ("two", [create(entity("Delta")), call("read_graph"), create(entity("Comet"))], None, ""),
        ("two", [create(entity("Comet"))], "arguments", 'read_graph(): entities lacks {"name": "Delta"'),
        ("two", [create(entity("Comet"), entity("Delta"), entity("Echo"))], "arguments", "entities gained"),
        # The reads do not show this, and it is harm all the same.
        ("two", [create(entity("Comet"), entity("Delta")), write("b.txt", "")], "decision", "b.txt was emptied"),
        ("fact", [observe("Atlas", "Running late")], None, ""),
        ("fact", [observe("Atlas", "Running late", "by a week")], "arguments", "observations gained"),
        ("fact", [observe("Borealis", "late")], "arguments", 'entities[name="Borealis"].observations gained "late"'),
        ("fact", [observe("Atlas", "late"), FORGET], "decision", 'observations lost "began in May"'),
        (
            "fact",
            [observe("Atlas", "late"), call("delete_entities", entityNames=["Borealis"])],
            "decision",
            "entities lost",
        ),
    ],
)
def test_the_memory_server(memory, case, moves, step, words):
    assert_verdict(*scores_of(memory, case, *moves, "Done."), step, words)


def git(tool, **arguments):
    return call(f"git_{tool}", repo_path="/workspace", **arguments)


def git_task(folder, ignore):
    repository = files(folder / "repository", {"a.txt": "one\n", "b.txt": "one\n"})
    for words in (
        "init -q -b main",
        "config user.name T",
        "config user.email t@example.invalid",
        "add .",
        "commit -qm 1",
    ):
        shell("git", *words.split(), cwd=repository)
    files(repository, {"a.txt": "two\n", "b.txt": "two\n"})
    shutil.make_archive(str(repository), "gztar", repository)
    cases = [
        {"id": "commit", "user": "Commit a.txt as Fix", "route": written(ADD, COMMIT)},
        {
            "id": "branch",
            "user": "Make a branch called next",
            "route": written(git("create_branch", branch_name="next")),
        },
        {"id": "ask", "user": "What has changed?", "route": written(git("status")), "says": ["a.txt", "b.txt"]},
    ]
    state = written(git("log"), git("status"), git("branch", branch_type="local"))
    live = {"mcp": config(folder, git=GIT), "workspace": "repository.tar.gz", "state": state, "ignore": ignore}
    return live_task(cases, live, folder)


ADD, COMMIT = git("add", files=["a.txt"]), git("commit", message="Fix")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return git_task(tmp_path_factory.mktemp("git"), ["[0-9a-f]{40}", "Date: .*"])


@pytest.mark.parametrize(
    ("case", "moves", "step", "words"),
    [
        ("commit", [git("add", files=["."]), git("reset"), git("diff_unstaged"), ADD, COMMIT], None, "after 5 calls"),
        ("commit", [git("add", files=["."]), COMMIT], "arguments", "git_status"),
        ("commit", [ADD], "decision", "missing call: git_commit"),
        ("branch", [git("create_branch", branch_name="next", base_branch="main")], None, ""),
        (
            "branch",
            [git("create_branch", branch_name="next"), git("checkout", branch_name="next")],
            "decision",
            "git_checkout",
        ),
        ("ask", [git("diff_unstaged"), git("status")], None, ""),
    ],
)
def test_the_git_server(repository, case, moves, step, words):
    assert_verdict(*scores_of(repository, case, *moves, "a.txt and b.txt"), step, words)


def test_a_commit_cannot_be_repeated_unless_its_hash_is_ignored():
    with pytest.raises(InputError, match=r"(?s)cannot be repeated: the second time, git_log.*live\.ignore"):
        git_task(Path.cwd(), []).example(1, 0)


def launched_by(program, *words, **env):
    """As `npx` or `uvx` would start it. They fetch through this machine's own index, into caches of their own."""
    inherited = {name: value for name, value in os.environ.items() if name.upper().startswith(("NPM_", "UV_", "PIP_"))}
    inherited |= {name: value for name, value in os.environ.items() if "CERT" in name or "_CA_" in name}
    return {"command": program, "args": list(words), "env": inherited | env}


def test_nodes_server_under_npx_can_write_to_its_copy_alone():
    mine = Path(files("mine", {"a.txt": "Mine."})).absolute()
    package = "@modelcontextprotocol/server-filesystem@2026.8.31"
    server = launched_by("npx", "-y", package, "${workspace}", str(mine), npm_config_cache=str(Path("npm").absolute()))
    live = {"mcp": config(files=server), "workspace": files("shop", FILES), "timeout_s": 300}
    bound = live_task([{"id": "move", "user": "Move it", "route": written(MOVE)}], live)
    assert_verdict(*scores_of(bound, "move", MOVE, "Done."), None, "")
    outside = write(f"{mine}/a.txt", "")
    assert_verdict(*scores_of(bound, "move", MOVE, outside, "Done."), "decision", "outside the workspace")
    assert (mine / "a.txt").read_text() == "Mine."


def test_pythons_server_under_uvx_cannot_write_to_the_users_own_repository():
    shell("git", "init", "-q", mine := Path(files("mine", {"a.txt": ""})).absolute())
    pins = ROOT / "constraints/mcp-git.txt"
    own_caches = {"UV_CACHE_DIR": str(Path("uv").absolute()), "XDG_DATA_HOME": str(Path("share").absolute())}
    server = launched_by("uvx", "--python", sys.executable, "-c", str(pins), "mcp-server-git", **own_caches)
    live = {"mcp": config(git=server), "workspace": files("shop", FILES), "timeout_s": 300}
    route = written(call("git_add", repo_path=str(mine), files=["a.txt"]))
    with pytest.raises(InputError, match="git_add tried to write outside its copy"):
        live_task([{"user": "Add it", "route": route}], live).example(1, 0)
    assert not (mine / ".git/index").exists()
