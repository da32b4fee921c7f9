"""Applying any method to a model, with EasyEdit's calling convention."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.errors import InputError, unknown_name
from ..data.requests import Request, check_batch, naming
from ..engine.delta import as_stored, parameter_name
from ..engine.edit_log import Edit
from ..engine.hooks import Tracer, trace
from ..engine.ledger import Batch, Ledger, Recording
from ..engine.memory import halving
from ..engine.statistics import HostCollector
from ..engine.workspace import Workspace
from ..engine.wrappers import check_bare
from .hparams import HyperParams
from .recheck import recheck_some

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
    recheck: bool = True,
    **kwargs: Any,
) -> tuple[PreTrainedModel, dict[str, Tensor]]:
    """Make the requests, as one batch, by the method that `hparams` belongs to.

    Returns the edited model and, if asked, the changed weights as they were. Copying those
    back undoes the batch. On any error the model is left as it was. With `recheck`, earlier
    edits are checked again; `last_batch` lists those that broke.
    """
    for keyword in kwargs.keys() - set(_HOST_KEYWORDS):
        raise unknown_name("keyword", keyword, ["copy", "return_orig_weights", *_HOST_KEYWORDS])
    batch = [hparams.parse(request, position) for position, request in enumerate(requests, 1)]
    if not batch:
        raise InputError("there are no requests")
    if not hparams.unlearns:
        check_batch(batch)

    check_bare(model)
    model = deepcopy(model) if copy else model
    network, prompter = hparams.open(model, tok, tracer)
    for request in batch:
        with naming(request):
            hparams.check(prompter, request)

    def attempt() -> tuple[Recording, list[Request], list[Edit]]:
        with network.frozen(), Ledger.of(model).recording(batch) as recording:
            work = Workspace(network, prompter, recording, host_collector)
            with nullcontext() if hparams.unlearns else naming(name_of_batch(batch)):
                hparams.edit(work, batch)
            failed = hparams.failures(work, batch)
            recording.batch.failed = [request.position for request in failed]
            recording.batch.edits = edits_of(hparams, tok, batch, failed)
            broken = recheck_some(work, recording.batch) if recheck else []
        return recording, failed, broken

    budget = network.token_budget
    recording, failed, broken = halving(network, attempt)
    if network.token_budget < budget:
        hparams.token_budget = network.token_budget
    if failed:
        log.warning("%d of %d edits did not take: %s", len(failed), len(batch), _some(failed))
    if broken:
        log.warning("%d earlier edits no longer hold: %s", len(broken), _some(broken))

    originals = {
        parameter_name(name): as_stored(model, name, matrix)
        for name, matrix in recording.replaced.items()
    }
    return model, originals if return_orig_weights else {}


def last_batch(model: PreTrainedModel) -> Batch:
    """The model's latest batch: the positions that `failed`, and the earlier edits now `broken`."""
    if batches := Ledger.of(model).batches:
        return batches[-1]
    raise InputError("the model holds no edits")


def edits_of(
    hparams: HyperParams,
    tok: PreTrainedTokenizerBase,
    requests: Sequence[Request],
    failed: Sequence[Request] = (),
) -> list[Edit]:
    """The requests as the model's log keeps them."""
    from .table import method_name

    method, wrong = method_name(hparams), set(failed)
    passage_tokens = hparams.to_dict()["passage_tokens"] if hparams.unlearns else None
    as_turns = hparams.prompts_are_turns(tok)
    return [
        Edit(r, method, hparams.forgets, passage_tokens, as_turns, r not in wrong) for r in requests
    ]


def name_of_batch(batch: Sequence[Request]) -> str:
    return f"the batch from {batch[0]} to {batch[-1]}" if batch[1:] else str(batch[0])


def _some(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:3])) + (", ..." if items[3:] else "")
