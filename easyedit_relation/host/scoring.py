"""The relation metrics, among those that EasyEdit's editor returns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..data.cases import RelationCase
from ..data.requests import Request, naming
from ..engine.ledger import Ledger
from ..metrics.observation import Observation
from ..metrics.relation import observe


class HostScores:
    """The host asks for one request's scores at a time. These are worked out in batches."""

    def __init__(
        self, editor: Any, records: Sequence[Mapping[str, Any]], requests: Sequence[Request]
    ) -> None:
        self._editor = editor
        self._cases = {
            request.position: _case(record, request)
            for record, request in zip(records, requests, strict=True)
            if request.old_prompt
        }
        ledger = Ledger.of(editor.model)
        with ledger.unedited():
            self._unedited = self._observe(self._cases)
        self._latest = self._observe(self._cases) if ledger.batches else dict(self._unedited)

    def edited(self, requests: Sequence[Request]) -> None:
        self._latest |= self._observe(request.position for request in requests)

    def of(self, request: Request) -> dict[str, list[float]]:
        """The scores from the start of the call, or from just after the request's own batch."""
        position = request.position
        if position not in self._cases:
            return {}
        return self._latest[position].against(self._unedited[position])

    def _observe(self, positions: Iterable[int]) -> dict[int, Observation]:
        cases = {
            position: self._cases[position] for position in positions if position in self._cases
        }
        network, prompter = self._editor.hparams.open(self._editor.model, self._editor.tok)
        with network.frozen():
            return dict(zip(cases, observe(network, prompter, list(cases.values())), strict=True))


def _case(record: Mapping[str, Any], request: Request) -> RelationCase:
    """Our probes where the request has them, and otherwise the host's."""
    rephrased = record["rephrase_prompt"] or []
    fields = {
        "new_paraphrases": [rephrased] if isinstance(rephrased, str) else rephrased,
        "neighbours": [
            {"prompt": prompt, "answer": answer}
            for probe in record["locality"].values()
            for prompt, answer in zip(probe["prompt"], probe["ground_truth"], strict=True)
            if answer
        ],
        **{name: value for name, value in record.items() if name in RelationCase.model_fields},
        "object": request.target,
        "old_prompt": request.old_prompt,
        "new_prompt": request.prompt,
    }
    with naming(request):
        return RelationCase.model_validate(fields)
