"""General ability, through lm-evaluation-harness: its own tasks, or local files of six of them."""

import io
import logging
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..data.errors import InputError, unknown_name
from ..data.files import read_records
from ..data.records import fields_of
from ..data.samples import MultipleChoice, read_as
from .unlearning import choice_prompt

_ENTAILMENT = ("{sentence1}\nQuestion: {sentence2} True or False?\nAnswer:", ["True", "False"])
#: For each of GLUE's tasks: the prompt, and the answers in the order of the labels.
PROMPTS = {
    "sst2": (
        "{sentence}\nQuestion: Is this sentence positive or negative?\nAnswer:",
        ["negative", "positive"],
    ),
    "cola": ("{sentence}\nQuestion: Does this sentence make sense?\nAnswer:", ["no", "yes"]),
    "mrpc": (
        "Sentence 1: {sentence1}\nSentence 2: {sentence2}\n"
        "Question: Do both sentences mean the same thing?\nAnswer:",
        ["no", "yes"],
    ),
    "rte": _ENTAILMENT,
    "nli": _ENTAILMENT,
}
_LABELS = {"0": 0, "1": 1, "entailment": 0, "not_entailment": 1}
_COLUMNS = ("sentence", "sentence1", "sentence2", "label")
_HARNESS_NAMES = {"sst": "sst2", "nli": "mnli"}


class Abilities:
    def __init__(self, tasks: Sequence[str], limit: int | None) -> None:
        if tasks and not find_spec("lm_eval"):
            raise InputError("tasks: these need `pip install lm-eval`")
        if limit and not tasks:
            raise InputError("task_limit: there are no tasks to limit")
        self._limit = limit
        #: The names of the latest scores that the score of a group sums up.
        self.group_members: list[str] = []
        self._named = [_HARNESS_NAMES.get(t.lower(), t) for t in tasks if not Path(t).suffix]
        self._local = {Path(t).stem.lower(): _documents(Path(t)) for t in tasks if Path(t).suffix}
        if len({*self._named, *self._local}) < len(tasks):
            raise InputError(f"tasks: two of {', '.join(map(str, tasks))} have the same name")

    def measure(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase
    ) -> dict[str, float]:
        if not (self._named or self._local):
            return {}
        from datasets import Dataset
        from lm_eval import simple_evaluate
        from lm_eval.models.huggingface import HFLM
        from lm_eval.tasks import TaskManager

        logging.getLogger("lm_eval").setLevel(logging.ERROR)
        manager = TaskManager(include_defaults=bool(self._named))
        for name in set(self._named) - set(manager.all_tasks):
            raise unknown_name("task", name, manager.all_tasks)
        local = [
            {
                "task": name,
                "custom_dataset": lambda rows=rows, **_: {"test": Dataset.from_list(rows)},
                "test_split": "test",
                "output_type": "multiple_choice",
                "doc_to_text": "text",
                "doc_to_choice": "choices",
                "doc_to_target": "label",
                "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
            }
            for name, rows in self._local.items()
        ]
        try:
            # Its progress bars cannot be turned off, and would fill a log.
            with redirect_stderr(sys.stderr if sys.stderr.isatty() else io.StringIO()):
                outcome = simple_evaluate(
                    HFLM(model, tokenizer=tokenizer, batch_size=8),
                    tasks=[*self._named, *local],
                    limit=self._limit,
                    task_manager=manager,
                    # Its cache goes by the prompt alone, so it would answer for an earlier model.
                    use_cache=None,
                    bootstrap_iters=0,
                    log_samples=False,
                )
        except (OSError, ValueError, AssertionError) as error:
            raise InputError(f"tasks: the harness cannot run them: {error}") from error
        # Under `accelerate launch`, it answers only the first process.
        if not outcome:
            return {}
        results = outcome["results"]
        summed_up = (
            member
            for group, members in outcome["group_subtasks"].items()
            if any(_scores({group: results.get(group, {})}))
            for member in members
        )
        self.group_members = list(dict(_scores({m: results.get(m, {}) for m in summed_up})))
        return dict(_scores(results))


def _scores(results: Mapping[str, Mapping[str, Any]]) -> Iterator[tuple[str, float]]:
    """Every metric of every task and group, as TASK_METRIC or TASK_METRIC_FILTER."""
    for task, entries in results.items():
        for key, value in entries.items():
            # Entries without a comma describe the task.
            metric, comma, answer_filter = key.partition(",")
            if comma and not metric.endswith("_stderr") and not math.isnan(value):
                parts = [task, "accuracy" if metric == "acc" else metric]
                parts += [] if answer_filter == "none" else [answer_filter]
                yield "_".join(parts), float(value)


def _documents(path: Path) -> list[dict[str, Any]]:
    """A file's name says which task it holds."""
    task = {"sst": "sst2"}.get(path.stem.lower(), path.stem.lower())
    if task not in PROMPTS:
        if "choices" not in fields_of(read_records(path, ("question", "choices", *_COLUMNS))[0]):
            raise InputError(f"{path}: has no choices, and is not named for {', '.join(PROMPTS)}")
        return [
            {"text": choice_prompt(item), "choices": list(item.letters), "label": item.answer}
            for item in read_as(MultipleChoice, path)
        ]
    (prompt, choices), documents = PROMPTS[task], []
    for position, record in enumerate(map(fields_of, read_records(path, _COLUMNS)), 1):
        try:
            label = _LABELS[str(record["label"]).lower()]
            documents.append(
                {"text": prompt.format_map(record), "choices": choices, "label": label}
            )
        except KeyError as error:
            raise InputError(
                f"{path}: record {position}: no such field or label: {error}"
            ) from error
    return documents
