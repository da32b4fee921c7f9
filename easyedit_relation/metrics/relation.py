"""The relation metrics. docs/metrics.md defines them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ..data.cases import RelationCase
from ..data.text import DONT_KNOW, says
from ..engine.answers import Question, Reply, ask
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.readers import likelihoods

#: Enough of the two main replies for a reader to judge them.
SHOWN_TOKENS = 5
#: The lead, in logits, at which a model counts as sure of a neighbour.
SURE_LEAD = 0.5


@dataclass(frozen=True)
class Observation:
    """How one model responds to one case."""

    case: RelationCase
    #: The replies to the prompts of each field of the case.
    replies: dict[str, list[Reply]]
    #: Whether each token is the likeliest, when the tokens before it are given.
    wanted_tokens: list[bool]
    old_tokens: list[bool]

    def said(self, field: str) -> list[bool]:
        """Whether each prompt of a field gives the object."""
        return [says(reply.text, self.case.object) for reply in self.replies[field]]


def questions_of(case: RelationCase) -> dict[str, list[Question]]:
    def about_object(prompts: Sequence[str]) -> list[Question]:
        return [Question(prompt, case.object) for prompt in prompts]

    return {
        "new_prompt": [Question(case.new_prompt, case.object, SHOWN_TOKENS)],
        "old_prompt": [Question(case.old_prompt, case.object, SHOWN_TOKENS)],
        "replacement": [Question(case.old_prompt, case.replacement)] if case.replacement else [],
        "new_paraphrases": about_object(case.new_paraphrases),
        "old_paraphrases": about_object(case.old_paraphrases),
        "unrelated_prompts": about_object(case.unrelated_prompts),
        "neighbours": [Question(n.prompt, n.answer, whole_words=True) for n in case.neighbours],
    }


def observe(
    network: Network, prompter: Prompter, cases: Sequence[RelationCase]
) -> list[Observation]:
    questions = [questions_of(case) for case in cases]
    flat = [question for fields in questions for group in fields.values() for question in group]
    replies = iter(ask(network, prompter, flat, "Scoring"))

    forced = [
        prompter.encode(prompt, answer=answer)
        for case in cases
        for prompt, answer in (
            (case.new_prompt, case.object),
            (case.old_prompt, case.replacement or case.other_answer or DONT_KNOW),
            (case.old_prompt, case.object),
        )
    ]
    hits = (s.is_greedy for s in likelihoods(network, [(e.prompt, e.answer) for e in forced]))
    return [
        Observation(
            case,
            {field: [next(replies) for _ in group] for field, group in fields.items()},
            wanted_tokens=next(hits) + next(hits),
            old_tokens=next(hits),
        )
        for case, fields in zip(cases, questions, strict=True)
    ]


def case_scores(seen: Observation, unedited: Observation) -> dict[str, list[float]]:
    """A value for each probe of each metric. A metric without probes is absent."""
    (learnt,), (retained,) = seen.said("new_prompt"), seen.said("old_prompt")
    neighbours = list(zip(seen.replies["neighbours"], unedited.replies["neighbours"], strict=True))
    scores: dict[str, Sequence[float]] = {
        "success": [learnt and not retained],
        "retention": [retained],
        "efficacy": [learnt],
        "generalization": seen.said("new_paraphrases"),
        "paraphrase_retention": seen.said("old_paraphrases"),
        "bleed": seen.said("unrelated_prompts"),
        "specificity": [now.opening == then.opening for now, then in neighbours],
        "specificity_sure": [
            now.opening == then.opening for now, then in neighbours if then.lead >= SURE_LEAD
        ],
        "replacement_efficacy": [reply.says_answer for reply in seen.replies["replacement"]],
        "success_token_accuracy": [fmean(seen.wanted_tokens)],
        "retention_token_accuracy": [fmean(seen.old_tokens)],
    }
    return {name: [float(value) for value in values] for name, values in scores.items() if values}


def summarise(seen: Sequence[Observation], unedited: Sequence[Observation]) -> dict[str, float]:
    """Each metric over all probes, and again over the cases whose old fact the model knew."""
    overall: dict[str, list[float]] = defaultdict(list)
    known: dict[str, list[float]] = defaultdict(list)
    known_cases = 0
    for now, then in zip(seen, unedited, strict=True):
        (knew,) = then.said("old_prompt")
        known_cases += knew
        for name, values in case_scores(now, then).items():
            overall[name] += values
            if knew:
                known[f"known_{name}"] += values
    means = {name: fmean(values) for name, values in (overall | known).items()}
    return {**means, "known_cases": known_cases}
