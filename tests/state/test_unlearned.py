"""What goes into unlearning from Python, and what may be handed on afterwards."""

import pandas as pd
import pytest

from easyedit_relation import Unlearner
from tests.tiny import FORGET, RETAIN, quick


@pytest.mark.parametrize(("part", "settings"), [("model", {}), ("adapter", {"lora_rank": 2})])
def test_the_part_to_hand_on_does_not_quote_the_forget_set(part, settings, model_folder, tmp_path):
    unlearner = Unlearner(model_folder, hparams=quick("npo", **settings))
    unlearner.unlearn(FORGET, evaluate=False)
    unlearner.save(tmp_path)
    texts = [FORGET[0]["question"].encode(), FORGET[0]["answer"].encode()]
    quoting = {
        path.relative_to(tmp_path).parts[0]
        for path in tmp_path.rglob("*.*")
        if any(text in path.read_bytes() for text in texts)
    }
    assert (tmp_path / part).is_dir()
    assert quoting == {"edit.safetensors", "report.json", "report.html"}


def test_data_frames_score_as_lists_do(model_folder):
    def scores(convert):
        forget, retain = convert(FORGET), convert(RETAIN)
        unlearner = Unlearner(model_folder, hparams=quick("npo"))
        report = unlearner.unlearn(forget, retain, retain_eval=retain, holdout=forget)
        return report.after, unlearner.evaluate(forget, retain).after

    assert scores(pd.DataFrame) == scores(list)
