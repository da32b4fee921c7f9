"""Reading and editing activations, through the interface of EasyEdit's `nethook.TraceDict`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

from torch import Tensor, nn

Tracer = Callable[..., AbstractContextManager[Mapping[str, Any]]]


@contextmanager
def trace(
    module: nn.Module,
    layers: Sequence[str],
    retain_output: bool = True,
    retain_input: bool = False,
    edit_output: Callable[..., Tensor] | None = None,
) -> Iterator[Mapping[str, Any]]:
    seen = {name: SimpleNamespace() for name in layers}

    def hook(name: str, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        if retain_input:
            seen[name].input = inputs[0]
        if edit_output:
            output = edit_output(output=output, layer=name)
        if retain_output:
            seen[name].output = output
        return output

    with ExitStack() as hooks:
        for name in layers:
            hooks.enter_context(
                module.get_submodule(name).register_forward_hook(partial(hook, name))
            )
        yield seen


@contextmanager
def swapped(owner: object, name: str, value: object) -> Iterator[None]:
    """Set an attribute for the length of a `with` block."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
