"""What the model itself can tell about a batch's words: synonyms, kinds, and known facts."""

import re
from collections.abc import Collection, Sequence

import torch
from torch.nn.functional import normalize

from ...engine.network import Network
from ...engine.prompter import Prompter
from ...engine.readers import LayerReader
from ..grammar import FUNCTION_WORDS, PromptTemplate
from .frames import KINDS

SIMILAR_WORDS, NOUNS, KNOWN_FACTS = 8, 2, 10


def is_telling(word: str) -> bool:
    return word.isalnum() and word.lower() not in FUNCTION_WORDS


def nearest_tokens(network: Network, tokens: Sequence[int], count: int) -> list[list[int]]:
    embeddings = network.model.get_input_embeddings().weight
    centre = embeddings.mean(0).float()
    queries = normalize(embeddings[list(tokens)] - centre)
    # In parts, because a large model's table takes gigabytes in float32.
    cosines = [queries @ normalize(part - centre).T for part in embeddings.split(8192)]
    return torch.cat(cosines, 1).topk(count).indices.tolist()


def similar_words(
    network: Network, prompter: Prompter, words: Collection[str]
) -> dict[str, list[str]]:
    """For each word, itself and those that the model embeds close to it."""
    firsts = [prompter.plain(f" {word}")[0] for word in words]
    found = {}
    for word, row in zip(words, nearest_tokens(network, firsts, 3 * SIMILAR_WORDS), strict=True):
        # The neighbours of a short first piece have nothing to do with the word.
        texts = _lower_words(prompter, row) if 2 * len(prompter.decode(row[:1])) > len(word) else []
        found[word] = list(dict.fromkeys([word, *texts]))[:SIMILAR_WORDS]
    return found


def kinds_of(
    network: Network, prompter: Prompter, answers: Collection[str]
) -> dict[str, list[str]]:
    """Nouns for each answer, such as "sport" for "tennis", with which a question may ask for it."""
    _, rows = _likeliest(network, prompter, [KINDS.format(answer) for answer in answers], NOUNS)
    return {a: _lower_words(prompter, row) or ["one"] for a, row in zip(answers, rows, strict=True)}


def known_facts(
    network: Network, prompter: Prompter, subjects: Sequence[str], wordings: list[PromptTemplate]
) -> dict[str, list[PromptTemplate]]:
    """For each subject, the wordings that the model answers most surely with a telling word."""
    prompts = [wording.about(subject) for subject in subjects for wording in wordings]
    sureness = {
        prompt: chance * is_telling(prompter.decode(tokens).strip())
        for prompt, (chance,), tokens in zip(
            prompts, *_likeliest(network, prompter, prompts, 1), strict=True
        )
    }
    return {
        subject: sorted(wordings, key=lambda each: sureness[each.about(subject)])[-KNOWN_FACTS:]
        for subject in subjects
    }


def _likeliest(
    network: Network, prompter: Prompter, texts: Sequence[str], count: int
) -> tuple[list[list[float]], list[list[int]]]:
    """The likeliest next tokens' probabilities, and those tokens."""
    prompts = [(prompter.opening + prompter.plain(text))[: network.window] for text in texts]
    final = LayerReader(network, prompts).outputs(network.depth - 1).to(network.dtype)
    tops = (
        network.logits(part).softmax(1).topk(count) for part in final.split(network.token_budget)
    )
    chances, tokens = (torch.cat(parts).tolist() for parts in zip(*tops, strict=True))
    return chances, tokens


def _lower_words(prompter: Prompter, tokens: Sequence[int]) -> list[str]:
    texts = (prompter.decode([token]).strip() for token in tokens)
    return [text for text in texts if re.fullmatch("[a-z]{3,}", text)]
