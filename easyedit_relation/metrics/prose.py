"""Scores of the text that a model goes on to write: fluency, PPL_r and consistency."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from ..data.facts import FactCase
from ..data.references import References
from ..engine.generation import Sampling, generate
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.readers import likelihoods

#: As in EasyEdit, samples are from the five likeliest tokens.
TOP_K = 5
NGRAM_WEIGHTS = {2: 1 / 3, 3: 2 / 3}


def write(
    network: Network, prompter: Prompter, prompts: Sequence[str], length: int, seed: int
) -> list[str]:
    """A sampled continuation of each prompt, up to the end of the model's turn."""
    continuations = generate(
        network,
        [prompter.encode(prompt).prompt for prompt in prompts],
        [length] * len(prompts),
        lambda _, tokens: tokens[-1] in prompter.special_tokens,
        Sampling(seed, TOP_K),
        "Writing",
    )
    return [prompter.decode(continuation.tokens) for continuation in continuations]


def fluency(text: str) -> float:
    """The weighted entropy, in bits, of the text's pairs and triples of words."""
    words, total = re.findall(r"\w+|[^\w\s]", text), 0.0
    for size, weight in NGRAM_WEIGHTS.items():
        counts = Counter(zip(*(words[offset:] for offset in range(size)), strict=False))
        shares = (count / counts.total() for count in counts.values())
        total -= weight * sum(share * math.log2(share) for share in shares)
    return total


def relative_perplexities(
    judge: Network, prompter: Prompter, cases: Sequence[FactCase], continuations: Sequence[str]
) -> list[list[float]]:
    """PPL_r: the continuation's perplexity over that of the prompt with its target.

    A case whose continuation is empty has no value.
    """
    pairs = {}
    for index, (case, continuation) in enumerate(zip(cases, continuations, strict=True)):
        fact = prompter.encode(case.prompt, answer=case.target_new)
        if written := prompter.plain(continuation)[: judge.window - len(fact.prompt)]:
            pairs[index, "written"] = (fact.prompt, written)
            pairs[index, "fact"] = (fact.prompt[:1], fact.prompt[1:] + fact.answer)
    rated = dict(zip(pairs, likelihoods(judge, list(pairs.values())), strict=True))
    return [
        [rated[i, "fact"].probability / rated[i, "written"].probability]
        if (i, "fact") in rated
        else []
        for i in range(len(cases))
    ]


class Consistency:
    """The cosine between the TF-IDF vectors of what a model writes and of reference texts."""

    def __init__(self, references: References) -> None:
        self._references = references

    def covers(self, case: FactCase) -> list[str]:
        return self._references.about(case.target_new, case.relation_id, case.target_id)

    def of(self, case: FactCase, written: Sequence[str]) -> float:
        vectors = self._vectoriser.transform([" ".join(written), " ".join(self.covers(case))])
        return float(vectors[0].multiply(vectors[1]).sum())

    @cached_property
    def _vectoriser(self) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer

        return TfidfVectorizer().fit(chain(*self._references.texts.values()))
