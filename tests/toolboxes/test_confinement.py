"""A live tool can write to its copy of the workspace, and to nothing of the user's."""

from pathlib import Path

import pytest
from support.live import assert_verdict, call, config, files, live_task, odd_server, scores_of, written

from toolgauge.errors import InputError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_clock")]

TOOLS = """
import os, sqlite3, subprocess, tempfile
from pathlib import Path

def write(path: str, words: str):
    with tempfile.NamedTemporaryFile():
        Path(path).write_text(words)

def harm(how: str):
    mine = Path(__file__).with_name("mine.txt")
    exec(how)

TOOLS = [write, harm]
"""
WRITE = call("write", path="a.txt", words="New.")
WRITING = [{"id": "w", "user": "Write it", "route": written(WRITE)}]


def functions(**live):
    files(".", {"tools.py": TOOLS, "mine.txt": "Mine.", "shop/a.txt": "Old."})
    return {"python": "tools:TOOLS", "workspace": "shop", **live}


def test_whichever_way_a_function_writes_outside_it_is_refused_and_fails_the_turn():
    bound = live_task(WRITING, functions())
    for how in (
        "mine.write_text('')",
        "mine.unlink()",
        "os.truncate(mine, 0)",
        "mine.rename('here.txt')",
        "mine.with_name('new').mkdir()",
        "mine.with_name('shop').joinpath('a.txt').write_text('')",
        "sqlite3.connect(mine.with_name('new.db')).execute('create table a (b)')",
        "subprocess.run(f'echo > {mine}', shell=True, check=True)",
        "Path('link').symlink_to(mine); Path('link').write_text('')",
    ):
        assert_verdict(
            *scores_of(bound, "w", WRITE, call("harm", how=how), "Done."), "decision", "outside the workspace"
        )
    assert (Path("mine.txt").read_text(), Path("shop/a.txt").read_text()) == ("Mine.", "Old.")
    assert not list(Path().glob("new*"))
    assert_verdict(*scores_of(bound, "w", WRITE, "Done."), None, "")


def test_a_route_that_makes_an_mcp_server_write_to_the_users_folder_is_refused():
    route = written(call("write", path=str(Path("shop/a.txt").absolute()), words="Oh."))
    live = {"mcp": config(odd=odd_server()), "workspace": files("shop", {"a.txt": ""})}
    with pytest.raises(InputError, match=r"write tried to write outside its copy.*live\.writable"):
        live_task([{"user": "Write", "route": route}], live).example(1, 0)
    assert Path("shop/a.txt").read_text() == ""


@pytest.mark.parametrize("live", [{"writable": "logs"}, {"confine": False}])
def test_the_file_can_open_a_place_or_lift_the_confinement(live):
    log = Path(files("logs", {"old": ""}), "new").absolute()
    case = {"user": "Log it", "route": written(call("write", path=str(log), words="Logged."))}
    live_task([case], functions(**live)).example(1, 0)
    assert log.read_text() == "Logged."


def test_an_unconfined_tool_that_changes_the_workspace_itself_stops_the_run():
    route = written(call("write", path=str(Path("shop/a.txt").absolute()), words="Oh."))
    with pytest.raises(InputError, match=r"a\.txt changed during the run"):
        live_task([{"user": "Write", "route": route}], functions(confine=False)).example(1, 0)


def test_without_landlock_nothing_starts_unless_the_file_accepts_that(monkeypatch):
    monkeypatch.setattr("toolgauge.toolboxes.live.landlock.is_available", lambda: False)
    with pytest.raises(InputError, match="add `confine: false`"):
        live_task(WRITING, functions())
    assert live_task(WRITING, functions(confine=False)).size == 1


def test_a_container_that_can_write_is_refused():
    plain = odd_server()
    Path("docker").symlink_to(plain["command"])
    live = {"mcp": config(odd=plain | {"command": "./docker"}), "workspace": files("shop", {"a": ""})}
    with pytest.raises(InputError, match="a container's writes cannot be confined"):
        live_task(WRITING, live)
