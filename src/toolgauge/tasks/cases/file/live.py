"""Read a case file's `live` block, and the routes of its cases."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec import UNSET

from toolgauge.core.catalog import Catalog, Tools
from toolgauge.core.records import Json
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place, walk
from toolgauge.tasks.cases.case import (
    MAX_CALLS,
    Case,
    CaseStep,
    LiveCall,
    WrittenCase,
    WrittenLive,
    WrittenStep,
    parameters_of,
)
from toolgauge.tasks.cases.file.steps import (
    Refuse,
    check_name,
    check_no_clash,
    check_patterns,
    read_phrases,
    sample_call,
)
from toolgauge.tasks.cases.match.patterns import REST, as_list, matcher_of
from toolgauge.tasks.cases.match.values import says
from toolgauge.toolboxes.live.catalog import LiveCatalog, ask_for_tools
from toolgauge.toolboxes.live.servers import Server, mcp_servers, python_server
from toolgauge.toolboxes.live.session import Live
from toolgauge.toolboxes.live.state import Outcome, encoded
from toolgauge.toolboxes.live.workspace import VARIABLE, Workspace

_OF_A_LAUNCHER = ("--directory", "--project", "--prefix", "--from", "--with", "-C")  # where uv or npm finds the code
_MARK_IT = "If it only reads, list it in the file's `read_only`"


@dataclass(frozen=True)
class LiveTools:
    live: Live
    catalog: Catalog
    files: tuple[Path, ...]  # whose change may change a result

    def offering(self, catalog: Catalog, refuse: Refuse) -> Catalog:
        """A catalog of the user's may narrow the live tools, or describe them otherwise."""
        for name in parameters_of(catalog.tools):
            check_name(name, self.catalog.tools, ("tools",), refuse)
        return Catalog(catalog.tools, self.live.reads.intersection(parameters_of(catalog.tools)))


@dataclass(frozen=True)
class LiveFile:
    """What is kept of a file, to play its routes and to name the line of one that fails."""

    live: Live
    refuse: Refuse
    places: dict[str, tuple[Place, bool]]  # of each case with a route, and whether it is written in `steps`
    outcomes: dict[str, tuple[Outcome, ...]] = field(default_factory=dict)  # of the routes that have been played

    def place_of(self, case: str, turn: int) -> Place:
        own, has_steps = self.places[case]
        return (*own, "steps", turn) if has_steps else own


def _workspace(name: str | None, folder: Path, refuse: Refuse) -> Workspace | None:
    if name is None:
        return None
    if not os.path.exists(path := folder / name):  # noqa: PTH110 (this one never raises)
        refuse(
            ("live", "workspace"), f"{excerpt(str(path), 200)} does not exist. A path starts from the file's folder."
        )
    if any(each.resolve().is_relative_to(path.resolve()) for each in (folder, Path.cwd())):
        refuse(
            ("live", "workspace"), "it holds the cases or the runs, which a model could read. Give it its own folder."
        )
    return Workspace(path)


def _check_copy_is_used(servers: Sequence[Server], listed: LiveCatalog, live: Live, refuse: Refuse) -> None:
    assert live.workspace
    own, where = live.workspace.source, ("live", "workspace")
    writers = {at: name for name, at in reversed(listed.owners.items()) if name not in live.reads}
    for server, tool in ((servers[at], tool) for at, tool in writers.items() if not servers[at].is_python):
        can_write = f"the server {server.name} can write, with {tool},"
        if server.url:
            refuse(where, f"{can_write} and an HTTP server has no workspace. Test it in a file with `writes: true`.")
        if not any(VARIABLE in each for each in server.settings):
            refuse(where, f"{can_write} and its config does not name {VARIABLE}. Put that in place of its folder.")
        if not server.cwd.startswith(VARIABLE):
            refuse(where, f"{can_write} and its `cwd` is not in {VARIABLE}. Remove `cwd`, so that it starts there.")
        for path in (each for text in server.settings for each in re.findall(r"(?:^|(?<=[=:,]))/[^=:,]*", text)):
            if Path(os.path.realpath(path)).is_relative_to(own):
                refuse(where, f"{can_write} and its config names {path} itself. Start that path with {VARIABLE}.")
        for flag, path in pairwise(server.command):
            if path.startswith("/") and flag not in _OF_A_LAUNCHER and own.is_relative_to(os.path.realpath(path)):
                refuse(where, f"{can_write} and its config names {path}, which holds the workspace. Remove that.")


def _call(written: LiveCall, tools: Tools, place: Place, refuse: Refuse) -> Json:
    arguments = written.arguments or {}
    for at, _ in (part for part in walk(arguments) if matcher_of(part[1]) or part[0][-1:] == (REST,)):
        refuse((*place, "arguments", *at), "this call is really made, so it takes values and no matchers. Write one.")
    return sample_call(written.name, arguments, tools, place, refuse)


def _read(written: LiveCall, tools: Tools, live: Live, place: Place, refuse: Refuse) -> Json:
    call = _call(written, tools, place, refuse)
    if written.name not in live.reads:
        refuse(place, f"{written.name} may write, and so cannot show the state. {_MARK_IT}.")
    return call


def _patterns(written: Sequence[str], refuse: Refuse) -> Iterator[re.Pattern[str]]:
    for at, text in enumerate(written):
        try:
            pattern = re.compile(text)
        except re.error as error:
            refuse(("live", "ignore", at), f"this is not a regular expression ({error}). Correct it.")
        if pattern.search("") or "\b" in text:
            refuse(("live", "ignore", at), "it must match at least one character. Correct it, in single quotes.")
        yield pattern


def _servers(written: WrittenLive, folder: Path, workspace: Workspace | None, refuse: Refuse) -> list[Server]:
    if not (written.mcp or written.python):
        refuse(("live",), "`live` needs `mcp: CONFIG` or `python: MODULE:NAME`.")
    for key, owner in (("servers", "mcp"), ("env", "python")):
        if getattr(written, key) and not getattr(written, owner):
            refuse(("live", key), f"`{key}` goes with `{owner}`. Remove it.")
    own = workspace.source if workspace else None
    servers = mcp_servers(folder / written.mcp, as_list(written.servers), own) if written.mcp else []
    return servers + ([python_server(written.python, folder, written.env, own)] if written.python else [])


def read_live(written: WrittenLive, read_only: Sequence[str], folder: Path, refuse: Refuse) -> LiveTools:
    """Starts the servers once, to ask for their tools. None is called."""
    if written.workspace and written.writes:
        refuse(("live", "writes"), "`writes` is for tools without a workspace. Remove one of the two.")
    workspace = _workspace(written.workspace, folder, refuse)
    servers = _servers(written, folder, workspace, refuse)
    live = Live(servers=servers, workspace=workspace, timeout_s=written.timeout_s, writes=written.writes)
    listed = ask_for_tools(live)
    tools = listed.catalog.tools
    for at, name in enumerate(read_only):
        check_name(name, tools, ("read_only", at), refuse)
    live = replace(live, owners=listed.owners, reads=frozenset(read_only) | (listed.catalog.marked or frozenset()))
    if workspace:
        _check_copy_is_used(servers, listed, live, refuse)
    live = replace(
        live,
        state=[_read(each, tools, live, ("live", "state", at), refuse) for at, each in enumerate(written.state)],
        reset=[_runnable(each, tools, live, ("live", "reset", at), refuse) for at, each in enumerate(written.reset)],
        ignore=list(_patterns(as_list(written.ignore), refuse)),
        ignore_files=as_list(written.ignore_files),
        ignore_keys=as_list(written.ignore_keys),
        max_result_chars=written.max_result_chars,
    )
    config = [folder / written.mcp] if written.mcp else []
    return LiveTools(
        live, Catalog(tools, live.reads), (*config, *listed.files, *(workspace.files if workspace else ()))
    )


def _runnable(written: LiveCall, tools: Tools, live: Live, place: Place, refuse: Refuse) -> Json:
    call = _call(written, tools, place, refuse)
    if not live.may_run(written.name):
        refuse(place, f"{written.name} may write, so it runs only with `live.workspace` or `live.writes`. {_MARK_IT}.")
    return call


def _route_step(written: WrittenStep, offered: Tools, tools: LiveTools, place: Place, refuse: Refuse) -> CaseStep:
    if written.route is None or written.expect is not UNSET or written.results is not None:
        refuse(place, "in a case with a `route`, each step has one, and none has `expect` or `results`.")
    live, phrases = (
        tools.live,
        {k: read_phrases(getattr(written, k), (*place, k), refuse) for k in ("says", "says_not")},
    )
    check_no_clash(phrases["says"], phrases["says_not"], (*place, "says"), refuse)
    calls = tuple(
        _runnable(each, offered, live, (*place, "route", at), refuse) | ({"fails": True} if each.fails else {})
        for at, each in enumerate(written.route)
    )
    checks = []
    for at, each in enumerate(written.check):
        check_patterns(each.returns, (*place, "check", at, "returns"), refuse)
        checks.append(_read(each, tools.catalog.tools, live, (*place, "check", at), refuse) | {"returns": each.returns})
    user = None if place in ((), ("steps", 0)) else str(written.user)
    step = CaseStep(
        calls, says=phrases["says"], says_not=phrases["says_not"], user=user, by_outcome=True, checks=tuple(checks)
    )
    if not changes_state(step, live) and checks:
        refuse((*place, "check"), "`check` is for a route that writes. Put what the answer must hold in `says`.")
    if not changes_state(step, live) and calls and not step.says:
        refuse((*place, "route"), "this route changes nothing, so doing nothing would pass. Add `says`.")
    if live.secrets and live.secrets.search(encoded([calls, step.says])):
        refuse(place, "this holds a value that is hidden from the model as a key. Give its variable a plainer name.")
    return step


def check_answer_is_not_given(case: Case, live: Live, refuse: Refuse) -> None:
    for step in (each for each in case.steps if each.calls and not changes_state(each, live)):
        if all(says(each, step.user or case.messages[case.request_at]["content"]) for each in step.says):
            refuse((), "all of `says` stands in the request, so repeating that would pass. Ask for what a tool knows.")


def changes_state(step: CaseStep, live: Live) -> bool:
    return any(call["name"] not in live.reads and "fails" not in call for call in step.calls)


def has_route(case: WrittenCase) -> bool:
    written: list[Any] = [case, *(case.steps or ())]
    return any(each.route is not None or each.check for each in written)


def read_routes(case: WrittenCase, offered: Tools, tools: LiveTools | None, refuse: Refuse) -> tuple[CaseStep, ...]:
    if tools is None:
        refuse((), "a `route` is played on live tools, and the file has no `live`. Add it, or write `expect`.")
    if case.allow is not UNSET:
        refuse(("allow",), "with a `route`, any calls pass that leave its state. Remove `allow`, or use `never`.")
    own = WrittenStep(None, case.expect, case.results, case.says, None, case.route, case.check)
    if case.steps is None:
        steps = [_route_step(own, offered, tools, (), refuse)]
    elif own != WrittenStep():
        refuse(("steps",), "a case with `steps` has its `route`, `check` and `says` inside them.")
    else:
        steps = []
        for at, each in enumerate(case.steps):
            if at and not str("" if each.user is None else each.user).strip():
                refuse(("steps", at), "a route is a whole turn, so a further step needs a `user`.")
            steps.append(_route_step(each, offered, tools, ("steps", at), refuse))
    if sum(len(step.calls) for step in steps) > MAX_CALLS:
        refuse((), f"this case is over the limit of {MAX_CALLS} calls. Split it.")
    return tuple(steps)
