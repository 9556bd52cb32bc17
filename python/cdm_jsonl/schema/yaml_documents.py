"""YAML read as the JSON that it stands for."""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any

import yaml

from cdm_jsonl.schema.sharing import refuse_repetition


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
    """ValueError if it is not one YAML document, or its aliases expand too far."""
    loader = _JsonLoader(content)
    try:
        if (root := loader.get_single_node()) is None:
            return None
        if b"&" in content:
            refuse_repetition(root, _contents)  # before the values are built, since a merge key copies
        return loader.construct_document(root)
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def _contents(node: yaml.Node) -> str | Iterable[yaml.Node]:
    contents: str | Iterable[yaml.Node] = node.value
    return chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else contents
