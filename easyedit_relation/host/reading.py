"""Putting prompts to the model for EasyEdit's evaluator, in the tokens that the edits use.

The evaluator itself joins a prompt and its answer with a space, whatever the script or the
prompt's ending, and leaves "{}" unfilled. For ordinary prompts the two give the same numbers.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from statistics import fmean
from typing import Any

from ..data.errors import InputError
from ..data.requests import Request, naming, parse_request
from ..engine.generation import generate
from ..engine.hooks import swapped
from ..engine.prompter import Prompter
from ..engine.readers import Likelihood, likelihoods

Texts = str | Sequence[str]

#: The evaluator's module and function, and the method of `Reader` that stands in for it.
REPLACED = (
    ("evaluate.evaluate", "test_prediction_acc", "accuracies"),
    ("evaluate.evaluate", "PPL", "perplexity"),
    ("evaluate.evaluate", "generate_texts", "sentences"),
    ("evaluate.evaluate_utils", "generate_texts", "sentences"),
)
#: As in EasyEdit.
MAX_NEW_TOKENS = 512
_SENTENCE_END = re.compile(r"[.\n]")


class Reader:
    """Its methods take the evaluator's arguments, of which the editor already has the first."""

    def __init__(self, editor: Any) -> None:
        self.network, self.prompter = editor.hparams.open(editor.model, editor.tok)
        self._as_text = Prompter(editor.tok, self.network.window, use_chat_template=False)

    @contextmanager
    def standing_in(self, host: Callable[[str], Any]) -> Iterator[None]:
        with ExitStack() as patches:
            for module, name, ours in REPLACED:
                patches.enter_context(swapped(host(module), name, getattr(self, ours)))
            yield

    def as_edited(self, record: Mapping[str, Any], request: Request) -> dict[str, Any]:
        """The record with its probes read as its prompt is. One that cannot be is refused."""

        def read(prompts: Texts, answers: Any) -> dict[str, list[str]]:
            with naming(f"{request}: a probe"):
                pairs = [self._probe(request, *pair) for pair in _paired(prompts, answers)]
            return {"prompt": [p for p, _ in pairs], "ground_truth": [a for _, a in pairs]}

        rephrased = read(record.get("rephrase_prompt") or [], request.target)["prompt"]
        return {
            "ground_truth": None,
            **record,
            "prompt": request.prompt,
            "target_new": request.target,
            "rephrase_prompt": rephrased[0] if len(rephrased) == 1 else rephrased or None,
            **{
                section: {
                    kind: read(probe["prompt"], probe["ground_truth"])
                    for kind, probe in (record.get(section) or {}).items()
                }
                for section in ("locality", "portability")
            },
        }

    def accuracies(
        self,
        model: Any,
        tok: Any,
        hparams: Any,
        prompts: Texts,
        answers: Texts,
        device: Any,
        locality: bool = False,
        **_: Any,
    ) -> list[float] | list[list[int]]:
        """Each answer's share of likeliest tokens or, for locality, the likeliest tokens."""
        if locality:
            return [own.likeliest for own, _ in self._rated(prompts, answers)]
        return [
            1.0 if all(spaced.is_greedy) else fmean(own.is_greedy)
            for own, spaced in self._rated(prompts, answers)
        ]

    def perplexity(
        self, model: Any, tok: Any, prompts: Texts, answers: Texts, device: Any
    ) -> float:
        rated = self._rated(prompts, answers)
        return math.exp(-fmean(log_prob for own, _ in rated for log_prob in own.log_probs))

    def sentences(
        self, model: Any, tok: Any, hparams: Any, prompts: Texts, device: Any
    ) -> list[str]:
        """The replies up to their first full stop or line break."""
        replies = self._replies(_listed(prompts), _SENTENCE_END.search)
        return [_SENTENCE_END.split(reply)[0] for reply in replies]

    def replies(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """What `generate_edit` reports, for the probes that the record has."""
        asked = {
            "rewrite_ans": record["prompt"],
            "rephrase_ans": record["rephrase_prompt"],
            "portability_ans": record["portability"].get("por_hop", {}).get("prompt"),
            "locality_ans": record["locality"].get("loc_hop", {}).get("prompt"),
        }
        return {
            name: self._replies([own])[0] if isinstance(own, str) else self._replies(own)
            for name, own in asked.items()
            if own is not None
        }

    def _probe(self, request: Request, prompt: str, answer: Any) -> tuple[str, str]:
        answer = "" if answer is None else str(answer).strip()
        fields = {"prompt": prompt, "subject": request.subject, "target_new": answer or "?"}
        probe = parse_request(fields, request.position)
        self.prompter.encode(probe.prompt, answer=probe.target)
        return probe.prompt, answer and probe.target

    def _rated(self, prompts: Texts, answers: Texts) -> list[tuple[Likelihood, Likelihood]]:
        """Each answer as our edits spell it, and after a space, as the host's own editors do."""
        pairs = []
        for prompt, answer in _paired(prompts, answers):
            encoded = self.prompter.encode(prompt, answer=answer)
            # Of an empty answer, the host scores the space.
            own = encoded.answer or self.prompter.plain(" ")
            spaced = self._as_text.encode("a", answer=answer).answer or own
            fits = len(encoded.prompt) + len(spaced) <= self.network.window
            pairs += [(encoded.prompt, own), (encoded.prompt, spaced if fits else own)]
        with self.network.frozen():
            rated = likelihoods(self.network, pairs)
        return list(zip(rated[::2], rated[1::2], strict=True))

    def _replies(
        self, prompts: Sequence[str], complete: Callable[[str], object] = lambda text: False
    ) -> list[str]:
        prompter = self.prompter

        def finished(_: int, tokens: list[int]) -> bool:
            return tokens[-1] in prompter.special_tokens or bool(complete(prompter.decode(tokens)))

        encoded = [prompter.encode(prompt).prompt for prompt in prompts]
        with self.network.frozen():
            written = generate(self.network, encoded, [MAX_NEW_TOKENS] * len(encoded), finished)
        return [prompter.decode(continuation.tokens) for continuation in written]


def _paired(prompts: Texts, answers: Any) -> list[tuple[str, str]]:
    """A single answer serves all the prompts."""
    prompts = _listed(prompts)
    answers = answers if isinstance(answers, list | tuple) else [answers] * len(prompts)
    if len(answers) != len(prompts):
        raise InputError(f"has {len(answers)} answers for {len(prompts)} prompts")
    return list(zip(prompts, answers, strict=True))


def _listed(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
