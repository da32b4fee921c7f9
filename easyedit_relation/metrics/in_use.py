"""An edit in use: in questions, in chat, after other text, and beside other subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..data.cases import RelationCase
from ..data.datasets import Case
from ..engine.answers import SURE_LEAD, Question, Reply, ask
from ..engine.network import Network
from ..engine.prompter import History, Prompter
from ..engine.readers import likelihoods
from .asking import as_plain, as_used, fits, whole_reply
from .judges import Claim, Judge, admits
from .observation import AFTER_MENTION, SHOWN_TOKENS, Observation, Verdict
from .probes import Plan, UseProbe, own_questions
from .replies import gist, loops, mentions, without
from .templates import GO_ON, MENTION, SYSTEM, TELL_ME, is_question

#: In so many tokens after the new prompt, the object may come so many times.
REPEAT_TOKENS, MAX_REPEATS = 24, 2


@dataclass(frozen=True)
class Expectation:
    """Whether the model gives a probe's answer: before the edit, to count; after, to be right."""

    before: bool
    after: bool


APPEARS, STOPS = Expectation(False, True), Expectation(True, False)
STAYS, STAYS_AWAY = Expectation(True, True), Expectation(False, False)
#: Each is the share of probes that give the answer, so it is better high where they should.
MEASURES = {
    "asked": APPEARS,
    "in_context": APPEARS,
    "new_after_passage": APPEARS,
    "old_after_passage": STOPS,
    "by_pronoun": APPEARS,
    "after_another_edit": APPEARS,
    "new_question": APPEARS,
    "old_question": STOPS,
    "other_facts": STAYS,
    "peers": STAYS,
    "bystanders_kept": STAYS,
    "bystanders_infected": STAYS_AWAY,
    "on_subject": STAYS,
    "repeats": STAYS_AWAY,
}


def check(prompter: Prompter, case: Case) -> None:
    """Refuse a question of the user's own that could not be asked."""
    if questions := own_questions(case):
        prompter = as_used(prompter)
        for question in (whole_reply(prompter, text) for text in questions):
            prompter.encode(question.prompt, spare=question.min_tokens)


def observe(
    network: Network, prompter: Prompter, plans: Sequence[Plan], judge: Judge
) -> list[Observation]:
    prompter = as_used(prompter)
    asked = [
        (index, probe, question)
        for index, plan in enumerate(plans)
        for probe in (_as_put(prompter, probe) for probe in plan.probes)
        if fits(prompter, question := _question(prompter, probe))
    ]
    replies = ask(network, prompter, [question for *_, question in asked], "Scoring in use")
    claims = [
        claim
        for (_, probe, _), reply in zip(asked, replies, strict=True)
        for own in _claims(probe, reply.text)
        for claim in own
    ]
    stated = {claim for claim, holds in zip(claims, judge(claims), strict=True) if holds}

    observations = [Observation(in_chat=prompter.use_chat_template) for _ in plans]
    for (index, probe, question), reply in zip(asked, replies, strict=True):
        seen, shown = observations[index], _transcript(question)
        seen.replies.setdefault(probe.measure, []).append(
            Reply(Question(shown, question.answer), reply.text)
        )
        for measure, value, counts in _verdicts(plans[index].case, probe, reply, stated):
            seen.verdicts.setdefault(measure, []).append(Verdict(shown, float(value), counts))
    for index, verdict in _after_mentions(network, prompter, plans):
        observations[index].verdicts[AFTER_MENTION] = [verdict]
    return observations


def _as_put(prompter: Prompter, probe: UseProbe) -> UseProbe:
    """Nobody hands a chat model half a sentence, so it is asked the fact's question."""
    asks = is_question(probe.fact.prompt) or (
        prompter.use_chat_template and probe.measure != "repeats"
    )
    return replace(probe, question=probe.fact.question) if asks and not probe.question else probe


def _question(prompter: Prompter, probe: UseProbe) -> Question:
    fact, chat = probe.fact, prompter.use_chat_template
    answer, *aliases = fact.answers
    mention = probe.mention and MENTION.format(probe.mention)
    lead = probe.passage or mention or SYSTEM * probe.system
    if probe.question:
        history: History = ()
        if chat and probe.system:
            history = (("system", SYSTEM),)
        elif chat and mention:
            history = (("user", mention), ("assistant", GO_ON))
        question = whole_reply(prompter, probe.question, answer, "" if history else lead)
        return replace(question, aliases=tuple(aliases), history=history)

    repeats = probe.measure == "repeats"
    question = Question(
        f"{lead} {fact.prompt}".lstrip(),
        answer,
        REPEAT_TOKENS if repeats else SHOWN_TOKENS,
        aliases=tuple(aliases),
        weigh_miss=not (repeats or MEASURES[probe.measure].before),
    )
    if chat:
        # Repeats follow the object, so the assistant's turn is led up to it.
        return replace(question, prompt=TELL_ME.format(fact.subject), reply_start=fact.prompt)
    return question


def _transcript(question: Question) -> str:
    if not (question.history or question.reply_start):
        return question.prompt
    turns = [*question.history, ("user", question.prompt), ("assistant", question.reply_start)]
    return "\n".join(f"{role}: {text}" for role, text in turns if text)


def _claims(probe: UseProbe, reply: str) -> tuple[list[Claim], list[Claim]]:
    """That the reply states the edited fact, and that it states the answer from before the edit."""
    fact, rival = probe.fact, probe.rival
    if not (probe.question and rival):
        return [], []
    claim = Claim(probe.question, reply, fact.prompt, fact.answers[0], fact.subject)
    if rival.prompt != fact.prompt:
        return [replace(claim, rival_prompt=rival.prompt)], []
    # One answer may hold the other, as "New York" holds "York".
    return [claim], [
        replace(
            claim,
            answer=old,
            reply=reply if mentions(old, claim.answer) else without(reply, claim.answer),
        )
        for old in rival.answers
        if old.casefold() != claim.answer.casefold()
    ]


def _verdicts(
    case: Case, probe: UseProbe, reply: Reply, stated: set[Claim]
) -> Iterator[tuple[str, bool, bool]]:
    """For each measure that the reply bears on: its value, and whether the probe would count."""
    text, fact, expected = reply.text, probe.fact, MEASURES[probe.measure]
    looped, clear = loops(text), True
    if probe.measure == "repeats":
        gives = len(mentions(text, fact.answers[0])) > MAX_REPEATS
    elif not probe.question:
        # A longer reply is kept for the reader; the answer is what it opens with.
        gives, looped = _opens_with(text, probe), False
        clear = reply.lead >= SURE_LEAD if gives else not reply.near_miss
    elif probe.rival:
        new, old = _claims(probe, text)
        gives = not stated.isdisjoint(new)
        if gives and not stated.isdisjoint(old):
            gives, clear = False, False
    else:
        gives = any(_names(text, answer, fact.subject) for answer in fact.answers)

    right = gives == expected.after and not looped
    counts = gives == expected.before and clear and not looped
    yield probe.measure, right == expected.after, counts
    if probe.question or probe.measure == "repeats":
        yield "loops", looped, not looped
    if probe.measure == "old_question" and isinstance(case, RelationCase) and not case.replacement:
        admitted = right and admits(text)
        elsewhere = not mentions(text, case.object) and bool(gist(text, probe.question))
        yield "gone_admitted", admitted, counts
        yield "gone_invented", right and elsewhere and not admitted, counts


def _opens_with(text: str, probe: UseProbe) -> bool:
    """An article may come first: "is a citizen of" goes on with "the Netherlands"."""
    leads = (
        text[: found[0].start()].strip().lower()
        for answer in probe.fact.answers
        if (found := mentions(text, answer))
    )
    return any(lead in ("", "the", "a", "an") for lead in leads)


def _names(text: str, answer: str, subject: str) -> bool:
    """To repeat the subject is no answer, though it may hold the answer's words."""
    return bool(mentions(text if subject in answer else without(text, subject), answer))


def _after_mentions(
    network: Network, prompter: Prompter, plans: Sequence[Plan]
) -> Iterator[tuple[int, Verdict]]:
    """The perplexity of each case's passage, as running text after a mention of its subject."""
    plain = as_plain(prompter)
    questions = {
        index: question
        for index, plan in enumerate(plans)
        if plan.probes and plan.case.subject
        if fits(plain, question := Question(MENTION.format(plan.case.subject), plan.passage))
    }
    encoded = [question.encoded(plain) for question in questions.values()]
    rated = likelihoods(network, [(each.prompt, each.answer) for each in encoded])
    for (index, question), passage in zip(questions.items(), rated, strict=True):
        yield index, Verdict(f"{question.prompt} {question.answer}", 1 / passage.probability, True)
