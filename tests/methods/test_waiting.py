"""A GPU stalls whenever Python reads from it or hands it a list, so that must not be per edit."""

import pytest
from torch.overrides import TorchFunctionMode

from easyedit_relation import apply_to_model
from tests.tiny import quick, tiny_model

WAITING = {"item", "tolist", "cpu", "numpy", "equal", "unique", "nonzero", "linalg_solve"}
WAITING |= {"__bool__", "__int__", "__float__", "tensor", "new_tensor"}


class Waits(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        by_list = function.__name__.endswith("etitem__") and isinstance(args[1], list)
        self.count += function.__name__ in WAITING or by_list
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("method", ["relink", "spaedit+fe", "memit", "nse", "ice"])
def test_more_edits_in_a_pass_take_no_more_waiting(method, tokenizer):
    def waits(count):
        requests = [
            {
                "subject": f"Mill {n}",
                "prompt": f"Mill {n} sent {n} carts to",
                "old_prompt": f"The owner of Mill {n} is",
                "target_new": "Peru",
            }
            for n in range(count)
        ]
        hparams = quick(method, token_budget=2**16)
        if method != "ice":
            hparams.mom2_n_samples = 16
        if method == "relink":
            hparams.subjects_per_step = 44
        if method == "nse":
            # Every round is then taken, for few edits as for many.
            hparams.residual_tolerance = 0
        with Waits() as mode:
            apply_to_model(tiny_model(n_inner=512), tokenizer, requests, hparams)
        return mode.count

    waits(1)
    assert waits(44) - waits(4) < 40
