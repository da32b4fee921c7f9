"""The beacon: a shift of a subject's last token that makes later tokens attend to it.

Whatever else is written at that token then reaches each later token at nearly the same strength,
so a neuron a few layers up can tell which subject the text is about. It depends only on the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...engine.network import Network
from ...engine.packs import Pack
from ...engine.progress import progress
from ...engine.prompter import Prompter
from ...engine.tree import TokenTree
from .neurons import input_modules
from .wordings import Wording, Writer

STEPS, LEARNING_RATE = 32, 0.25
SUBJECTS, CONTEXTS = 8, 4
#: The size of a code, beside the beacon's.
CODE_SHARE = 0.85
#: What it costs to blur the wording, and to change the model's predictions about the subject.
BLUR_WEIGHT, DRIFT_WEIGHT = 2.0, 2.0
#: How many readings of tagged text are taken, for each dimension of the hidden state.
READINGS_PER_DIMENSION = 2


class TagReader:
    """Reads at the ends of prompts, as if their subjects had tags."""

    def __init__(
        self,
        network: Network,
        prompter: Prompter,
        prompts: Sequence[tuple[Wording, str]],
        tag_layer: int,
    ) -> None:
        tree, places = TokenTree(), []
        for owner, (wording, subject) in enumerate(prompts):
            # A text's first token cannot be tagged.
            prefix = "" if wording.before or " " in subject else "The "
            encoded = prompter.encode(wording.about(subject), subject, prefix=prefix)
            path = tree.branch(encoded.prompt, encoded.position("subject_last"), owner)
            places.append((path[0], path[-1]))
        self._subjects, self._ends = torch.tensor(places, device=network.device).T
        self._network, self._pack, self._above = network, Pack(network, tree), tag_layer + 1
        self._below = self._pack.run(self._pack.embeddings, range(self._above))

    def read(self, tags: Tensor, layers: Sequence[int]) -> list[Tensor]:
        """What those layers' MLPs read. `tags` has a row for each prompt, or one for all."""
        modules = [input_modules(self._network, layer)[0] for layer in layers]
        inputs = self._pack.inputs(self._tagged(tags), range(self._above, layers[-1] + 1), modules)
        return [rows[self._ends] for rows in inputs]

    def predict(self, tags: Tensor, layer: int) -> tuple[Tensor, Tensor]:
        """What one layer's MLP reads, and the next token's log-probabilities."""
        network, module = self._network, input_modules(self._network, layer)[0]
        with network.tracer(network.model, [module], retain_input=True) as seen:
            final = self._pack.run(
                self._tagged(tags), range(self._above, network.depth), self._ends
            )
        inputs = seen[module].input.flatten(0, 1)[self._ends].to(network.device, torch.float32)
        return inputs, network.logits(final).log_softmax(1)

    def _tagged(self, tags: Tensor) -> Tensor:
        tags = tags.expand(len(self._ends), -1).to(self._below)
        return self._below.index_add(0, self._subjects, tags)


@dataclass
class BeaconTrainer:
    network: Network
    prompter: Prompter
    writer: Writer
    tag_layer: int
    gate_layer: int
    #: The beacon's root mean square.
    size: Tensor
    generator: torch.Generator = field(default_factory=lambda: torch.Generator().manual_seed(0))

    def train(self, whitening: Tensor) -> Tensor:
        """The shift under which codes are told apart best, in the metric of `whitening`."""
        beacon = 0.05 * self._noise()
        optimiser = torch.optim.Adam([beacon], betas=(0.8, 0.99))
        for step in progress(range(STEPS), "Training the beacon"):
            reader, codes = self._sample()
            plain, expected = reader.predict(0 * codes, self.gate_layer)
            with torch.enable_grad():
                trial = beacon.detach().requires_grad_()
                tagged, predicted = reader.predict(self.size * trial + codes, self.gate_layer)
                drift = (expected.exp() * (expected - predicted)).sum(1).mean()
                # At first the beacon must find some attention, whatever that costs.
                care = min(1.0, 2 * step / STEPS)
                loss = _loss(plain, tagged - plain, whitening) + care * DRIFT_WEIGHT * drift
                (beacon.grad,) = torch.autograd.grad(loss, trial)
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / STEPS)
            optimiser.step()
            beacon /= beacon.square().mean().sqrt().clamp_min(1)
        return self.size * beacon

    def readings(self, beacon: Tensor, layers: Sequence[int]) -> list[Tensor]:
        """What each layer's MLP reads in prompts about any tagged subject."""
        rounds = -(-READINGS_PER_DIMENSION * self.network.hidden_size // (SUBJECTS * CONTEXTS))
        samples = (self._sample() for _ in range(rounds))
        found = [reader.read(beacon + codes, layers) for reader, codes in samples]
        return [torch.cat(parts) for parts in zip(*found, strict=True)]

    def _sample(self) -> tuple[TagReader, Tensor]:
        """A few prompts about each of some subjects, and the code for each prompt."""
        subjects = [self.writer.name() for _ in range(SUBJECTS)]
        prompts = [(self.writer.anything(), s) for s in subjects for _ in range(CONTEXTS)]
        codes = CODE_SHARE * self.size * self._noise(SUBJECTS).repeat_interleave(CONTEXTS, 0)
        return TagReader(self.network, self.prompter, prompts, self.tag_layer), codes

    def _noise(self, *shape: int) -> Tensor:
        noise = torch.randn(*shape, self.network.hidden_size, generator=self.generator)
        return noise.to(self.network.device)


def _loss(plain: Tensor, shifts: Tensor, whitening: Tensor) -> Tensor:
    """Low where the shifts name the subject, and leave what is known of the wording as it was."""

    def unexplained(rows: Tensor) -> Tensor:
        by_subject = rows.unflatten(0, (SUBJECTS, CONTEXTS))
        deviations = by_subject - by_subject.mean(1, keepdim=True)
        return (deviations @ whitening * deviations).sum()

    # Added to other prompts' readings, the shifts gain nothing by blotting out their own.
    confusion = _confusion(plain.roll(CONTEXTS // 2, 0) + shifts, whitening)
    blur = unexplained(shifts) / unexplained(plain)
    return confusion + BLUR_WEIGHT * blur


def _confusion(inputs: Tensor, whitening: Tensor) -> Tensor:
    """The spread of the readings' similarities, over the gap between one subject's and two's."""
    centred = inputs - inputs.mean(0)
    similarity = centred @ whitening @ centred.T
    subject = torch.arange(SUBJECTS, device=inputs.device).repeat_interleave(CONTEXTS)
    same = subject[:, None] == subject
    alike, unlike = similarity[same.triu(1)], similarity[~same]
    gap = alike.mean() - unlike.mean()
    spread = (alike.var() + unlike.var()).sqrt()
    # The logarithm of spread / gap, carried on smoothly where there is no gap yet.
    return -torch.nn.functional.softplus(gap / spread, beta=4).log()
