"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import gc
import importlib
import io
import signal
import sys
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from toolgauge.cli.parser import add_rule_flags, build_parser
from toolgauge.errors import INTERNAL_ERROR, ToolgaugeError, explain
from toolgauge.io.console import discard_output, notice

__all__ = ["add_rule_flags", "main"]

_INTERRUPTED = 128 + signal.SIGINT
_READER_LEFT = 128 + signal.SIGPIPE


def _parse(parser: ArgumentParser, argv: Sequence[str] | None) -> Namespace:
    """Parse the command line, taking overrides wherever they stand among the flags."""
    arguments, unparsed = parser.parse_known_args(argv)
    if hasattr(arguments, "overrides") and not any(word.startswith("-") for word in unparsed):
        arguments.overrides += unparsed  # argparse stops collecting them at the first flag
    elif unparsed:
        parser.error(f"unrecognized arguments: {' '.join(unparsed)}")
    if getattr(arguments, "info", None) and "=" in arguments.info:  # an override, which argparse took for the topic
        arguments.overrides = [arguments.info, *arguments.overrides]
        arguments.info = "all"
    return arguments


def _dispatch(argv: Sequence[str] | None) -> int:
    """Run the `main` of the command's own module, and return its exit code."""
    parser = build_parser()
    arguments = _parse(parser, argv)
    if arguments.version:
        from importlib.metadata import version

        print(f"toolgauge {version('toolgauge')}")
        return 0
    if arguments.command is None:
        parser.print_help()
        return 2
    from toolgauge.core.bound_task import project_on_path

    name = "import_logs" if arguments.command == "import" else arguments.command  # no module can be called `import`
    command = importlib.import_module(f"{__package__}.{name}")
    with project_on_path():  # for the whole command, since a user's task may import its neighbours late
        return int(command.main(arguments) or 0)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code. Only a bug in toolgauge ends in a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that is not UTF-8
    gc.set_threshold(50_000)  # at the usual 700, the collector walks every waiting episode again and again
    # A scheduler's SIGTERM gets the same clean stop as Ctrl-C.
    previous_on_sigterm = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    previous_on_sigint = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return _dispatch(argv)
    except BrokenPipeError:
        discard_output(sys.stdout)
        return _READER_LEFT
    except (ToolgaugeError, OSError) as error:
        message, code = explain(error)
        notice(f"toolgauge: {message}")
        return code
    except KeyboardInterrupt:
        notice("toolgauge: stopped. Run the same command again to continue from here.")
        return _INTERRUPTED
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and error.code in (None, 0, 2):  # argparse has said why
            raise
        notice(
            f"{traceback.format_exc()}toolgauge: this is a bug in toolgauge. Please report it, with the lines above."
        )
        return INTERNAL_ERROR
    finally:
        signal.signal(signal.SIGTERM, previous_on_sigterm)
        signal.signal(signal.SIGINT, previous_on_sigint)
