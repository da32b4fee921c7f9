"""From text to tokens. Positions come from character offsets, and nothing is ever padded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from ..data.errors import InputError, unknown_name
from ..data.text import find_subject, is_unspaced
from .tree import Tokens

FactToken = Literal["subject_last", "subject_first", "subject_first_after_last", "last"]
#: The turns before the user's prompt, each a role (system, user or assistant) and its text.
History = Sequence[tuple[str, str]]

ROLES = ("system", "user", "assistant")
#: A private-use character, which shows where a template puts a turn's text.
_MARKER = "\ue000"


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
        sample = tokenizer("a", return_special_tokens_mask=True)
        #: The special tokens that the tokenizer puts before any text: none, BOS, or several.
        self.opening: Tokens = tuple(sample.input_ids[: sample.special_tokens_mask.index(0)])
        self.special_tokens = frozenset(tokenizer.all_special_ids) | {
            token for token, added in tokenizer.added_tokens_decoder.items() if added.special
        }

    def encode(
        self,
        prompt: str,
        subject: str = "",
        answer: str = "",
        prefix: str = "",
        spare: int = 0,
        history: History = (),
        reply: str = "",
    ) -> Encoded:
        """Encode `prefix + prompt`, and the answer as the model would continue it.

        The window must have room for `spare` more tokens. In a chat, `history` comes before the
        prompt, and the assistant's turn has begun with `reply`, which the answer then continues.
        """
        text, start = self._render(prefix + prompt, history, reply)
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
        # The opening is never a label. Without one, nothing predicts a piece's first token.
        given = max(len(self.opening), 1)
        tokens, length = self.plain(answer), min(length, self.window - given)
        pieces = (self.opening + tokens[i : i + length] for i in range(0, len(tokens), length))
        return [(piece[:given], piece[given:]) for piece in pieces if len(piece) > given]

    def plain(self, text: str) -> Tokens:
        """The tokens of running text, with no opening and no template."""
        return self._tokenize(text, controls=False)[0]

    def decode(self, tokens: Sequence[int]) -> str:
        """The text up to the first special token, where the model's turn ends."""
        end = next((i for i, token in enumerate(tokens) if token in self.special_tokens), None)
        return self.tokenizer.decode(list(tokens[:end]), clean_up_tokenization_spaces=False)

    def _render(self, prompt: str, history: History, reply: str) -> tuple[str, int]:
        """The text that the model reads, and where the prompt starts in it."""
        if not self.use_chat_template:
            if history or reply:
                raise InputError("a conversation needs a chat template, and none is in use")
            return prompt, 0
        for words in filter(None, [prompt, reply, *(words for _, words in history)]):
            if self._tokenize(words, controls=True)[0] != self.plain(words):
                raise InputError(f"the prompt {words!r} holds a control token of the chat template")
        try:
            text = self._chat([*history, ("user", prompt)])
            # Templates may trim the turn, and the turns before it may hold the same words.
            frame = self._chat([*history, ("user", _MARKER)])
        except TemplateError as error:
            raise InputError(f"the chat template refuses the conversation: {error}") from error
        lead = len(frame[: frame.rindex(_MARKER)].rstrip())
        start = text.index(prompt.strip(), lead)
        return text + reply, start - (len(prompt) - len(prompt.lstrip()))

    def _chat(self, turns: History) -> str:
        for role in {role for role, _ in turns} - set(ROLES):
            raise unknown_name("role", role, ROLES)
        system = [words for role, words in turns if role == "system"]
        if system and not self._has_system_role:
            turns = [turn for turn in turns if turn[0] != "system"]
            first = [role for role, _ in turns].index("user")
            turns[first] = ("user", "\n\n".join([*system, turns[first][1]]))
        return self._template(turns)

    @cached_property
    def _has_system_role(self) -> bool:
        """Some templates refuse a system turn, and some leave it out."""
        try:
            return _MARKER in self._template([("system", _MARKER), ("user", "a")])
        except TemplateError:
            return False

    def _template(self, turns: History) -> str:
        return self.tokenizer.apply_chat_template(
            [{"role": role, "content": words} for role, words in turns],
            add_generation_prompt=True,
            tokenize=False,
            # Otherwise a thinking model's turn opens with its thoughts, and not with the answer.
            enable_thinking=False,
        )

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
