"""The entry point, which turns errors into messages and exit codes."""

import atexit
import gc
import logging
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence

from .arguments import parser


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds a run as Ctrl-C does."""


def _terminate(*_: object) -> None:
    raise Terminated


def program() -> None:
    """`main` as a process. Searching the libraries for garbage would be a fifth of its start-up."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, _terminate)
    sys.exit(main())


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        return _run(options)
    except Terminated:
        sys.stderr.write("terminated\n")
        return 128 + signal.SIGTERM
    except KeyboardInterrupt:
        sys.stderr.write("interrupted\n")
        return 128 + signal.SIGINT


def _run(options: Namespace) -> int:
    from ..data.errors import DamageError, InputError
    from . import commands

    log, handler = logging.getLogger("easyedit_relation"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        return getattr(commands, options.command)(options) or 0
    except (InputError, FloatingPointError, OSError) as error:
        sys.stderr.write(f"error: {error}\n")
        return 3 if isinstance(error, DamageError) else 2
    finally:
        log.removeHandler(handler)
