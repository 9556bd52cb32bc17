"""Refuses a small document that stands for a huge one, because its parts are shared by parts that are shared."""

from collections.abc import Callable, Iterable
from typing import Any

_VALUE_BYTES = 16
_MAX_REPEATED_BYTES = 16 * 2**20  # about a million values

Contents = Callable[[Any], str | Iterable[Any] | None]
"""A node's text, its children, or None if it has neither."""


def json_contents(value: Any) -> str | Iterable[Any] | None:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, str | list | tuple) else None


def refuse_repetition(root: Any, contents: Contents = json_contents) -> None:
    """ValueError if writing each shared part out in full would add too much. It visits each part once."""
    sizes: dict[int, int] = {}
    repeated = 0

    def size_of(node: Any) -> int:
        nonlocal repeated
        if id(node) in sizes:
            repeated += sizes[id(node)]
            if repeated > _MAX_REPEATED_BYTES:
                raise ValueError(
                    "its YAML aliases or shared dicts repeat over a million values. "
                    "Put the repeated parts under $defs, and use $ref"
                )
            return sizes[id(node)]
        inside = contents(node)
        if inside is None or (isinstance(inside, str) and len(inside) < 100):  # Python shares these by itself
            return _VALUE_BYTES
        sizes[id(node)] = 0  # a cycle is refused later, and only if the schema includes it
        sizes[id(node)] = _VALUE_BYTES + (len(inside) if isinstance(inside, str) else sum(map(size_of, inside)))
        return sizes[id(node)]

    size_of(root)
