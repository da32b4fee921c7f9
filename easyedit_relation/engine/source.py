"""The checkpoint that a model is named after, and how the model in memory differs from it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ..data.files import PROSE, read_text
from .digests import Digests, digest, digests_of

#: Entries of a config that have no bearing on the logits.
_INCIDENTAL = {"_name_or_path", "architectures", "dtype", "pad_token_id", "use_cache"}


def absolute_name(name: str) -> str:
    """A model's name that means the same from any working directory."""
    return str(Path(name).resolve()) if name and Path(name).is_dir() else name


@dataclass(frozen=True)
class Source:
    name: str
    #: The commit, of a model on the Hub.
    revision: str | None
    folder: Path
    #: On the CPU in the checkpoint's own dtype, so that its files are mapped and not copied.
    model: PreTrainedModel

    @classmethod
    def find(cls, name: str) -> "Source | None":
        """From a folder or the Hub's cache, if it is there whole. Nothing is downloaded."""
        from huggingface_hub import try_to_load_from_cache

        folder, revision = Path(name).resolve(), None
        try:
            if not (name and folder.is_dir()):
                config = try_to_load_from_cache(name, "config.json")
                if not isinstance(config, str):
                    return None
                folder, revision = Path(config).parent, Path(config).parent.name
            if (folder / "adapter_config.json").exists():
                return None
            # Weights that a checkpoint lacks are drawn at random.
            with torch.random.fork_rng([]):
                model = AutoModelForCausalLM.from_pretrained(
                    folder, dtype="auto", trust_remote_code=False, use_safetensors=True
                )
        except (OSError, ValueError, RuntimeError, SafetensorError):
            return None
        return cls(absolute_name(name), revision, folder, model)

    @cached_property
    def digests(self) -> Digests:
        return digests_of(dict(self.model.named_parameters()))

    def has_layout_of(self, model: PreTrainedModel) -> bool:
        """Whether the two models are the same but for the values of their weights."""
        return _layout(self.model) == _layout(model)

    def has_weights_of(self, model: PreTrainedModel) -> bool:
        """Whether loading the checkpoint in this model's dtype gives this model."""
        if not self.has_layout_of(model) or len({p.dtype for p in model.parameters()}) > 1:
            return False
        stored = self.model.state_dict()
        return all(
            digest(stored[name], (own.dtype,)) == digest(own)
            for name, own in model.state_dict().items()
        )

    def agrees_with(self, tokenizer: PreTrainedTokenizerBase) -> bool:
        """Whether the checkpoint's tokenizer, if it has one, reads text as this one does."""
        if not any(self.folder.glob("tokenizer*")):
            return True
        try:
            stored = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        except (OSError, ValueError):
            return False
        return _behaviour(stored) == _behaviour(tokenizer)


def _layout(model: PreTrainedModel) -> tuple[Any, ...]:
    config = {key: value for key, value in model.config.to_dict().items() if key not in _INCIDENTAL}
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    return type(model), config, shapes, dict(model.named_parameters()).keys()


def _behaviour(tokenizer: PreTrainedTokenizerBase) -> tuple[Any, ...]:
    """All but padding, which we never use and EasyEdit always sets."""
    prose = tokenizer(read_text(PROSE), verbose=False).input_ids
    ends = tokenizer.bos_token_id, tokenizer.eos_token_id
    return tokenizer.get_vocab(), tokenizer.chat_template, ends, prose
