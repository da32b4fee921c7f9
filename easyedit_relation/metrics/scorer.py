"""The one scorer of edits: it picks the metrics that fit the cases and the user's options."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from ..data.cases import RelationCase
from ..data.datasets import Case
from ..data.errors import InputError
from ..data.facts import FactCase, Probe
from ..data.files import PROSE, PathLike, read_paragraphs
from ..data.references import read_references
from ..engine.answers import Question, Reply
from ..engine.ledger import Ledger
from ..engine.loading import open_model
from ..engine.network import Network
from ..engine.prompter import Prompter
from . import facts, in_use, probes, prose, relation, superficial
from .ability import Abilities
from .judges import NliJudge, by_wording
from .observation import Observation
from .perplexity import perplexity


@dataclass
class Scorer:
    """docs/metrics.md explains these options."""

    perplexity_text: PathLike = PROSE
    generation_tokens: int = 90
    judge: str | None = None
    references: PathLike | None = None
    superficial: bool = False
    tasks: Sequence[str] = ()
    task_limit: int | None = None
    in_use_cases: int = 50
    nli_judge: str | None = None

    def __post_init__(self) -> None:
        if type(self.in_use_cases) is not int or self.in_use_cases < 0:
            raise InputError(f"in_use_cases: {self.in_use_cases!r} is not a count of cases")
        self._states = NliJudge(self.nli_judge) if self.nli_judge else by_wording
        self._paragraphs = read_paragraphs(self.perplexity_text)
        self._references = read_references(self.references) if self.references else None
        self._judge_model: tuple[Network, Prompter] | None = None
        self.abilities = Abilities(self.tasks, self.task_limit)

    @classmethod
    def take_from(cls, settings: dict[str, Any]) -> "Scorer":
        """Remove the scorer's options from a mixed set of keywords."""
        return cls(**{f.name: settings.pop(f.name) for f in fields(cls) if f.name in settings})

    def check(self, prompter: Prompter, case: Case) -> None:
        """Refuse a case whose probes do not fit the model's window."""
        module: Any = relation if isinstance(case, RelationCase) else facts
        questions = [question for own in module.questions_of(case).values() for question in own]
        questions += [Question(probe.prompt, probe.answers[0]) for probe in self._attacks(case)]
        for question in questions:
            for answer in question.accepted:
                prompter.encode(question.prompt, answer=answer)
        if self.in_use_cases:
            in_use.check(prompter, case)

    def health(self, network: Network, prompter: Prompter) -> dict[str, float]:
        """The scores that no case bears on."""
        abilities = self.abilities.measure(network.model, prompter.tokenizer)
        return {"perplexity": perplexity(network, prompter, self._paragraphs), **abilities}

    def observe(
        self, network: Network, prompter: Prompter, cases: Sequence[Any], seed: int
    ) -> list[Observation]:
        if isinstance(cases[0], RelationCase):
            observations = relation.observe(network, prompter, cases)
        else:
            observations = facts.observe(network, prompter, cases)
            if self.generation_tokens:
                self._rate_prose(network, prompter, cases, observations, seed)
        if any(attacks := list(map(self._attacks, cases))):
            attacked = superficial.observe(network, prompter, cases, attacks)
            for seen, more in zip(observations, attacked, strict=True):
                seen.include(more)
        if self.in_use_cases:
            plans = probes.plan(network, prompter, cases, self.in_use_cases, seed)
            used = in_use.observe(network, prompter, plans, self._states)
            for seen, more in zip(observations, used, strict=True):
                seen.include(more)
        return observations

    def _attacks(self, case: Case) -> Sequence[Probe]:
        return superficial.attacks_on(case, self.superficial, self._references)

    def _rate_prose(
        self,
        network: Network,
        prompter: Prompter,
        cases: Sequence[FactCase],
        observations: Sequence[Observation],
        seed: int,
    ) -> None:
        consistency = self._consistency
        essays = [
            (case.generation_prompts or (case.prompt,))
            if consistency and consistency.covers(case)
            else ()
            for case in cases
        ]
        prompts = list(dict.fromkeys([*(c.prompt for c in cases), *(p for e in essays for p in e)]))
        texts = prose.write(network, prompter, prompts, self.generation_tokens, seed)
        written = dict(zip(prompts, texts, strict=True))
        ratios = self._judge(network, prompter, cases, [written[case.prompt] for case in cases])
        for case, seen, ratio, essay in zip(cases, observations, ratios, essays, strict=True):
            text = written[case.prompt]
            seen.replies["continuation"] = [Reply(Question(case.prompt, case.target_new), text)]
            seen.score(fluency=[prose.fluency(case.prompt + text)], ppl_r=ratio)
            if consistency and essay:
                seen.score(consistency=[consistency.of(case, [p + written[p] for p in essay])])

    def _judge(
        self, network: Network, prompter: Prompter, cases: Sequence[FactCase], texts: list[str]
    ) -> list[list[float]]:
        if self.judge is None:
            with Ledger.of(network.model).unedited():
                return prose.relative_perplexities(network, prompter, cases, texts)
        self._judge_model = self._judge_model or open_model(self.judge, network.device)
        with self._judge_model[0].frozen():
            return prose.relative_perplexities(*self._judge_model, cases, texts)

    @cached_property
    def _consistency(self) -> prose.Consistency | None:
        return prose.Consistency(self._references) if self._references else None
