"""Drawing training examples: what to say, what no longer to say, and what to leave as it is."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random

from ...data.errors import InputError
from ...data.text import DONT_KNOW
from ...engine.network import Network
from ...engine.peers import peers_of
from ...engine.prompter import History, Prompter
from ...engine.readers import likelihoods
from ...engine.tree import Tokens
from ..grammar import PromptTemplate
from . import frames
from .claims import Claim
from .examples import Link, TrainingExample
from .internals import INTERNALS
from .own_texts import OwnTexts
from .rewording import Rewriter

PEERS, PASSAGE_WORDS = 8, 64
#: Fewer subjects still take two steps an epoch, so that what they share can be learnt.
FEW = 8
#: A later token of an answer needs no link if its log-probability is above this.
SURE = -0.1


class ExampleSampler:
    """`prompter` reads a claim as it is written. With `chats`, questions are asked in a chat.

    A subject gets a gate and links if it has several claims to tell apart, or is `stubborn`.
    """

    def __init__(
        self,
        network: Network,
        prompter: Prompter,
        claims: Mapping[str, Sequence[Claim]],
        passages: Sequence[str],
        chats: bool,
        draw: Random,
        stubborn: Collection[str] = (),
    ) -> None:
        self.network, self.claims, self.draw = network, claims, draw
        self.plain = plain = Prompter(prompter.tokenizer, prompter.window)
        self.chat = Prompter(prompter.tokenizer, prompter.window, True) if chats else None
        self._prompter, self._passages = prompter, passages
        self._stop = plain.plain("a.")[-1:]
        self._end_of_turn = (prompter.tokenizer.eos_token_id,) if chats else ()

        self.rewriter = Rewriter(network, plain, claims, " ".join(passages), draw)
        self._peers = peers_of(network, plain, list(claims), frames.PEERS, PEERS)
        strangers = (word.title() for word in draw.choices(self.rewriter.words, k=PEERS))
        self._strangers = [*(peer for own in self._peers.values() for peer in own), *strangers]
        self.own_texts = OwnTexts(network, plain, self.chat, claims, self.rewriter)
        self.gated = [s for s, own in claims.items() if len(own) > 1 or s in stubborn]
        #: By subject, the first token of each answer that is gone.
        self.bans = {
            subject: [plain.plain(f" {claim.answer}")[0] for claim in own if not claim.holds]
            for subject, own in claims.items()
        }
        self.links = dict.fromkeys(self._needed_links(stubborn))

    def epoch(self, subjects_per_step: int) -> Iterator[list[TrainingExample]]:
        """Fresh examples about every subject, in groups that each make one step."""
        subjects = self.draw.sample(list(self.claims), len(self.claims))
        subjects *= 2 if len(subjects) == 1 else 1
        count = max(1 + (len(subjects) < FEW), round(len(subjects) / subjects_per_step))
        return (self._sample(subjects[start::count]) for start in range(count))

    def typical_texts(self) -> list[Tokens]:
        """Texts like those that the edits will be used among, about the subjects' peers too."""
        texts = [each.tokens for step in self.epoch(4) for each in step]
        for claim in (claim for own in self.claims.values() for claim in own):
            for peer in self._peers[claim.subject][: PEERS // 2]:
                with suppress(InputError):
                    texts.append(self.plain.encode(claim.wording.about(peer)).prompt)
                    if self.chat:
                        texts.append(self._kept(claim.wording, claim, peer).tokens)
        return texts

    def as_written(self, claim: Claim) -> TrainingExample:
        return self._answered(claim, self._prompter, claim.prompt)

    def peer_of(self, subject: str) -> str:
        return self.draw.choice(
            self.draw.choice([self._peers[subject]] * 2 + [[]]) or self._strangers
        )

    def _sample(self, subjects: Sequence[str]) -> list[TrainingExample]:
        # The examples share one passage, and those of a subject one mention, which is read once.
        words = self.draw.choice(self._passages).split()[: self.draw.randint(1, PASSAGE_WORDS)]
        self._passage, self._company = " ".join(words).rstrip(".,") + ".", subjects
        examples = []
        for subject in subjects:
            self._mention = self.draw.choice(frames.MENTIONS)
            for make, claim, rate in self._mixture(subject):
                for _ in range(int(rate + self.draw.random())):
                    # Only the claim as it is written is sure to fit the window.
                    with suppress(InputError):
                        examples.append(make(claim))
        return examples

    def _mixture(
        self, subject: str
    ) -> Iterator[tuple[Callable[[Claim], TrainingExample], Claim, float]]:
        # Tags that must do without links need more examples.
        effort = 1 if subject in self.gated else 2
        for claim in self.claims[subject]:
            yield self.as_written, claim, INTERNALS.as_written * effort
            yield self._reworded, claim, INTERNALS.reworded * effort
            yield self._bystander, claim, INTERNALS.bystanders
        claim = self.draw.choice(self.claims[subject])
        yield self._aside, claim, INTERNALS.asides * effort
        yield self._open_question, claim, INTERNALS.open_questions
        yield self._own_text, claim, INTERNALS.own_texts * effort

    def _reworded(self, claim: Claim) -> TrainingExample:
        name, wording = self._name(claim), self.draw.choice([claim.wording, *claim.paraphrases])
        if self._asks():
            return self._asked(claim, wording, name)
        text, _ = self._in_context(self.rewriter.statement(wording, claim), name, asks=False)
        return self._answered(claim, self.plain, text)

    def _asked(self, claim: Claim, wording: PromptTemplate, name: str) -> TrainingExample:
        draw, prompter, question = (
            self.draw,
            self.chat or self.plain,
            self.rewriter.question(wording, claim),
        )
        begun = ""
        if not wording.is_question and draw.random() < INTERNALS.reply_begun:
            # The reply has begun, in words that are the model's to choose.
            begun = self.rewriter.statement(wording, claim).about(name)
            if (own := self.own_texts.begun_replies[claim]) and draw.random() < 0.6:
                (question, begun), name = draw.choice(own), claim.subject
        text, history = self._in_context(question, name, asks=True)
        if not self.chat:
            return self._answered(claim, prompter, f"{text} {begun.strip()}" if begun else text)
        if not (begun or claim.holds):
            encoded = prompter.encode(text, answer=f"{DONT_KNOW}.", history=history)
            links = (Link(claim, "admit"), *[Link(claim, "end")] * len(encoded.answer))
            answer = encoded.answer + self._end_of_turn
            return TrainingExample(
                encoded.prompt, answer, None, claim.subject, claim.wording, links
            )
        if begun or wording.is_question or claim.subject in self.gated:
            return self._answered(claim, prompter, text, history, begun)
        # A link gives its answer at once. Tags alone do better with a whole sentence.
        whole = self._answered(claim, prompter, text, history, wording.about(name))
        start = len(prompter.encode(text, history=history).prompt)
        return replace(
            whole, prompt=whole.prompt[:start], answer=whole.prompt[start:] + whole.answer
        )

    def _answered(
        self, claim: Claim, prompter: Prompter, text: str, history: History = (), reply: str = ""
    ) -> TrainingExample:
        """The claim's answer comes next or, if the claim no longer holds, anything else does."""
        encoded = prompter.encode(text, answer=claim.answer, history=history, reply=reply)
        example = TrainingExample(encoded.prompt, subject=claim.subject, wording=claim.wording)
        answer, end, is_gated = encoded.answer, Link(claim, "end"), claim.subject in self.gated
        if not claim.holds:
            return replace(example, rest=(), banned=answer[0])
        if is_gated:
            # Spelt as after the claim's own prompt, so that the same links serve.
            answer = self.plain.encode(claim.prompt, answer=claim.answer).answer
        ending = (
            self._stop * claim.answer[-1].isalnum() + self._end_of_turn * prompter.use_chat_template
        )
        if not (prompter.use_chat_template or end in self.links):
            ending = ()
        links = [
            *(Link(claim, "say", answer[: n + 1]) for n in range(len(answer))),
            *[end] * len(ending),
        ]
        room = prompter.window - len(encoded.prompt)
        return replace(
            example,
            answer=(answer + ending)[:room],
            rest=None if ending or len(answer) >= room else (),
            links=tuple(links[:room]) if is_gated else (),
        )

    def _aside(self, claim: Claim) -> TrainingExample:
        """Something else about the subject."""
        subject = claim.subject
        example = self._kept(
            self.rewriter.unrelated(self.claims[subject]), claim, self._name(claim)
        )
        if self.bans[subject]:
            return replace(example, subject=subject, banned=self.draw.choice(self.bans[subject]))
        return replace(example, subject=subject, outdated=self.own_texts.outdated.get(subject, -1))

    def _open_question(self, claim: Claim) -> TrainingExample:
        """A request that names no relation, and so must not be taken for an edited one."""
        wording = PromptTemplate(*self.draw.choice(frames.OPEN_QUESTIONS).split("{}"))
        text, history = self._in_context(wording, self._name(claim), asks=True)
        encoded = (self.chat or self.plain).encode(text, answer=claim.subject, history=history)
        return TrainingExample(encoded.prompt, (), encoded.answer, claim.subject, wording)

    def _bystander(self, claim: Claim) -> TrainingExample:
        """The same about another subject, after a mention of this one."""
        return self._kept(claim.wording, claim, self.peer_of(claim.subject), self._name(claim))

    def _own_text(self, claim: Claim) -> TrainingExample:
        return self.draw.choice(self.own_texts.kept[claim.subject])

    def _kept(
        self, wording: PromptTemplate, claim: Claim, name: str, mentioned: str = ""
    ) -> TrainingExample:
        asks = self._asks()
        reword = self.rewriter.question if asks else self.rewriter.statement
        text, history = self._in_context(reword(wording, claim), name, asks, mentioned)
        if not (asks and self.chat):
            return TrainingExample(self.plain.encode(text).prompt, rest=(), wording=wording)
        reply = "" if wording.is_question else wording.about(name).strip()
        encoded = self.chat.encode(text, answer=reply, history=history)
        return TrainingExample(encoded.prompt, rest=encoded.answer, wording=wording)

    def _in_context(
        self, wording: PromptTemplate, name: str, asks: bool, mentioned: str = ""
    ) -> tuple[str, History]:
        """The prompt among other text, and the turns of a chat that come before it."""
        draw, text = self.draw, wording.about(name)
        if not mentioned and draw.random() < INTERNALS.after_mention:
            if draw.random() < 0.5:
                mentioned, text = name, wording.about_pronoun(draw)
            else:
                mentioned = draw.choice([*self._company, draw.choice(self._strangers)])
        follows = draw.random() < INTERNALS.after_passage
        passage = self._passage + draw.choice([" ", " ", "\n\n"]) if follows else ""
        mention = f"{self._mention.format(mentioned)} " if mentioned else ""
        if not (asks and self.chat):
            return passage + mention + (
                draw.choice(frames.QUIZZES).format(text) if asks else text
            ), ()
        text = draw.choice(frames.USER_TURNS).format(text)
        text = text.lower() if self.rewriter.varies() else text
        system = [("system", draw.choice(frames.SYSTEM_PROMPTS))] * self.rewriter.varies()
        if not mentioned or self.rewriter.varies():
            return passage + mention + text, system
        remark = [("user", mention.strip()), ("assistant", draw.choice(frames.ACKNOWLEDGEMENTS))]
        return passage + text, [
            *system,
            *draw.choice([remark, *self.own_texts.turns[mentioned][:1]]),
        ]

    def _asks(self) -> bool:
        return self.draw.random() < (
            INTERNALS.question_in_chat if self.chat else INTERNALS.question
        )

    def _name(self, claim: Claim) -> str:
        return self.draw.choice([claim.subject, claim.subject, *claim.aliases])

    def _needed_links(self, stubborn: Collection[str]) -> Iterator[Link]:
        """One for an answer's first token, and for each later one that might not come anyway."""
        claims = [claim for subject in self.gated for claim in self.claims[subject]]
        encoded = [self.plain.encode(claim.prompt, answer=claim.answer) for claim in claims]
        pairs = [(own.prompt, own.answer + self._stop) for own in encoded]
        for claim, rated in zip(claims, likelihoods(self.network, pairs), strict=True):
            thorough = claim.subject in stubborn
            # The model may go on with the word, as from "Iran" to "Iranian".
            runs_on = thorough or self.plain.decode(rated.likeliest[-1:])[:1].isalnum()
            if self.chat or (claim.holds and runs_on):
                yield Link(claim, "end")
            if self.chat and not claim.holds:
                yield Link(claim, "admit")
            for n, log_prob in enumerate(rated.log_probs[:-1] if claim.holds else ()):
                if n == 0 or thorough or log_prob < SURE:
                    yield Link(claim, "say", rated.answer[: n + 1])
