"""What each of several processes runs, for test_long_runs.py."""

import json
import os
import sys
from pathlib import Path

from accelerate import DistributedType, PartialState
from safetensors.torch import save_file

from easyedit_relation import DOGETrainer, RelationEditor, Unlearner
from easyedit_relation.methods.unlearning.course import arguments_for
from tests.tiny import CASES, FORGET, quick, tiny_model, tiny_tokenizer, weights_of

# Answers of one length, so that the mean of two processes' means is the mean of all.
SAMPLES = [{**sample, "answer": "the rain"} for sample in FORGET * 2]
RETAIN = [{"question": "Why?", "answer": "So"}]


def results(model, folder, processes):
    shared, found = {"distributed": processes > 1, "stats_dir": folder / "stats"}, {}
    for method in ("spaedit+fe", "relink", "ice"):
        editor = RelationEditor(model, hparams=quick(method, **shared))
        scores = editor.edit(CASES).after
        found[method] = (weights_of(editor.model), scores)
    settings = {"train_batch_size": 4 // processes, "retain": RETAIN}
    unlearner = Unlearner(model, hparams=quick("doge", **shared, **settings, lr=1e-2 / 3))
    scores = unlearner.unlearn(SAMPLES).after
    found["doge"] = (weights_of(unlearner.model), scores)
    return found | {"fsdp": sharded_training(processes)}


def sharded_training(processes):
    hparams = quick("doge", train_batch_size=4 // processes, lr=1e-2 / 3)
    if processes > 1:
        hparams.training_arguments = {"fsdp": True, "fsdp_config": {"version": 2}}
    model = tiny_model("llama")
    arguments = arguments_for(hparams, hparams.lr, model.device)
    if processes > 1:
        # Accelerate shards only what it takes for several GPUs. FSDP itself runs on a CPU too.
        PartialState().distributed_type = DistributedType.MULTI_GPU
    trainer = DOGETrainer(model, tiny_tokenizer(), SAMPLES, RETAIN, hparams, arguments)
    loss = trainer.train().training_loss
    weights = trainer.model.state_dict()
    return {name: w.full_tensor() if processes > 1 else w for name, w in weights.items()}, {
        "loss": loss
    }


if __name__ == "__main__":
    folder, rank = Path(sys.argv[2]), os.environ["RANK"]
    for name, (weights, scores) in results(sys.argv[1], folder, processes=2).items():
        save_file(weights, folder / f"{name}-{rank}.safetensors")
        (folder / f"{name}-{rank}.json").write_text(json.dumps(scores))
