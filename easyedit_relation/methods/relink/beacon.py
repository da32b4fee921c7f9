"""The beacon: a shift at a subject's last token that makes later tokens attend to it.

A random code that is written with it then reaches each later token at nearly the same strength,
so a neuron a few layers up can tell which subject the text is about. It depends only on the model.
"""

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

STEPS = 40
SUBJECTS, CONTEXTS = 8, 4
#: The size of a code, beside the beacon's.
CODE_SHARE = 0.5
#: How many readings of tagged text are taken, for each dimension of the hidden state.
READINGS_PER_DIMENSION = 2


@dataclass
class BeaconTrainer:
    network: Network
    prompter: Prompter
    writer: Writer
    tag_layer: int
    link_layer: int
    #: The beacon's root mean square.
    size: Tensor
    generator: torch.Generator = field(default_factory=lambda: torch.Generator().manual_seed(0))

    def train(self, whitening: Tensor) -> Tensor:
        """The shift under which codes are told apart best, in the metric of `whitening`."""
        beacon = 0.05 * self._noise()
        optimiser = torch.optim.Adam([beacon], betas=(0.8, 0.99))
        for step in progress(range(STEPS), "Training the beacon"):
            with torch.enable_grad():
                trial = beacon.detach().requires_grad_()
                confusion = _confusion(self._read(self.size * trial), whitening)
                (beacon.grad,) = torch.autograd.grad(confusion, trial)
            optimiser.param_groups[0]["lr"] = (1 - step / STEPS) / 4
            optimiser.step()
            beacon /= beacon.square().mean().sqrt().clamp_min(1)
        return self.size * beacon

    def tagged_moment(self, beacon: Tensor) -> Tensor:
        """The mean of xx' at the link layer, in text about any tagged subject."""
        rounds = READINGS_PER_DIMENSION * self.network.hidden_size // (SUBJECTS * CONTEXTS)
        inputs = torch.cat([self._read(beacon) for _ in range(rounds)])
        return inputs.T @ inputs / len(inputs)

    def _read(self, beacon: Tensor) -> Tensor:
        """What the link layer's MLP reads at the ends of a few prompts about each subject."""
        network, tree, tagged = self.network, TokenTree(), []
        ends: list[int] = []
        for subject in (self.writer.name() for _ in range(SUBJECTS)):
            for _ in range(CONTEXTS):
                prompt = self.writer.unrelated(Wording("", "")).about(subject)
                encoded = self.prompter.encode(
                    prompt, subject, prefix="" if " " in subject else "The "
                )
                path = tree.add(encoded.prompt, owner=len(ends))
                tagged.append(path[encoded.position("subject_last")])
                ends.append(path[-1])
        tags = beacon + CODE_SHARE * self.size * self._noise(SUBJECTS)

        def add_tags(output: Tensor, layer: str) -> Tensor:
            rows = torch.tensor(tagged, device=output.device)
            shifts = tags.repeat_interleave(CONTEXTS, 0).to(output)
            return output.flatten(0, 1).index_add(0, rows, shifts).view_as(output)

        pack, module = Pack(network, tree), input_modules(network, self.link_layer)[0]
        with network.tracer(
            network.model, [network.projection(self.tag_layer)], edit_output=add_tags
        ):
            (inputs,) = pack.inputs(pack.embeddings, range(self.link_layer + 1), [module])
        return inputs[ends]

    def _noise(self, *shape: int) -> Tensor:
        noise = torch.randn(*shape, self.network.hidden_size, generator=self.generator)
        return noise.to(self.network.device)


def _confusion(inputs: Tensor, whitening: Tensor) -> Tensor:
    """The spread of the readings' similarities, over the gap between one subject's and two's."""
    centred = inputs - inputs.mean(0)
    similarity = centred @ whitening @ centred.T
    subject = torch.arange(SUBJECTS, device=inputs.device).repeat_interleave(CONTEXTS)
    same = subject[:, None] == subject
    alike, unlike = similarity[same.triu(1)], similarity[~same]
    gap = (alike.mean() - unlike.mean()).clamp_min(1e-3)
    return ((alike.var() + unlike.var()).sqrt() / gap).log()
