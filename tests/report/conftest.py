"""A browser, and the runs whose pages it opens. A test server makes their replies, not a model."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from filelock import FileLock
from playwright.sync_api import sync_playwright
from support.cases import tool
from support.pages import CASES, MARKUP, TOOLS, reply_of
from support.runs import new_repository, shell
from support.server import FakeServer, completion
from support.sizes import IS_THOROUGH

from toolgauge.cli import main


def _run(*words):
    assert main([str(word) for word in words]) == 0


def _many_cases(server):
    """More than a page holds. The worst tool comes last, and a tag has another tool's name."""
    tools = [tool("look") | {"annotations": {"readOnlyHint": True}}, tool("rare"), tool("wipe")]
    cases = [{"id": f"log{at}", "user": f"Look {at}", "expect": [{"name": "look"}]} for at in range(990)]
    steps = [{"expect": [{"name": "look", "result": 1}]}, {"expect": [{"name": "rare"}]}]
    cases += [{"id": f"a/{at}", "user": f"Rare {at}", "tags": ["look", f"t{at}"], "steps": steps} for at in range(10)]
    Path("many.json").write_text(json.dumps({"tools": tools, "cases": cases}))
    quiet = ["task=cases", "task.cases.file=many.json", "audit.enabled=false", "rollout.preflight=false"]
    for out, wrong in (("many", "rare"), ("wiped", "wipe")):

        def respond(request, wrong=wrong):
            asked, number = request["messages"][0]["content"].split()
            is_wrong = int(number) % 3 == 0 if asked == "Look" else len(request["messages"]) > 1
            return completion(calls=[(("wipe" if asked == "Rare" else wrong) if is_wrong else "look", {})])

        server.respond = respond
        _run("run", *server.overrides, *quiet, "baselines=false", f"out={out}")
    Path("many.json").write_text(json.dumps({"tools": tools, "cases": cases[:12]}))
    server.respond = lambda _: completion(calls=[("look", {})])
    _run("run", *server.overrides, *quiet, "baselines=false", "out=few")
    assert main(["compare", "few", "wiped", "--max-broken=0", "--html", "wiped.html"]) == 1


def _several_tasks(server):
    """More episodes than a page holds, of several tasks, with a long catalog and results that are JSON in a string."""
    tools = [tool("look"), tool("rare"), *(tool(f"spare_{number}") for number in range(20))]
    look = {"expect": [{"name": "look", "result": '{"city": "Zürich"}'}]}
    steps = [look, {"expect": [{"name": "rare"}]}]
    cases = [{"id": f"later{number}", "user": f"Later {number}", "steps": steps} for number in range(50)]
    cases += [{"id": f"first{number}", "user": f"First {number}", "steps": steps} for number in range(2)]
    Path("several.json").write_text(json.dumps({"tools": tools, "cases": cases}))

    def respond(request):
        asked = str(request["messages"][0]["content"])
        if asked.startswith("First "):
            return completion(calls=[("rare", {})])
        if asked.startswith("Later "):
            return completion(calls=[("look", {})]) if len(request["messages"]) == 1 else completion("Done.")
        return reply_of(request)

    server.respond = respond
    tasks = ["task=[coherence,routing,analysis,cases]", "task.cases.file=several.json", "task.cases.num_examples=null"]
    sizes = ["task.coherence.num_examples=200", "task.routing.num_examples=60", "task.analysis.num_examples=100"]
    quiet = ["audit.enabled=false", "rollout.preflight=false", "baselines=false"]
    _run("run", *server.overrides, *tasks, *sizes, *quiet, f"model.name='{MARKUP}'", "out=several")


def _odd_runs(server):
    """Comparisons of runs that are not simply two whole ones."""
    new_repository()
    shutil.copytree("good/reports", "reports")
    shell("git", "add", "reports")
    shell("git", "commit", "-qm", "Save")
    _run("compare", "HEAD", "bad", "--metric", "reward", "--html", "revision.html")
    server.respond = lambda request: reply_of(request) | {"usage": {"prompt_tokens": 9, "completion_tokens": 99}}
    assert main(["gate", "good", "out=wordy"]) == 4
    _run("compare", "HEAD", "wordy", "--metric", "completion_tokens", "--html", "equal.html")

    def lamps(out, replies, cases=CASES, *words):
        """`replies` has a character for each case: right, wrong, broken, or wrong in one repeat of three."""

        def respond(request):
            at = int(request["messages"][-1]["content"][5:])
            kind, seen[at] = replies[at], seen[at] + 1
            level = {".": 7000 + at, "x": 1, "b": "high", "2": 1 if seen[at] == 2 else 7000 + at}[kind]
            return completion(calls=[("set_lamp", {"level": level, "side": "north"})])

        server.respond, seen = respond, Counter()
        Path("lamps.json").write_text(json.dumps({"tools": TOOLS, "cases": cases}))
        quiet = ["task=cases", "task.cases.file=lamps.json", "audit.enabled=false", "rollout.preflight=false"]
        _run("run", *server.overrides, *quiet, *words, f"out={out}")

    marked = [*CASES[:11], CASES[11] | {"must_pass": True}]
    for out, replies, cases, *words in (
        ("steady", "." * 12, CASES, "repeats=3"),
        ("shaky", "22x" + "." * 9, CASES, "repeats=3"),
        ("weak", "......xxxxxx", marked),
        ("broken", "x.....bbbbbx", [*marked, {"user": "Lamp 0", "id": "new", "must_pass": True, "expect": []}]),
        ("easy", "......", CASES[:6]),
    ):
        lamps(out, replies, cases, *words)
    _run("compare", "steady", "shaky", "--html", "repeats.html")
    _run("compare", "weak", "broken", "--html", "broken.html")
    _run("compare", "weak", "easy", "broken", "--html", "skipped.html")
    server.respond, server.models = lambda _: completion("No."), ["good"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("toolgauge.comparison.stopping.SMALL_SUITE", 0)
        assert main(["gate", "good", "out=stopped", "rollout.preflight=false", "--max-broken=0"]) == 1
    _run("compare", "good", "middling", "stopped", "--html", "stopped.html")


@pytest.fixture(scope="session")
def pages(tmp_path_factory, worker_id):
    """Made once, by the first worker that needs them."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    with FileLock(shared / "pages.lock"):
        if not (shared / "pages.done").exists():
            shutil.rmtree(shared / "pages", ignore_errors=True)  # what a worker that failed has left
            (shared / "pages").mkdir()
            _make_pages(shared / "pages")
            (shared / "pages.done").touch()
    return shared / "pages"


def _make_pages(folder):
    with pytest.MonkeyPatch.context() as patch, FakeServer() as server:
        patch.chdir(folder)
        patch.setenv("TOOLGAUGE_CACHE_DIR", str(folder / "cache"))
        Path("cases.json").write_text(
            json.dumps({"system": "You  guard a\nlighthouse.", "tools": TOOLS, "cases": CASES})
        )
        shared = [*server.overrides, "task=[coherence,routing,cases]", "task.cases.file=cases.json"]
        shared += ["audit.enabled=false", "task.coherence.num_examples=30", "task.routing.num_examples=12"]
        server.models = ["good", "middling", MARKUP]
        server.respond = reply_of
        _run("run", *shared, "model.name=good", "out=good")
        _run("run", *shared, "model.name=middling", "out=middling")
        _run("run", *shared, f"model.name='{MARKUP}'", "out=bad")
        _run("compare", "good", "bad", "--html", "two.html")
        _run("compare", "good", "middling", "bad", "--html", "three.html")
        _several_tasks(server)
        server.respond = reply_of
        _odd_runs(server)
        _many_cases(server)
        small = ["task=coherence", "audit.enabled=false", "baselines=false", "engine=scripted", "tool_mode=auto"]
        _run("run", *small, "task.coherence.num_examples=700", "out=large")
        _run("run", *small, "repeats=2", "out=repeated")
        _run("run", "-m", *small, "engine.agent=never_call,oracle", "seed=1,2", "out=sweep")


@pytest.fixture(scope="module")
def browser(pages):  # after the runs, since Playwright keeps an event loop going
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture(params=[1280, 390] if IS_THOROUGH else [1280])
def width(request):
    return request.param


@pytest.fixture
def visit(browser, pages, width):
    """Open a page from its file. Any error, and any request beyond the pages, fails the test."""
    context, trouble = browser.new_context(viewport={"width": width, "height": 800}), []
    context.set_default_timeout(15_000)
    context.on("console", lambda message: trouble.append(message.text))
    context.on("weberror", lambda event: trouble.append(event.error))
    context.on("request", lambda sent: sent.url.startswith((pages.as_uri(), "blob:")) or trouble.append(sent.url))

    def opened(name, address=""):
        page = context.new_page()
        page.goto((pages / (name if "." in name else f"{name}/reports/report.html")).as_uri() + address)
        return page

    yield opened
    context.close()
    assert trouble == []
