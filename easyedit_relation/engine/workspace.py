"""All that a method needs while it edits."""

from dataclasses import dataclass

import torch

from .delta import Update
from .ledger import Ledger, Recording
from .network import Network
from .prompter import Prompter
from .sampling import sample_prefixes
from .statistics import HostCollector


@dataclass(frozen=True)
class Workspace:
    network: Network
    prompter: Prompter
    recording: Recording
    host_collector: HostCollector | None = None

    @property
    def ledger(self) -> Ledger:
        return self.recording.ledger

    def write(self, layer: int, update: Update) -> None:
        self.recording.write(self.network.projection(layer), update)

    def prefixes(self, count: int, seed: int) -> list[str]:
        """Context prefixes from the unedited model, so that every batch gets the same."""
        key = ("prefixes", count, seed)
        if key not in self.ledger.constants:
            with self.ledger.unedited(), torch.no_grad():
                prefixes = sample_prefixes(self.network, self.prompter, count, seed)
            self.ledger.constants[key] = prefixes
        return self.ledger.constants[key]
