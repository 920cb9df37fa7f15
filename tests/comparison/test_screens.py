"""What a comparison prints: the rules that every screen keeps, in the terminal and as Markdown."""

import re
from dataclasses import replace
from typing import get_args, get_type_hints

import pytest
from support.runs import SMALL
from support.sides import side, turns

from toolgauge.comparison.facts import CountFact, NamedFact, RunFact, ShareFact
from toolgauge.comparison.pairing import pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.result import compare
from toolgauge.comparison.several import Entry
from toolgauge.report.comparison import words
from toolgauge.report.comparison.by_part import parts_table
from toolgauge.report.comparison.facts import statement
from toolgauge.report.comparison.ranking import brief_ranking_table, ranking_of, ranking_table
from toolgauge.report.comparison.tables import brief_tables, detail_tables
from toolgauge.report.comparison.text import comment, print_all, print_briefly, print_several
from toolgauge.store.run_group import RunGroup

RIGHT = "." * 400
BASELINE = "runs/first"
CANDIDATE = "runs/second"


def wrong(count, size=400, mark="x"):
    return mark * count + "." * (size - count)


def compared(baseline, candidate, **rule):
    if not hasattr(candidate, "turns"):
        candidate = side(CANDIDATE, candidate)
    return compare(pair(side(BASELINE, baseline), candidate, "success"), Rule(**rule))


def with_a_family(outcomes):
    return turns(outcomes, "lookup_required", task="coherence") + turns(RIGHT, "other", task="coherence")


def stopped(outcomes):
    return replace(side(CANDIDATE, outcomes), stopped_early=True, turns_left=300)


SCENES = {
    "no change": (
        lambda: compared(RIGHT, RIGHT),
        "PASS: a drop of 3 points in the success rate is ruled out, with 95% confidence.",
    ),
    "a gain": (
        lambda: compared(wrong(40), RIGHT),
        "PASS: the success rate rose from 90.0% to 100.0%, a statistically significant improvement.",
    ),
    "a suite": (lambda: compared("....", "....", max_broken=0), "PASS: no case broke."),
    "a broken suite": (
        lambda: compared("....", "x...", max_broken=0),
        "WORSE: 1 turn broke, and --max-broken allows none.",
    ),
    "a collapse": (
        lambda: compared(with_a_family("." * 20), with_a_family("x" * 20)),
        "WORSE: the success rate fell from 100.0% to 0.0% on the lookup_required family of coherence/auto.",
    ),
    "broken calls": (
        lambda: compared(wrong(100), wrong(100, mark="b")),
        "WORSE: the share of turns with a broken call rose from 0.0% to 25.0% on t/auto.",
    ),
    "stopped early": (
        lambda: compared(RIGHT, stopped(wrong(60, 100))),
        "WORSE: the success rate fell from 100.0% to 40.0% on t/auto.",
    ),
    "too few": (
        lambda: compared("." * 40, "." * 40),
        "UNDECIDED: 40 independent examples are too few to rule out a drop of 3 points in the success rate.",
    ),
    "errors": (
        lambda: compared(RIGHT, wrong(20, mark="e")),
        "UNDECIDED: 20 of the 400 turns of the candidate errored.",
    ),
    "nothing to lose": (
        lambda: compared("x" * 40, "x" * 40),
        "UNDECIDED: the baseline succeeds on none of 40 turns, so a regression could not be detected.",
    ),
}
every_scene = pytest.mark.parametrize("scene", SCENES)


def result_of(scene):
    make, _ = SCENES[scene]
    return make()


@pytest.fixture
def screens(capsys):
    """Returns a comparison's short screen, its screen under --all, and its Markdown."""

    def printed(result):
        print_briefly(result, "COMMAND")
        brief = capsys.readouterr().out
        print_all(result)
        return brief, capsys.readouterr().out, comment(result).removeprefix("### ")

    return printed


def several(*candidates):
    baseline = side(BASELINE, RIGHT)
    entries = [Entry(RunGroup(BASELINE, ()), baseline, None)]
    for candidate in candidates:
        result = compare(pair(baseline, candidate, "success"), Rule())
        entries.append(Entry(RunGroup(candidate.name, ()), candidate, result))
    return entries


def width_of(table):
    columns = zip(table.header, *([f"{c.text} {c.detail}".strip() for c in row] for row in table.rows), strict=True)
    return sum(max(map(len, column)) + 2 for column in columns) - 2


@every_scene
def test_the_first_line_is_the_verdict_in_capitals_and_one_sentence(screens, scene):
    _, headline = SCENES[scene]
    for screen in screens(result_of(scene)):
        assert screen.splitlines()[0] == headline


@every_scene
def test_the_runs_are_the_baseline_and_the_candidate_and_each_folder_is_named_once(screens, scene):
    for screen in screens(result_of(scene)):
        assert re.search(rf"Baseline: +{BASELINE}\n(- )?Candidate: {CANDIDATE}\n", screen)
        assert (screen.count(BASELINE), screen.count(CANDIDATE)) == (1, 1)
        assert not re.search(r"\bB\b|\bA =|\bbefore\b", screen)


@every_scene
def test_no_count_of_zero_is_reported(screens, scene):
    for screen in screens(result_of(scene)):
        assert not re.search(r"(?<![\d.,])(?<!--max-broken )\b0\b(?![.%])", screen), screen


@every_scene
def test_no_cell_is_blank_and_a_short_table_fits_80_columns_without_a_legend(scene):
    result = result_of(scene)
    for table in (*brief_tables(result), *detail_tables(result)):
        assert all(cell.text not in ("", "-") for row in table.rows for cell in row), table
    for table in brief_tables(result):
        assert (table.note, width_of(table) <= 80) == ("", True)


def test_a_header_takes_one_line(screens):
    brief, *_ = screens(result_of("a collapse"))
    lines = brief.splitlines()
    title = lines.index("Success rate")
    assert re.split(r"  +", lines[title + 1]) == ["task", "baseline", "candidate", "change [95% CI]", "result"]
    assert [line.split("  ")[0] for line in lines[title + 2 : title + 4]] == ["coherence/auto", "└ lookup_required"]


def test_broken_calls_have_their_own_table_and_only_where_they_changed():
    success, broken_calls = brief_tables(result_of("broken calls"))
    assert [cell.text for row in success.rows for cell in row[:3]] == ["t/auto", "75.0%", "75.0%"]
    assert (broken_calls.title, broken_calls.rows[0][-1].text) == ("Turns with a broken call", "worse")
    assert [table.title for table in brief_tables(result_of("a collapse"))] == ["Success rate"]


@pytest.mark.parametrize(
    ("scene", "advice"),
    [
        ("too few", "To settle it, run about"),
        ("errors", "Fix the cause, and run it again."),
        ("nothing to lose", "Use more examples"),
    ],
)
def test_undecided_is_followed_by_what_to_do(screens, scene, advice):
    for screen in screens(result_of(scene)):
        assert advice in screen.partition("Baseline:")[0]


def test_every_reason_against_a_pass_is_on_the_short_screen(screens):
    def run(outcomes, must_pass):
        tasks = turns(outcomes) + turns(outcomes, "second", task="u")
        return tasks + turns(must_pass, "vital", task="v", must_pass=True)

    brief, *_ = screens(compared(run(RIGHT, "." * 40), run(wrong(200), "x" + "e" * 39), min_success=0.9))
    assert brief.startswith("WORSE: 1 turn that must pass failed")
    for reason in ("--min-success asks for 90.0%", "39 of the 840 turns of the candidate errored"):
        assert reason in brief
    assert len(re.findall(r"^[tu]/auto .* worse$", brief, re.MULTILINE)) == 2


def test_scores_from_other_scorers_are_not_called_unchanged():
    result = compared(turns(RIGHT, turn_checksum=7), turns("x" * 400, turn_checksum=7))
    assert {row[-1].text for row in brief_tables(result)[0].rows} == {"not comparable"}


def test_changes_in_both_directions_are_called_usual_only_under_a_pass(screens):
    def screen_of(size):
        brief, *_ = screens(compared("xx.." + "." * size, "..xx" + "." * size))
        return " ".join(brief.split())

    passed = screen_of(1000)
    assert passed.startswith("PASS")
    assert "Changes in both directions are usual" in passed

    undecided = screen_of(30)
    assert undecided.startswith("UNDECIDED")
    assert "Changes in both directions" not in undecided


def test_a_detectable_change_in_the_success_rate_is_given_in_points():
    [statistics] = [table for table in detail_tables(compared(wrong(40), RIGHT)) if "detectable change" in table.header]
    assert re.fullmatch(r"\d+\.\d points", statistics.rows[0][-1].text)


def test_a_gain_that_is_not_significant_is_not_called_an_improvement():
    assert words.cause(compared(wrong(2), RIGHT)).text == SCENES["no change"][1]


@pytest.mark.parametrize(
    ("record", "values"), [(RunFact, ()), (CountFact, (1,)), (ShareFact, (1, 2)), (NamedFact, (("x",),))]
)
def test_every_kind_of_fact_has_one_clause_that_names_a_role(record, values):
    for kind in get_args(get_type_hints(record)["kind"]):
        clause = statement(record(kind, BASELINE, *values), BASELINE).clause
        assert BASELINE not in clause
        assert not re.search(r"\. |\.$|\b1 (turns|replies|examples)", clause)


def test_several_candidates_open_with_the_worst_verdict_and_each_has_its_reason(capsys):
    entries = several(side("same", RIGHT), side("ruined", wrong(200)), side("faulty", wrong(20, mark="e")))
    print_several(entries, "COMMAND")
    screen = capsys.readouterr().out
    assert screen.startswith("WORSE: of 3 candidates, 1 passes, 1 is worse and 1 is undecided.\n")
    assert "WORSE (ruined): the success rate fell from 100.0% to 50.0%" in screen
    assert "UNDECIDED (faulty): 20 of the 400 turns of the candidate errored.\n  Fix the cause" in screen
    print_several(several(side("same", RIGHT), side("again", RIGHT)), "COMMAND")
    assert capsys.readouterr().out.startswith("PASS: both candidates pass.\n")


def test_the_tables_of_several_runs_have_a_dash_only_in_the_baselines_row():
    entries = several(side("ruined", wrong(200)), stopped(wrong(60, 100)))
    short = [brief_ranking_table(ranking_of(entries)), parts_table(entries, with_families=False)]
    for table in (*short, ranking_table(ranking_of(entries), {})):
        for row in table.rows:
            texts = [cell.text for cell in row]
            assert "" not in texts
            assert "-" not in texts or "baseline" in texts
    assert all(width_of(table) <= 80 and not table.note for table in short)


def test_a_sweep_opens_with_its_verdict_and_a_gate_names_its_folder_once(cli):
    settings = ["engine=scripted", *SMALL, "task.coherence.num_examples=60"]
    cli("run", "-m", *settings, "engine.agent=oracle,idle,never_call")
    assert cli.out.startswith("WORSE: both candidates are worse.\n")
    assert re.search(r"^engine.agent +success.*\noracle ", cli.out, re.MULTILINE)
    said = cli("gate", "out/engine.agent=oracle", "engine.agent=idle", "out=gated", code=1)
    assert cli.out.startswith("WORSE: ")
    assert said.replace(cli.out.splitlines()[-1], "").count("gated") == 1
