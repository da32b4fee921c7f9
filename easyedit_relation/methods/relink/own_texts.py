"""What the model writes about a batch's subjects before they are edited."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product

from ...data.errors import InputError
from ...engine.generation import generate
from ...engine.network import Network
from ...engine.prompter import History, Prompter
from ...engine.tree import Tokens
from ..grammar import PromptTemplate
from . import frames
from .claims import Claim
from .examples import TrainingExample
from .rewording import Rewriter
from .vocabulary import is_telling

TOKENS, QUESTIONS = 16, 4


class OwnTexts:
    def __init__(
        self,
        network: Network,
        plain: Prompter,
        chat: Prompter | None,
        claims: Mapping[str, Sequence[Claim]],
        rewriter: Rewriter,
    ) -> None:
        self._network, self._plain, self._chat, self._rewriter = network, plain, chat, rewriter
        every = [claim for own in claims.values() for claim in own]
        old_answers = self._old_answers(every)
        #: Where a subject's fact is to change, the first token of the answer that the model gives.
        self.outdated = {c.subject: token for c, token in old_answers.items() if c.holds}
        #: Questions for each claim, with the model's reply as far as it goes before the old answer.
        self.begun_replies = self._begun_replies(old_answers)
        #: By subject: texts that are to stay as they are, and turns that a chat may open with.
        self.kept: dict[str, list[TrainingExample]] = defaultdict(list)
        self.turns: dict[str, list[History]] = defaultdict(list)

        starts = [(s, *start) for s, own in claims.items() for start in self._starts(s, own)]
        written = self._write([prompt for _, prompt, _ in starts])
        for (subject, prompt, question), tokens in zip(starts, written, strict=True):
            outdated = self.outdated.get(subject, -1)
            self.kept[subject].append(TrainingExample(prompt, rest=tokens[:-1], outdated=outdated))
            if question and (said := plain.decode(tokens).rpartition(" ")[0].strip()):
                self.turns[subject].append([("user", question), ("assistant", f"{said}.")])

    def _old_answers(self, claims: Sequence[Claim]) -> dict[Claim, int]:
        """The first telling token of each answer that is to go."""
        plain, prompts = self._plain, {}
        for claim in (claim for claim in claims if claim.holds and not claim.rival):
            prompts[claim] = plain.encode(claim.prompt).prompt
            if self._chat:
                # A chat model knows more when it is asked.
                question = self._rewriter.question(claim.wording, claim).about(claim.subject)
                with suppress(InputError):
                    begun = "" if claim.wording.is_question else claim.prompt
                    prompts[claim] = self._chat.encode(question, reply=begun).prompt
        found = {c: plain.plain(f" {c.answer}")[0] for c in claims if not c.holds}
        for claim, tokens in zip(prompts, self._write(list(prompts.values())), strict=True):
            words = {token: plain.decode([token]).strip().lower() for token in tokens}
            new = (
                t
                for t, w in words.items()
                if is_telling(w) and w not in claim.prompt.lower().split()
            )
            found[claim] = next(new, -1)
        return found

    def _begun_replies(
        self, old_answers: Mapping[Claim, int]
    ) -> dict[Claim, list[tuple[PromptTemplate, str]]]:
        asked, found = [], defaultdict(list)
        for claim in [*old_answers] * QUESTIONS:
            question = self._rewriter.question(claim.wording, claim)
            with suppress(InputError):
                text = question.about(claim.subject)
                if not self._chat:
                    text = self._rewriter.draw.choice(frames.QUIZZES).format(text)
                asked.append((claim, question, (self._chat or self._plain).encode(text).prompt))
        written = self._write([prompt for *_, prompt in asked])
        for (claim, question, _), tokens in zip(asked, written, strict=True):
            if old_answers[claim] in tokens[1:]:
                begun = self._plain.decode(tokens[: tokens.index(old_answers[claim], 1)])
                found[claim].append((question, begun))
        return found

    def _starts(self, subject: str, claims: Sequence[Claim]) -> Iterator[tuple[Tokens, str]]:
        """Prompts to go on from, each with its question if it is a turn of a chat."""
        rewriter, draw = self._rewriter, self._rewriter.draw
        yield self._plain.encode(subject).prompt, ""
        with suppress(InputError):
            for claim, mark in product([claim for claim in claims if claim.holds], ("", ",", ".")):
                encoded = self._plain.encode(claim.prompt, answer=claim.answer + mark)
                yield encoded.prompt + encoded.answer, ""
            yield self._plain.encode(draw.choice(frames.MENTIONS).format(subject)).prompt, ""
            if self._chat:
                questions = [each.format(subject) for each in draw.sample(frames.OPEN_QUESTIONS, 2)]
                asides = [rewriter.unrelated(claims) for _ in range(QUESTIONS)]
                questions += [rewriter.question(each, claims[0]).about(subject) for each in asides]
                yield from ((self._chat.encode(each).prompt, each) for each in questions)

    def _write(self, prompts: Sequence[Tokens]) -> list[Tokens]:
        ends = self._plain.special_tokens
        written = generate(
            self._network, prompts, [TOKENS] * len(prompts), lambda _, tokens: tokens[-1] in ends
        )
        return [tuple(continuation.tokens) for continuation in written]
