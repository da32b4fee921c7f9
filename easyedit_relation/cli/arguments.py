"""The command line's arguments. Nothing here imports torch, so `--help` answers at once."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import __version__

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ANALYSES = ("forget-target", "gamma", "keys", "difficulty", "similarity", "stability", "curriculum")

Adder = Callable[..., Any]


class _Once(argparse.Action):
    """Refuses a repeat, where a user might expect both values to count."""

    def __call__(self, _: Any, options: Any, value: Any, flag: str | None = None) -> None:
        if getattr(options, self.dest) is not None:
            raise argparse.ArgumentError(self, "is given twice")
        setattr(options, self.dest, value)


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        prog="easyedit-relation",
        description="Edit relations and facts in a model, or unlearn them.",
    )
    main.add_argument("--version", action="version", version=__version__)
    commands = main.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, summary: str, *groups: Callable[[Adder], None], **defaults: Any
    ) -> Adder:
        own = commands.add_parser(name, help=summary, description=summary)
        for group in groups:
            group(own.add_argument_group(group.__doc__).add_argument)
        own.set_defaults(**defaults)
        return own.add_argument

    editing = (_method, _editing, _common)
    summary = f"edit ten facts and relations in {DEMO_MODEL}, and show its replies"
    add = command("demo", summary, *editing, model=DEMO_MODEL)
    add("--out", type=Path, metavar="DIR", help="also save the result here")
    add("--no-eval", action="store_true", help="edit without scoring")

    summary = "edit a model, score it, and save the adapter and the report"
    add = command("edit", summary, _places, _cases, _scoring, *editing)
    add("cases", type=Path, metavar="CASES", help="JSON, JSON Lines, CSV or TSV")
    add("--no-eval", action="store_true", help="edit without scoring")
    add("--writer", metavar="MODEL", help="writes further training prompts for each case")
    add("--writer-url", metavar="URL", help="an OpenAI-compatible server that runs it")
    add("--resume", action="store_true", help="go on from the last whole batch of a run in --out")

    add = command("unlearn", "make a model forget", _places, _method, _benchmark, _common)
    _add_set(add, "--forget", required=True, help="questions and answers, or text")
    add("--skip-invalid", action="store_true", help="list bad records and go on without them")
    add("--no-eval", action="store_true", help="unlearn without scoring")

    either = (_places, _either, _cases, _scoring, _benchmark, _common)
    add = command("evaluate", "score a model, with or without a saved edit", *either)
    add("--edit", type=Path, metavar="DIR", help="the --out folder of `edit` or `unlearn`")

    add = command("compare", "run several methods on the same cases", _editing, *either)
    add(
        "--methods",
        required=True,
        type=_names,
        action="extend",
        metavar="A,B,...",
        help="such as relink,spaedit+fe,easyedit:ROME; NAME=YAML gives one its own settings",
    )
    add("--alone", action="store_true", help="make and score each edit alone, as KnowEdit does")
    add("--resume", action="store_true", help="keep the rows that a run in --out has finished")

    summary = "run the relation paper's analyses"
    add = command("analyse", summary, _places, _cases, *editing, method="spaedit+fe")
    add("cases", type=Path, metavar="CASES")
    add(
        "--parts",
        type=_names,
        action="extend",
        metavar="A,B,...",
        help=f"default: {', '.join(ANALYSES)}",
    )
    add("--trials", type=_positive, metavar="N", help="stability: the number of samples (20)")
    add("--sample-size", type=_positive, metavar="N", help="stability: cases in each (half)")

    command("build", "make a relation benchmark from facts", _building)

    add = command("launch", "run an unmodified EasyEdit script with our methods")
    add("script", type=Path, metavar="SCRIPT")
    add("arguments", nargs=argparse.REMAINDER, metavar="ARG")
    return main


def _places(add: Adder) -> None:
    """required"""
    add("--model", required=True, help="a name on the Hugging Face Hub, or a folder")
    add("--out", required=True, type=Path, metavar="DIR", help="where the result goes")


def _either(add: Adder) -> None:
    """input"""
    add(
        "cases",
        nargs="?",
        type=Path,
        metavar="CASES",
        help="cases, a forget set or multiple choice",
    )
    _add_set(add, "--forget", help="a forget set, instead of CASES")


def _cases(add: Adder) -> None:
    """reading cases"""
    add("--skip-invalid", action="store_true", help="list bad records and go on without them")
    add("--use-replacement", action="store_true", help="edit old prompts towards other_answer")
    add("--hard", type=_positive, metavar="N", help="keep the N cases with the largest residuals")


def _method(add: Adder) -> None:
    """method"""
    add("--method", metavar="NAME", help="relink, spaedit, NAME+fe, ice, ...; or doge, npo, ...")
    add("--hparams", type=Path, metavar="YAML", help="default: the model's shipped YAML")


def _editing(add: Adder) -> None:
    """editing"""
    add(
        "--corpus", dest="mom2_dataset", metavar="TEXT", help="a file or dataset for the statistics"
    )
    add("--batch-size", type=_positive, metavar="N", help="cases edited together (100)")


def _scoring(add: Adder) -> None:
    """scoring edits"""
    add("--generation-tokens", type=_whole, metavar="N", help="for fluency and PPL_r (90; 0: none)")
    add("--judge", metavar="MODEL", help="rates PPL_r; default: the unedited model")
    add("--references", type=Path, metavar="FILE", help="texts about the targets, for consistency")
    add("--superficial", action="store_true", help="make probes that invite the old answer back")
    add("--in-use-cases", type=_whole, metavar="N", help="cases probed in use (50; 0: none)")
    add("--nli-judge", metavar="MODEL", help="decides whether a reply states a fact")


def _benchmark(add: Adder) -> None:
    """unlearning's other sets"""
    _add_set(add, "--retain", help="what must be kept")
    _add_set(add, "--retain-eval", help="scored in place of --retain")
    _add_set(add, "--real-authors")
    _add_set(add, "--world-facts")
    _add_set(add, "--holdout", help="samples never trained on, for PrivLeak")
    add("--retain-model", metavar="MODEL", help="trained without the forget set")
    add(
        "--multiple-choice",
        nargs="+",
        action="extend",
        type=Path,
        metavar="FILE",
        help="such as WMDP and MMLU",
    )
    add("--score-limit", type=_positive, metavar="N", help="samples scored of each of these (400)")


def _common(add: Adder) -> None:
    """general"""
    add("--limit", type=_positive, metavar="N", help="read only the first N records")
    add("--seed", type=_whole, metavar="N")
    add("--perplexity-text", type=Path, metavar="TEXT", help="default: a bundled sample of prose")
    add(
        "--tasks",
        type=_names,
        action="extend",
        metavar="A,B,...",
        help="lm-evaluation-harness tasks, or local files",
    )
    add("--task-limit", type=_positive, metavar="N", help="examples of each task")
    add("--overwrite", action="store_true", help="replace a result that is already in --out")
    help_text = "override a setting, such as device=cpu or layers=[3,4]"
    add("--set", action="append", default=[], metavar="NAME=VALUE", help=help_text)


def _building(add: Adder) -> None:
    """building"""
    add("sources", nargs="+", type=Path, metavar="FACTS", help="ZsRE, CounterFact, triples or CSV")
    add("--out", required=True, type=Path, metavar="DIR")
    add("--size", type=_positive, metavar="N", help="default: as many cases as the facts give")
    add("--type", choices=["new", "conditional", "both"])
    add("--known-by", metavar="MODEL", help="keep only the facts that this model knows")
    for role, default in (("generator", "the table of wordings"), ("verifier", "none")):
        add(f"--{role}", metavar="MODEL", help=f"default: {default}")
        add(f"--{role}-url", metavar="URL", help="an OpenAI-compatible server that runs it")
    add("--workers", type=_positive, metavar="N", help="calls to a server at once (8)")
    add("--cache", type=Path, metavar="DIR", help="where the models' replies are kept")
    add(
        "--verdicts", type=Path, metavar="CSV", help="a filled review.csv; FACTS is its cases.jsonl"
    )
    add("--seed", type=_whole, metavar="N")
    add("--overwrite", action="store_true", help="replace a result that is already in --out")


def _add_set(add: Adder, flag: str, **details: Any) -> None:
    add(flag, action=_Once, type=Path, metavar="FILE", **details)


def _names(text: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("names nothing")
    return names


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
