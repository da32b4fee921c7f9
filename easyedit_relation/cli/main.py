"""The entry point, which turns errors into messages and exit codes."""

import logging
import sys
from collections.abc import Sequence

from .arguments import parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    from ..data.errors import InputError
    from . import commands

    log, handler = logging.getLogger("easyedit_relation"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        return getattr(commands, options.command)(options) or 0
    except (InputError, FloatingPointError, OSError) as error:
        sys.stderr.write(f"error: {error}\n")
        return 2
    except KeyboardInterrupt:
        sys.stderr.write("interrupted\n")
        return 130
    finally:
        log.removeHandler(handler)
