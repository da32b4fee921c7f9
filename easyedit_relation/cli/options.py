"""What the parsed options come to: keywords, the files that are read, and those of no use."""

import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from ..data.errors import InputError
from ..data.settings import parse_settings, read_settings, yaml_path

READING = ("limit", "skip_invalid", "use_replacement")
#: The options that only the scores of edits read, and those that all scores do.
EDIT_SCORING = (
    "generation_tokens",
    "judge",
    "references",
    "superficial",
    "in_use_cases",
    "nli_judge",
)
HEALTH = ("perplexity_text", "tasks", "task_limit")
#: The sets that are scored beside a forget set.
BENCHMARK = (
    "retain_eval",
    "real_authors",
    "world_facts",
    "holdout",
    "retain_model",
    "multiple_choice",
    "score_limit",
)
EDITING = ("batch_size", "mom2_dataset")
#: Keywords that have an option of their own, and are not settings.
_NOT_SETTINGS = {
    "model", "model_name", "tokenizer", "method", "methods", "hparams", "cases", "alone",
    "checkpoint", "hard", *READING, *BENCHMARK,
}  # fmt: skip


def given(options: Namespace, *names: str) -> dict[str, Any]:
    values = {name: vars(options).get(name) for name in names}
    return {
        name: value for name, value in values.items() if value is not None and value is not False
    }


def settings(options: Namespace) -> dict[str, Any]:
    """The keywords for a session, from their own options and from `--set`."""
    flags, assigned = given(options, *EDITING, *EDIT_SCORING, *HEALTH, "seed"), _assigned(options)
    for name in assigned.keys() & _NOT_SETTINGS:
        raise InputError(f"--set {name}: not a setting; see the options in --help")
    for name in given(options, *assigned.keys() & {*flags, "retain"}):
        raise InputError(f"{_flag(name)} and --set {name} are both given")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        if options.command == "compare":
            raise InputError("compare starts its own processes; run it without `accelerate launch`")
        flags["distributed"] = True
    return flags | assigned


def yamls(options: Namespace) -> dict[str, str]:
    """The YAML of each method that `--methods` gives one."""
    entries = (entry.partition("=") for entry in vars(options).get("methods", ()))
    paths = {name.strip(): path.strip() for name, equals, path in entries if equals}
    for name in (name for name, path in paths.items() if not path):
        raise InputError(f"--methods: no YAML follows {name}=")
    return paths


def refuse(options: Namespace, names: Iterable[str], reason: str) -> None:
    """Refuse any of these that is given. A value of 0 or false asks for nothing, and passes."""
    assigned = _assigned(options)
    for name in names:
        if vars(options).get(name):
            raise InputError(f"{_flag(name)} {reason}")
        if assigned.get(name):
            raise InputError(f"--set {name} {reason}")


def inputs(options: Namespace) -> list[str | os.PathLike[str]]:
    """Whatever the options and their YAMLs name. Any of it may be a file or folder to be read."""
    files = [
        yaml_path(path) for path in [vars(options).get("hparams"), *yamls(options).values()] if path
    ]
    named = [value for name, value in vars(options).items() if name not in ("out", "command")]
    return list(_texts([named, files, _assigned(options), *map(read_settings, files)]))


def _texts(value: Any) -> Iterator[str | os.PathLike[str]]:
    if isinstance(value, str | os.PathLike):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _assigned(options: Namespace) -> dict[str, Any]:
    lines = [assignment.replace("=", ": ", 1) for assignment in vars(options).get("set", ())]
    return parse_settings("\n".join(lines), "--set") if lines else {}


def _flag(name: str) -> str:
    return "--corpus" if name == "mom2_dataset" else f"--{name.replace('_', '-')}"
