from easyedit_relation import hparams_for
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.host.calls import apply_in_host
from easyedit_relation.metrics.damage import DAMAGED
from tests.tiny import mills


def test_a_call_through_easyedit_reports_damage_and_keeps_the_batch(easyeditor, gpt2, caplog):
    hparams = hparams_for("ft-m", "gpt2")
    hparams.update(lr=1.0, norm_constraint=False, num_steps=1)
    model, _ = apply_in_host(*gpt2, mills(1), hparams)
    assert DAMAGED in caplog.text and Ledger.of(model).batches
