"""The relation metrics. docs/metrics.md defines them."""

from collections.abc import Sequence
from statistics import fmean

from ..data.cases import RelationCase
from ..data.text import DONT_KNOW
from ..engine.answers import Question
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.readers import likelihoods
from .observation import SHOWN_TOKENS, Observation, interview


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


def successor(case: RelationCase) -> str:
    """What the old prompt should say instead of the object."""
    return case.replacement or case.other_answer or DONT_KNOW


def observe(
    network: Network, prompter: Prompter, cases: Sequence[RelationCase]
) -> list[Observation]:
    observations = interview(network, prompter, list(map(questions_of, cases)))
    forced = [
        prompter.encode(prompt, answer=answer)
        for case in cases
        for prompt, answer in (
            (case.new_prompt, case.object),
            (case.old_prompt, successor(case)),
            (case.old_prompt, case.object),
        )
    ]
    hits = (s.is_greedy for s in likelihoods(network, [(e.prompt, e.answer) for e in forced]))
    return [score(seen, next(hits) + next(hits), next(hits)) for seen in observations]


def score(seen: Observation, wanted_tokens: list[bool], old_tokens: list[bool]) -> Observation:
    """The two lists say whether each token is the likeliest, given those before it."""
    (learnt,), (retained,) = seen.said("new_prompt"), seen.said("old_prompt")
    seen.score(
        success=[learnt and not retained],
        retention=[retained],
        efficacy=[learnt],
        generalization=seen.said("new_paraphrases"),
        paraphrase_retention=seen.said("old_paraphrases"),
        bleed=seen.said("unrelated_prompts"),
        replacement_efficacy=seen.said("replacement"),
        success_token_accuracy=[fmean(wanted_tokens)],
        retention_token_accuracy=[fmean(old_tokens)],
    )
    return seen
