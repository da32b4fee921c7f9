"""From text to tokens. Positions come from character offsets, and nothing is ever padded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from transformers import PreTrainedTokenizerBase

from ..data.errors import InputError
from ..data.text import find_subject, is_unspaced
from .tree import Tokens

FactToken = Literal["subject_last", "subject_first", "subject_first_after_last", "last"]


@dataclass(frozen=True)
class Encoded:
    prompt: Tokens
    answer: Tokens
    #: The positions of the subject's tokens.
    subject: range

    def position(self, fact_token: FactToken) -> int:
        last = len(self.prompt) - 1
        return {
            "subject_last": self.subject.stop - 1,
            "subject_first": self.subject.start,
            "subject_first_after_last": min(self.subject.stop, last),
            "last": last,
        }[fact_token]

    def up_to(self, fact_token: FactToken) -> Tokens:
        """All that a causal model has seen where the key is read."""
        return self.prompt[: self.position(fact_token) + 1]


class Prompter:
    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, window: int, use_chat_template: bool = False
    ) -> None:
        if not tokenizer.is_fast:
            raise InputError("the tokenizer gives no character offsets; load it with use_fast=True")
        if use_chat_template and not tokenizer.chat_template:
            raise InputError("use_chat_template is set, but the tokenizer has no chat template")
        self.tokenizer = tokenizer
        self.window = window
        self.use_chat_template = use_chat_template
        #: What the tokenizer puts before any text: a BOS token, or nothing.
        self.opening: Tokens = tuple(
            token for token in tokenizer("a").input_ids[:1] if token == tokenizer.bos_token_id
        )
        self.special_tokens = frozenset(tokenizer.all_special_ids) | {
            token for token, added in tokenizer.added_tokens_decoder.items() if added.special
        }

    def encode(
        self, prompt: str, subject: str = "", answer: str = "", prefix: str = "", spare: int = 0
    ) -> Encoded:
        """Encode `prefix + prompt`, and the answer as the model would continue it.

        The window must have room for `spare` more tokens.
        """
        text, start = self._render(prefix + prompt)
        opening = () if self.use_chat_template else self.opening
        tokens, offsets = self._tokenize(text, self.use_chat_template)

        span = range(0)
        if subject:
            start += len(prefix)
            first, end = (start + offset for offset in find_subject(prompt, subject))
            inside = [i for i, (a, b) in enumerate(offsets, len(opening)) if a < end and b > first]
            span = range(inside[0], inside[-1] + 1)

        encoded = Encoded(opening + tokens, self._continuation(text, answer), span)
        if (length := len(encoded.prompt) + len(encoded.answer) + spare) > self.window:
            raise InputError(
                f"the prompt and its answer take {length} tokens, "
                f"more than the model's window of {self.window}"
            )
        return encoded

    def passages(self, question: str, answer: str, length: int) -> list[tuple[Tokens, Tokens]]:
        """A question with its answer; or, with no question, all of a text in pieces of `length`."""
        if question:
            encoded = self.encode(question, answer=answer)
            return [(encoded.prompt, encoded.answer)]
        tokens, length = self.plain(answer), min(length, self.window - 1)
        pieces = (self.opening + tokens[i : i + length] for i in range(0, len(tokens), length))
        return [(piece[:1], piece[1:]) for piece in pieces if len(piece) > 1]

    def plain(self, text: str) -> Tokens:
        """The tokens of running text, with no BOS token and no template."""
        return self._tokenize(text, controls=False)[0]

    def decode(self, tokens: Sequence[int]) -> str:
        """The text up to the first special token, where the model's turn ends."""
        end = next((i for i, token in enumerate(tokens) if token in self.special_tokens), None)
        return self.tokenizer.decode(list(tokens[:end]), clean_up_tokenization_spaces=False)

    def _render(self, prompt: str) -> tuple[str, int]:
        """The text that the model reads, and where the prompt starts in it."""
        if not self.use_chat_template:
            return prompt, 0
        if self._tokenize(prompt, controls=True)[0] != self.plain(prompt):
            raise InputError(f"the prompt {prompt!r} holds a control token of the chat template")
        turn = [{"role": "user", "content": prompt}]
        text = self.tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
        # Templates may trim the turn, and a system message before it may hold the same words.
        marker = "\ue000"
        frame = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": marker}], add_generation_prompt=True, tokenize=False
        )
        start = text.index(prompt.strip(), frame.index(marker))
        return text, start - (len(prompt) - len(prompt.lstrip()))

    def _continuation(self, text: str, answer: str) -> Tokens:
        if not answer:
            return ()
        spaced = not (text[-1].isspace() or is_unspaced(text[-1]))
        # Some tokenizers mark the start of a text, so the answer is encoded after an anchor.
        anchor = self.plain("a" if spaced else "\n")
        joined = self.plain(f"a {answer}" if spaced else f"\n{answer}")
        return joined[len(anchor) :] if joined[: len(anchor)] == anchor else self.plain(answer)

    def _tokenize(self, text: str, controls: bool) -> tuple[Tokens, list[tuple[int, int]]]:
        encoding = self.tokenizer(
            text,
            add_special_tokens=False,
            return_offsets_mapping=True,
            split_special_tokens=not controls,
            verbose=False,
        )
        return tuple(encoding.input_ids), encoding.offset_mapping
