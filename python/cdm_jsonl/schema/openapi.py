"""One schema out of a larger file, usually an OpenAPI description, as a JSON Schema that stands alone."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin

from cdm_jsonl._native import join_pointer, split_pointer
from cdm_jsonl.errors import UnresolvableJsonlSchemaRefError

DRAFT_2020_12 = "https://json-schema.org/draft/2020-12/schema"

# Only these keywords hold schemas: a property or an example that is merely called `nullable` or `$ref` is data.
_HOLDS_SCHEMAS = {
    *("additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not"),
    *("oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"),
}
_HOLDS_NAMED_SCHEMAS = {"dependencies", "dependentSchemas", "patternProperties", "properties"}
_REPLACED_BY_THE_BUNDLE = {"$defs", "definitions", "$id", "$schema"}


def extract_schema(document: Any, uri: str, pointer: str, read: Callable[[str], Any]) -> Any:
    """The schema at `pointer` in `document`, with all that it refers to gathered under `$defs`."""
    is_openapi = isinstance(document, dict) and ("openapi" in document or "swagger" in document)
    if not pointer:
        folder = "/definitions" if "swagger" in document else "/components/schemas"
        schemas = document
        for step in split_pointer(folder):
            schemas = schemas.get(step) if isinstance(schemas, dict) else None
        names = ", ".join(map(str, list(schemas)[:8])) if isinstance(schemas, dict) and schemas else "(none)"
        raise UnresolvableJsonlSchemaRefError(
            f"This is an OpenAPI file: choose a schema by adding #{folder}/NAME to its path. Names include: {names}"
        )
    bundle = _Bundle({uri: document}, read, is_openapi)
    root = bundle.convert(bundle.look_up(uri, pointer), uri)
    if not isinstance(root, dict):
        return root
    definitions = bundle.definitions()
    dialect = document.get("$schema", DRAFT_2020_12)
    return {"$schema": dialect, **root, **({"$defs": definitions} if definitions else {})}


class _Bundle:
    def __init__(self, documents: dict[str, Any], read: Callable[[str], Any], is_openapi: bool) -> None:
        self._documents = documents
        self._read = read
        self._is_openapi = is_openapi
        self._names: dict[tuple[str, str], str] = {}
        self._pending: list[tuple[str, str]] = []

    def look_up(self, uri: str, pointer: str) -> Any:
        if uri not in self._documents:
            try:
                self._documents[uri] = self._read(uri)
            except OSError as error:
                raise UnresolvableJsonlSchemaRefError(f"Unable to resolve $ref {uri!r}: {error}") from None
        node = self._documents[uri]
        for step in split_pointer(unquote(pointer if pointer.startswith("/") or not pointer else f"/{pointer}")):
            members = node.items() if isinstance(node, dict) else enumerate(node if isinstance(node, list) else ())
            children = {str(key): child for key, child in members}
            if step not in children:
                advice = "".join(f" Did you mean {name!r}?" for name in get_close_matches(step, children, n=1))
                raise UnresolvableJsonlSchemaRefError(f"Unable to resolve '#{pointer}': there is no {step!r}.{advice}")
            node = children[step]
        return node

    def definitions(self) -> dict[str, Any]:
        converted = {}
        while self._pending:
            uri, pointer = target = self._pending.pop()
            converted[self._names[target]] = self.convert(self.look_up(uri, pointer), uri)
        return converted

    def convert(self, node: Any, uri: str) -> Any:
        if isinstance(node, list):
            return [self.convert(item, uri) for item in node]
        if not isinstance(node, dict):
            return node
        schema: dict[str, Any] = {}
        for keyword, value in node.items():
            if keyword == "$ref" and isinstance(value, str):
                schema[keyword] = self._redirect(value, uri)
            elif keyword in _HOLDS_SCHEMAS:
                schema[keyword] = self.convert(value, uri)
            elif keyword in _HOLDS_NAMED_SCHEMAS and isinstance(value, dict):
                schema[keyword] = {name: self.convert(item, uri) for name, item in value.items()}
            elif keyword not in _REPLACED_BY_THE_BUNDLE:
                schema[keyword] = value
        return _admit_null(_with_numeric_bounds(schema)) if self._is_openapi else schema

    def _redirect(self, reference: str, base_uri: str) -> str:
        uri, pointer = target = urldefrag(urljoin(base_uri, reference))
        if not uri.startswith("file:") or pointer[:1] not in {"", "/"}:
            return reference  # the engine resolves an anchor, and refuses a remote reference
        if target not in self._names:
            name = unquote((pointer or uri).rpartition("/")[2])
            self._names[target] = f"{name}_{len(self._names)}" if name in self._names.values() else name
            self._pending.append(target)
        return f"#/$defs{quote(join_pointer('', self._names[target]))}"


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
