"""Reading a YAML file of settings."""

from pathlib import Path
from typing import Any

import yaml

from .errors import InputError
from .files import PathLike, read_text

MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 16
MAX_YAML_ALIASES = 16


def yaml_path(path: PathLike) -> Path:
    """As in EasyEdit, the suffix may be left out."""
    return Path(path) if Path(path).is_file() or _is_yaml(path) else Path(f"{path}.yaml")


def _is_yaml(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def read_settings(path: PathLike) -> dict[str, Any]:
    return parse_settings(read_text(path, MAX_YAML_BYTES), path)


def parse_settings(text: str, path: PathLike) -> dict[str, Any]:
    try:
        _check_limits(text, path)
        settings, document = yaml.safe_load(text), yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from error
    if not (isinstance(settings, dict) and document):
        raise InputError(f"{path}: expected lines of the form `name: value`")
    seen = set()
    for key, _ in document.value:
        if (name := key.value.casefold()) in seen:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: {name} is set twice")
        seen.add(name)
    return {str(key): value for key, value in settings.items()}


def _check_limits(text: str, path: PathLike) -> None:
    depth = aliases = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        aliases += isinstance(event, yaml.AliasEvent)
        if depth > MAX_YAML_DEPTH or aliases > MAX_YAML_ALIASES:
            raise InputError(
                f"{path}: more than {MAX_YAML_DEPTH} levels or {MAX_YAML_ALIASES} aliases"
            )
