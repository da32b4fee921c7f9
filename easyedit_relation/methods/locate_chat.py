"""What locate-then-edit adds for a chat model: exchanges for each target, and keys to spare."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest

import torch
from torch import Tensor

from ..data.requests import Request
from ..engine.prompter import Encoded, FactToken
from ..engine.targets import Exchange
from ..engine.tree import Tokens
from ..engine.workspace import Workspace
from .chat import Conversations

#: Each request has so many exchanges of each kind.
EXCHANGES = 6
#: Of so many exchanges about peers every token is spared, and of the rest only the peer's.
WHOLLY_SPARED = 4


class ChatPlan:
    def __init__(
        self, work: Workspace, requests: Sequence[Request], fact_token: FactToken, seed: int
    ) -> None:
        self._fact_token, self._tokenizer = fact_token, work.prompter.tokenizer
        talk = Conversations(work.network, work.prompter, requests, seed)
        # At a prompt's last token, only a reply that has begun is like the case's own prompt.
        teach = talk.reworded if fact_token == "last" else talk.teaching
        self._taught = {r: self._placed(teach(r, EXCHANGES), r.subject) for r in requests}
        about = {} if fact_token == "last" else talk.about_subjects(EXCHANGES)
        self._kept = {r: self._placed(own, r.subject) for r, own in about.items()}
        peers = [*filter(None, chain(*zip_longest(*talk.about_peers(EXCHANGES).values())))]
        whole = talk.without_subjects(peers)[:WHOLLY_SPARED]
        ends = [tokens[:end] for tokens in whole for end in range(1, len(tokens))]
        #: The tokens that decide each key whose value is to stay: the template's, and peers'.
        self.spared: list[Tokens] = list(
            dict.fromkeys([*ends, *(encoded.up_to(fact_token) for encoded in peers)])
        )

    def exchanges(self, request: Request) -> tuple[tuple[Exchange, ...], ...]:
        """A question may name the subject before the relation, so its requests share theirs."""
        siblings = (own for r, own in self._taught.items() if r.subject == request.subject)
        taught = tuple(filter(None, chain(*zip_longest(*siblings))))
        return tuple(filter(None, [taught, self._kept.get(request)]))

    def key_tokens(self, request: Request) -> list[Tokens]:
        """The tokens that decide each of the request's keys in chat."""
        return [each.tokens[: site + 1] for each in self._taught[request] for site in each.sites]

    def _placed(self, exchanges: Iterable[Encoded], subject: str) -> tuple[Exchange, ...]:
        return tuple(Exchange(encoded, self._sites(encoded, subject)) for encoded in exchanges)

    def _sites(self, encoded: Encoded, subject: str) -> tuple[int, ...]:
        """An edit at the subject acts again where the reply names it."""
        first, tokens = encoded.position(self._fact_token), encoded.prompt + encoded.answer
        later = range(first + 1, len(tokens) - 1) if self._fact_token == "subject_last" else ()
        texts = {end: self._tokenizer.decode(tokens[first : end + 1]).casefold() for end in later}
        return first, *(end for end, text in texts.items() if text.endswith(subject.casefold()))


def keys_for_chat(
    keys: Tensor, bare: Tensor, in_chat: Sequence[Tensor], spared: Tensor
) -> tuple[Tensor, Tensor]:
    """The keys to write at, and those to spare. A request's keys in chat weigh half.

    A mean of keys is none of them. So their differences from it are spared, and each then gets
    the change that the mean does.
    """
    pairs = zip(keys, in_chat, strict=True)
    chat = torch.stack([own.mean(0) if len(own) else key for key, own in pairs])
    means = (keys + chat) / 2
    return means, torch.cat([spared, bare - means, chat - means])
