"""Time, memory and quality as edits accumulate in batches. All are scored again at the end."""

import argparse
import logging
import time
from pathlib import Path

from easyedit_relation import RelationEditor, apply_to_model
from easyedit_relation.engine.memory import PeakMemory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--method", default="relink")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--perplexity-text", type=Path, required=True)
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    editor = RelationEditor(
        args.model, args.method, perplexity_text=args.perplexity_text, generation_tokens=0
    )
    cases, size = editor.read(args.cases, limit=args.limit), editor.hparams.batch_size
    requests = cases.requests()
    editor.prepare()
    print("| edits | seconds in all | peak MiB of the batch |")
    start = time.perf_counter()
    for done in range(0, len(requests), size):
        batch = requests[done : done + size]
        with PeakMemory() as peak:
            apply_to_model(editor.model, editor.tokenizer, batch, editor.hparams)
        seconds = time.perf_counter() - start
        print(f"| {done + len(batch)} | {seconds:.0f} | {peak.bytes / 2**20:.0f} |", flush=True)
    report = editor.evaluate(cases)
    for name, value in report.after.items():
        print(f"{name}: {report.before[name]:.3f} to {value:.3f}")
    print(f"scoring before and after: {report.seconds['score']:.0f} s")


if __name__ == "__main__":
    main()
