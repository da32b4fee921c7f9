"""Time ICE beside its authors' code, with the same settings and the same number of steps."""

import argparse
import io
import logging
import sys
import time
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch

from easyedit_relation import RelationEditor, apply_ice_to_model, read_cases
from easyedit_relation.engine.hooks import swapped
from easyedit_relation.methods.ice.contexts import with_written_contexts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("authors", type=Path, help="a checkout of bigai-ai/ICE")
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--edits", type=int, default=1)
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument(
        "--contexts", type=int, nargs="+", default=[0, 5], help="0: the fact itself"
    )
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    settings = {"num_steps": args.steps, "stop_loss": 0, "generation_tokens": 0}
    editor = RelationEditor(args.model, "ice", **settings)
    theirs, cases = (
        authors_function(args.authors, editor.model.device),
        read_cases(args.cases, limit=args.edits),
    )
    print(
        "| contexts | authors' seconds an edit | ours | speed-up | edit success, theirs and ours |"
    )
    for count in args.contexts:
        requests = cases.requests()
        if count:
            with editor.workspace() as work:
                requests = with_written_contexts(work, requests, "self", count, seed=0)
        pairs = list(zip(cases, requests, strict=True))
        (slow, their_score), (fast, our_score) = (
            map(sum, zip(*(timed(editor, apply, *pair) for pair in pairs), strict=True))
            for apply in (theirs, ours)
        )
        size = len(pairs)
        print(
            f"| {count or 'the fact'} | {slow / size:.1f} | {fast / size:.1f} | {slow / fast:.1f}x "
            f"| {their_score / size:.2f}, {our_score / size:.2f} |",
            flush=True,
        )


def timed(editor, apply, case, request):
    start = time.perf_counter()
    originals = apply(editor, request)
    seconds, report = time.perf_counter() - start, editor.evaluate([case])
    for name, weight in originals.items():
        editor.model.get_parameter(name).data.copy_(weight)
    return seconds, (report.after or report.before)["edit_success"]


def ours(editor, request):
    return apply_ice_to_model(
        editor.model, editor.tokenizer, [request], editor.hparams, False, True
    )[1]


def authors_function(checkout, device):
    """Their module alone, because the rest of their package needs libraries of 2023."""
    for name in ("easyeditor", "easyeditor.util", "easyeditor.models", "easyeditor.models.ft"):
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(checkout.joinpath(*name.split(".")))]
    module = import_module("easyeditor.models.ft.ft_main")
    # It always asks for a CUDA device.
    module.torch = SimpleNamespace(**{**vars(torch), "device": lambda _: device})

    def apply(editor, request):
        model, tokenizer = editor.model, editor.tokenizer
        hparams = SimpleNamespace(
            **editor.hparams.to_dict()
            | {
                "rewrite_module_tmp": editor.hparams.open(model, tokenizer)[
                    0
                ].anatomy.rewrite_module_tmp
                + ".weight",
                "objective_optimization": "target_and_completion_with_context",
                "print_kl": True,
            }
        )
        record = {
            "prompt": request.prompt,
            "target_new": request.target,
            "context": request.context or None,
        }
        tokenizer.pad_token = tokenizer.eos_token
        with redirect_stdout(io.StringIO()), swapped(tokenizer, "padding_side", "left"):
            return module.apply_ft_to_model(model, tokenizer, [record], hparams, False, True, True)[
                1
            ]

    return apply


if __name__ == "__main__":
    main()
