"""A check of a model's condition that is quick enough to run after every batch of edits."""

from dataclasses import dataclass, field, replace
from statistics import fmean

from ..engine.answers import Reply, ask
from ..engine.ledger import Ledger
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.readers import likelihoods
from .asking import as_used, fits, whole_reply
from .perplexity import perplexity
from .replies import loops
from .templates import EVERYDAY_PROMPTS, passages

DAMAGED = "The edits have damaged the model"
PASSAGES, REPLY_TOKENS = 4, 20
#: The limit: perplexity may grow by this factor, and less than this share of replies may break.
MAX_PERPLEXITY_RATIO, MAX_NEWLY_BROKEN = 1.5, 0.5
#: The check is repeated once a few tokens' log-probabilities have moved by this much on average.
MAX_DRIFT = 0.05
_DRIFT_REPLIES, _DRIFT_TEXT_TOKENS = 2, 32


@dataclass(frozen=True)
class Damage:
    """Compare it with the unedited model's: a small model may loop before any edit."""

    perplexity: float
    #: The share of replies to everyday prompts that loop, or that have no word in them.
    broken_replies: float
    replies: list[Reply] = field(default_factory=list)

    def past_limit(self, sound: "Damage") -> str:
        """How the model is past the limit, in words. Empty if it is not."""
        causes = []
        if not (ratio := self.perplexity / sound.perplexity) <= MAX_PERPLEXITY_RATIO:
            causes.append(
                f"its perplexity is {ratio:.1f} times what it was "
                f"(the limit is {MAX_PERPLEXITY_RATIO})"
            )
        if round(self.broken_replies - sound.broken_replies, 6) >= MAX_NEWLY_BROKEN:
            example = next(reply.text for reply in self.replies if _is_broken(reply))
            causes.append(
                f"{self.broken_replies:.0%} of its replies to everyday questions loop or are "
                f"empty, against {sound.broken_replies:.0%} before, such as {example!r}"
            )
        return ", and ".join(causes)


def check_damage(network: Network, prompter: Prompter) -> Damage:
    """A model that has a chat template replies in chat. Call this with the network frozen."""
    prompter = as_used(prompter)
    questions = [
        replace(whole_reply(prompter, prompt), min_tokens=REPLY_TOKENS)
        for prompt in EVERYDAY_PROMPTS
    ]
    replies = ask(network, prompter, [each for each in questions if fits(prompter, each)])
    broken = fmean([_is_broken(reply) for reply in replies] or [0])
    return Damage(_perplexity(network, prompter), broken, replies)


class DamageWatch:
    """Holds a model to the condition that it was in when the watch was made.

    After a small batch it mostly reads a few tokens, finds them as likely as they were at the
    last whole check, and repeats that check's verdict.
    """

    def __init__(self, network: Network, prompter: Prompter) -> None:
        prompter = as_used(prompter)
        self._sound, self._verdict = None, ""
        # A model that does little better than chance has nothing to lose.
        if _perplexity(network, prompter) < len(network.head.weight) / 2:
            self._sound = check_damage(network, prompter)
            exchanges = (
                prompter.encode(reply.question.prompt, answer=reply.text.strip())
                for reply in self._sound.replies[:_DRIFT_REPLIES]
                if reply.text.strip()
                and fits(prompter, replace(reply.question, min_tokens=2 * REPLY_TOKENS))
            )
            self._sample = [(each.prompt, each.answer) for each in exchanges]
            self._sample += prompter.passages("", passages()[0], _DRIFT_TEXT_TOKENS)[:1]
            self._checked = self._log_probs(network)

    @classmethod
    def since_unedited(cls, network: Network, prompter: Prompter) -> "DamageWatch":
        ledger, key = Ledger.of(network.model), ("damage", bool(prompter.tokenizer.chat_template))
        if key not in ledger.constants:
            with ledger.unedited():
                ledger.constants[key] = cls(network, prompter)
        return ledger.constants[key]

    def past_limit(self, network: Network, prompter: Prompter) -> str:
        """How the model is now past the limit, in words. Empty if it is not."""
        if self._sound is None:
            return ""
        now = self._log_probs(network)
        if not fmean(abs(a - b) for a, b in zip(now, self._checked, strict=True)) < MAX_DRIFT:
            self._verdict = check_damage(network, prompter).past_limit(self._sound)
            self._checked = now
        return self._verdict

    def _log_probs(self, network: Network) -> list[float]:
        return [value for rated in likelihoods(network, self._sample) for value in rated.log_probs]


def _perplexity(network: Network, prompter: Prompter) -> float:
    return perplexity(network, prompter, passages()[:PASSAGES])


def _is_broken(reply: Reply) -> bool:
    return loops(reply.text) or not any(map(str.isalnum, reply.text))
