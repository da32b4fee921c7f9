"""Perplexity on running text."""

import math
from collections.abc import Sequence

from ..data.errors import InputError
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.readers import likelihoods

WINDOW_TOKENS = 128
MAX_TOKENS = 8192


def perplexity(network: Network, prompter: Prompter, paragraphs: Sequence[str]) -> float:
    """Over the first `MAX_TOKENS` tokens, in windows that do not overlap."""
    text = "\n".join(paragraphs)[: 16 * MAX_TOKENS]
    pairs = prompter.passages("", text, WINDOW_TOKENS)
    pairs = pairs[: MAX_TOKENS // min(WINDOW_TOKENS, network.window - 1)]
    if not pairs:
        raise InputError("the text for perplexity has fewer than two tokens")
    log_probs = [value for scored in likelihoods(network, pairs) for value in scored.log_probs]
    return math.exp(-math.fsum(log_probs) / len(log_probs))
