"""One schema out of a larger file, usually an OpenAPI description, as a JSON Schema that stands alone."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urldefrag, urljoin

from cdm_jsonl._native import join_pointer, split_pointer
from cdm_jsonl.errors import UnresolvableJsonlSchemaRefError
from cdm_jsonl.schema.identifiers import Identifiers, Location
from cdm_jsonl.schema.keywords import HOLDS_NAMED_SCHEMAS, HOLDS_SCHEMAS, subschemas

DRAFT_2020_12 = "https://json-schema.org/draft/2020-12/schema"

_REPLACED_BY_THE_BUNDLE = {"$defs", "definitions", "$id", "$schema"}
# Strictly, nothing counts beside a `$ref` before 3.1. But `nullable` is often written there, and is meant.
_KEPT_BESIDE_A_REFERENCE = {"$ref", "description", "nullable", "x-nullable"}


class Extracted(NamedTuple):
    identity: Any
    """What stored datasets hash, so it must stay the same for the same file."""
    rules: Any
    """What records are checked against."""


def extract_schema(document: Any, uri: str, pointer: str, read: Callable[[str], Any]) -> Extracted:
    """The schema at `pointer` in `document`, with all that it refers to gathered under `$defs`."""
    if not pointer:
        folder = "/definitions" if "swagger" in document else "/components/schemas"
        schemas = document
        for step in split_pointer(folder):
            schemas = schemas.get(step) if isinstance(schemas, dict) else None
        names = ", ".join(map(str, list(schemas)[:8])) if isinstance(schemas, dict) and schemas else "(none)"
        raise UnresolvableJsonlSchemaRefError(
            f"This is an OpenAPI file: choose a schema by adding #{folder}/NAME to its path. Names include: {names}"
        )
    files = _Files(uri, document, read)
    rules = _Rules(files, uri).extract(pointer)
    # The plain bundle is no identity if it lacks a part, since a change to that part would go unnoticed.
    with suppress(UnresolvableJsonlSchemaRefError):
        plain = _Bundle(files, uri).extract(pointer)
        if _outside_references(plain) <= _outside_references(rules):
            return Extracted(plain, rules)
    return Extracted(rules, rules)


def _outside_references(bundle: Any) -> set[str]:
    schemas = [schema for _, schema in subschemas(bundle)]
    anchors = {f"#{schema[key]}" for schema in schemas for key in ("$anchor", "$dynamicAnchor") if key in schema}
    references = {schema["$ref"] for schema in schemas if isinstance(schema.get("$ref"), str)}
    return {reference for reference in references - anchors if not reference.startswith("#/$defs/")}


class _Files:
    """A file and its neighbours, each read once."""

    def __init__(self, uri: str, document: Any, read: Callable[[str], Any]) -> None:
        self._documents = {uri: document}
        self._read = read
        self.identifiers = Identifiers()
        self.identifiers.add_file(uri, document)

    def look_up(self, uri: str, pointer: str) -> Any:
        if uri not in self._documents:
            try:
                self._documents[uri] = self._read(uri)
            except OSError as error:
                raise UnresolvableJsonlSchemaRefError(f"Unable to resolve $ref {uri!r}: {error}") from None
            self.identifiers.add_file(uri, self._documents[uri])
        node = self._documents[uri]
        for step in split_pointer(unquote(pointer if pointer.startswith("/") or not pointer else f"/{pointer}")):
            members = node.items() if isinstance(node, dict) else enumerate(node if isinstance(node, list) else ())
            children = {str(key): child for key, child in members}
            if step not in children:
                advice = "".join(f" Did you mean {name!r}?" for name in get_close_matches(step, children, n=1))
                raise UnresolvableJsonlSchemaRefError(f"Unable to resolve '#{pointer}': there is no {step!r}.{advice}")
            node = children[step]
        return node


class _Bundle:
    """Gathers schemas as they are written, following references to files and pointers."""

    def __init__(self, files: _Files, uri: str) -> None:
        self._files = files
        self._uri = uri
        document = files.look_up(uri, "")
        self._header = document if isinstance(document, dict) else {}
        self._names: dict[Location, str] = {}
        self._pending: list[Location] = []

    def extract(self, pointer: str) -> Any:
        root = self._convert(self._files.look_up(self._uri, pointer), self._uri)
        if not isinstance(root, dict):
            return root
        definitions = {}
        while self._pending:
            target = self._pending.pop()
            definitions[self._names[target]] = self._convert(self._files.look_up(*target), target[0])
        dialect = self._header.get("$schema", DRAFT_2020_12)
        return {"$schema": dialect, **root, **({"$defs": definitions} if definitions else {})}

    def _convert(self, node: Any, uri: str) -> Any:
        if isinstance(node, list):
            return [self._convert(item, uri) for item in node]
        if not isinstance(node, dict):
            return node
        schema: dict[str, Any] = {}
        for keyword, value in self._keywords(node, uri).items():
            if keyword == "$ref" and isinstance(value, str):
                target = self._target(node, uri)
                schema[keyword] = value if target is None else self._reference_to(target)
            elif keyword in HOLDS_SCHEMAS:
                schema[keyword] = self._convert(value, uri)
            elif keyword in HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
                schema[keyword] = {name: self._convert(item, uri) for name, item in value.items()}
            elif keyword not in _REPLACED_BY_THE_BUNDLE:
                schema[keyword] = value
        is_openapi = "openapi" in self._header or "swagger" in self._header
        return _admit_null(_with_numeric_bounds(schema)) if is_openapi else schema

    def _keywords(self, node: dict[str, Any], uri: str) -> dict[str, Any]:
        return node

    def _target(self, node: dict[str, Any], uri: str) -> Location | None:
        """None leaves the reference to the engine, which knows the metaschemas and refuses other remote ones."""
        file, fragment = urldefrag(urljoin(uri, node["$ref"]))
        return (file, fragment) if file.startswith("file:") and fragment[:1] in {"", "/"} else None

    def _reference_to(self, target: Location) -> str:
        if target not in self._names:
            name = unquote((target[1] or target[0]).rpartition("/")[2])
            while name in self._names.values():
                name += f"_{len(self._names)}"
            self._names[target] = name
            self._pending.append(target)
        return f"#/$defs{quote(join_pointer('', self._names[target]))}"


class _Rules(_Bundle):
    """Also follows `$id` and `$anchor`, and applies the rules that OpenAPI had before 3.1."""

    def _target(self, node: dict[str, Any], uri: str) -> Location | None:
        if identified := self._files.identifiers.find(node):
            # Many files have an `$id` and still point from the root of the file.
            with suppress(UnresolvableJsonlSchemaRefError):
                self._files.look_up(*identified)
                return identified
        file, fragment = urldefrag(urljoin(uri, node["$ref"]))
        if not file.startswith("file:"):
            return None
        self._files.look_up(file, "")  # to learn its anchors
        return self._files.identifiers.within((file, ""), fragment)

    def _keywords(self, node: dict[str, Any], uri: str) -> dict[str, Any]:
        if "swagger" not in self._header and str(self._header.get("openapi")).split(".")[:2] != ["3", "0"]:
            return node
        if isinstance(node.get("$ref"), str):
            return {keyword: value for keyword, value in node.items() if keyword in _KEPT_BESIDE_A_REFERENCE}
        if "required" not in node and "allOf" not in node:
            return node
        write_only = {
            name
            for part, part_uri in self._parts(node, uri, set())
            if isinstance(part.get("properties"), dict)
            for name, schema in part["properties"].items()
            if any(each.get("writeOnly") is True for each, _ in self._parts(schema, part_uri, set()))
        }
        return _without_required(node, write_only) if write_only else node

    def _parts(self, node: Any, uri: str, seen: set[int]) -> Iterator[tuple[dict[str, Any], str]]:
        """The schemas that all apply where this one does, through `$ref` and `allOf`."""
        if not isinstance(node, dict) or id(node) in seen:
            return
        seen.add(id(node))
        if not isinstance(node.get("$ref"), str):
            yield node, uri
            for part in node["allOf"] if isinstance(node.get("allOf"), list) else ():
                yield from self._parts(part, uri, seen)
        elif target := self._target(node, uri):
            yield from self._parts(self._files.look_up(*target), target[0], seen)


def _without_required(node: Any, names: set[str]) -> Any:
    """OpenAPI 3.0 requires a `writeOnly` property only in requests, and records are what an API gave."""
    if not isinstance(node, dict) or "$ref" in node:
        return node
    node = dict(node)
    if isinstance(node.get("required"), list):
        node["required"] = [name for name in node["required"] if not (isinstance(name, str) and name in names)]
    if isinstance(node.get("allOf"), list):
        node["allOf"] = [_without_required(part, names) for part in node["allOf"]]
    return node


def _with_numeric_bounds(schema: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI 3.0 writes `minimum: 0, exclusiveMinimum: true` for `exclusiveMinimum: 0`."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    return schema


def _admit_null(schema: dict[str, Any]) -> dict[str, Any]:
    if schema.pop("nullable", schema.pop("x-nullable", False)) is not True:
        return schema
    if schema.keys() & {"$ref", "allOf", "anyOf", "oneOf", "not", "const"}:
        description = {"description": schema.pop("description")} if "description" in schema else {}
        return {**description, "anyOf": [schema, {"type": "null"}]}
    for keyword, null in (("type", "null"), ("enum", None)):
        if keyword in schema:
            allowed = schema[keyword] if isinstance(schema[keyword], list) else [schema[keyword]]
            schema[keyword] = allowed if null in allowed else [*allowed, null]
    return schema
