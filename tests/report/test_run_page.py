"""A run's page, in a real browser, at the width of a desktop and of a phone."""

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
from support.runs import scores

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def table(pages):
    return scores(pages / "bad")


def episodes(turns):
    return len(turns.drop_duplicates(["example_id", "tool_mode", "repeat"]))


def test_it_opens_with_the_summary_and_the_picture_whose_figures_lead_to_transcripts(visit, table):
    page = visit("bad")
    assert page.locator("main section").evaluate_all("all => all.map(each => each.id)")[:2] == ["summary", "picture"]
    own = table[(table["task"] == "coherence") & (table["tool_mode"] == "auto")]
    row = page.locator("#summary tr", has_text="coherence/auto")
    row.get_by_role("link", name=f"{own['success'].mean():.1%}").click()
    shows(page, len(own))
    expect(page.locator("#transcripts h2")).to_be_in_viewport()

    track = page.get_by_role("link", name=re.compile("^coherence.auto: success"))
    line, dot = track.bounding_box(), track.locator(".dot").bounding_box()
    assert (dot["x"] + dot["width"] / 2 - line["x"]) / line["width"] == pytest.approx(own["success"].mean(), abs=0.01)
    page.get_by_role("link", name=re.compile("^coherence.auto: .* fail at decision")).click()
    shows(page, (own["failed_at"] == "decision").sum())


@pytest.mark.parametrize("run", ["bad", "many", "several"])
def test_every_link_from_a_figure_finds_a_transcript(visit, run):
    links, to_nothing = follow_every_link(visit(run))
    assert links > 20
    assert to_nothing == []


def test_success_by_tool_stands_in_the_summary_and_blames_only_the_call_that_failed(visit):
    page = visit("many")
    rows = page.locator("#summary").get_by_role("region", name="Success by tool").locator("tbody tr")
    expect(rows).to_have_text([re.compile(r"rare.*10.*0\.0%", re.DOTALL), re.compile(r"look.*1000.*67\.0%", re.DOTALL)])
    rows.first.get_by_role("link").click()
    expect(page.locator("[name=about-tool]")).to_have_value("rare")
    expect(rows_of(page).first).to_contain_text("step 2 of 2: it tried to write")
    page.select_option("[name=about-tool]", "")
    shows(page, 600)


def test_a_tag_and_a_tool_of_one_name_have_a_filter_each_which_another_task_clears(visit):
    shows(visit("many", "#about-tag=look"), 10)
    shows(visit("many", "#about-tool=look"), 600)
    page = visit("bad", "#task=cases&about-tool=set_lamp")
    page.select_option("[name=task]", "coherence")
    shows(page, 60)


def test_a_case_is_known_by_its_authors_id_on_both_pages(visit):
    for name, own in (("many", "log3"), ("many", "a/1"), ("wiped.html", "log3")):
        page = visit(name, f"#open={own}")
        expect(page.locator("details.row[open] > summary code")).to_have_text(own)
        expect(page.locator("#hint")).to_be_empty()
    page.fill("[name=text]", "log9")
    shows(page, 1)
    expect(visit("many", "#open=log980").locator("#hint")).to_contain_text("toolgauge show RUN log980")


def test_unasked_writes_lead_to_their_transcripts_on_both_pages(visit):
    page = visit("many")
    page.locator("#summary td", has_text="unasked writes").get_by_role("link").click()
    expect(page.locator("[name=outcome]")).to_have_value("tried to write")
    expect(rows_of(page).last).to_contain_text("it tried to write")
    page = visit("wiped.html", "#direction=tried+to+write")
    shows(page, 4)


@pytest.mark.parametrize("width", [1280, 390])
def test_a_term_explains_itself_to_the_keyboard(visit, width):
    page = visit("bad")
    page.get_by_role("button", name="when to call").first.press("Enter")
    expect(page.locator("#meaning")).to_contain_text("called a tool when one was needed")
    box = page.locator("#meaning").bounding_box()
    assert 0 <= box["x"] <= width - box["width"]
    page.keyboard.press("Escape")
    expect(page.locator("#meaning")).to_be_hidden()


def test_a_link_a_reload_and_back_keep_the_filters_and_the_open_transcript(visit, table):
    page, coherence = visit("bad"), table[table["task"] == "coherence"]
    page.select_option("[name=task]", "coherence")
    page.click("#more")
    rows_of(page).nth(50).locator("summary").click()
    opened = page.locator("details.row[open]")
    text, address = opened.inner_text(), page.url
    for other in (page, visit("bad", address[address.index("#") :])):
        other.reload()
        expect(other.locator("details.row[open] > summary")).to_be_focused()
        expect(other.locator("details.row[open] > summary")).to_be_in_viewport()
        assert (other.locator("details.row[open]").inner_text(), rows_of(other).count()) == (text, 60)

    page.goto(page.url.replace("bad/", "good/"))
    page.go_back()
    shows(page, len(coherence))
    expect(page.locator("[name=task]")).to_have_value("coherence")
    expect(opened).to_have_count(1)


def test_back_returns_to_the_figure_and_then_to_the_page_that_one_came_from(visit):
    page = visit("sweep/report.html")
    sweep = page.url
    page.get_by_text("Each job", exact=True).click()
    page.get_by_role("region", name="Each job").get_by_role("link").first.click()
    figure = page.locator("#summary table a").first
    figure.click()
    expect(page.locator("#transcripts h2")).to_be_in_viewport()
    page.select_option("[name=family]", "")
    page.fill("[name=text]", "coherence")
    for row in range(3):
        rows_of(page).nth(row).locator("> summary").click()
    page.go_back()
    expect(figure).to_be_in_viewport()
    page.go_back()
    expect(page).to_have_url(sweep)


@pytest.mark.parametrize("width", [1280, 320])
@pytest.mark.parametrize("run", ["bad", "many"])
def test_the_score_is_under_the_title(visit, pages, run):
    score = visit(run).locator("h1 + p")
    turns = scores(pages / run)
    expect(score).to_contain_text(f"{turns.loc[~turns['control'], 'success'].mean():.1%}")
    expect(score).to_be_in_viewport(ratio=1)


def test_a_tools_figure_lists_the_failures_of_that_tool_first(visit):
    """In the first cases `look` is right and the next call fails. In the last, `look` itself is wrong."""
    page = visit("several")
    by_tool = page.locator("#summary").get_by_role("region", name="Success by tool")
    by_tool.locator("tr", has_text="look").get_by_role("link").click()
    expect(rows_of(page).first.locator("> summary")).to_contain_text("expected look, got rare")


def test_a_result_is_shown_as_the_tool_gave_it_and_a_long_catalog_is_folded(visit):
    page = visit("several", "#open=later0")
    expect(page.locator(".said-result").first).to_have_text('{"city": "Zürich"}')
    tools = page.locator(".said-tools")
    assert "spare_19" not in tools.inner_text()
    tools.locator("summary").click()
    assert "spare_19" in tools.inner_text()


def test_every_example_that_a_table_names_opens_from_its_link(visit):
    page = visit("several")
    links = page.locator("#causes .items a")
    assert links.count() > 10
    for link in links.all():
        link.click()
        expect(page.locator("details.row[open]")).to_have_count(1)


def test_a_link_names_the_mode_and_the_repeat_and_reaches_past_the_first_rows(visit, table, pages):
    last = table.iloc[-1]
    page = visit("bad", f"#open={last.example_id}/{last.tool_mode}/0")
    expect(page.locator("details.row[open] > summary")).to_contain_text(last.example_id)
    example = scores(pages / "repeated")["example_id"].iloc[0]
    page = visit("repeated", f"#open={example}/auto/1")
    expect(page.locator("details.row[open]")).to_contain_text("repeat 1")
    assert page.get_by_text("Link to this example").get_attribute("href") == f"#open={example}/auto/1"


@pytest.mark.parametrize("width", [390, 320])
def test_a_phone_clips_nothing_and_has_the_baseline_beside_its_task(visit):
    page = visit("good")
    open_everything(page)
    rows_of(page).first.locator("summary").click()
    assert not scrolls_sideways(page)
    assert too_short_to_press(page) == []
    row = page.locator("#summary tr", has_text="coherence/auto")
    row.scroll_into_view_if_needed()
    for part in (row.locator("th"), row.get_by_text("100.0%").first, row.locator("td", has_text="beats best shortcut")):
        expect(part).to_be_in_viewport(ratio=0.99)


def test_search_finds_ids_prompts_expected_answers_and_titles(visit, table):
    page, last = visit("bad"), table.iloc[-1]
    cases = table[table["task"] == "cases"]
    wrong = cases[~cases["success"].astype(bool)]
    searches = {
        f" {last.example_id.upper()} ": episodes(table[table["example_id"] == last.example_id]),
        "guard a lighthouse": len(cases),
        'side: "north", level: 70': len(cases),
        "cases / recorded": len(cases),
        "set_lamp.level: expected": len(wrong),
    }
    for text, found in searches.items():
        page.fill("[name=text]", "nothing has this")
        shows(page, 0)
        page.fill("[name=text]", text)
        shows(page, found)
        assert found


def test_filters_can_be_cleared_and_an_empty_list_says_why(visit, table):
    page = visit("bad", "#task=cases&text=walrus")
    expect(page.locator("#hint")).to_contain_text("Nothing matches")
    page.get_by_role("button", name="Clear filters").press("Enter")
    shows(page, episodes(table))
    expect(page.locator("#hint")).to_be_empty()
    expect(page.locator("[name=text]")).to_have_value("")


def test_a_large_run_states_its_sample_and_says_how_to_read_an_id_outside_it(visit, pages):
    page = visit("large")
    expect(page.locator("#transcripts")).to_contain_text("A sample of 600 of the 700 episodes")
    outside = next(each for each in scores(pages / "large")["example_id"][::-1] if each not in page.content())
    page.fill("[name=text]", outside)
    expect(page.locator("#hint")).to_contain_text(f"toolgauge show RUN {outside}")
    expect(visit("large", f"#open={outside}/auto/0").locator("#hint")).to_contain_text("not in this page's sample")


def test_families_follow_the_task_and_truncated_can_be_chosen(visit, table):
    page = visit("bad", "#task=routing&family=typo")
    page.select_option("[name=task]", "coherence")
    families = sorted(set(table[table["task"] == "coherence"]["family"]))
    expect(page.locator("[name=family] option")).to_have_text(["all", *families])
    shows(page, 60)
    page.click("#clear")
    page.select_option("[name=outcome]", "truncated")
    cut_off = episodes(table[table["status"] == "truncated"])
    assert cut_off
    shows(page, cut_off)


def test_success_lists_only_conversations_that_succeed_throughout_and_each_turn_has_its_result(visit, table):
    routing = table[(table["task"] == "routing") & (table["tool_mode"] == "auto")]
    results = routing.groupby("example_id")["success"].agg(["all", "any"])
    page = visit("bad", "#task=routing&mode=auto&outcome=success")
    shows(page, results["all"].sum())
    assert set(page.locator(".row > summary .verdict").all_inner_texts()) <= {"success"}
    mixed = results[results["any"] & ~results["all"]].index[0]
    turns = routing[routing["example_id"] == mixed]
    steps = turns["failed_at"].fillna("success")
    headings = [f"Turn {at} of {len(turns)} {step}" for at, step in enumerate(steps, 1)]
    expect(visit("bad", f"#open={mixed}/auto/0").locator(".row h3")).to_have_text(headings)


def test_the_expected_answer_stands_beside_the_score_with_the_differing_argument_marked(visit):
    page = visit("bad", "#task=cases&outcome=arguments")
    rows_of(page).first.locator("summary").click()
    judged = page.locator(".judged")
    expect(judged.locator(".score")).to_contain_text("arguments")
    # The side differs in case alone, which the scorer accepts.
    expect(judged.locator(".wrong-value mark")).to_have_text(["1", re.compile(r"^70\d\d$")])


def test_the_keyboard_keeps_its_place_and_a_filter_leaves_a_row_open(visit, table):
    page = visit("bad")
    expect(rows_of(page).first.locator("summary code")).to_have_text(table["example_id"].iloc[0])
    page.locator("#more").press("Enter")
    expect(rows_of(page).nth(40).locator("summary")).to_be_focused()
    page.keyboard.press("Enter")
    task = page.locator("details.row[open] > summary span").inner_text().split()[0]
    page.locator("[name=task]").focus()
    page.keyboard.type(task[:3])
    shows(page, episodes(table[table["task"] == task]))
    expect(page.locator("details.row[open]")).to_have_count(1)
    expect(page.locator("[name=task]")).to_be_focused()


def test_text_from_a_model_or_an_address_stays_text(visit):
    page = visit("bad", "#text=smuggled&mode=auto")
    rows_of(page).first.locator("summary").click()
    expect(page.locator(".said-assistant", has_text="smuggled").first).to_have_text(MARKUP)
    assert page.inner_text("h1") == MARKUP
    assert page.locator("#smuggled, img").count() == 0
    page = visit("bad", "#family=<img src=x>&about-tool=<img src=x>&open=<img src=x>&shown=-1e9")
    expect(page.locator("#hint")).to_contain_text("<img src=x>")
    assert page.locator("img").count() == 0
