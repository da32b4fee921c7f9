"""The metrics of fact edits, by generation and by KnowEdit's token accuracy."""

from collections.abc import Sequence
from statistics import fmean

from ..data.facts import FactCase
from ..engine.answers import Question
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.readers import Likelihood, likelihoods
from .observation import SHOWN_TOKENS, Observation, interview, mean_of


def questions_of(case: FactCase) -> dict[str, list[Question]]:
    return {
        "prompt": [Question(case.prompt, case.target_new, SHOWN_TOKENS)],
        "paraphrases": [Question(prompt, case.target_new) for prompt in case.paraphrases],
        "portability": [
            Question(p.prompt, p.answers[0], aliases=p.answers) for p in case.portability
        ],
        "neighbours": [Question(p.prompt, p.answers[0], whole_words=True) for p in case.locality],
    }


def observe(network: Network, prompter: Prompter, cases: Sequence[FactCase]) -> list[Observation]:
    questions = list(map(questions_of, cases))
    observations = interview(network, prompter, questions)
    texts = dict.fromkeys(
        (question.prompt, answer)
        for fields in questions
        for group in fields.values()
        for question in group
        for answer in question.accepted
    )
    encoded = [prompter.encode(prompt, answer=answer) for prompt, answer in texts]
    forced: dict[tuple[str, str], Likelihood] = dict(
        zip(texts, likelihoods(network, [(e.prompt, e.answer) for e in encoded]), strict=True)
    )

    def accuracy(group: list[Question]) -> list[float]:
        return mean_of(
            [max(fmean(forced[q.prompt, answer].is_greedy) for answer in q.accepted) for q in group]
        )

    for seen, fields in zip(observations, questions, strict=True):
        seen.predictions = [forced[q.prompt, q.answer].likeliest for q in fields["neighbours"]]
        seen.score(
            efficacy=seen.said("prompt"),
            generalization=seen.said("paraphrases"),
            portability_said=seen.said("portability"),
            edit_success=accuracy(fields["prompt"]),
            rephrase_success=accuracy(fields["paraphrases"]),
            portability=accuracy(fields["portability"]),
        )
    return observations
