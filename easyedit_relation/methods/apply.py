"""Applying any method to a model, with EasyEdit's calling convention."""

import logging
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.errors import InputError, unknown_name
from ..data.requests import Request, check_batch, naming
from ..engine.delta import as_stored, parameter_name
from ..engine.hooks import Tracer, trace
from ..engine.ledger import Batch, Ledger, Recording
from ..engine.memory import halving
from ..engine.statistics import HostCollector
from ..engine.workspace import Workspace
from .hparams import HyperParams

log = logging.getLogger(__name__)

#: What EasyEdit passes to every method, and ours have no use for.
_HOST_KEYWORDS = ("keep_original_weight", "train_ds")


def apply_to_model(
    model: PreTrainedModel,
    tok: PreTrainedTokenizerBase,
    requests: Iterable[Mapping[str, Any] | Request],
    hparams: HyperParams,
    copy: bool = False,
    return_orig_weights: bool = False,
    *,
    tracer: Tracer = trace,
    host_collector: HostCollector | None = None,
    **kwargs: Any,
) -> tuple[PreTrainedModel, dict[str, Tensor]]:
    """Make the requests, as one batch, by the method that `hparams` belongs to.

    Returns the edited model and, if asked, the changed weights as they were. Copying those
    back undoes the batch. On any error the model is left as it was.
    """
    for keyword in kwargs.keys() - set(_HOST_KEYWORDS):
        raise unknown_name("keyword", keyword, ["copy", "return_orig_weights", *_HOST_KEYWORDS])
    batch = [hparams.parse(request, position) for position, request in enumerate(requests, 1)]
    if not batch:
        raise InputError("there are no requests")
    if not hparams.unlearns:
        check_batch(batch)

    model = deepcopy(model) if copy else model
    network, prompter = hparams.open(model, tok, tracer)
    for request in batch:
        with naming(request):
            hparams.check(prompter, request)

    def attempt() -> tuple[Recording, list[Request]]:
        with network.frozen(), Ledger.of(model).recording(batch) as recording:
            work = Workspace(network, prompter, recording, host_collector)
            hparams.edit(work, batch)
            failed = hparams.failures(work, batch)
            recording.batch.failed = [request.position for request in failed]
        return recording, failed

    budget = network.token_budget
    recording, failed = halving(network, attempt)
    if network.token_budget < budget:
        hparams.token_budget = network.token_budget
    if failed:
        shown = ", ".join(map(str, failed[:3])) + (", ..." if failed[3:] else "")
        log.warning("%d of %d edits did not take: %s", len(failed), len(batch), shown)

    originals = {
        parameter_name(name): as_stored(model, name, matrix)
        for name, matrix in recording.replaced.items()
    }
    return model, originals if return_orig_weights else {}


def last_batch(model: PreTrainedModel) -> Batch:
    """The model's latest batch of edits, with the positions of those that `failed`."""
    if batches := Ledger.of(model).batches:
        return batches[-1]
    raise InputError("the model holds no edits")
