"""The command line's arguments. Nothing here imports torch, so `--help` answers at once."""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import __version__

DEMO_MODEL = "openai-community/gpt2"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="easyedit-relation", description="Edit the relations that a language model knows."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    demo = command("demo", f"edit the bundled cases in {DEMO_MODEL}")
    demo.set_defaults(model=DEMO_MODEL)
    demo.add_argument("--out", type=Path, metavar="DIR", help="also save the result here")
    _add_method(demo)
    _add_editing(demo)
    _add_common(demo)

    edit = command("edit", "edit a model, score it, and save the adapter and the report")
    _add_files(edit)
    _add_method(edit)
    _add_editing(edit)
    _add_common(edit)

    evaluate = command("evaluate", "score a model, with or without a saved edit")
    _add_files(evaluate)
    evaluate.add_argument("--edit", type=Path, metavar="DIR", help="the --out folder of an edit")
    _add_common(evaluate)

    compare = command("compare", "run several methods on the same cases")
    _add_files(compare)
    compare.add_argument(
        "--methods",
        required=True,
        metavar="A,B,...",
        help="such as relink,spaedit+fe,easyedit:ROME; NAME=YAML gives one its own settings",
    )
    _add_editing(compare)
    _add_common(compare)

    launch = command("launch", "run an unmodified EasyEdit script with our methods")
    launch.add_argument("script", type=Path, metavar="SCRIPT")
    launch.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARG")
    return parser


def _add_files(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("cases", type=Path, metavar="CASES", help="JSON Lines, or ReEditBench's JSON")
    add("--model", required=True, help="a name on the Hugging Face Hub, or a folder")
    add("--out", required=True, type=Path, metavar="DIR", help="where the result goes")
    add("--skip-invalid", action="store_true", help="list bad records and go on without them")
    add("--use-replacement", action="store_true", help="ReEditBench: edit towards step1's answer")


def _add_method(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--method", metavar="NAME", help="relink (the default), spaedit, alphaedit, NAME+fe, ...")
    add("--hparams", type=Path, metavar="YAML", help="default: the model's shipped YAML")
    add("--no-eval", action="store_true", help="edit without scoring")


def _add_editing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--corpus", metavar="TEXT", help="a text file or dataset for the statistics")
    add("--batch-size", type=_positive, metavar="N", help="cases edited together (100)")
    add("--seed", type=int, metavar="N")


def _add_common(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--limit", type=_positive, metavar="N", help="read only the first N records")
    add("--perplexity-text", type=Path, metavar="TEXT", help="default: a bundled sample of prose")
    add("--overwrite", action="store_true", help="replace a result that is already in --out")
    add(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="override a setting, such as device=cpu or layers=[3,4]",
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
