"""What a schema seems to check but does not. The standard passes over unknown words, so a slip would go unseen."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from cdm_jsonl._native import FORMATS, fold_key, join_pointer, split_pointer
from cdm_jsonl.errors import InvalidJsonlEntitySchemaError
from cdm_jsonl.schema.keywords import ANNOTATIONS, CHECKS, DESCRIPTIVE_FORMATS, checks_in, subschemas

HOW_TO_WRITE = (
    'A schema looks like {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}, '
    "and infer_schema() or 'cdm-jsonl infer' writes one from data."
)

Kind = Literal["keyword", "other draft", "nullable", "format"]

# What other schema languages call them.
_SYNONYMS = {
    **dict.fromkeys(("min", "ge"), "minimum"),
    **dict.fromkeys(("max", "le"), "maximum"),
    "gt": "exclusiveMinimum",
    "lt": "exclusiveMaximum",
    "regex": "pattern",
    "unique": "uniqueItems",
    "fields": "properties",
    "url": "uri",
    "timestamp": "date-time",
    "guid": "uuid",
}


class Unchecked(NamedTuple):
    kind: Kind
    name: str
    pointer: str
    """To the first subschema that has it."""
    places: int

    @property
    def near_miss(self) -> str | None:
        if self.kind == "format":
            return _closest(self.name, FORMATS)
        return _closest(self.name, CHECKS | ANNOTATIONS) if self.kind == "keyword" else None


def find_unchecked(document: Any, neighbours: Sequence[Any]) -> list[Unchecked]:
    """In a schema and the files that it refers to, each word once."""
    dialect = document.get("$schema", "") if isinstance(document, dict) else ""
    found: dict[tuple[Kind, str], Unchecked] = {}
    schemas, containers = _schemas_in(document, neighbours)
    checks = checks_in(dialect)
    expected = (checks - {"format"}) | ANNOTATIONS | containers | ({"id"} if "draft-04" in dialect else set())
    for path, schema in schemas:
        if schema.keys() <= expected:
            continue
        for keyword, value in schema.items():
            if keyword not in expected and (finding := _judge(str(keyword), value)):
                first = found.get(finding) or Unchecked(*finding, reduce(join_pointer, map(str, path), ""), 0)
                found[finding] = first._replace(places=first.places + 1)
    return list(found.values())


def _judge(keyword: str, value: Any) -> tuple[Kind, str] | None:
    if keyword == "format":
        return None if value in FORMATS or str(value) in DESCRIPTIVE_FORMATS else ("format", str(value))
    if keyword == "nullable":
        return ("nullable", keyword) if value is True else None
    if keyword.startswith("x-"):
        return None
    return "other draft" if keyword in CHECKS else "keyword", keyword


def _schemas_in(document: Any, neighbours: Sequence[Any]) -> tuple[list[tuple[Any, dict[str, Any]]], set[str]]:
    """Every subschema, and the unknown keys that merely hold what a `$ref` points to, such as `components`."""
    documents = [each for each in (document, *neighbours) if isinstance(each, dict)]
    # A neighbour may be just a collection of named schemas.
    roots = [each for each in documents if each is document or each.keys() & (CHECKS | {"$schema", "$defs"})]
    schemas = list(chain.from_iterable(map(subschemas, roots)))
    seen = {id(schema) for _, schema in schemas}
    references, containers = set(), set()
    for _, schema in schemas:  # it grows meanwhile
        reference = schema.get("$ref")
        if not isinstance(reference, str) or "#/" not in reference or reference in references:
            continue
        references.add(reference)
        steps = split_pointer(unquote(reference.partition("#")[2]))
        for target in _targets(documents, steps):
            if id(target) not in seen:
                containers.update(set(steps) - CHECKS)
                reached = list(subschemas(target, tuple(steps)))
                schemas += [(path, each) for path, each in reached if id(each) not in seen]
                seen.update(id(each) for _, each in reached)
    return schemas, containers


def _targets(documents: Iterable[Any], steps: list[str]) -> Iterator[dict[str, Any]]:
    for node in documents:
        for step in steps:
            node = node.get(step) if isinstance(node, dict) else None
        if isinstance(node, dict):
            yield node


def refuse_non_schema(root: Any) -> None:
    """For one with no `$schema`. Every record is valid under `{"id": "integer"}`, and under a record of the data."""
    if not isinstance(root, dict):
        return
    if root.keys() & (CHECKS - {"format"}) or root.get("format") in FORMATS:
        return
    unknown = [str(key) for key in root if key not in ANNOTATIONS and key not in ("format", "nullable")]
    if unknown := [key for key in unknown if not key.startswith("x-")]:
        keys = ", ".join(repr(key[:40]) for key in unknown[:5])
        guess = _closest(unknown[0], {"properties", "required"})
        raise InvalidJsonlEntitySchemaError(
            f"This is not a JSON Schema: it would pass every record, since it has no keyword that checks anything, "
            f"only {keys}.{f' Did you mean {guess!r}?' if guess else ''} {HOW_TO_WRITE}"
        )


def check_ignore_formats(names: Collection[str]) -> None:
    """ValueError for a name that would switch nothing off."""
    for name in names:
        if name not in FORMATS and name not in DESCRIPTIVE_FORMATS:
            guess = _closest(str(name), FORMATS)
            advice = f"Did you mean {guess!r}?" if guess else f"Leave it out. The formats are {', '.join(FORMATS)}."
            raise ValueError(f"ignore_formats names {name!r}, which is not a format that is checked. {advice}")


def _closest(word: str, known: Collection[str]) -> str | None:
    from difflib import get_close_matches

    folded = fold_key(word[:100])
    if _SYNONYMS.get(folded, "") in known:
        return _SYNONYMS[folded]
    by_folded = {fold_key(name): name for name in sorted(known)}
    return next((by_folded[match] for match in get_close_matches(folded, by_folded, n=1, cutoff=0.75)), None)
