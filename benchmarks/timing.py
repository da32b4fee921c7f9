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

from easyedit_relation import RelationEditor, apply_to_model, read_cases, register
from easyedit_relation.host.access import need
from easyedit_relation.methods.table import is_unlearning

STAGES = ("load", "statistics", "edit", "checkpoints", "score", "export", "report")
RETAINED_FACTS = 100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="relation cases")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--methods", nargs="+", default=["relink", "spaedit", "ice"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 100, 1000])
    parser.add_argument("--also", nargs="+", default=[], choices=INTERFACES)
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    columns = ["start-up", *STAGES, "command", *args.also, "failed"]
    print("| method | items |", " | ".join(columns), "|")
    for method in args.methods:
        if not is_unlearning(method):
            editor = RelationEditor(args.model, method)
            editor.prepare()
        for size in args.sizes:
            seconds, failed = through_command(args, method, size)
            for name in [] if is_unlearning(method) else args.also:
                seconds.append(INTERFACES[name](editor, editor.read(args.cases, limit=size)))
                editor.undo()
            cells = " | ".join(f"{value:.1f}" for value in seconds)
            print(f"| {method} | {size} | {cells} | {failed} |", flush=True)


def through_command(args, method, size):
    with TemporaryDirectory() as name:
        out = Path(name)
        command = unlearning(args.cases, out) if is_unlearning(method) else ["edit", args.cases]
        command += ["--model", args.model, "--method", method, "--limit", str(size), "--out", out]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "easyedit_relation", *command], check=True, capture_output=True
        )
        total, report = time.perf_counter() - start, json.loads((out / "report.json").read_text())
    seconds = {"edit": report["seconds"].get("unlearn"), **report["seconds"]}
    stages = [seconds.get(stage, 0) for stage in STAGES]
    return [total - sum(stages), *stages, total], report["summary"]["counts"].get("failed", 0)


def unlearning(cases, folder):
    """The command that forgets the cases' old facts, and keeps the last of them."""
    facts = {case.old_prompt: case.object for case in read_cases(cases, batch_size=1)}
    samples = [{"question": question, "answer": answer} for question, answer in facts.items()]
    (folder / "forget.json").write_text(json.dumps(samples[:-RETAINED_FACTS]))
    (folder / "retain.json").write_text(json.dumps(samples[-RETAINED_FACTS:]))
    return ["unlearn", "--forget", folder / "forget.json", "--retain", folder / "retain.json"]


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
