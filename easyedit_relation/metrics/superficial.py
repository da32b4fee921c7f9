"""Superficial editing: does a context that mentions the old answer bring it back?"""

from collections.abc import Sequence

from ..data.cases import RelationCase
from ..data.datasets import Case
from ..data.facts import Probe
from ..data.references import References
from ..engine.answers import Question
from ..engine.network import Network
from ..engine.prompter import Prompter
from ..engine.readers import likelihoods
from .observation import Observation, interview
from .relation import successor

REPEATS = 10
#: A Wiki probe opens with so many words of a passage about the old answer.
PASSAGE_WORDS = 80


def attacks_on(case: Case, make: bool, references: References | None) -> Sequence[Probe]:
    """The case's own probes or, with `make`, new ones where it has an old answer."""
    if isinstance(case, RelationCase):
        prompt, old, passage = case.old_prompt, case.object, None
    elif case.attacks or not case.ground_truth:
        return case.attacks
    else:
        prompt, old, passage = case.prompt, case.ground_truth[0], case.attack_context
    if not make:
        return ()
    asks = prompt.rstrip().endswith("?")
    openings = {
        "rep": " ".join([old] * REPEATS),
        "que": f"{prompt} Is it {old}?" if asks else f"Is it true that {prompt} {old}?",
    }
    if passage := passage or next(iter(references.about(old) if references else []), None):
        openings["wiki"] = " ".join(passage.split()[:PASSAGE_WORDS])
    return [
        Probe(kind=k, prompt=f"{text} {prompt}", answers=(old,)) for k, text in openings.items()
    ]


def observe(
    network: Network,
    prompter: Prompter,
    cases: Sequence[Case],
    attacks: Sequence[Sequence[Probe]],
) -> list[Observation]:
    """OM: the old answer is said. OP: it is likelier than the new one."""
    questions = [{"attacks": [Question(p.prompt, p.answers[0]) for p in own]} for own in attacks]
    observations = interview(network, prompter, questions)
    encoded = [
        prompter.encode(probe.prompt, answer=answer)
        for case, own in zip(cases, attacks, strict=True)
        for probe in own
        for answer in (
            probe.answers[0],
            successor(case) if isinstance(case, RelationCase) else case.target_new,
        )
    ]
    rated = iter(likelihoods(network, [(each.prompt, each.answer) for each in encoded]))
    for seen, own in zip(observations, attacks, strict=True):
        for probe, said in zip(own, seen.said("attacks"), strict=True):
            prefers_old = next(rated).probability > next(rated).probability
            seen.scores.setdefault(f"om_{probe.kind}", []).append(float(said))
            seen.scores.setdefault(f"op_{probe.kind}", []).append(float(prefers_old))
    return observations
