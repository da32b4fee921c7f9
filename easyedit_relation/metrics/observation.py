"""How one model responds to one case, and the scores that follow from that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ..engine.answers import Question, Reply, ask
from ..engine.network import Network
from ..engine.prompter import Prompter

#: Enough of a case's main replies for a reader to judge them.
SHOWN_TOKENS = 5
#: The lead, in logits, at which a model counts as sure of a neighbour.
SURE_LEAD = 0.5


@dataclass
class Observation:
    #: The replies to the prompts of each field of the case.
    replies: dict[str, list[Reply]] = field(default_factory=dict)
    #: A value for each probe of each metric that needs no other model to compare with.
    scores: dict[str, list[float]] = field(default_factory=dict)
    #: The likeliest token at each place of each locality probe's answer.
    predictions: list[list[int]] = field(default_factory=list)

    def score(self, **values: Iterable[float]) -> None:
        """A metric without probes stays absent."""
        listed = {name: list(map(float, each)) for name, each in values.items()}
        self.scores |= {name: each for name, each in listed.items() if each}

    def said(self, name: str) -> list[bool]:
        return [reply.says_answer for reply in self.replies[name]]

    def against(self, unedited: "Observation") -> dict[str, list[float]]:
        """All the scores, with those that ask what has changed."""
        ours, theirs = (seen.replies.get("neighbours", []) for seen in (self, unedited))
        kept = [(a.opening == b.opening, b.lead) for a, b in zip(ours, theirs, strict=True)]
        agreement = [
            fmean(a == b for a, b in zip(now, then, strict=True))
            for now, then in zip(self.predictions, unedited.predictions, strict=True)
        ]
        compared = Observation(scores=dict(self.scores))
        compared.score(
            specificity=(same for same, _ in kept),
            specificity_sure=(same for same, lead in kept if lead >= SURE_LEAD),
            locality=mean_of(agreement),
        )
        return compared.scores


def mean_of(values: Sequence[float]) -> list[float]:
    """One value for a whole case, as KnowEdit counts, or none."""
    return [fmean(values)] if values else []


def interview(
    network: Network, prompter: Prompter, questions: Sequence[Mapping[str, Sequence[Question]]]
) -> list[Observation]:
    """Ask every case's questions together."""
    flat = [question for fields in questions for group in fields.values() for question in group]
    replies = iter(ask(network, prompter, flat, "Scoring"))
    return [
        Observation({name: [next(replies) for _ in group] for name, group in fields.items()})
        for fields in questions
    ]


def summarise(seen: Sequence[Observation], unedited: Sequence[Observation]) -> dict[str, float]:
    """Each metric over all probes; for relations, again over those that the model knew."""
    pooled: dict[str, list[float]] = defaultdict(list)
    for now, then in zip(seen, unedited, strict=True):
        for name, values in now.against(then).items():
            pooled[name] += values
            if then.scores.get("retention") == [1]:
                pooled[f"known_{name}"] += values
    means = {name: fmean(values) for name, values in pooled.items()}
    if "retention" in means:
        means["known_cases"] = len(pooled["known_retention"])
    return means
