"""The page of a comparison and of a sweep, in a real browser, at the width of a desktop and of a phone."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.pages import (
    MARKUP,
    follow_every_link,
    open_everything,
    rows_of,
    scrolls_sideways,
    shows,
    too_short_to_press,
)
from support.runs import TOOLGAUGE, shell

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def result(pages):
    return json.loads(shell(*TOOLGAUGE, "compare", "good", "bad", "--json", cwd=pages))


def flipped(result, task=None):
    rows = [row for row in result["comparisons"] if task in (None, row["task"])]
    return sum(len(turns) for row in rows for turns in row["flipped"].values())


def test_it_opens_with_the_result_and_plots_each_change_with_its_interval(visit, result):
    page = visit("two.html")
    expect(page.locator("h2").first).to_have_text(result["cause"])
    expect(page.locator("h2").first).to_be_in_viewport()
    ticks = page.locator(".change.heading .axis span").all_text_contents()
    reach = float(ticks[-1]) / 100
    for row in result["comparisons"]:
        track = page.locator(".change.of-task", has_text=f"{row['task']}/{row['tool_mode']}").first.locator(".track")
        if row["high"] - row["low"] > 1 and row["low"] < 0 < row["high"]:
            assert track.locator(".range").evaluate("range => range.offsetWidth") == 0
            continue
        line, drawn = track.bounding_box(), track.locator(".range").bounding_box()
        ends = [(2 * (x - line["x"]) / line["width"] - 1) * reach for x in (drawn["x"], drawn["x"] + drawn["width"])]
        assert ends == pytest.approx([row["low"], row["high"]], abs=0.02)
    page.locator(".change.of-family a", has_text="tool_conflict").first.press("Enter")
    expect(page.locator("[name=family]")).to_have_value("tool_conflict")
    expect(rows_of(page).first).to_contain_text("tool_conflict")


@pytest.mark.parametrize("width", [1280, 390])
def test_every_flip_is_there_with_both_transcripts_marked_where_they_part(visit, result, width):
    page = visit("two.html")
    shows(page, flipped(result))
    page.select_option("[name=task]", "cases")
    shows(page, flipped(result, "cases"))
    rows_of(page).first.locator("summary").press("Enter")
    page.reload()
    sides = page.locator("details.row[open] .side")
    expect(sides.locator("h4")).to_have_text(["good", "bad"])
    expect(sides.locator("mark")).to_have_text([re.compile(r"^70\d\d, "), re.compile("^1, ")])
    expect(page.locator("details.row[open] .said-user")).to_have_count(1)
    before, after = (side.bounding_box() for side in sides.all())
    assert (before["y"] == after["y"]) == (width > 390)


def test_an_address_with_only_an_id_opens_that_example(visit, result):
    example = next(flip["example_id"] for row in result["comparisons"] for flip in row["flipped"]["worse"])
    page = visit("two.html", f"#open={example}")
    expect(page.locator("details.row[open] > summary")).to_contain_text(example)
    expect(page.locator("#hint")).to_be_empty()
    page.locator("details.row[open] > summary").click()
    expect(page.locator("details.row[open]")).to_have_count(0)
    expect(visit("two.html", f"#open={example}/other").locator("#hint")).to_contain_text("Search for the id")


def test_search_reads_both_transcripts_and_their_text_stays_text(visit):
    page = visit("two.html", "#text=smuggled&task=coherence")
    rows_of(page).first.locator("summary").click()
    expect(page.locator(".side .said-assistant").last).to_have_text(MARKUP)
    assert page.locator("#smuggled, img").count() == 0


def test_several_runs_are_ranked_and_plotted_against_their_costs(visit):
    page = visit("three.html")
    expect(page.locator("#ranking tbody th")).to_have_text(["1 · good", "2 · middling", "3 · bad"])
    expect(page.locator("#costs svg")).to_have_text([re.compile("Tokens"), re.compile("Seconds")])
    heights = [each.bounding_box()["y"] for each in page.locator("#costs figure").first.locator(".point circle").all()]
    assert len(heights) == 3
    assert heights == sorted(heights)
    with page.expect_download() as saving:
        page.locator("#costs .save").first.click()
    assert saving.value.path().read_text().startswith("<svg")
    page.locator("#ranking").get_by_role("link", name="middling").click()
    expect(page.locator("h1")).to_have_text("middling")


def test_what_the_headline_names_comes_first_is_marked_and_is_linked(visit):
    page = visit("three.html")
    for section in page.locator("section.result.worse").all():
        section.locator("> details > summary").click()
        expect(section.locator("h2")).to_contain_text(section.locator(".change.named a").first.inner_text())
    page = visit("broken.html")
    expect(page.locator(".change.named a")).to_have_text("cases/auto")
    page.locator("h2 a").click()
    expect(rows_of(page)).to_have_text([re.compile("^must pass .*extra call"), re.compile("^must pass .*level")])
    rows_of(page).first.locator("summary").click()
    expect(page.locator("details.row[open] h3")).to_contain_text("not asked → decision")


def test_a_turn_whose_call_broke_can_be_read_although_it_failed_before(visit):
    page = visit("broken.html")
    page.get_by_role("link", name="broken calls, cases/auto").click()
    shows(page, 5)
    rows_of(page).first.locator("summary").click()
    expect(page.locator("details.row[open] .side").last).to_contain_text('"high"')


def test_with_repeats_the_list_shows_each_share_and_its_counts_are_the_summarys(visit):
    page = visit("repeats.html")
    expect(page.locator(".result")).to_contain_text(
        "3 did worse over their repeats. 1 turn went from mostly right to mostly wrong."
    )
    expect(rows_of(page)).to_have_text([re.compile(f"3 of 3 → {right} of 3, fails at arguments") for right in "022"])
    page.select_option("[name=direction]", "right to wrong")
    shows(page, 1)


def test_another_metric_lists_its_own_changes_and_a_revisions_equal_replies_do_not_part(visit):
    page = visit("revision.html")
    worse = re.search(r"(\d+) did worse by reward\.", page.locator(".result").inner_text())
    shows(page, int(worse[1]))
    expect(rows_of(page).first).to_contain_text(re.compile(r"reward [\d.]+%? → [\d.]+"))
    assert "at success" not in page.locator("#rows").inner_text()
    page = visit("equal.html")
    rows_of(page).first.locator("summary").click()
    expect(page.locator("details.row[open] .said-reply")).to_have_count(1)
    expect(page.locator(".parting")).to_have_count(0)


def test_a_run_that_skipped_the_hard_examples_is_placed_last_and_says_so(visit):
    ranking = visit("skipped.html").locator("#ranking")
    expect(ranking.locator("tbody th")).to_have_text(["1 · weak", "2 · broken", "3 · easy"])
    expect(ranking).to_contain_text("Some of the baseline's turns are missing from easy")


def test_a_run_that_stopped_early_shows_only_paired_figures(visit):
    page = visit("stopped.html")
    assert "%" not in page.locator("#ranking tbody tr", has_text="stopped").inner_text()
    expect(page.locator("#costs h2")).to_have_text("The paired change against cost")
    own = visit("stopped")
    assert "0%" not in own.locator("#summary table").inner_text()
    expect(own.locator("#picture")).to_be_hidden()


def test_a_sweep_ranks_its_jobs_and_each_has_its_own_title_and_a_way_back(visit):
    page, titles = visit("sweep/report.html"), set()
    assert ["oracle" in name for name in page.locator("#ranking > .scroll tbody th").all_inner_texts()] == [True, False]
    jobs = page.locator("#ranking details tbody th a")
    for at in range(4):
        open_everything(page)
        jobs.nth(at).press("Enter")
        expect(page.locator("#summary")).to_be_visible()
        titles.add(page.title())
        page.get_by_role("link", name="Back to the sweep").click()
    assert len(titles) == 4
    expect(rows_of(page).first).to_contain_text("better")


@pytest.mark.parametrize("width", [390])
@pytest.mark.parametrize("name", ["two.html", "three.html", "sweep/report.html"])
def test_a_phone_clips_nothing(visit, name):
    page = visit(name)
    open_everything(page)
    rows_of(page).first.locator("summary").click()
    expect(page.locator(".side").first).to_be_visible()
    assert not scrolls_sideways(page)
    assert too_short_to_press(page) == []


@pytest.mark.parametrize("name", ["two.html", "three.html", "broken.html", "wiped.html"])
def test_no_link_leads_to_an_empty_list(visit, name):
    page = visit(name)
    expect(rows_of(page).first).to_be_attached()
    links, to_nothing = follow_every_link(page)
    assert links
    assert to_nothing == []
