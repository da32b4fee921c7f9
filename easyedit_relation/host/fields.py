"""The fields of EasyEdit's requests: those that its evaluator reads, and slips for them."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from ..data.cases import RelationCase
from ..data.errors import unknown_name
from ..data.facts import FactCase
from ..data.requests import naming, record_name

#: What the host puts in a request for other methods than ours.
_FOR_OTHERS = ("target_neg", "loc_prompt")
_FIELDS = {*RelationCase.model_fields, *FactCase.model_fields, *_FOR_OTHERS, "rephrase_prompt"}

#: Keywords of `edit` whose fields go by a shorter name.
_KEYWORDS = ("locality_inputs", "portability_inputs")
#: Fields of common datasets that are a letter away from one of ours.
_USERS_OWN = ("question", "paraphrase")
_LIKENESS = 0.87


def for_method(record: Mapping[str, Any], position: int) -> dict[str, Any]:
    """The fields that our methods may read. A slip is refused; the user's own fields stay."""
    with naming(record_name(position, record.get("subject"))):
        for name in filter(_is_slip, map(str, record)):
            raise unknown_name("field", name, _FIELDS)
    return {name: value for name, value in record.items() if name not in _FOR_OTHERS}


@lru_cache(1024)
def _is_slip(name: str) -> bool:
    if name in _FIELDS or name in _USERS_OWN:
        return False
    words = name.casefold().split("_")
    spellings = ("_".join(words), "_".join(reversed(words)))
    return name in _KEYWORDS or any(get_close_matches(s, _FIELDS, 1, _LIKENESS) for s in spellings)
