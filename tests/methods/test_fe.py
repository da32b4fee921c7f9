import pytest
import torch

from easyedit_relation import FETransformer, apply_fe_to_model, apply_to_model, last_batch
from easyedit_relation.data.requests import parse_request
from easyedit_relation.engine.ledger import Ledger
from easyedit_relation.engine.workspace import Workspace
from easyedit_relation.methods.locate import Plan
from tests.tiny import REQUESTS, quick, same_weights, tiny_model, weights_of

RELATION, _, OBJECT = REQUESTS


@pytest.mark.parametrize(
    ("target", "answers"),
    [
        ("interpolated", [("the club", 0.75), ("I don't know", 0.25)]),
        ("idk", [("I don't know", 1)]),
    ],
)
def test_a_relation_becomes_a_forget_pair_and_an_edit_pair(target, answers):
    forget, edit = FETransformer(0.25, target).transform([RELATION])
    assert (forget.prompt, forget.answers) == (RELATION["old_prompt"], answers)
    assert (edit.prompt, edit.answers) == (RELATION["prompt"], [("the club", 1)])


def test_random_targets_differ_by_case_and_follow_the_seed():
    def words(seed):
        pairs = FETransformer(forget_target="random", seed=seed).transform(REQUESTS)
        return [pair.target for pair in pairs if pair.forgets]

    assert words(0) == words(0) != words(1) and len(set(words(0))) == 2


def test_a_replacement_is_the_old_prompts_target():
    forget, _ = FETransformer().transform([{**RELATION, "replacement": "Italy"}])
    assert forget.answers == [("Italy", 1)]


def test_object_edits_are_left_as_they_are():
    assert FETransformer().transform([OBJECT]) == [parse_request(OBJECT)]


def test_without_a_forget_target_it_is_its_editor(model, tokenizer):
    apply_fe_to_model(model, tokenizer, REQUESTS, quick("spaedit+fe", forget_target="none"))
    plain, _ = apply_to_model(tiny_model(), tokenizer, REQUESTS, quick("spaedit"))
    assert same_weights(model, weights_of(plain))


def test_the_forget_target_is_equation_5(model, tokenizer):
    hparams = quick("spaedit")
    forget, _ = FETransformer(gamma=0.6).transform([RELATION])
    old = {**OBJECT, "prompt": RELATION["old_prompt"], "subject": RELATION["subject"]}
    ends = [parse_request({**old, "target_new": answer}) for answer in ("the club", "I don't know")]
    network, prompter = hparams.open(model, tokenizer)
    with network.frozen(), Ledger.of(model).recording() as recording:
        work = Workspace(network, prompter, recording)
        (blended,), (known, unknown) = (
            Plan(work, rs, hparams).targets() for rs in ([forget], ends)
        )
    torch.testing.assert_close(blended, known + 0.6 * (unknown - known), atol=1e-3, rtol=1e-3)


def test_prompts_that_start_alike_are_reported(model, tokenizer):
    apply_fe_to_model(model, tokenizer, REQUESTS, quick("spaedit+fe"))
    assert last_batch(model).collided == [1]
