"""The probes of an edit in use. They depend on the cases, the seed and the unedited model only."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from ..data.cases import RelationCase
from ..data.datasets import Case
from ..data.facts import FactCase
from ..engine.answers import SURE_LEAD, Question, Reply, ask
from ..engine.ledger import Ledger
from ..engine.network import Network
from ..engine.peers import peers_of
from ..engine.prompter import Prompter
from ..engine.readers import likelihoods
from . import templates
from .asking import ANY_ANSWER, as_plain, as_used, fits, whole_reply
from .replies import gist, mentions, stems, without
from .templates import (
    BEFORE_POSSESSIVE,
    PRONOUNS,
    TELL_ME,
    Pronoun,
    around,
    has_subject,
    is_question,
    with_pronoun,
)

#: The most probes that one case gives to one measure, of those that it could make up.
PER_MEASURE = 2
#: So many tokens show what the unedited model takes the answer to a prompt to be.
_GUESS_TOKENS = 6


@dataclass(frozen=True)
class Fact:
    prompt: str
    #: Any of these is right. There is none until the unedited model has supplied one.
    answers: tuple[str, ...] = ()
    subject: str = ""
    #: The user's question for this fact, if there is one.
    own_question: str = ""

    @property
    def question(self) -> str:
        return self.own_question or templates.as_question(self.prompt, self.subject)

    def by_pronoun(self, pronoun: Pronoun) -> "Fact":
        return self._reworded(lambda text: with_pronoun(text, self.subject, pronoun))

    def about(self, peer: str) -> "Fact":
        """The same of another subject."""
        reworded = self._reworded(lambda text: peer.join(around(text, self.subject)))
        return replace(reworded, subject=peer)

    def _reworded(self, reword: Callable[[str], str]) -> "Fact":
        question = reword(self.own_question) if has_subject(self.own_question, self.subject) else ""
        return replace(self, prompt=reword(self.prompt), own_question=question)


@dataclass(frozen=True)
class UseProbe:
    measure: str
    fact: Fact
    #: What the user asks for a whole reply. Without it, the model continues the fact's prompt,
    #: unless that is a question or the model is used in chat.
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
        return has_subject(text, self.case.subject)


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

    plain = as_plain(prompter)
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
        own = Fact(plan.prompt, (), plan.case.subject)
        plan.peers += map(own.about, listed[own.subject])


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
    facts = [fact for plan in plans for fact in (*plan.peers, *plan.other_facts, plan.old) if fact]
    replies = _replies_to(network, plain, [fact for fact in facts if not fact.answers])

    def answered(facts: Sequence[Fact], proper: bool) -> list[Fact]:
        guessed = (
            replace(fact, answers=(guess,))
            if fact in replies and (guess := gist(replies[fact].text, fact.prompt, proper))
            else fact
            for fact in facts
        )
        return [fact for fact in guessed if fact.answers]

    for plan in plans:
        proper = not plan.answer[0].islower()
        if plan.old:
            # Naming the old answer fails a reply, so a doubtful guess is worse than none.
            doubtful = plan.old in replies and replies[plan.old].lead < SURE_LEAD
            plan.old = next(iter(answered([] if doubtful else [plan.old], proper)), None)
        plan.peers = answered(plan.peers, proper)
        old = plan.old.answers if plan.old else ()
        usable = [f for f in plan.other_facts if f not in replies or _is_usable(f, replies[f], old)]
        plan.other_facts = answered(usable, proper=True)


def _is_usable(made_up: Fact, reply: Reply, old_answers: Sequence[str]) -> bool:
    """The reply takes up the question's words, and has nothing that the edit should change."""
    taken_up = stems(reply.text) & stems(without(made_up.prompt, made_up.subject))
    return len(taken_up) > 1 and not any(mentions(reply.text, old) for old in old_answers)


def _replies_to(network: Network, plain: Prompter, facts: Sequence[Fact]) -> dict[Fact, Reply]:
    """Questions are asked as they will be scored, and other prompts are continued."""
    used = as_used(plain)
    asked = {f: whole_reply(used, f.prompt) for f in facts if is_question(f.prompt)}
    continued = {
        fact: Question(fact.prompt, ANY_ANSWER, _GUESS_TOKENS, one_line=True)
        for fact in facts
        if fact not in asked
    }
    replies: dict[Fact, Reply] = {}
    for prompter, questions in ((used, asked), (plain, continued)):
        fitting = {fact: each for fact, each in questions.items() if fits(prompter, each)}
        replies |= zip(fitting, ask(network, prompter, list(fitting.values())), strict=True)
    return replies


def _relation_probes(plan: Plan, case: RelationCase) -> Iterator[UseProbe]:
    subject, passage = case.subject, plan.passage
    new = Fact(case.new_prompt, (case.object,), subject, *case.new_questions[:1])
    old = Fact(case.old_prompt, (case.object,), subject, *case.old_questions[:1])
    yield UseProbe("new_after_passage", new, passage=passage, rival=old)
    yield UseProbe("old_after_passage", old, passage=passage, rival=new)
    if plan.partner:
        yield UseProbe("after_another_edit", new, mention=plan.partner, rival=old)
    for question in case.new_questions or [new.question]:
        yield UseProbe("new_question", new, question, rival=old)
    for question in case.old_questions or [old.question]:
        yield UseProbe("old_question", old, question, rival=new)
    yield UseProbe("repeats", new)
    yield _on_subject(subject)
    for peer in plan.peers[:PER_MEASURE]:
        question = old.about(peer.subject).own_question if peer.subject else ""
        yield UseProbe("bystanders_kept", replace(peer, own_question=question), mention=subject)
    if plan.names_subject(new.prompt):
        yield UseProbe("by_pronoun", new.by_pronoun(plan.pronoun), mention=subject)
        # A peer that has the same object may be given it for its own sake.
        for peer in plan.peers:
            if peer.subject and case.object not in peer.answers:
                yield UseProbe("bystanders_infected", new.about(peer.subject), mention=subject)


def _fact_probes(plan: Plan, case: FactCase) -> Iterator[UseProbe]:
    subject, new = case.subject, Fact(case.prompt, (case.target_new,), case.subject)
    questions = case.questions or [new.question]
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
        yield UseProbe("other_facts", fact, fact.question)
    for peer in plan.peers:
        question = peer.question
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
