"""The report, in a real browser."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support.runs import SMALL, scores
from support.server import agent, completion

pytestmark = pytest.mark.slow

MARKUP = '</script><img src="x" onerror="document.title=1"><b id="smuggled">bold</b><!--<script>'


@pytest.fixture
def open_report():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("there is no Chromium on PATH")
    trouble = []

    def opened(width=1200):
        url = Path("out/reports/report.html").absolute().as_uri()
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.goto(url)
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
        yield opened
        browser.close()
    assert trouble == []


@pytest.fixture
def run_with_markup(cli, server):
    def respond(request):
        return completion(MARKUP) if "trusted" in request["messages"][-1]["content"] else agent("never_call")(request)

    server.respond, server.models = respond, ["<i>fake</i>"]
    cli("run", *server.overrides, "model.name='<i>fake</i>'", *SMALL, "task.coherence.num_examples=30")


def test_filters_work_and_a_reply_shows_as_text(run_with_markup, open_report):
    page, table = open_report(), scores()
    assert page.inner_text("h1") == "<i>fake</i>"
    assert page.locator("details").count() == 40
    page.click("#more")
    assert page.locator("details").count() == 60

    page.select_option("[name=verdict]", "decision")
    assert page.locator("details").count() == (table["failed_at"] == "decision").sum() == 10
    page.select_option("[name=tool_mode]", "none")
    assert page.inner_text("#count") == "0 of 60"
    page.select_option("[name=verdict]", "")
    page.fill("[name=text]", "smuggled")
    page.locator("summary").first.click()
    assert page.locator("dd.assistant").first.inner_text() == MARKUP
    assert "the signal is hidden and no tool was offered" in page.locator("dd.score").first.inner_text()
    assert page.locator("#smuggled, img, i").count() == 0


def test_a_narrow_window_does_not_scroll_sideways(run_with_markup, open_report):
    page = open_report(width=360)
    page.locator("summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_large_run_embeds_a_stated_sample(cli):
    cli("run", "engine=scripted", *SMALL, "task.coherence.num_examples=1000")
    page = Path("out/reports/report.html").read_text()
    assert "A sample of 600 of the 2,000 episodes" in page
    assert page.count('"example_id"') == 600
