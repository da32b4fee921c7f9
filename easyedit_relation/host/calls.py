"""What EasyEdit's calls do for our methods. Each takes the host's own function first."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..data.errors import InputError
from ..data.requests import check_batch, naming
from ..engine.hooks import swapped
from ..engine.loading import load_model, resolve_device
from ..methods.apply import apply_to_model
from ..methods.hparams import HyperParams
from ..methods.table import HOST_PREFIX
from ..metrics.damage import DAMAGED, DamageWatch
from .access import need
from .editors import HostEditorHyperParams
from .fields import for_method
from .keywords import ONE_BY_ONE, PREPARING, prepare, screen, take_lists
from .reading import Reader
from .scoring import HostScores

log = logging.getLogger(__name__)

Original = Callable[..., Any]
Records = Sequence[dict[str, Any]]


def apply_in_host(model: Any, tok: Any, requests: Any, hparams: HyperParams, **kwargs: Any) -> Any:
    """`apply_to_model`, on the host's hooks and with its way of collecting its own datasets."""

    def collect(module: str, folder: Path, dataset: str, size: int) -> None:
        layer_stats = need("models.rome.layer_stats:layer_stats")
        options = {"sample_size": size, "precision": hparams.mom2_dtype, "hparams": hparams}
        layer_stats(model, tok, module, folder, dataset, ["mom2"], **options)

    tracer = need("util.nethook:TraceDict")
    edited, originals = apply_to_model(
        model, tok, requests, hparams, tracer=tracer, host_collector=collect, **kwargs
    )
    network, prompter = hparams.open(edited, tok)
    with network.frozen():
        # The host goes on to score the batch, and may be studying just such damage.
        if cause := DamageWatch.since_unedited(network, prompter).past_limit(network, prompter):
            log.warning("%s: %s", DAMAGED, cause)
    return edited, originals


def initialise(original: Original, editor: Any, hparams: HyperParams) -> None:
    resolve_device(hparams.device)
    if not hparams.model_name:
        raise InputError("model_name: EasyEdit needs it in order to load the model")
    try:
        original(editor, hparams)
    except NotImplementedError:
        placement = (hparams.device, hparams.model_parallel, hparams.fp16)
        editor.model, editor.tok = load_model(hparams.model_name, *placement)
        editor.tok.pad_token = editor.tok.pad_token or editor.tok.eos_token
        editor.device, editor.hparams = editor.model.device, hparams
    if isinstance(hparams, HostEditorHyperParams):
        # Under its own name, the host would hand these settings straight to that editor.
        editor.alg_name, editor.apply_algo = HOST_PREFIX + hparams.alg_name, apply_in_host


def edit(original: Original, editor: Any, *args: Any, **kwargs: Any) -> Any:
    screen(original, args, kwargs, PREPARING | ONE_BY_ONE)
    module = _beside(original, "editors.editor")
    with_lists = partial(prepare, module._prepare_requests, take_lists(kwargs))
    with swapped(module, "_prepare_requests", with_lists):
        return original(editor, *args, **kwargs)


def edit_requests(original: Original, editor: Any, requests: Any, *args: Any, **kwargs: Any) -> Any:
    screen(original, (requests, *args), kwargs, ONE_BY_ONE)
    records = list(requests)
    with swapped(editor.hparams, "batch_size", 1), _supervising(original, editor, records):
        return original(editor, records, *args, **kwargs)


def batch_edit(original: Original, editor: Any, *args: Any, **kwargs: Any) -> Any:
    screen(original, args, kwargs, PREPARING)
    module = _beside(original, "editors.editor")
    with_lists = partial(prepare, module._prepare_requests, take_lists(kwargs))
    # Unlike the other calls, it does not hand this on to the evaluator.
    options = {"eval_metric": kwargs["eval_metric"]} if "eval_metric" in kwargs else {}

    def supervised(*args: Any, **kwargs: Any) -> Records:
        records = with_lists(*args, **kwargs)
        patches.enter_context(_supervising(original, editor, records, **options))
        return records

    with swapped(module, "_prepare_requests", supervised), ExitStack() as patches:
        return original(editor, *args, **kwargs)


def generate_edit(original: Original, editor: Any, *args: Any, **kwargs: Any) -> Any:
    """`edit`, with the model's replies beside the scores."""
    screen(original, args, kwargs, PREPARING | ONE_BY_ONE)
    module, reader = _beside(original, "editors.editor"), Reader(editor)
    host_quality = module.compute_edit_quality

    def quality(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return host_quality(*args, **kwargs) | reader.replies(args[4])

    with swapped(module, "compute_edit_quality", quality):
        return editor.edit(*args, **kwargs)


def _beside(original: Original, name: str) -> Any:
    """`need`, in the copy of the host that a method of `BaseEditor` is from."""
    return need(name, original.__module__.removesuffix(".editors.editor"))


@contextmanager
def _supervising(
    original: Original, editor: Any, records: Records, **options: Any
) -> Iterator[None]:
    """Check every request before the first is edited, and score each as it is edited."""
    hparams, reader = editor.hparams, Reader(editor)
    requests = [
        hparams.parse(for_method(record, position), position)
        for position, record in enumerate(records, 1)
    ]
    if not requests:
        raise InputError("there are no requests")
    for start in range(0, 0 if hparams.unlearns else len(requests), hparams.batch_size):
        check_batch(requests[start : start + hparams.batch_size])
    for request in requests:
        with naming(request):
            hparams.check(reader.prompter, request)

    scored = list(map(reader.as_edited, records, requests))
    scores, module = HostScores(editor, scored, requests), _beside(original, "editors.editor")
    index_of = {id(record): index for index, record in enumerate(records)}
    host_apply, host_quality = editor.apply_algo, module.compute_edit_quality

    def apply(model: Any, tok: Any, batch: Records, *args: Any, **kwargs: Any) -> Any:
        # Parsed already, so that messages give positions in the user's whole list.
        parsed = [requests[index_of[id(record)]] for record in batch]
        result = host_apply(model, tok, parsed, *args, **kwargs)
        scores.edited(parsed)
        return result

    def quality(*args: Any, **kwargs: Any) -> dict[str, Any]:
        *leading, record, device = args
        index = index_of[id(record)]
        found = host_quality(*leading, scored[index], device, **options | kwargs)
        return found | scores.of(requests[index])

    with (
        swapped(editor, "apply_algo", apply),
        swapped(module, "compute_edit_quality", quality),
        reader.standing_in(partial(_beside, original)),
    ):
        yield
