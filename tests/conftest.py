import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.server import FakeServer
from support.tasks import closing_new_resources

from toolgauge.cli import main
from toolgauge.tasks.bfcl.source import cached_wheel

settings.register_profile(
    "seeded", derandomize=True, max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """A test that runs a whole command, talks to a server, or needs BFCL's data, is slow without having to say so."""
    if {"cli", "server", "bfcl_wheel"} & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOOLGAUGE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each command compiles the package again
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr("toolgauge.rollout.client.FIRST_BACKOFF_S", 0.001)
    monkeypatch.setattr("toolgauge.rollout.pace.FIRST_GAP_S", 0.001)
    with closing_new_resources():
        yield


@pytest.fixture(autouse=True, scope="module")
def resources_of_the_module():
    with closing_new_resources():
        yield


@pytest.fixture
def server():
    with FakeServer() as running:
        yield running


@pytest.fixture
def cli(capsys):
    """Run a command in this process, check its exit code, and return all that it printed."""

    def run(*words, code=0):
        found = main([str(word) for word in words])
        out, err = capsys.readouterr()
        assert found == code, out + err
        run.out = out
        return out + err

    return run


@pytest.fixture
def public_data():
    folder = os.environ.get("TOOLGAUGE_TEST_DATA")
    if not folder:
        pytest.skip("TOOLGAUGE_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def bfcl_wheel(tmp_path_factory):
    """Fetched from the package index, as a user's first run fetches it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLGAUGE_CACHE_DIR", str(tmp_path_factory.mktemp("bfcl")))
        return cached_wheel()


@pytest.fixture
def no_clock(monkeypatch):
    """A live case is rehearsed twice, with a pause between. This is for tests in which no clock matters."""
    monkeypatch.setattr("toolgauge.tasks.cases.route.rehearsal.SECONDS_BETWEEN_PLAYS", 0)


@pytest.fixture
def run_pytest(capsys, monkeypatch):
    """Run pytest with our plugin in this process, check its exit code, and return all that it printed."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)

    def run(*words, code=0):
        ours = ["-p", "toolgauge.pytest_plugin", "-p", "xdist.plugin", "--import-mode=importlib", "--capture=sys"]
        found = pytest.main([*ours, "-W", "ignore::pytest.PytestAssertRewriteWarning", *map(str, words)])
        sys.modules.pop("test_own", None)
        run.said = "".join(capsys.readouterr())
        run.code = int(found)
        assert code is None or found == code, run.said
        return run.said

    return run
