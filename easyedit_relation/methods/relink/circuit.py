"""What tagging, linking and mending have in common: examples to read, and switches to teach."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ...engine.hardware import Precision, fast_products
from ...engine.prompter import Encoded
from ...engine.readers import LayerReader
from ...engine.tree import Tokens
from ...engine.workspace import Workspace
from .claims import Claim
from .lessons import Lesson, Schedule, learn
from .neurons import NeuronPool, Switches, input_modules
from .survey import Site, Survey
from .wordings import Wording, Writer


class Examples:
    """Token sequences, each kept once, that are read at their last token."""

    def __init__(self) -> None:
        self._rows: dict[Tokens, int] = {}

    def add(self, tokens: Tokens) -> int:
        return self._rows.setdefault(tokens, len(self._rows))

    def reader(self, work: Workspace) -> LayerReader:
        return LayerReader(work.network, list(self._rows))


@dataclass
class Circuit:
    work: Workspace
    survey: Survey
    pool: NeuronPool
    writer: Writer
    max_steps: int
    kl_factor: float
    precision: Precision
    #: The neurons that each subject has been given, as (layer, neuron).
    neurons: dict[str, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))

    def read(self, reader: LayerReader, site: Site) -> Tensor:
        """What the site's MLP reads."""
        return reader.inputs(site.layer, input_modules(self.work.network, site.layer)[0])

    def roughly(self, depth: int) -> AbstractContextManager[None]:
        """Faster products in the first blocks, for readings whose rounding will average out."""
        return fast_products(self.work.network.blocks[:depth], self.precision)

    def encode(self, claim: Claim, wording: Wording | None = None) -> Encoded:
        prompt = (wording or claim.wording).about(claim.subject)
        return self.work.prompter.encode(prompt, claim.subject, claim.answer)

    def tagged(self, claim: Claim, wordings: Sequence[Wording]) -> list[Encoded]:
        """The prompts that a tag reaches. A text's first token, where attention rests, has none."""
        encoded = (self.encode(claim, wording) for wording in wordings)
        return [prompt for prompt in encoded if prompt.subject.stop > 1]

    def teach(
        self,
        site: Site,
        switches: Switches,
        lessons: Sequence[Lesson],
        start: Tensor,
        steps: int,
        learning_rate: float,
    ) -> None:
        """Learn and write what the switches put out."""
        network, rate = self.work.network, learning_rate * float(site.scale)
        steps = min(steps, self.max_steps)
        schedule = Schedule(steps, self.max_steps, rate, self.kl_factor, self.precision)
        self.write(switches, learn(network, switches, lessons, start, schedule))

    def write(self, switches: Switches, outputs: Tensor) -> None:
        self.work.write(switches.layer, switches.update(outputs, self.work.network.key_size))

    def own(self, switches: Switches, subjects: Sequence[str]) -> None:
        """Note which subject each of the neurons belongs to."""
        for subject, neuron in zip(subjects, switches.neurons, strict=True):
            self.neurons[subject].append((switches.layer, neuron))

    def noise(self, count: int) -> Tensor:
        """Rows as wide as the hidden state, which no other subject or claim has."""
        generator = torch.Generator().manual_seed(self.writer.random.getrandbits(32))
        noise = torch.randn(count, self.work.network.hidden_size, generator=generator)
        return noise.to(self.work.network.device)
