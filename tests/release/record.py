"""Record what a release stores, as an archive that the tests hold every later version to.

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
from urllib.request import urlopen

from release import inputs, surface
from support.logs import chat, recorder, say
from support.runs import ROOT, shell
from support.server import FakeServer, completion, patchy

RUNS = ["scripted", "endpoint", "own", "own_cases", "recorded", "live", "multi_turn", "sweep"]
RUNS += ["large", "stopped", "stopped_at_a_pass", "project", "cases_project"]
CASE_FILES = ["cases.yaml", "imported.jsonl", "imported.yaml", "from_log.yaml", "home/cases.yaml"]
OTHER_FILES = ["release.json", "units.py", "tools.json", "home/tools.json", "log.jsonl"]
OTHER_FILES += ["notes", "lamps", "cache", "conf"]


def toolgauge(*words, code=0):
    return shell(sys.executable, "-m", "toolgauge", *words, code=code)


def record_log(server):
    server.respond = lambda request: completion(calls=[("weather", {"city": request["messages"][0]["content"]})])
    with recorder(server.url) as proxy:
        for city, stream in (("Oslo", False), ("Tromsø", True)):
            asked = chat(messages=[say("user", city)], stream=stream)
            with urlopen(f"{proxy.url}/chat/completions", json.dumps(asked).encode()) as reply:
                reply.read()


def record_runs():
    inputs.write_all()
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
        server.respond = inputs.clumsy
        toolgauge("run", *surface.RECORDED, "out=recorded")
        toolgauge("run", *surface.LIVE, "out=live")
        toolgauge("run", *surface.MULTI_TURN, "out=multi_turn")
        record_log(server)
    toolgauge("import", "log.jsonl", "-o", "from_log.yaml")
    toolgauge("import", "own_cases", "-o", "imported.jsonl")
    toolgauge("import", "endpoint", "--sample", "6", "-o", "imported.yaml")
    toolgauge("run", *surface.LARGE, "out=large")
    toolgauge("gate", "large", "engine.agent=idle", "out=stopped", code=1)
    toolgauge("gate", "large", "out=stopped_at_a_pass")
    toolgauge("init", "project")
    Path("project/params.yaml").write_text(toolgauge("run", "--cfg", "job", *surface.PROJECT))
    shell("dvc", "repro", cwd="project")
    toolgauge("init", "cases_project", "--cases", "cases.yaml")
    params = shell(sys.executable, "-m", "toolgauge", "run", "--cfg", "job", "engine=scripted", cwd="cases_project")
    Path("cases_project/params.yaml").write_text(params)
    shell("dvc", "repro", cwd="cases_project")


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
            "example_ids": surface.example_ids(),
            "case_verdicts": surface.case_verdicts(toolgauge, CASE_FILES),
            "identities": record_identities(),
        }
        Path("release.json").write_text(json.dumps(facts, indent=1))
        with tarfile.open(archive, "w:xz") as tar:
            for name in (*RUNS, *CASE_FILES, *OTHER_FILES):
                tar.add(name, filter=without_owner)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
