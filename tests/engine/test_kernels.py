from copy import deepcopy

import pytest
import torch

from easyedit_relation.engine.network import Network
from tests.tiny import tiny_model


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_fast_kernels_give_the_models_own_logits_and_gradients(architecture):
    model = tiny_model(architecture)
    plain, inputs = deepcopy(model), torch.randn(2, 5, 32, requires_grad=True)

    def run(model):
        logits = model(inputs_embeds=inputs).logits
        return logits, torch.autograd.grad(logits.square().mean(), inputs)

    with Network(model).frozen(), torch.enable_grad():
        found = run(model)
    torch.testing.assert_close(found, run(plain), atol=1e-4, rtol=1e-4)
    assert not any("forward" in vars(module) for module in model.modules())
