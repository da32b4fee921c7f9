"""The trainer that DOGE and its baselines share. The method's settings supply the loss."""

import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.utils.data import SequentialSampler
from transformers import (
    PreTrainedTokenizerBase,
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

from ...data.errors import InputError
from ...data.requests import naming
from ...data.samples import Source, read_samples
from ...engine.anatomy import anatomy_of
from ...engine.hardware import CPU_TOKEN_BUDGET
from ...engine.hooks import swapped
from ...engine.network import window_of
from ...engine.tree import within_budget
from .batches import Example, Part, Reading, Role, pack, read
from .course import arguments_for, passes_for, plan
from .direction import intervening
from .watch import Watch

if TYPE_CHECKING:
    from .settings import UnlearningHyperParams


class DOGETrainer(Trainer):
    """Unlearns `forget` in place, in whichever parameters of `model` require gradients.

    `args` replaces the `TrainingArguments` that follow from `hparams`.
    """

    def __init__(
        self,
        model: nn.Module,
        tokenizer: PreTrainedTokenizerBase,
        forget: Source,
        retain: Source | None,
        hparams: "UnlearningHyperParams",
        args: TrainingArguments | None = None,
        **options: Any,
    ) -> None:
        base: Any = model.get_base_model() if hasattr(model, "peft_config") else model  # type: ignore[operator]
        anatomy = anatomy_of(base, **hparams.templates())
        self.blocks: Any = base.get_submodule(anatomy.layer_module_tmp.removesuffix(".{}"))
        self.hparams, self._head, self._dtype = hparams, base.get_output_embeddings(), base.dtype
        self.prompter = hparams.prompter(tokenizer, window_of(base))
        #: The examples of each sample to forget: one for a question, and any number for a text.
        self.by_sample = self._examples(forget, "forget")
        self.forget = [example for own in self.by_sample for example in own]
        self.retain = [e for own in self._examples(retain, "retain") for e in own] if retain else []
        if hparams.needs_retain and not self.retain:
            raise InputError(f"retain: {hparams.name} needs samples that must be kept")
        _check_disjoint(self.by_sample, self.retain)
        #: DOGE's direction for each layer, and the seconds that it took to find them.
        self.directions: dict[int, Tensor] = {}
        self.seconds: dict[str, float] = {}
        self.references: dict[Example, Reading] = {}
        self._prepared = False

        tokens = sum(len(example.answer) for example in self.forget)
        rate = hparams.learning_rate(tokens, base.config.hidden_size)
        passes = passes_for(hparams, self.forget, self.retain)
        args = args or arguments_for(hparams, rate, base.device, passes)
        items = list(plan(hparams, args, self.prompter, self.forget, self.retain))
        super().__init__(model, args, _collate, items, **options)
        self.watch = Watch(self)
        self.add_callback(_Watching(self))
        self.remove_callback(PrinterCallback)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as stack:
            # With dropout, a reading would differ from its reference before any step.
            for module in self.model.modules():
                if isinstance(module, nn.Dropout):
                    stack.enter_context(swapped(module, "p", 0.0))
            # A second run starts from the model as this one leaves it.
            stack.callback(setattr, self, "_prepared", False)
            return super().train(*args, **kwargs)

    def _load_from_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        self.prepare()
        super()._load_from_checkpoint(*args, **kwargs)

    def prepare(self) -> None:
        """Take all that is needed of the model as it starts, so that no copy of it is kept.

        It is done as late as can be, because FSDP has no weights in place until training begins.
        """
        if self._prepared:
            return
        self._prepared, start = True, time.perf_counter()
        self.directions = self.hparams.find_directions(self)
        self.seconds["direction"] = time.perf_counter() - start
        planned = (example for item in self.train_dataset for example in item)
        wanted = [e.reference for e in planned if e.role in self.hparams.referenced]
        self.references = self.readings(wanted, self.hparams.read_layers(len(self.blocks)))
        self.watch.start()

    def readings(
        self, examples: Iterable[Example], layers: Sequence[int] = ()
    ) -> dict[Example, Reading]:
        """Without gradients, and under each example's own intervention."""
        found, budget = dict[Example, Reading](), self.hparams.token_budget or CPU_TOKEN_BUDGET
        with torch.no_grad(), self.accelerator.autocast():
            for group in within_budget(dict.fromkeys(examples), len, budget):
                batch = self._prepare_inputs(pack(group))
                with intervening(self.blocks, self._active(batch), batch["signs"]):
                    readings = self._read(self.model_wrapped, batch, layers)
                found.update(zip(group, (reading.detached() for reading in readings), strict=True))
        return found

    def training_step(
        self, model: nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Tensor:
        with intervening(self.blocks, self._active(inputs), inputs["signs"]):
            loss = super().training_step(model, inputs, *args, **kwargs)
        if not loss.isfinite():
            raise FloatingPointError(f"the loss is not finite at step {self.state.global_step + 1}")
        return loss

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], *_: Any, **__: Any) -> Tensor:
        examples = inputs["examples"].items
        readings = self._read(model, inputs, self.hparams.read_layers(len(self.blocks)))
        parts = {
            role: Part(
                [reading for e, reading in zip(examples, readings, strict=True) if e.role == role],
                [
                    self.references[e.reference]
                    for e in examples
                    if e.role == role and role in self.hparams.referenced
                ],
            )
            for role in {example.role for example in examples}
        }
        return self.hparams.loss(parts)

    def _read(
        self, model: nn.Module, batch: dict[str, Any], layers: Sequence[int]
    ) -> list[Reading]:
        return read(model, self._head, {n: self.blocks[n] for n in layers}, batch, self._dtype)

    def _active(self, batch: dict[str, Any]) -> dict[int, Tensor]:
        return self.directions if any(e.sign for e in batch["examples"].items) else {}

    def _examples(self, source: Source, role: Role) -> list[list[Example]]:
        found = []
        for position, sample in enumerate(read_samples(source), 1):
            with naming(f"{role} record {position}"):
                length = self.hparams.passage_tokens
                pairs = self.prompter.passages(sample.question, sample.answer, length)
            found.append([Example(prompt, answer, role) for prompt, answer in pairs])
        if not any(found):
            raise InputError(f"the {role} text has fewer than two tokens")
        return found

    def _get_train_sampler(self, *_: Any, **__: Any) -> SequentialSampler:
        return SequentialSampler(self.train_dataset)


def _collate(items: Sequence[list[Example]]) -> dict[str, Any]:
    return pack([example for item in items for example in item])


def _check_disjoint(forget: Sequence[Sequence[Example]], retain: Sequence[Example]) -> None:
    kept = {replace(example, role="forget") for example in retain}
    for position, own in enumerate(forget, 1):
        # Two corpora may well share a heading or a short line.
        if any(len(example.prompt) > 1 and example in kept for example in own):
            raise InputError(f"forget record {position} is in the retain set too")


class _Watching(TrainerCallback):
    def __init__(self, trainer: DOGETrainer) -> None:
        self._trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._trainer.prepare()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop |= self._trainer.watch.may_stop(state.global_step)
