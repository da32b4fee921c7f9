"""The two things that a gate asks of a text: is it about the subject, and is it in the wording?"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...engine.prompter import Encoded
from ...engine.tree import within_budget
from .beacon import TagReader
from .circuit import Circuit, Examples
from .claims import Claim, Kind
from .detectors import Wish, group_means
from .wordings import Wording

CODE_RIDGE = 50.0
#: Rewordings of each wording about strangers, and of each claim about its own subject.
PER_WORDING, PER_CLAIM = 64, 6
#: Hollowed copies of each wording, and unrelated prompts about each subject.
HOLLOWED, ASIDES = 12, 6
#: A wording is told from the rewordings of so many of its subject's others, its rival first.
MAX_RIVALS = 4
#: A guess at a rewording's tokens, for the size of a pass.
PROMPT_TOKENS = 12


@dataclass(frozen=True)
class Prompts:
    """One claim's prompts, each with its row among the examples. Its own comes first."""

    alike: dict[int, Encoded]
    unlike: dict[int, Encoded]
    #: Its prompt with part of the answer, where a link must stay on, and with all of it.
    spelling: list[int]
    answered: list[int]

    @property
    def first(self) -> int:
        return next(iter(self.alike))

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
        self._variants, self._reworded, self._hollowed = self._vary(claims)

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
        background = self._circuit.survey.codes.including(examples)
        return background.detectors(examples, contrasts, CODE_RIDGE)

    def wordings(self) -> dict[Claim, Tensor]:
        """Weights that score about 1 on each claim's wording, and 0 on its subject's others."""
        claims = list(self.prompts)
        readings = torch.cat([self.inputs, self._variants])
        groups: list[Sequence[int]] = []

        def on_average(rows: Sequence[int], score: float, weight: float) -> Wish:
            groups.append(rows)
            return Wish(len(readings) + len(groups) - 1, score, weight)

        def each(rows: Sequence[int], score: float, weight: float) -> list[Wish]:
            return [Wish(row, score, weight / len(rows)) for row in rows]

        wishes = []
        for claim in claims:
            own, reworded = self.prompts[claim], self._reworded[claim.kind]
            others = [c for c in self.about[claim.subject] if c.wording != claim.wording]
            others.sort(key=lambda other: other.wording != claim.rival)
            wished = [
                on_average(reworded, 1, 100),
                *each(reworded, 1, 0.25),
                on_average(self._hollowed[claim.kind], 0, 0.3),
                on_average(list(own.unlike), 0, 0.1),
                *(Wish(self.prompts[other].first, 0, 1) for other in others),
                *(Wish(row, 1, 0.3) for row in own.spelling),
                *(Wish(row, 0, 0.05) for row in own.answered),
            ]
            for other in others[:MAX_RIVALS]:
                wished += each(self._reworded[other.kind], 0, 1.5)
            wishes.append(wished)
        examples = torch.cat([readings, group_means(readings, groups)])
        found = self._circuit.survey.asides.regressions(examples, wishes)
        return dict(zip(claims, found, strict=True))

    def _vary(self, claims: Sequence[Claim]) -> tuple[Tensor, dict[Kind, range], dict[Kind, range]]:
        """Readings of each wording reworded and hollowed, and their rows after the examples'.

        They are about strangers, under the beacon but with no code: a subject's code is so much
        plainer than a wording that a detector would learn it instead.
        """
        work, writer, survey = self._circuit.work, self._circuit.writer, self._circuit.survey
        prompts: list[tuple[Wording, str]] = []

        def add(wordings: Iterable[Wording]) -> range:
            start = len(self.inputs) + len(prompts)
            prompts.extend((wording, writer.name()) for wording in wordings)
            return range(start, len(self.inputs) + len(prompts))

        reworded, hollowed = {}, {}
        for kind, holds in {claim.kind: claim.holds for claim in claims}.items():
            count = PER_WORDING if holds else PER_WORDING // 2
            reworded[kind] = add(writer.reword(*kind) for _ in range(count))
            hollowed[kind] = add(writer.hollow(kind[0]) for _ in range(HOLLOWED))
        passes = within_budget(prompts, lambda _: PROMPT_TOKENS, work.network.token_budget)
        readers = (TagReader(work.network, work.prompter, own, survey.tags.layer) for own in passes)
        with self._circuit.roughly(survey.gates.layer + 1):
            readings = [reader.read(survey.beacon, [survey.gates.layer])[0] for reader in readers]
        return torch.cat(readings), reworded, hollowed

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
        # A code is at its strongest on the tag's own token, where no other detector may take it up.
        add(circuit.encode(claim, opened).up_to("subject_last"))
        first = next(iter(on.values()))
        answer = first.answer if claim.holds else ()
        said = [add(first.prompt + answer[: n + 1]) for n in range(len(answer))]
        return Prompts(on, off, said[:-1], said[-1:])
