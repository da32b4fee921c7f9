"""Other subjects of the same kind, as the model itself lists them."""

import re
from collections.abc import Iterable, Sequence

from .generation import generate
from .network import Network
from .prompter import Prompter
from .readers import LayerReader

#: The likeliest first tokens that are looked at, and the most tokens that a name takes after one.
_FIRST_TOKENS, _FURTHER_TOKENS = 64, 6
#: Some names turn out to be unusable, so this many more are started than are wanted.
_SPARE_NAMES = 2
_NAME = re.compile(r"\s*(\w[\w-]*(?: [A-Z\d][\w-]*)*)")
_NOT_NAMES = re.compile(r"(?i)the|an?|i|his|her|its|their|other|others|some|any|even|in|so|more")


def peers_of(
    network: Network,
    prompter: Prompter,
    subjects: Sequence[str],
    template: str,
    count: int,
    excluded: Iterable[str] = (),
) -> dict[str, list[str]]:
    """Up to `count` peers of each subject, the likeliest first.

    `template` is plain text that a list would go on from, with `{}` for the subject, such as
    "like {} or". No peer is one of `subjects` or `excluded`, or a longer or shorter form of one.
    """
    peers: dict[str, list[str]] = {subject: [] for subject in subjects}
    prompts = {
        subject: prompt
        for subject in peers
        if len(prompt := prompter.opening + prompter.plain(template.replace("{}", subject)))
        < network.window - _FURTHER_TOKENS
    }
    if not prompts:
        return peers
    final = LayerReader(network, list(prompts.values())).outputs(network.depth - 1)
    likeliest = network.logits(final.to(network.dtype)).topk(_FIRST_TOKENS).indices.tolist()
    starts = [
        (subject, first)
        for subject, row in zip(prompts, likeliest, strict=True)
        for first in [t for t in row if _may_start(prompter.decode([t]), subject)][
            : count + _SPARE_NAMES
        ]
    ]

    def text(index: int, tokens: list[int]) -> str:
        return prompter.decode([starts[index][1], *tokens])

    rests = generate(
        network,
        [(*prompts[subject], first) for subject, first in starts],
        [_FURTHER_TOKENS] * len(starts),
        lambda index, tokens: not _NAME.fullmatch(text(index, tokens)),
    )
    taken = [_words(subject) for subject in {*peers, *excluded}]
    for index, ((subject, _), rest) in enumerate(zip(starts, rests, strict=True)):
        if name := _NAME.match(text(index, rest.tokens)):
            words = _words(name[1])
            if not any(words <= other or other <= words for other in taken):
                peers[subject].append(name[1])
    return {subject: list(dict.fromkeys(names))[:count] for subject, names in peers.items()}


def _may_start(token: str, subject: str) -> bool:
    """A proper name's peers are proper names."""
    word = token.strip()
    return word.isalpha() and not _NOT_NAMES.fullmatch(word) and word.islower() == subject.islower()


def _words(name: str) -> set[str]:
    return set(re.findall(r"\w+", name.casefold())) or {name}
