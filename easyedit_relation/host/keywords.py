"""The keywords of EasyEdit's calls. It drops those that it does not know; we refuse them."""

import inspect
import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any

from ..data.cases import RelationCase
from ..data.errors import InputError, unknown_name
from ..data.facts import PASSED_ON

log = logging.getLogger(__name__)

#: The lists, with an entry for each prompt, that become fields of the requests.
COLUMNS = frozenset({*RelationCase.model_fields, *PASSED_ON} - {"object", "new_prompt"})
#: What goes into making the requests, for the calls that take prompts.
PREPARING = COLUMNS | {"loc_prompts", "requests"}
#: What the calls that edit one request at a time read.
ONE_BY_ONE = frozenset({"pre_edit", "pre_file", "metric_kwargs"})
#: EasyEdit's scripts pass `train_ds` whatever the method, though only IKE reads it.
_EVERY_CALL = ("test_generation", "eval_metric", "keep_original_weight", "train_ds")
_METRICS = ("exact match", "token em", "token_em", "ppl", "ood_ppl")


def screen(
    call: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], read: Collection[str]
) -> None:
    """Refuse any keyword that neither `call` nor `read` names. Takes `keep_original_weight` out."""
    named = [name for name in inspect.signature(call).parameters if name not in ("self", "kwargs")]
    valid = {*named, *read, *_EVERY_CALL}
    for name in sorted(kwargs.keys() - valid):
        raise unknown_name(f"keyword of {call.__name__}", name, valid)
    if (metric := kwargs.get("eval_metric", _METRICS[0])) not in _METRICS:
        raise unknown_name("eval_metric", str(metric), _METRICS)
    given = dict(zip(named, args, strict=False)) | kwargs
    if not kwargs.pop("keep_original_weight", True) and not given.get("sequential_edit"):
        log.warning(
            "EasyEdit does not read keep_original_weight=False, and restores the weights before "
            "it returns. Pass sequential_edit=True to keep the edits."
        )


def prepare(
    original: Callable[..., Any], lists: dict[str, Any], *args: Any, **_: Any
) -> list[dict[str, Any]]:
    """The host's requests, with the fields that the `PREPARING` keywords in `lists` give them."""
    if "requests" in lists:
        for name in sorted(lists.keys() - {"requests"}):
            raise InputError(f"{name}: beside `requests`, give it as a field of each request")
        return lists["requests"]
    records = original(*args, **{name: lists[name] for name in lists.keys() - COLUMNS})
    for name in sorted(lists.keys() & COLUMNS):
        values = [lists[name]] if isinstance(lists[name], str) else lists[name]
        if len(values) != len(records):
            raise InputError(f"{name} has {len(values)} entries for {len(records)} prompts")
        for record, value in zip(records, values, strict=True):
            record[name] = value
    return records


def take_lists(kwargs: dict[str, Any]) -> dict[str, Any]:
    """Take the `PREPARING` keywords out, and give those that hold something."""
    lists = {name: kwargs.pop(name, None) for name in PREPARING}
    return {name: values for name, values in lists.items() if values is not None}
