"""What the runs behind the tests of pages are made of, and how those tests read a page."""

import re
import zlib

from playwright.sync_api import expect

from support.cases import tool
from support.server import agent, completion

MARKUP = '</script><img src="x" onerror="document.title=1"><b id="smuggled">bold</b><!--<script>'
TOOLS = [tool("set_lamp", ["side", "level"], side={"type": "string"}, level={"type": "integer"})]
CASES = [
    {"user": f"Lamp {at}", "expect": [{"name": "set_lamp", "arguments": {"side": "north", "level": 7000 + at}}]}
    for at in range(12)
]

expect.set_options(timeout=15_000)


def reply_of(request):
    """By the name that is asked for: always right, wrong on some questions, or wrong on more and writing markup."""
    system, question = request["messages"][0], [m for m in request["messages"] if m["role"] == "user"][-1]["content"]
    luck = zlib.crc32(question.encode()) % 6
    is_wrong = system["role"] == "system" and luck < {"good": 0, "middling": 1}.get(request["model"], 3)
    if question.startswith("Lamp "):
        level = 1 if is_wrong else 7000 + int(question[5:])
        return completion(calls=[("set_lamp", {"level": level, "side": "North"})], usage=(100, 20))
    if is_wrong:
        return completion(MARKUP, finish_reason="length" if luck == 2 else "stop", usage=(100, 60))
    return agent("oracle")(request)


def rows_of(page):
    return page.locator("details.row")


def shows(page, matching):
    expect(page.locator("#count")).to_contain_text(re.compile(f"^{matching:,} of "))


def follow_every_link(page):
    """Return the number of links into the page's list, and the addresses of those that find nothing."""
    return page.evaluate(
        """async () => {
            const links = new Map([...document.querySelectorAll('a[href^="#"][href*="="]')].map(a => [a.hash, a]));
            const empty = [];
            for (const [address, link] of links) {
                link.click();
                await new Promise(done => setTimeout(done));
                if (document.getElementById('hint').textContent) empty.push(address);
            }
            return [links.size, empty];
        }"""
    )


def scrolls_sideways(page):
    """The page, or any table in it."""
    return page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.scroll')].some(e => e.scrollWidth > e.clientWidth)"
    )


def open_everything(page):
    page.evaluate("document.querySelectorAll('details.more').forEach(each => each.open = true)")


def too_short_to_press(page):
    return page.evaluate(
        """[...document.querySelectorAll('a, button, select, input, summary')]
            .filter(each => each.checkVisibility() && each.getBoundingClientRect().height < 43.5)
            .map(each => each.outerHTML.slice(0, 120))"""
    )
