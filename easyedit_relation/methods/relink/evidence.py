"""The two things that a gate asks of a text: is it about the subject, and is it in the wording?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...engine.prompter import Encoded
from .beacon import TagReader
from .circuit import Circuit, Examples
from .claims import Claim
from .wordings import Wording

CODE_RIDGE = 50.0
#: Rewordings of each wording about strangers, and of each claim about its own subject.
PER_WORDING, PER_CLAIM = 64, 6
#: Unrelated prompts about each subject.
ASIDES = 6


@dataclass(frozen=True)
class Prompts:
    """One claim's prompts, each with its row among the examples. Its own comes first."""

    alike: dict[int, Encoded]
    unlike: dict[int, Encoded]
    #: Its prompt with part of the answer, where a link must stay on, and with all of it.
    spelling: list[int]
    answered: list[int]

    @property
    def tagged(self) -> list[int]:
        return [*self.alike, *self.unlike, *self.spelling]


class Evidence:
    """What the gates' layer reads in prompts about the subjects, and detectors fitted on that.

    It is made before the subjects are tagged, and `read_tagged` is called after.
    """

    def __init__(self, circuit: Circuit, claims: Sequence[Claim]) -> None:
        self._circuit, self._examples = circuit, Examples()
        self.about: dict[str, list[Claim]] = defaultdict(list)
        for claim in claims:
            self.about[claim.subject].append(claim)
        self.prompts = {claim: self._write(claim) for claim in claims}
        self.tagged_rows = [row for own in self.prompts.values() for row in own.tagged]
        self.reader = self._examples.reader(circuit.work)
        self.reader.settle(circuit.survey.tags.layer)
        self._untagged = self.inputs = circuit.read(self.reader, circuit.survey.gates)
        kinds = {(claim.wording, claim.rival): claim.holds for claim in claims}
        self._rewordings = {kind: self._reword(*kind, holds) for kind, holds in kinds.items()}

    def read_tagged(self) -> None:
        site = self._circuit.survey.gates
        self.reader.settle(site.layer)
        self.inputs = self._circuit.read(self.reader, site)

    def subjects(self, names: Sequence[str]) -> Tensor:
        """For each subject, weights that score 1 wherever its code has arrived."""
        count, contrasts = len(self.inputs), []
        for name in names:
            rows = [row for claim in self.about[name] for row in self.prompts[claim].tagged]
            # The same prompts without the tag, so that the subject's own looks do not count.
            contrasts.append((rows, [count + row for row in rows]))
        examples = torch.cat([self.inputs, self._untagged])
        return self._circuit.survey.gates.tagged.detectors(examples, contrasts, CODE_RIDGE)

    def wording(self, claim: Claim) -> Tensor:
        """Weights that score about 1 on the claim's wording, and 0 on others about its subject."""
        inputs, own = self.inputs, self.prompts[claim]
        others = [other for other in self.about[claim.subject] if other.wording != claim.wording]
        rivals = [self._rewordings[other.wording, other.rival] for other in others]
        # Inputs, the score that is wanted for them, and how much each of them matters.
        groups = [
            (self._rewordings[claim.wording, claim.rival].mean(0, keepdim=True), 1.0, 100.0),
            (inputs[list(own.alike)[:1]], 1.2, 0.02),
            (inputs[list(own.unlike)].mean(0, keepdim=True), 0.0, 0.1),
            *((rows, 0.0, 1.5 / len(rows)) for rows in rivals),
            (inputs[[next(iter(self.prompts[other].alike)) for other in others]], 0.0, 1.0),
            (inputs[own.spelling], 1.0, 0.3),
            (inputs[own.answered], 0.0, 0.05),
        ]
        rows = torch.cat([group for group, _, _ in groups])
        wanted, weights = rows.new_tensor([values for group, *values in groups for _ in group]).T
        return self._circuit.survey.asides.regression(rows, wanted, weights)

    def _reword(self, wording: Wording, rival: Wording | None, holds: bool) -> Tensor:
        """Readings of rewordings. They are about strangers, under the beacon but with no code:
        a subject's code is so much plainer than a wording that a detector would learn it instead.
        """
        work, writer, survey = self._circuit.work, self._circuit.writer, self._circuit.survey
        count = PER_WORDING if holds else PER_WORDING // 2
        prompts = [(writer.reword(wording, rival), writer.name()) for _ in range(count)]
        reader = TagReader(work.network, work.prompter, prompts, survey.tags.layer)
        return reader.read(survey.beacon, [survey.gates.layer])[0]

    def _write(self, claim: Claim) -> Prompts:
        circuit, add = self._circuit, self._examples.add
        writer, own = circuit.writer, claim.wording
        share = 1 if claim.holds else 2
        alike = [own, *(writer.reword(own, claim.rival) for _ in range(PER_CLAIM // share))]
        unlike = [writer.aside(own) for _ in range(ASIDES // share)]
        # A subject of one token is tagged only if something stands before it.
        opened = replace(own, before=f"So. {own.before}")
        on, off = (
            {add(encoded.prompt): encoded for encoded in circuit.tagged(claim, wordings)}
            for wordings in ([*alike, opened], [*unlike, replace(opened, after=", and")])
        )
        first = next(iter(on.values()))
        answer = first.answer if claim.holds else ()
        said = [add(first.prompt + answer[: n + 1]) for n in range(len(answer))]
        return Prompts(on, off, said[:-1], said[-1:])
