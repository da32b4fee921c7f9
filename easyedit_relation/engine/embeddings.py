"""Sentence embeddings."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..data.errors import InputError

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def embed(texts: Sequence[str], model_name: str, device: torch.device) -> Tensor:
    from sentence_transformers import SentenceTransformer

    try:
        encoder = SentenceTransformer(
            model_name, device=str(device), model_kwargs={"use_safetensors": True}
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{model_name}: the embedding model does not load: {error}") from error
    return encoder.encode(list(texts), convert_to_tensor=True, show_progress_bar=False)
