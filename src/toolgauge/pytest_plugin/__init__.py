"""`pytest --toolgauge CASES`. pytest loads this at every start, so it imports nothing more until it sees the flag."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add toolgauge's flags to pytest."""
    group = parser.getgroup("toolgauge", "a model's tool use")
    group.addoption(
        "--toolgauge", action="append", metavar="CASES", help="also run each case of this file as a test; repeatable"
    )
    group.addoption(
        "--toolgauge-set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an override of `toolgauge run`, such as engine=endpoint; give the flag once for each",
    )
    group.addoption("--toolgauge-baseline", metavar="RUN", help="judge as `toolgauge gate RUN --max-broken 0` does")


def pytest_configure(config: pytest.Config) -> None:
    """Load the rest of the plugin, if --toolgauge was given."""
    if config.option.toolgauge is not None and not config.option.help:
        from toolgauge.pytest_plugin.items import CasesPlugin

        config.addinivalue_line("markers", "toolgauge: a case of the file that --toolgauge names")
        config.pluginmanager.register(CasesPlugin(config), "toolgauge-cases")
