"""What each of several processes runs, for test_long_runs.py."""

import json
import os
import sys
from pathlib import Path

from safetensors.torch import save_file

from easyedit_relation import RelationEditor, Unlearner
from tests.tiny import CASES, FORGET, quick, weights_of


def results(model, folder, processes):
    shared, found = {"distributed": processes > 1, "stats_dir": folder / "stats"}, {}
    for method in ("spaedit+fe", "relink", "ice"):
        editor = RelationEditor(model, hparams=quick(method, **shared))
        scores = editor.edit(CASES).after
        found[method] = (weights_of(editor.model), scores)
    # Answers of one length, so that the mean of two processes' means is the mean of all.
    samples = [{**sample, "answer": "the rain"} for sample in FORGET * 2]
    settings = {
        "train_batch_size": 4 // processes,
        "retain": [{"question": "Why?", "answer": "So"}],
    }
    unlearner = Unlearner(model, hparams=quick("doge", **shared, **settings, lr=1e-2 / 3))
    scores = unlearner.unlearn(samples).after
    return found | {"doge": (weights_of(unlearner.model), scores)}


if __name__ == "__main__":
    folder, rank = Path(sys.argv[2]), os.environ["RANK"]
    for name, (weights, scores) in results(sys.argv[1], folder, processes=2).items():
        save_file(weights, folder / f"{name}-{rank}.safetensors")
        (folder / f"{name}-{rank}.json").write_text(json.dumps(scores))
