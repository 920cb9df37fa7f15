import json
from pathlib import Path

import pytest
from support.cases import bound_cases, tool
from support.runs import SMALL
from support.tasks import bound_task

from toolgauge.core.catalog import read_catalog
from toolgauge.errors import suggest
from toolgauge.router import load_catalog

TOOLS = [tool("set_light", ["level"], level={"type": "integer"}, state={"enum": ["on", "off"]}, at={"type": "string"})]
HEAD = "tools: tools.json\ncases:\n  - user: Hello\n    expect: []\n  - user: Dim it\n"


@pytest.fixture(autouse=True)
def catalog(isolated):
    Path("tools.json").write_text(json.dumps(TOOLS))


def call(arguments, name="set_light"):
    return f"    expect:\n      - name: {name}\n        arguments: {arguments}\n"


@pytest.mark.parametrize(
    ("rest", "line", "message"),
    [
        (call("{level: 3}", "set_lite"), 7, "there is no tool set_lite. Did you mean set_light?"),
        (call("{level: {$oneof: [1]}}"), 8, "there is no matcher $oneof. Did you mean $one_of?"),
        (call("{level: '3'}"), 8, 'breaks its schema at set_light.level: "3" is not of type "integer"'),
        (call("{level: {$one_of: [a, b]}}"), 8, "breaks its schema at set_light.level"),
        (call("{level: {$pattern: '1'}}"), 8, "breaks its schema at set_light.level"),
        (call("{state: off}"), 8, "Name it, with {$any: true}"),
        (call("{level: {$near: 3}}"), 8, "{$near: 20, $within: 0.5}"),
        (call("{level: 1, at: {$pattern: '('}}"), 8, "is not a regular expression"),
        (call("{level: .nan}"), 8, "JSON has no such value"),
        (call("{level: 1, stat: off}"), 8, "set_light has no argument stat. Correct it to state"),
        (call("{level: 1, at: noon, sharp}"), 8, "a value with a comma, put that value in quotes"),
        (call("{level: 1, at: 0745}"), 8, 'is not of type "string". Put it in quotes'),
        ("    system: Mind rule #4 above all\n", 6, "YAML drops all that follows the #"),
        ("    system: Mind this: be brief\n", 6, "Put a text with a colon in quotes"),
        ("    expct: []\n", 6, "a case has no field expct. Did you mean expect?"),
        ("    expect: [set_light]\n", 6, "A call looks like"),
        ("    messages: []\n", 5, "either `user` or `messages`"),
        ("    tools: missing.json\n", 6, "missing.json is not a file"),
        ("    after: nobody\n", 6, "no earlier case has the id nobody"),
        ("    must_pass: true\n", 5, "needs `expect`"),
        ("    steps:\n      - expect: []\n      - expect: []\n", 7, "a reply in words ends the turn"),
        ("    steps:\n      - expect: {$any: true}\n      - expect: []\n", 7, "needs `results`"),
        ("    system: system.txt\n", 6, "Write {file: system.txt}"),
        ("    system: tools.json\n", 6, "Write {file: tools.json}"),
        ('    expect: []\n    says_not: [{$pattern: "\\bpushed"}]\n', 7, "use single quotes"),
        ("    expect: []\n    never: [{name: set_light, arguments: {$exact: {room: a}}}]\n", 7, "no argument room"),
        ("    expect: []\n    never: [{name: set_light, arguments: {at: {$one_of: [a, 1]}}}]\n", 7, "Put it in quotes"),
        (call("{brightness: 1, $rest: any}"), 8, "set_light has no argument brightness"),
        (
            call("{level: 1, $rest: any}") + "    never: [{name: set_light, arguments: {level: 1}}]\n",
            5,
            "`never` forbids",
        ),
        (call("\n          level: 1\n          at: issue  #12"), 10, "YAML drops all that follows the #"),
        ("    system: {file: gone.txt}\n", 6, "gone.txt is not a file"),
        ("    system: {path: tools.json}\n", 6, "{file: PATH} or {same_as: ID}"),
        ("    id: a\n  - {after: a, user: And now}\n", 7, "the earlier case's reply would be missing"),
        ("    id: a\n  - {after: a, messages: [{role: user, content: Now}]}\n", 7, "reply would be missing"),
        (call("\n          level: 1\n          at: issue #12"), 10, "YAML drops all that follows the #"),
        (call("\n          level: 1\n          at: #general"), 10, "YAML drops all that follows the #"),
        ("    says:\n      - ticket #4\n", 7, "YAML drops all that follows the #"),
        ("    expect: []\n    says_not: [$1,200]\n", 7, "YAML splits this number at its comma"),
        (call('{level: 1, at: "C:\\temp"}'), 8, "Put this path in single quotes"),
        (call("{level: 1, $rest: all}"), 8, "write it as `$rest: any`"),
        (
            call("{level: 1}") + "        argments: {}\n",
            9,
            "a call has no field expect.argments. Did you mean arguments?",
        ),
        ("    steps: [{expct: []}]\n", 6, "Did you mean expect?"),
        ("    steps: [{user: Again, expect: []}]\n", 5, "either `user` or `messages`, and only one of them"),
        ("    tools: [tools.json, {name: set_light}]\n", 6, "two different tools are called set_light"),
        ("    tool_choice: required\n    expect: []\n", 5, "which `tool_choice: required` rules out"),
        ("    expect: []\n    never: [set_lite]\n", 7, "there is no tool set_lite. Did you mean set_light?"),
        ("    expect: []\n    never: [{name: set_light, arguments: {room: a}}]\n", 7, "has no argument room"),
        ("    expect: []\n    never: [{name: set_light, arguments: {state: of}}]\n", 7, "this call breaks its schema"),
        ("    expect: []\n    never: [{name: set_light, result: 1}]\n", 7, "has no `result`"),
        ("    expect: []\n    allow: read_only\n", 7, "nothing says which tools only read"),
        ("    expect: []\n    allow: all\n", 7, "there is no tool all"),
        ("    expect: []\n    read_only: [get_light]\n", 7, "there is no tool get_light"),
        ("    expect: []\n    max_allowed: 3\n", 7, "this case allows no call"),
        ("    says: [I pushed]\n    says_not: [pushed]\n", 5, "which `says_not` rules out"),
        ("    says: [{$word: 5}]\n", 6, "$word takes a text"),
        (call("{level: 1}") + "    never: set_light\n", 5, "that `never` forbids"),
        (call("{level: 1}") + "        result: 1\n    results: [1]\n", 6, "or list them all in `results`"),
        ("    expect: {$one_of: []}\n", 6, "a list of 1 to 50 alternatives"),
        ("    expect: [{$one_of: [{name: set_light}]}]\n", 6, "$one_of takes whole alternatives"),
        (call("{level: 1}") + "    results: [1, 2]\n", 9, "one entry for each of the 1 calls"),
    ],
)
def test_a_mistake_is_refused_with_its_line_before_any_request(cli, server, rest, line, message):
    Path("cases.yaml").write_text(HEAD + rest)
    said = cli("run", *server.overrides, *SMALL, "task=cases", "task.cases.file=cases.yaml", code=2)
    assert f"cases.yaml, line {line}: " in said
    assert message in said
    assert not server.requests


def test_a_name_in_the_files_own_keys_must_be_a_tool_of_some_case():
    cases = "cases:\n  - {user: A, expect: []}\n  - {user: B, expect: [], tools: [{name: wipe}]}\n"
    Path("cases.yaml").write_text(f"tools: tools.json\nnever: [wipe]\n{cases}")
    assert bound_task("cases", file="cases.yaml").size == 2
    Path("slip.yaml").write_text(f"tools: tools.json\nnever: [wipe, wipes]\n{cases}")
    with pytest.raises(ValueError, match=r"slip\.yaml, line 2: there is no tool wipes"):
        bound_task("cases", file="slip.yaml")


def test_a_comment_after_a_number_or_a_name_is_still_a_comment():
    Path("cases.yaml").write_text(
        HEAD + call("\n          level: 1 #low\n          at: noon # sharp", "set_light #mine")
    )
    assert bound_task("cases", file="cases.yaml").example(1, 1).expected == ('set_light(level: 1, at: "noon")',)


def test_the_system_prompt_and_several_catalogs_are_files_that_the_task_follows():
    Path("system.txt").write_bytes("\ufeffBe kind.\r\nBe brief.\r\n".encode())
    Path("more.json").write_text(json.dumps(MCP))
    tools = "[tools.json, more.json, {name: inline}]"
    Path("cases.yaml").write_text(f"system: {{file: system.txt}}\ntools: {tools}\ncases: [{{user: Hi, expect: []}}]")
    bound = bound_task("cases", file="cases.yaml")
    example = bound.example(1, 0)
    assert example.system == "Be kind.\nBe brief."
    assert [each["function"]["name"] for each in example.tools] == ["set_light", "f", "inline"]
    assert {"system.txt", "tools.json", "more.json"} <= {each.name for each in bound.files}
    Path("system.txt").write_text("Be curt.")
    edited = bound_task("cases", file="cases.yaml").example(1, 0)
    assert (edited.system, edited.example_id) == ("Be curt.", example.example_id)


def test_no_error_offers_a_choice_of_nothing():
    assert "Choose from" not in suggest("name", [])


def test_json_and_json_lines_name_their_lines_too():
    cases = [{"user": "Hi", "tools": "tools.json", "expect": expect} for expect in ([], [{"name": "nothing"}])]
    Path("a.jsonl").write_text("\n\n".join(map(json.dumps, cases)))
    Path("b.json").write_text(json.dumps({"cases": cases}, indent=1))
    for name, line in (("a.jsonl", 3), ("b.json", 13)):
        with pytest.raises(ValueError, match=f"{name}, line {line}: there is no tool nothing"):
            bound_task("cases", file=name)


def test_what_yaml_once_read_as_other_things_stays_text():
    Path("cases.yaml").write_text(HEAD + call("{level: 1, state: off, at: 07:45, 2024-01-01: no}"))
    (expected,) = bound_task("cases", file="cases.yaml").example(1, 1).key["steps"][0]["calls"]
    assert expected["arguments"] == {"level": 1, "state": "off", "at": "07:45", "2024-01-01": "no"}


def test_a_case_keeps_its_id_when_others_come_or_the_prompt_and_tools_change():
    case = {"user": "Dim it", "expect": [{"name": "set_light", "arguments": {"level": 1}}]}
    alone = bound_cases([case], TOOLS).example(1, 0)
    moved = bound_cases([{"user": "Hi", "expect": []}, case | {"system": "Hello."}], [*TOOLS, tool("f")]).example(1, 1)
    assert (moved.example_id == alone.example_id, moved.prompt_hash == alone.prompt_hash) == (True, False)
    assert bound_cases([case | {"expect": []}], TOOLS).example(1, 0).example_id != alone.example_id
    twice = list(bound_cases([case, case], TOOLS).examples([1]))
    assert (len({e.example_id for e in twice}), len({e.cluster_id for e in twice})) == (2, 1)


SCHEMA = {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"type": "string"}}}
BARE = {"name": "f", "description": "Does f."}
MCP = {"tools": [BARE | {"inputSchema": SCHEMA, "annotations": {}}]}


@pytest.mark.parametrize(
    "written",
    [
        MCP,
        {"jsonrpc": "2.0", "id": 1, "result": MCP},
        [{"type": "function", "function": BARE | {"parameters": SCHEMA, "strict": True}}],
        {"functions": [BARE | {"parameters": SCHEMA}]},
        [{"type": "function", "parameters": SCHEMA} | BARE, {"type": "web_search"}],
        [BARE | {"input_schema": SCHEMA}],
    ],
)
def test_every_form_of_catalog_gives_the_schema_as_written_to_cases_and_the_router(written):
    Path("tools.json").write_text(json.dumps(written))
    expected = {"type": "function", "function": BARE | {"parameters": SCHEMA}}
    assert bound_cases([{"user": "Hi"}], "tools.json").example(1, 0).tools == (expected,)
    Path("router.yaml").write_text("families: {a: {terms: [lamp], tools: tools.json}}")
    assert load_catalog("router.yaml").families[0].tools[0].schema == expected


def test_a_saved_list_of_mcp_tools_offers_none_that_is_only_for_the_app():
    seen_by = {"redraw": ["app"], "tide": ["app", "model"]}
    listed = [{"name": name, "_meta": {"ui": {"visibility": who}}} for name, who in seen_by.items()]
    Path("tools.json").write_text(json.dumps({"tools": listed}))
    assert [tool["function"]["name"] for tool in read_catalog(Path("tools.json"))] == ["tide"]


def test_the_public_catalogs_load_as_they_are(public_data):
    sizes = {path.stem: len(read_catalog(path)) for path in public_data.glob("tools/*")}
    assert sorted(sizes.values()) == [1, 5, 14, 14, 24, 116]  # GitHub has one more, for its own page alone
