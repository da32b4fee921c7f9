"""Text that the model writes for us: context prefixes, and a corpus for statistics."""

from .generation import Sampling, generate
from .network import Network
from .prompter import Prompter

# EasyEdit's recipe: ten tokens from each of these words, among the five likeliest.
_OPENERS = ("The", "Therefore", "Because", "I", "You")
_PREFIX_TOKENS = 10
_PREFIX_TOP_K = 5


def sample_prefixes(network: Network, prompter: Prompter, count: int, seed: int) -> list[str]:
    """Sentence-like openings to put before a prompt. A longer list extends a shorter one."""
    starts = [prompter.plain(_OPENERS[i % len(_OPENERS)]) for i in range(count)]
    continuations = generate(
        network,
        [prompter.opening + start for start in starts],
        [max(1, _PREFIX_TOKENS - len(start)) for start in starts],
        sampling=Sampling(seed, _PREFIX_TOP_K),
    )
    return [
        " ".join(prompter.decode([*start, *continuation.tokens]).split()) + ". "
        for start, continuation in zip(starts, continuations, strict=True)
    ]


def sample_passages(network: Network, prompter: Prompter, count: int, length: int) -> list[str]:
    """Passages of up to `length` tokens from the model's own distribution."""
    tokenizer = prompter.tokenizer
    # A document opens with BOS where the model reads one, and otherwise follows a separator.
    separators = (tokenizer.get_vocab().get("<|endoftext|>"), tokenizer.eos_token_id)
    start = prompter.opening or tuple(t for t in separators if t is not None)[:1]
    continuations = generate(
        network,
        [start or prompter.plain("\n")] * count,
        [length] * count,
        sampling=Sampling(seed=0),
        label="Sampling text",
    )
    return [tokenizer.decode(c.tokens, skip_special_tokens=True).strip() for c in continuations]
