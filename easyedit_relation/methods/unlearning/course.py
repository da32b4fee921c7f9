"""The course of a run: the Trainer's arguments, and the examples of every step."""

import math
import random
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean
from typing import TYPE_CHECKING

import torch
from transformers import TrainingArguments

from ...data.errors import InputError
from ...engine.hardware import has_fast_bfloat16
from ...engine.prompter import Prompter
from .batches import Example

if TYPE_CHECKING:
    from .settings import UnlearningHyperParams

#: Where no number of epochs is set, training may go on for the longer of these.
MAX_EPOCHS, MAX_STEPS = 12, 150
#: Splitting a step changes how its tokens are weighed, so it may be this many token budgets.
STEP_BUDGETS = 2


def passes_for(hparams: "UnlearningHyperParams", *sets: Sequence[Example]) -> int:
    """The fewest equal passes in which a step, with a batch of each set, fits in memory."""
    if not hparams.token_budget or "gradient_accumulation_steps" in hparams.training_arguments:
        return 1
    size = hparams.train_batch_size
    tokens = size * sum(fmean(map(len, examples)) for examples in sets if examples)
    needed = min(size, math.ceil(tokens / (STEP_BUDGETS * hparams.token_budget)))
    return next(passes for passes in range(needed, size + 1) if size % passes == 0)


def arguments_for(
    hparams: "UnlearningHyperParams", rate: float, device: torch.device, passes: int = 1
) -> TrainingArguments:
    precision = hparams.precision
    settings = {
        "per_device_train_batch_size": hparams.train_batch_size // passes,
        "gradient_accumulation_steps": passes,
        "num_train_epochs": 1,
        "learning_rate": rate,
        "lr_scheduler_type": "constant",
        "bf16": has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16",
        "use_cpu": device.type == "cpu",
        "seed": hparams.seed,
        "output_dir": ".",
        "save_strategy": "no",
        "logging_steps": 10,
        "report_to": "none",
        "disable_tqdm": not sys.stderr.isatty(),
        "remove_unused_columns": False,
        "dataloader_pin_memory": False,
        "ddp_find_unused_parameters": False,
        "ddp_broadcast_buffers": False,
    }
    try:
        arguments = TrainingArguments(**settings | hparams.training_arguments)
    except (TypeError, ValueError) as error:
        raise InputError(f"training_arguments: {error}") from error
    if arguments.world_size == 1:
        # Otherwise the Trainer would move the model to the first GPU, and copy it to all others.
        arguments._n_gpu = min(arguments.n_gpu, 1)
        arguments.distributed_state.device = vars(arguments)["_setup_devices"] = device
    return arguments


def plan(
    hparams: "UnlearningHyperParams",
    args: TrainingArguments,
    prompter: Prompter,
    forget: Sequence[Example],
    retain: Sequence[Example],
) -> Iterator[list[Example]]:
    """Every item of the whole run, in order, so that a resumed run meets the same ones."""
    per_step = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    count = max(MAX_EPOCHS * len(forget), MAX_STEPS * per_step)
    if hparams.num_epochs:
        count = math.ceil(hparams.num_epochs * len(forget))
    draw = random.Random(args.seed)
    partners = _shuffled_forever(retain, draw)
    for example in islice(_shuffled_forever(forget, draw), count):
        yield hparams.item(
            example, [next(partners)] if hparams.needs_retain else [], prompter, draw
        )


def _shuffled_forever(examples: Sequence[Example], draw: random.Random) -> Iterator[Example]:
    while True:
        yield from draw.sample(examples, len(examples))
