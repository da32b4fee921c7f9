"""What EasyEdit's calls do for our methods. Each takes the host's own function first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..data.cases import RelationCase
from ..data.errors import InputError
from ..data.requests import check_batch, naming
from ..engine.hooks import swapped
from ..engine.loading import load_model, resolve_device
from ..methods.apply import apply_to_model
from ..methods.hparams import HyperParams
from .access import need
from .scoring import HostScores

Original = Callable[..., Any]
Records = Sequence[dict[str, Any]]

#: The per-request lists that `edit` and `batch_edit` pass on to our methods and metrics.
_COLUMNS = sorted({*RelationCase.model_fields, "context"} - {"object", "new_prompt"})


def apply_in_host(model: Any, tok: Any, requests: Any, hparams: HyperParams, **kwargs: Any) -> Any:
    """`apply_to_model`, on the host's hooks and with its way of collecting its own datasets."""

    def collect(module: str, folder: Path, dataset: str, size: int) -> None:
        layer_stats = need("models.rome.layer_stats:layer_stats")
        options = {"sample_size": size, "precision": hparams.mom2_dtype, "hparams": hparams}
        layer_stats(model, tok, module, folder, dataset, ["mom2"], **options)

    tracer = need("util.nethook:TraceDict")
    return apply_to_model(
        model, tok, requests, hparams, tracer=tracer, host_collector=collect, **kwargs
    )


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


def edit(original: Original, editor: Any, *args: Any, **kwargs: Any) -> Any:
    module = need("editors.editor")
    with swapped(module, "_prepare_requests", partial(_prepare, module._prepare_requests)):
        return original(editor, *args, **kwargs)


def edit_requests(original: Original, editor: Any, requests: Any, *args: Any, **kwargs: Any) -> Any:
    with swapped(editor.hparams, "batch_size", 1), _supervising(editor, requests):
        return original(editor, requests, *args, **kwargs)


def batch_edit(original: Original, editor: Any, *args: Any, **kwargs: Any) -> Any:
    module = need("editors.editor")
    host_prepare = module._prepare_requests

    def prepare(*args: Any, **kwargs: Any) -> Records:
        records = _prepare(host_prepare, *args, **kwargs)
        patches.enter_context(_supervising(editor, records))
        return records

    with swapped(module, "_prepare_requests", prepare), ExitStack() as patches:
        return original(editor, *args, **kwargs)


def _prepare(original: Original, *args: Any, **kwargs: Any) -> Records:
    columns = {name: kwargs.pop(name, None) for name in _COLUMNS}
    records = original(*args, **kwargs)
    for name, column in columns.items():
        if column is None:
            continue
        values = [column] if isinstance(column, str) else column
        if len(values) != len(records):
            raise InputError(f"{name} has {len(values)} entries for {len(records)} prompts")
        for record, value in zip(records, values, strict=True):
            record[name] = value
    return records


@contextmanager
def _supervising(editor: Any, records: Records) -> Iterator[None]:
    """Check every request before the first is edited, and add the relation metrics."""
    size, module = editor.hparams.batch_size, need("editors.editor")
    requests = [
        editor.hparams.parse(record, position) for position, record in enumerate(records, 1)
    ]
    for start in range(0, 0 if editor.hparams.unlearns else len(requests), size):
        check_batch(requests[start : start + size])
    _, prompter = editor.hparams.open(editor.model, editor.tok)
    for request in requests:
        with naming(request):
            editor.hparams.check(prompter, request)

    scores = HostScores(editor, records, requests)
    request_of = dict(zip(map(id, records), requests, strict=True))
    host_apply, host_quality = editor.apply_algo, module.compute_edit_quality

    def apply(model: Any, tok: Any, batch: Records, *args: Any, **kwargs: Any) -> Any:
        # Parsed already, so that messages give positions in the user's whole list.
        parsed = [request_of[id(record)] for record in batch]
        result = host_apply(model, tok, parsed, *args, **kwargs)
        scores.edited(parsed)
        return result

    def quality(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return host_quality(*args, **kwargs) | scores.of(request_of[id(args[4])])

    with swapped(editor, "apply_algo", apply), swapped(module, "compute_edit_quality", quality):
        yield
