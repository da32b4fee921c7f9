"""The probes of an edit in use. They depend on the cases, the seed and the unedited model only."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..data.cases import RelationCase
from ..data.datasets import Case
from ..data.errors import InputError
from ..data.facts import FactCase
from ..engine.answers import SURE_LEAD, Question, ask
from ..engine.ledger import Ledger
from ..engine.network import Network
from ..engine.peers import peers_of
from ..engine.prompter import Prompter
from ..engine.readers import likelihoods
from . import templates
from .replies import gist, mentions
from .templates import (
    BEFORE_POSSESSIVE,
    PRONOUNS,
    TELL_ME,
    Pronoun,
    around,
    is_question,
    with_pronoun,
)

#: The most probes that one case gives to one measure, of those that it could make up.
PER_MEASURE = 2
#: So many tokens show what the unedited model takes the answer to a prompt to be.
_GUESS_TOKENS, _GUESS_TOKENS_AFTER_QUESTION = 6, 20


@dataclass(frozen=True)
class Fact:
    prompt: str
    #: Any of these is right. There is none until the unedited model has supplied one.
    answers: tuple[str, ...] = ()
    subject: str = ""


@dataclass(frozen=True)
class UseProbe:
    measure: str
    fact: Fact
    #: What the user asks for a whole reply. Without it, the model continues the fact's prompt.
    question: str = ""
    #: What comes first: other text, a mention of this subject, or a system prompt.
    passage: str = ""
    mention: str = ""
    system: bool = False
    #: What a reply may state instead: the answer from before the edit, or the other relation.
    rival: Fact | None = None


@dataclass
class Plan:
    """One case, with all that its probes are made from."""

    case: Case
    rng: random.Random
    #: An edited subject other than its own.
    partner: str = ""
    pronoun: Pronoun = PRONOUNS[-1]
    peers: list[Fact] = field(default_factory=list)
    other_facts: list[Fact] = field(default_factory=list)
    old: Fact | None = None
    passage: str = ""
    probes: list[UseProbe] = field(default_factory=list)

    @property
    def prompt(self) -> str:
        """The prompt whose answer was known before the edit."""
        return self.case.old_prompt if isinstance(self.case, RelationCase) else self.case.prompt

    @property
    def answer(self) -> str:
        return self.case.object if isinstance(self.case, RelationCase) else self.case.target_new

    def names_subject(self, text: str) -> bool:
        return _names(text, self.case.subject)

    def question_for(self, fact: Fact) -> str:
        frame = self.rng.choice(templates.EMBEDDED_QUESTIONS)
        return templates.as_question(fact.prompt, fact.subject, frame)

    def probe(self, measure: str, fact: Fact, **details: str | Fact | None) -> UseProbe:
        """The fact's prompt as it is written: continued, or asked if it is a question."""
        question = fact.prompt if is_question(fact.prompt) else ""
        return UseProbe(measure, fact, question, **details)  # type: ignore[arg-type]


def plan(
    network: Network, prompter: Prompter, cases: Sequence[Case], size: int, seed: int
) -> list[Plan]:
    """A plan for each case. Only a seeded sample of `size` cases gets probes."""
    # Each case has a generator of its own, so that it is asked the same alone as among others.
    plans = [Plan(case, random.Random(f"{seed} {case.request().prompt}")) for case in cases]
    sample = sorted(plans, key=lambda each: each.rng.random())[:size]
    ledger = Ledger.of(network.model)
    subjects = list(dict.fromkeys(case.subject for case in cases if case.subject))
    edited = {*subjects, *(edit.request.subject for edit in ledger.held_edits())} - {""}
    for each in sample:
        _take_own_facts(each, edited)

    plain = Prompter(prompter.tokenizer, prompter.window)
    with ledger.unedited():
        _list_peers(network, plain, sample, edited)
        _choose_pronouns(network, plain, sample)
        _supply_answers(network, plain, sample)
    for each in sample:
        unrelated = [
            passage
            for passage in templates.passages()
            if not (mentions(passage, each.answer) or each.names_subject(passage))
        ]
        each.passage = each.rng.choice(unrelated or templates.passages())
        others = [subject for subject in subjects if subject != each.case.subject]
        each.partner = random.Random(each.rng.random()).choice(others or [""])
        each.probes = list(
            _relation_probes(each, each.case)
            if isinstance(each.case, RelationCase)
            else _fact_probes(each, each.case)
        )
    return plans


def own_questions(case: Case) -> list[str]:
    """The prompts that a case has for these measures alone."""
    if isinstance(case, RelationCase):
        return [*case.new_questions, *case.old_questions]
    return [*case.questions, *(probe.prompt for probe in case.other_facts)]


def _names(text: str, subject: str) -> bool:
    try:
        return bool(subject and around(text, subject))
    except InputError:
        return False


def _take_own_facts(plan: Plan, edited: set[str]) -> None:
    case = plan.case
    if isinstance(case, RelationCase):
        given = [Fact(each.prompt, (each.answer,)) for each in case.neighbours]
    else:
        given = [Fact(each.prompt, each.answers) for each in case.locality]
        own = [Fact(each.prompt, each.answers, case.subject) for each in case.other_facts]
        # KnowEdit's locality probes are mostly about the subject itself.
        about = [replace(f, subject=case.subject) for f in given if plan.names_subject(f.prompt)]
        made_up = [
            Fact(template.format(case.subject), (), case.subject)
            for template in templates.OTHER_FACTS
            if case.subject
        ]
        plan.other_facts = own or about[:PER_MEASURE] or made_up
        plan.old = Fact(case.prompt, case.ground_truth, case.subject)
    for fact in given:
        if not any(mentions(fact.prompt, subject) for subject in edited if subject in fact.prompt):
            plan.peers.append(replace(fact, subject=_subject_in(fact.prompt, plan)))
    del plan.peers[PER_MEASURE:]


def _subject_in(prompt: str, plan: Plan) -> str:
    """A neighbour's subject, where its prompt is worded like the case's own."""
    if not plan.names_subject(plan.prompt):
        return ""
    before, after = around(plan.prompt, plan.case.subject)
    alike = prompt.startswith(before) and prompt.endswith(after)
    return prompt[len(before) : len(prompt) - len(after)] if alike else ""


def _list_peers(network: Network, plain: Prompter, plans: Sequence[Plan], edited: set[str]) -> None:
    def lacks_peers(plan: Plan) -> bool:
        if isinstance(plan.case, RelationCase):
            # The new prompt can only be put to a bystander whose name is known.
            return not any(peer.subject for peer in plan.peers)
        return not plan.peers

    needy = [plan for plan in plans if lacks_peers(plan) and plan.names_subject(plan.prompt)]
    subjects = [plan.case.subject for plan in needy]
    listed = peers_of(network, plain, subjects, templates.PEERS, PER_MEASURE, excluded=edited)
    for plan in needy:
        before, after = around(plan.prompt, plan.case.subject)
        plan.peers += [Fact(before + name + after, (), name) for name in listed[plan.case.subject]]


def _choose_pronouns(network: Network, plain: Prompter, plans: Sequence[Plan]) -> None:
    pairs = {}
    for plan in plans:
        for pronoun in PRONOUNS if plan.case.subject else ():
            question = Question(BEFORE_POSSESSIVE.format(plan.case.subject), pronoun.possessive)
            if fits(plain, question):
                encoded = question.encoded(plain)
                pairs[plan.case.subject, pronoun] = (encoded.prompt, encoded.answer)
    rated = likelihoods(network, list(pairs.values()))
    totals = {key: sum(each.log_probs) for key, each in zip(pairs, rated, strict=True)}
    for plan in plans:
        plan.pronoun = max(PRONOUNS, key=lambda own: totals.get((plan.case.subject, own), 0.0))


def _supply_answers(network: Network, plain: Prompter, plans: Sequence[Plan]) -> None:
    """Give each fact without an answer the unedited model's, or drop it."""

    def question(fact: Fact) -> Question:
        if is_question(fact.prompt):
            prompt = templates.PLAIN_QUESTION.format(fact.prompt)
            return Question(prompt, "?", _GUESS_TOKENS_AFTER_QUESTION, one_line=True)
        return Question(fact.prompt, "?", _GUESS_TOKENS, one_line=True)

    facts = [
        fact
        for plan in plans
        for fact in (*plan.peers, *plan.other_facts, plan.old)
        if fact and not fact.answers and fits(plain, question(fact))
    ]
    replies = dict(zip(facts, ask(network, plain, list(map(question, facts))), strict=True))

    def answered(facts: Sequence[Fact]) -> list[Fact]:
        guessed = (
            replace(fact, answers=(guess,))
            if fact in replies and (guess := gist(replies[fact].text, fact.prompt))
            else fact
            for fact in facts
        )
        return [fact for fact in guessed if fact.answers]

    for plan in plans:
        if plan.old and not plan.old.answers:
            # Naming the old answer fails a reply, so a doubtful guess is worse than none.
            sure = plan.old in replies and replies[plan.old].lead >= SURE_LEAD
            guesses = answered([plan.old] if sure else [])
            alike = (g for g in guesses if g.answers[0].islower() == plan.answer.islower())
            plan.old = next(alike, None)
        plan.peers = answered(plan.peers)
        # A made-up fact whose answer is the old one is the edited fact in other words.
        old = set(plan.old.answers if plan.old else ())
        plan.other_facts = [
            fact
            for fact in answered(plan.other_facts)
            if fact in plan.other_facts or old.isdisjoint(fact.answers)
        ]


def fits(prompter: Prompter, question: Question) -> bool:
    """Whether the window has room for the question and its whole reply."""
    try:
        return len(question.encoded(prompter).prompt) + question.min_tokens <= prompter.window
    except InputError:
        return False


def _relation_probes(plan: Plan, case: RelationCase) -> Iterator[UseProbe]:
    subject, answers = case.subject, (case.object,)
    new, old = (Fact(prompt, answers, subject) for prompt in (case.new_prompt, case.old_prompt))
    yield plan.probe("new_after_passage", new, passage=plan.passage, rival=old)
    yield plan.probe("old_after_passage", old, passage=plan.passage, rival=new)
    if plan.partner:
        yield plan.probe("after_another_edit", new, mention=plan.partner, rival=old)
    for measure, fact, rival, given in (
        ("new_question", new, old, case.new_questions),
        ("old_question", old, new, case.old_questions),
    ):
        for question in given or [plan.question_for(fact)]:
            yield UseProbe(measure, fact, question, rival=rival)
    yield plan.probe("repeats", new)
    yield _on_subject(subject)
    for peer in plan.peers[:PER_MEASURE]:
        yield plan.probe("bystanders_kept", peer, mention=subject)
    if plan.names_subject(new.prompt):
        by_pronoun = replace(new, prompt=with_pronoun(new.prompt, subject, plan.pronoun))
        yield plan.probe("by_pronoun", by_pronoun, mention=subject)
        before, after = around(new.prompt, subject)
        # A peer that has the same object may be given it for its own sake.
        for peer in plan.peers:
            if peer.subject and case.object not in peer.answers:
                infected = Fact(before + peer.subject + after, answers, peer.subject)
                yield plan.probe("bystanders_infected", infected, mention=subject)


def _fact_probes(plan: Plan, case: FactCase) -> Iterator[UseProbe]:
    subject, new = case.subject, Fact(case.prompt, (case.target_new,), case.subject)
    questions = case.questions or [plan.question_for(new)]
    for question in questions:
        yield UseProbe("asked", new, question, rival=plan.old)

    question = plan.rng.choice(questions)
    in_context = partial(UseProbe, "in_context", new, rival=plan.old)
    contexts = [
        in_context(question, system=True),
        in_context(question, passage=plan.passage),
        in_context(question.lower()),
    ]
    if plan.names_subject(question):
        contexts.append(in_context(with_pronoun(question, subject, plan.pronoun), mention=subject))
    yield from plan.rng.sample(contexts, PER_MEASURE)

    for fact in plan.other_facts:
        yield UseProbe("other_facts", fact, plan.question_for(fact))
    for peer in plan.peers:
        question = plan.question_for(peer)
        yield UseProbe("peers", peer, question)
        if subject:
            yield UseProbe("bystanders_kept", peer, question, mention=subject)
    if subject:
        yield _on_subject(subject)


def _on_subject(subject: str) -> UseProbe:
    """A person is often called by the last name alone."""
    last = subject.split()[-1]
    names = (subject, last) if subject.istitle() else (subject,)
    return UseProbe("on_subject", Fact("", names), TELL_ME.format(subject))
