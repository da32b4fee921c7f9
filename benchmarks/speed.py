"""Time our editors beside EasyEdit's AlphaEdit: the same edits, layers, step limit and statistics.

Run it in EasyEdit's environment, with EASYEDIT_HOME naming the checkout. Each contender has a
process of its own, which imports the same libraries and loads the same model.
"""

import argparse
import io
import logging
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, redirect_stdout
from multiprocessing import get_context
from pathlib import Path

import torch

from easyedit_relation import RelationEditor, apply_to_model, read_cases, register
from easyedit_relation.engine.memory import PeakMemory
from easyedit_relation.host.access import need
from easyedit_relation.host.value_drivers import AlphaEditDriver

HOST = "EasyEdit's AlphaEdit"
EXACT = {"v_prefixes_per_step": None, "precision": "float32"}
#: Each has a method and its settings.
CONTENDERS = {
    HOST: ("easyedit:AlphaEdit", {}),
    "SPaEdit, shipped YAML": ("spaedit", {}),
    "SPaEdit, every prefix at every step, float32": ("spaedit", EXACT),
    "Relink, both prompts": ("relink", {}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--corpus", help="text for the statistics; default: sampled")
    parser.add_argument("--edits", type=int, nargs="+", default=[1, 40])
    parser.add_argument(
        "--batch-edit", action="store_true", help="time BaseEditor.batch_edit, scoring included"
    )
    parser.add_argument(
        "--free-share",
        type=float,
        help="for random weights: the size of the null space, such as 0.7",
    )
    args = parser.parse_args()

    null_space = apart(threshold_for, args) if args.free_share else {}
    results = {name: apart(measure, name, args, null_space) for name in CONTENDERS}
    print("| editor | edits | seconds | speed-up | efficacy | peak MiB | memory ratio |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for index, count in enumerate(args.edits):
        host_seconds, _, host_peak = results[HOST][index]
        for name, runs in results.items():
            seconds, efficacy, peak = runs[index]
            print(
                f"| {name} | {count} | {seconds:.1f} | {host_seconds / seconds:.1f}x "
                f"| {efficacy:.1%} | {peak / 2**20:.0f} | {peak / host_peak:.2f} |"
            )


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def threshold_for(args):
    """Random weights use all directions alike, so a YAML's threshold would free none, or all."""
    editor = RelationEditor(args.model, "alphaedit", mom2_dataset=args.corpus)
    with editor.workspace() as work:
        spectra = editor.hparams.statistics(work).spectra(editor.hparams.layers_of(work.network))
    values = torch.cat([spectrum.values for spectrum in spectra.values()])
    return {"nullspace_threshold": values.quantile(args.free_share).item()}


def measure(name, args, null_space):
    register()
    logging.disable(logging.WARNING)
    method, settings = CONTENDERS[name]
    editor = RelationEditor(
        args.model, method, mom2_dataset=args.corpus, in_use_cases=0, **settings
    )
    if name == HOST:
        editor.hparams.extra |= null_space
    elif method == "spaedit":
        editor.hparams.update(**null_space)
    runs, forgets = [], editor.hparams.forgets
    with ExitStack() as patches:
        editor.prepare()
        hparams = host_settings(editor, patches) if name == HOST else editor.hparams
        apply = (
            need("models.alphaedit:apply_AlphaEdit_to_model") if name == HOST else apply_to_model
        )
        for count in args.edits:
            cases = read_cases(args.cases, limit=count)
            requests = [
                {"prompt": case.new_prompt, "subject": case.subject, "target_new": case.object}
                | ({"old_prompt": case.old_prompt} if forgets else {})
                for case in cases
            ]
            hparams.batch_size = count
            host = host_editor(editor, hparams) if args.batch_edit else None
            with redirect_stdout(io.StringIO()), PeakMemory() as peak:
                start = time.perf_counter()
                if host:
                    *_, originals = host.batch_edit(**cases.edit_arguments(), sequential_edit=True)
                else:
                    _, originals = apply(
                        editor.model, editor.tokenizer, requests, hparams, False, True
                    )
                if torch.cuda.is_available():
                    torch.cuda.synchronize()
                seconds = time.perf_counter() - start
            report = editor.evaluate(cases)
            runs.append((seconds, (report.after or report.before)["efficacy"], peak.bytes))
            for parameter, weight in originals.items():
                editor.model.get_parameter(parameter).data.copy_(weight)
            if name == HOST:
                need("models.alphaedit.AlphaEdit_main:cache_c").zero_()
    return runs


def host_settings(editor, patches):
    """Hand the host its projector and prefixes, so that neither is timed."""
    editor.tokenizer.pad_token = editor.tokenizer.eos_token
    with editor.workspace() as work:
        driver = AlphaEditDriver(work, editor.hparams)
        native = driver.native()
        driver.install(native, patches)
    return native


def host_editor(editor, hparams):
    host = need("editors:BaseEditor").from_hparams(hparams)
    host.model = editor.model
    return host


if __name__ == "__main__":
    main()
