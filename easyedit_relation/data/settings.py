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
        settings = yaml.load(text, _Loader)
    except InputError:
        raise
    except _Unusable as error:
        raise InputError(f"{path}, {error}") from error
    # The scanner lets Python's own errors through, for an escape that is no character.
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path}: not valid YAML: {cause}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path}: expected lines of the form `name: value`")
    return {str(key): value for key, value in settings.items()}


class _Unusable(Exception):
    def __init__(self, node: yaml.Node, cause: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {cause}")


class _Loader(yaml.SafeLoader):
    """The safe loader, which also refuses a repeated key, and says where a value is impossible."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key, _ in node.value:
                if (name := str(key.value).casefold()) in seen:
                    raise _Unusable(key, f"{name} is set twice")
                seen.add(name)
        try:
            # Built at once, a list that holds itself is refused.
            return super().construct_object(node, deep=True)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
            kind = node.tag.rpartition(":")[2].replace("timestamp", "date")
            cause = f"{node.value!r:.40} is not a valid {kind}; put quotes round text"
            raise _Unusable(node, cause) from error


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
