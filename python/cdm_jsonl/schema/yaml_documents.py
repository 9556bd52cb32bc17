"""YAML read as the JSON that it stands for."""

import re
from typing import Any

import yaml


class _JsonLoader(yaml.CSafeLoader):
    """PyYAML follows YAML 1.1, where `NO` is false, `12:30` is 750 and `1e3` is text. Schemas are written in 1.2."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own way to start a loader afresh)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+\.[0-9]*|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _JsonLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def load_yaml(content: bytes) -> Any:
    """ValueError if it is not one YAML document."""
    try:
        return yaml.load(content, _JsonLoader)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
