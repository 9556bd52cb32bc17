"""The words that a schema may hold, by what they do."""

from collections.abc import Iterator
from typing import Any

# Only these keywords hold schemas: a property or an example that is merely called `nullable` or `$ref` is data.
HOLDS_SCHEMAS = {
    *("additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not"),
    *("oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"),
}
HOLDS_NAMED_SCHEMAS = {"dependencies", "dependentSchemas", "patternProperties", "properties"}
DEFINITIONS = {"$defs", "definitions"}

_DRAFT_4 = {
    *("$ref", "type", "enum", "format", "allOf", "anyOf", "oneOf", "not"),
    *("multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern"),
    *("items", "additionalItems", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
    *("required", "properties", "patternProperties", "additionalProperties", "dependencies"),
}
_DRAFT_6 = _DRAFT_4 | {"const", "contains", "propertyNames"}
_DRAFT_7 = _DRAFT_6 | {"if", "then", "else"}
_DRAFT_2019 = (_DRAFT_7 - {"dependencies"}) | {
    *("dependentRequired", "dependentSchemas", "minContains", "maxContains"),
    *("unevaluatedItems", "unevaluatedProperties", "$recursiveRef"),
}
_DRAFT_2020 = (_DRAFT_2019 - {"additionalItems", "$recursiveRef"}) | {"prefixItems", "$dynamicRef"}
_BY_DRAFT = {"draft-04": _DRAFT_4, "draft-06": _DRAFT_6, "draft-07": _DRAFT_7, "2019-09": _DRAFT_2019}
CHECKS = _DRAFT_7 | _DRAFT_2019 | _DRAFT_2020
"""The keywords that check something in some draft."""

COMMENTARY = {
    *("$comment", "title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "contentSchema"),
    # OpenAPI's, and those that editors and generators write.
    *("discriminator", "example", "externalDocs", "xml"),
    *("markdownDescription", "enumDescriptions", "markdownEnumDescriptions", "deprecationMessage", "enumNames"),
    *("defaultSnippets", "errorMessage", "metamodel_version"),
}
"""The keywords that change no verdict and no row."""
ANNOTATIONS = (
    COMMENTARY | DEFINITIONS | {"$schema", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
)
DESCRIPTIVE_FORMATS = {
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float", "double", "decimal", "decimal128", "byte", "binary", "base64url", "password", "html", "commonmark"),
    *("integer", "number", "string", "boolean"),
}
"""Formats from OpenAPI files, which only say how to hold or show a value."""


def checks_in(dialect: str) -> set[str]:
    """The keywords that check something under this `$schema`."""
    return next((keywords for draft, keywords in _BY_DRAFT.items() if draft in dialect), _DRAFT_2020)


def subschemas(schema: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """The schema and all within it, in order, each with the keys that lead to it."""
    waiting = [(path, schema)]
    while waiting:
        path, node = waiting.pop()
        if not isinstance(node, dict):
            continue
        yield path, node
        for keyword, value in reversed(node.items()):
            if keyword in HOLDS_SCHEMAS:
                if isinstance(value, list | tuple):
                    waiting += [((*path, keyword, index), value[index]) for index in reversed(range(len(value)))]
                else:
                    waiting.append(((*path, keyword), value))
            elif (keyword in HOLDS_NAMED_SCHEMAS or keyword in DEFINITIONS) and isinstance(value, dict):
                waiting += [((*path, keyword, name), child) for name, child in reversed(value.items())]
