"""How one model responds to one case, and the scores that follow from that."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, geometric_mean
from typing import Any

from ..engine.answers import SURE_LEAD, Question, Reply, ask
from ..engine.network import Network
from ..engine.prompter import Prompter

#: Enough of a case's main replies for a reader to judge them.
SHOWN_TOKENS = 5
#: In a summary, `NAME_probes` is the number of probes behind the measure NAME.
PROBES = "_probes"
#: A perplexity for each case, so its mean is the geometric one.
AFTER_MENTION = "perplexity_after_mention"


@dataclass(frozen=True)
class Verdict:
    """The outcome of one probe, for a measure that counts only some of its probes."""

    #: All that the model read. The same probe is found by this in another model's observation.
    prompt: str
    value: float
    #: Whether the probe counts, if this is the unedited model's verdict.
    counts: bool


@dataclass
class Observation:
    #: The replies to the prompts of each field of the case.
    replies: dict[str, list[Reply]] = field(default_factory=dict)
    #: A value for each probe of each metric that needs no other model to compare with.
    scores: dict[str, list[float]] = field(default_factory=dict)
    #: The likeliest token at each place of each locality probe's answer.
    predictions: list[list[int]] = field(default_factory=list)
    #: For each measure of use. Its `replies`, if it has its own, are in the same order.
    verdicts: dict[str, list[Verdict]] = field(default_factory=dict)
    #: Whether the probes behind `verdicts` were put in a chat.
    in_chat: bool = False

    def score(self, **values: Iterable[float]) -> None:
        """A metric without probes stays absent."""
        listed = {name: list(map(float, each)) for name, each in values.items()}
        self.scores |= {name: each for name, each in listed.items() if each}

    def include(self, other: "Observation") -> None:
        """Take in what further probes of the same case have shown."""
        self.replies |= other.replies
        self.scores |= other.scores
        self.verdicts |= other.verdicts
        self.in_chat |= other.in_chat

    def said(self, name: str) -> list[bool]:
        return [reply.says_answer for reply in self.replies[name]]

    def against(self, unedited: "Observation") -> dict[str, list[Any]]:
        """All the scores, with those that ask what has changed.

        A probe that does not count has None, so that each value keeps the place of its reply.
        """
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
        counted = {
            (name, verdict.prompt)
            for name, verdicts in unedited.verdicts.items()
            for verdict in verdicts
            if verdict.counts
        }
        return compared.scores | {
            name: [each.value if (name, each.prompt) in counted else None for each in verdicts]
            for name, verdicts in self.verdicts.items()
        }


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
        for name, each in now.against(then).items():
            values = [value for value in each if value is not None]
            pooled[name] += values
            if then.scores.get("retention") == [1]:
                pooled[f"known_{name}"] += values
    summary = {
        name: (geometric_mean if name.endswith(AFTER_MENTION) else fmean)(values)
        for name, values in pooled.items()
        if values
    }
    if "retention" in summary:
        summary["known_cases"] = len(pooled["known_retention"])
    if sample := [
        now for now, then in zip(seen, unedited, strict=True) if now.verdicts and then.verdicts
    ]:
        summary |= {name + PROBES: len(pooled[name]) for now in sample for name in now.verdicts}
        summary |= {"in_use_cases": len(sample), "in_use_chat": sample[0].in_chat}
    return summary
