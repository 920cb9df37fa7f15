"""Record what a release offers and stores, as an archive that the tests hold every later version to.

Run it with the release first on the path, and never again for a version that has an archive:

    PYTHONPATH=RELEASE/src:$PWD/tests python tests/release/record.py tests/release/vN.tar.xz

No model runs: the replies come from scripted agents and the test server.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from release import surface
from support.runs import ROOT, shell
from support.server import FakeServer, completion, patchy

_CASES = """\
system: You book meeting rooms.
tools: tools.json
cases:
  - {id: plain, user: Book Fjord at 9, must_pass: true, expect: [{name: book, arguments: {room: fjord, hour: 9}}]}
  - {user: Say hello, tags: [words], cluster: talk, expect: [], says: [{$one_of: [hello, hi]}]}
  - {user: Book whatever is free, cluster: talk, expect: {$any: true}}
  - {user: Do as you like}
  - user: Book a free room at 10
    steps:
      - {expect: [{name: free_rooms}], results: [[Delta]]}
      - {expect: [{name: book, arguments: {room: {$contains: Delta}, hour: {$any: true}}}]}
"""
_ROOM = {"type": "object", "properties": {"room": {"type": "string"}, "hour": {"type": "integer"}}}
_TOOLS = [{"name": "book", "inputSchema": _ROOM}, {"name": "free_rooms", "description": "List the free rooms."}]


def toolgauge(*words, code=0):
    return shell(sys.executable, "-m", "toolgauge", *words, code=code)


def record_runs():
    Path("cases.yaml").write_text(_CASES)
    Path("tools.json").write_text(json.dumps(_TOOLS))
    toolgauge("run", *surface.SCRIPTED, "out=scripted")
    toolgauge("run", "-m", *surface.SWEEP, "out=sweep")
    with FakeServer(surface.PORT) as server:
        server.respond = patchy
        toolgauge("run", *surface.ENDPOINT, "out=endpoint")
        # A user's own task, whose requests no later edit of ours can change.
        shutil.copytree(ROOT / "examples/units", ".", dirs_exist_ok=True)
        server.respond = lambda request: completion(f"Reply {len(server.requests)}.")
        toolgauge("run", *surface.OWN_TASK, "out=own")
        server.respond = lambda request: completion(calls=[("book", {"room": "Fjord", "hour": 9})])
        toolgauge("run", *surface.OWN_CASES, "out=own_cases")
    toolgauge("import", "own_cases", "-o", "imported.jsonl")
    toolgauge("import", "endpoint", "--sample", "6", "-o", "imported.yaml")
    toolgauge("run", *surface.LARGE, "out=large")
    toolgauge("gate", "large", "engine.agent=idle", "out=stopped", code=1)
    toolgauge("gate", "large", "out=stopped_at_a_pass")
    toolgauge("init", "project")
    Path("project/params.yaml").write_text(toolgauge("run", "--cfg", "job", *surface.PROJECT))
    shell("dvc", "repro", cwd="project")


def record_identities():
    surface.stand_in_engines()
    found = {}
    for name, overrides in surface.MANAGED.items():
        Path("params.yaml").write_text(toolgauge("run", "--cfg", "job", *overrides))
        toolgauge("stage", "resolve")
        identity = json.loads(Path("data/fingerprints/rollout.json").read_text())["identity"]
        found[name] = {"params": Path("params.yaml").read_text(), "identity": identity}
    return found


def without_owner(entry):
    skipped = {".git", ".toolgauge", "tmp", "__pycache__"} & set(Path(entry.name).parts)
    return None if skipped else entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive):
    os.environ |= {"TOOLGAUGE_CACHE_DIR": "cache", "DVC_NO_ANALYTICS": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record_runs()
        facts = {
            "python": surface.python_names(),
            "flags": surface.flags(toolgauge),
            "settings": surface.settings(toolgauge),
            "json_keys": surface.json_keys(toolgauge),
            "example_ids": surface.example_ids(),
            "case_verdicts": surface.case_verdicts(toolgauge),
            "identities": record_identities(),
        }
        Path("release.json").write_text(json.dumps(facts, indent=1))
        with tarfile.open(archive, "w:xz") as tar:
            runs = "scripted", "endpoint", "own", "own_cases", "large", "stopped", "stopped_at_a_pass", "sweep"
            files = "release.json", "units.py", "tools.json", *surface.CASE_FILES
            for name in (*runs, *files, "project", "cache", "conf"):
                tar.add(name, filter=without_owner)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
