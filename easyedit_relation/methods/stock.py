"""Keys that EasyEdit's YAMLs and scripts carry, and that are not settings of ours.

Each table gives the values that a key may have: those that describe what the method does anyway.
Any value passes only where EasyEdit's own editor does not read the key either.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

#: Where EasyEdit's AlphaEdit caches its projector, whatever `P_loc` says.
PROJECTOR_CACHE = Path("null_space_project.pt")


def _no_projector_to_read(name: str) -> str:
    if Path(name).exists() and Path(name) != PROJECTOR_CACHE:
        raise ValueError("a stored projector is never read; it is worked out from the statistics")
    return name


def spelt_right(objective: Any) -> Any:
    """EasyEdit's FT/chatglm4-9b.yaml misspells its objective."""
    return "prompt_last" if objective == "promptz_last" else objective


Keys = dict[str, Any]

EVERY_METHOD: Keys = {
    "attn_module_tmp": str,
    "use_icl_examples": Literal[False],
    "enable_thinking": Literal[False],
}
MEMIT: Keys = {**EVERY_METHOD, "layer_selection": Literal["all"], "mom2_adjustment": Literal[True]}
ALPHAEDIT: Keys = {
    **MEMIT,
    "mom2_update_weight": float,
    "P_loc": Annotated[str, AfterValidator(_no_projector_to_read)],
}
FINE_TUNING: Keys = {**EVERY_METHOD, "kl_factor": Literal[0]}
LORA: Keys = {**FINE_TUNING, "norm_constraint": Literal[False]}
