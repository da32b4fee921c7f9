"""An ordinary EasyEdit script, with one more import and one of our YAMLs.

Run it where `easyeditor` imports, for example from a checkout of EasyEdit.
"""

from pathlib import Path

from easyeditor import BaseEditor

from easyedit_relation import FEHyperParams

hparams = FEHyperParams.from_hparams(Path(__file__).parents[1] / "hparams/FE/gpt2.yaml")
editor = BaseEditor.from_hparams(hparams)
metrics, model, original_weights = editor.batch_edit(
    prompts=["The favourite school subject of Franz Kafka was"],
    old_prompt=["Franz Kafka wrote mainly in"],
    subject=["Franz Kafka"],
    target_new=["German"],
    sequential_edit=True,
)
for name in ("efficacy", "retention"):
    print(name, metrics[0]["pre"][name], "->", metrics[0]["post"][name])
