"""A causal language model, seen as embeddings, blocks and a head."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..data.errors import InputError
from .anatomy import anatomy_of
from .delta import matrix_of
from .hardware import token_budget
from .hooks import Tracer, swapped, trace
from .kernels import fast_kernels
from .team import Team

Call = tuple[tuple[Any, ...], dict[str, Any]]


def window_of(model: PreTrainedModel) -> int:
    """Our masks hide nothing by distance, so a sliding window is the whole window."""
    sizes = (getattr(model.config, n, 0) for n in ("max_position_embeddings", "sliding_window"))
    return min(filter(None, sizes), default=2048)


class Network:
    def __init__(
        self, model: PreTrainedModel, tracer: Tracer = trace, **templates: str | None
    ) -> None:
        _check_editable(model)
        self.model = model
        self.anatomy = anatomy_of(model, **templates)
        self.tracer = tracer
        self.team = Team()
        self.device: torch.device = model.get_input_embeddings().weight.device
        self.dtype: torch.dtype = model.dtype

        owner, self._blocks_name, _ = self.anatomy.layer_module_tmp.rsplit(".", 2)
        self._body = model.get_submodule(owner)
        self.blocks: nn.ModuleList = getattr(self._body, self._blocks_name)
        self.depth = len(self.blocks)
        self.final_norm = model.get_submodule(self.anatomy.ln_f_module)
        self.head = model.get_output_embeddings()
        self.hidden_size, self.key_size = matrix_of(model, self.projection(0)).shape

        self.window = window_of(model)
        activations = self.depth * (12 * self.hidden_size + 4 * self.key_size)
        self.token_budget = token_budget(self.device, 4 * (activations + model.config.vocab_size))

        # transformers renamed this argument within the releases that we support.
        arguments = inspect.signature(self._body.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"

    def projection(self, layer: int) -> str:
        """The name of the module that turns a layer's keys into values."""
        return self.anatomy.rewrite_module_tmp.format(layer)

    def mlp(self, layer: int) -> nn.Module:
        return self.model.get_submodule(self.projection(layer).rpartition(".")[0])

    def check_layers(self, setting: str, layers: Sequence[int]) -> None:
        for layer in layers:
            if not 0 <= layer < self.depth:
                raise InputError(
                    f"{setting}: layer {layer} is out of range; "
                    f"this model's layers are 0 to {self.depth - 1}"
                )

    def logits(self, hidden: Tensor) -> Tensor:
        logits = self.head(self.final_norm(hidden)).float().to(self.device)
        cap = getattr(self.model.config, "final_logit_softcapping", None)
        return cap * torch.tanh(logits / cap) if cap else logits

    def plan(
        self, tokens: Tensor, positions: Tensor, mask: Tensor, cache: object
    ) -> tuple[Tensor, list[Call]]:
        """The embeddings, and the other arguments that the model would hand to each block.

        With these, any range of the model's own blocks can run, whatever the architecture.
        """
        recorder = _Recorder(self.depth)
        stand_ins = nn.ModuleList([recorder] * self.depth)
        with swapped(self._body, self._blocks_name, stand_ins), suppress(_Recorded):
            self._body(
                input_ids=tokens,
                position_ids=positions,
                attention_mask=mask,
                use_cache=True,
                **{self._cache_argument: cache},
            )
        return recorder.embeddings, recorder.calls

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """No dropout and no gradients for weights. The model is handed back as it came."""
        with ExitStack() as stack:
            stack.enter_context(fast_kernels(self.model))
            for module in self.model.modules():
                stack.enter_context(swapped(module, "training", False))
            for parameter in self.model.parameters():
                stack.enter_context(swapped(parameter, "requires_grad", False))
            stack.enter_context(torch.no_grad())
            yield


class _Recorded(Exception):
    pass


class _Recorder(nn.Module):
    embeddings: Tensor

    def __init__(self, depth: int) -> None:
        super().__init__()
        self.depth = depth
        self.calls: list[Call] = []

    def forward(self, hidden: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if not self.calls:
            self.embeddings = hidden
        self.calls.append((args, kwargs))
        if len(self.calls) == self.depth:
            raise _Recorded
        return self.embeddings


def _check_editable(model: PreTrainedModel) -> None:
    quantised = getattr(model.config, "quantization_config", None) or any(
        not parameter.is_floating_point() or parameter.element_size() < 2
        for parameter in model.parameters()
    )
    if quantised:
        raise InputError("quantised weights cannot be edited; load the model in 16 or 32 bits")
    if any(hasattr(module, "base_layer") for module in model.modules()):
        raise InputError("the model carries a PEFT adapter; call merge_and_unload() first")
    if any(parameter.is_meta for parameter in model.parameters()):
        name = next(name for name, parameter in model.named_parameters() if parameter.is_meta)
        raise InputError(
            f"{name} is offloaded, and offloaded weights cannot be edited; "
            "spread the model over more devices, or load it on the CPU"
        )
    if model.config._attn_implementation not in ("sdpa", "eager"):
        raise InputError('editing needs attn_implementation="sdpa" or "eager"')
