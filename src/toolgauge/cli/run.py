"""`toolgauge run`: measure a model."""

import io
from argparse import Namespace
from contextlib import redirect_stdout

from toolgauge.api.running import config_of, evaluate
from toolgauge.config.compose import composed_values, composed_yaml, search_path
from toolgauge.config.overrides import as_hydra_takes, rerun_config
from toolgauge.config.stored_secrets import without_these, written_secrets
from toolgauge.config.values import recorded
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.secrets import without_typed_secrets
from toolgauge.pipeline.setup import checked_setup
from toolgauge.store.history import run_folder
from toolgauge.store.reader import open_run, own_run
from toolgauge.store.run_dir import REPORT, RunDir


def _description(arguments: Namespace, overrides: list[str]) -> str:
    """Return what Hydra's --cfg or --info prints."""
    if arguments.cfg == "job" and not (arguments.package or arguments.info):
        return composed_yaml(overrides, resolve=arguments.resolve)
    from toolgauge.pipeline.launching import describe

    with redirect_stdout(io.StringIO()) as printed:
        describe(
            overrides, cfg=arguments.cfg, package=arguments.package, info=arguments.info, resolve=arguments.resolve
        )
    return printed.getvalue()


def _print_config(arguments: Namespace, overrides: list[str]) -> None:
    """Print what --cfg or --info asks for, with every secret hidden."""
    text = _description(arguments, overrides)
    try:
        values = composed_values([word for word in overrides if not _is_for_hydra(word)], resolve=arguments.resolve)
    except InputError:  # as for a sweep's overrides, which only Hydra's own config can show
        print(without_typed_secrets(text, overrides), end="")
    else:
        print(without_these(text, written_secrets(values)), end="")


def _is_for_hydra(override: str) -> bool:
    """True if an override sets Hydra's own config, such as its launcher."""
    return override.lstrip("+~").startswith("hydra") and not override.startswith("hydra.searchpath")


def _show(folder: RunDir, arguments: Namespace) -> None:
    from toolgauge.report.run.text import print_run

    print_run(own_run(folder), arguments.form)
    notice(f"The run's page is {folder / REPORT}.")


def _check_flags(arguments: Namespace) -> None:
    """Refuse flags that cannot take effect together."""
    if arguments.like and (arguments.multirun or arguments.cfg or arguments.info or arguments.config_dir):
        raise InputError("--like makes one run, and reads no conf/. Leave out -m, --cfg, --info and --config-dir.")
    if (arguments.resolve or arguments.package) and not arguments.cfg:
        raise InputError("--resolve and --package change what --cfg prints. Add --cfg job.")


def main(arguments: Namespace) -> int:
    """Make one run or a sweep and print its results, or only print the settings."""
    overrides = as_hydra_takes(arguments.overrides)
    _check_flags(arguments)
    if arguments.config_dir:
        overrides = [*search_path(arguments.config_dir), *overrides]
    if arguments.cfg or arguments.info:
        _print_config(arguments, overrides)
        return 0
    if arguments.multirun:
        from toolgauge.pipeline.sweep import run_sweep

        return run_sweep(overrides, arguments.form)
    config = rerun_config(open_run(arguments.like).record.config, overrides) if arguments.like else config_of(overrides)
    with Resources() as resources:
        setup = checked_setup(config, resources)
        _ = setup.engine  # a missing program or checkpoint is refused before a folder is made
        with run_folder(config.out, "latest", recorded(config)) as folder:
            evaluate(setup, folder, lambda: _show(folder, arguments))
    return 0
