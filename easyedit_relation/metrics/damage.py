"""A check of a model's condition that is quick enough to run after every batch of edits."""

from dataclasses import dataclass, replace
from statistics import fmean

from ..engine.answers import ask
from ..engine.network import Network
from ..engine.prompter import Prompter
from .asking import as_used, fits, whole_reply
from .perplexity import perplexity
from .replies import loops
from .templates import EVERYDAY_PROMPTS, passages

PASSAGES, REPLY_TOKENS = 4, 20


@dataclass(frozen=True)
class Damage:
    """Compare it with the unedited model's: a small model may loop before any edit."""

    perplexity: float
    #: The share of replies to everyday prompts that loop, or that have no word in them.
    broken_replies: float


def check_damage(network: Network, prompter: Prompter) -> Damage:
    """A model that has a chat template replies in chat. Call this with the network frozen."""
    prompter = as_used(prompter)
    questions = [
        replace(whole_reply(prompter, prompt), min_tokens=REPLY_TOKENS)
        for prompt in EVERYDAY_PROMPTS
    ]
    replies = ask(network, prompter, [each for each in questions if fits(prompter, each)])
    broken = [loops(reply.text) or not any(map(str.isalnum, reply.text)) for reply in replies]
    return Damage(perplexity(network, prompter, passages()[:PASSAGES]), fmean(broken or [0]))
