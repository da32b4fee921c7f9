"""Where the time goes, for each method and size, through the command line and the other interfaces.

The column for `batch_edit` needs EasyEdit's environment, with EASYEDIT_HOME naming the checkout.
"""

import argparse
import io
import json
import logging
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from easyedit_relation import RelationEditor, apply_to_model, register
from easyedit_relation.host.access import need

STAGES = ("load", "statistics", "edit", "score", "export", "report")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--methods", nargs="+", default=["relink", "spaedit", "ice"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 100, 1000])
    parser.add_argument("--also", nargs="+", default=[], choices=INTERFACES)
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    print("| method | edits |", " | ".join([*STAGES, "the rest", "command", *args.also]), "|")
    for method in args.methods:
        editor = RelationEditor(args.model, method)
        editor.prepare()
        for size in args.sizes:
            seconds = through_command(args, method, size)
            for name in args.also:
                seconds.append(INTERFACES[name](editor, editor.read(args.cases, limit=size)))
                editor.undo()
            cells = " | ".join(f"{value:.1f}" for value in seconds)
            print(f"| {method} | {size} | {cells} |", flush=True)


def through_command(args, method, size):
    command = [sys.executable, "-m", "easyedit_relation", "edit", args.cases, "--model", args.model]
    with TemporaryDirectory() as out:
        start = time.perf_counter()
        options = ["--method", method, "--limit", str(size), "--out", out]
        subprocess.run([*command, *options], check=True, capture_output=True)
        total = time.perf_counter() - start
        seconds = json.loads(Path(out, "report.json").read_text())["seconds"]
    stages = [seconds[stage] for stage in STAGES]
    return [*stages, total - sum(stages), total]


def through_function(editor, cases):
    requests, size, start = cases.requests(), editor.hparams.batch_size, time.perf_counter()
    for done in range(0, len(requests), size):
        apply_to_model(editor.model, editor.tokenizer, requests[done : done + size], editor.hparams)
    return time.perf_counter() - start


def through_host(editor, cases):
    register()
    host = need("editors:BaseEditor").from_hparams(editor.hparams)
    host.model, start = editor.model, time.perf_counter()
    with redirect_stdout(io.StringIO()):
        host.batch_edit(**cases.edit_arguments(), sequential_edit=True)
    return time.perf_counter() - start


INTERFACES = {"function": through_function, "batch_edit": through_host}

if __name__ == "__main__":
    main()
