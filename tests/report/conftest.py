"""A browser, and the runs whose pages it opens. A test server makes their replies, not a model."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support.pages import CASES, MARKUP, TOOLS, reply_of
from support.server import FakeServer

from toolgauge.cli import main


def _run(*words):
    assert main([str(word) for word in words]) == 0


@pytest.fixture(scope="session")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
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
        small = ["task=coherence", "audit.enabled=false", "baselines=false", "engine=scripted", "tool_mode=auto"]
        _run("run", *small, "task.coherence.num_examples=700", "out=large")
        _run("run", *small, "repeats=2", "out=repeated")
        _run("run", "-m", *small, "engine.agent=never_call,oracle", "seed=1,2", "out=sweep")
    return folder


@pytest.fixture(scope="module")
def browser(pages):  # after the runs, since Playwright keeps an event loop going
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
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
