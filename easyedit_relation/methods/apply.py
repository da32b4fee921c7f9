"""Applying any method to a model, with EasyEdit's calling convention."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.pytorch_utils import Conv1D

from ..data.errors import InputError, unknown_name
from ..data.requests import Request, check_batch, naming, parse_request
from ..engine.answers import Question, ask
from ..engine.hooks import Tracer, trace
from ..engine.ledger import Batch, Ledger
from ..engine.prompter import Prompter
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
    batch = [parse_request(request, position) for position, request in enumerate(requests, 1)]
    if not batch:
        raise InputError("there are no requests")
    check_batch(batch)

    model = deepcopy(model) if copy else model
    network, prompter = hparams.open(model, tok, tracer)
    for request in batch:
        with naming(request):
            check_fits(prompter, request)
    with network.frozen(), Ledger.of(model).recording(batch) as recording:
        work = Workspace(network, prompter, recording, host_collector)
        hparams.edit(work, batch)
        failed = failures(work, batch, hparams.forgets)
        recording.batch.failed = [request.position for request in failed]
    if failed:
        shown = ", ".join(map(str, failed[:3])) + (", ..." if failed[3:] else "")
        log.warning("%d of %d edits did not take: %s", len(failed), len(batch), shown)

    originals = {
        f"{name}.weight": matrix.T if isinstance(model.get_submodule(name), Conv1D) else matrix
        for name, matrix in recording.replaced.items()
    }
    return model, originals if return_orig_weights else {}


def last_batch(model: PreTrainedModel) -> Batch:
    """The model's latest batch of edits, with the positions of those that `failed`."""
    if batches := Ledger.of(model).batches:
        return batches[-1]
    raise InputError("the model holds no edits")


def check_fits(prompter: Prompter, request: Request) -> None:
    prompter.encode(request.prompt, request.subject, request.target)
    if request.old_prompt:
        for answer in (request.target, request.replacement or ""):
            prompter.encode(request.old_prompt, request.subject, answer)


def failures(work: Workspace, requests: Sequence[Request], forgets: bool) -> list[Request]:
    """The requests that the model does not now fulfil, by what it generates."""
    checks = [(request, Question(request.prompt, request.target), True) for request in requests]
    for request in requests:
        if forgets and request.old_prompt:
            answer = request.replacement or request.target
            checks.append(
                (request, Question(request.old_prompt, answer), bool(request.replacement))
            )
    replies = ask(work.network, work.prompter, [question for _, question, _ in checks])
    failed = {
        request
        for (request, _, expected), reply in zip(checks, replies, strict=True)
        if reply.says_answer != expected
    }
    return [request for request in requests if request in failed]
