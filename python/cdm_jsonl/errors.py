"""The exceptions. A bad record is never one of them: it becomes a `_rejected` row."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar


class JsonlJsonschemaError(RuntimeError):
    """A schema or registry that cannot be used. Raised before any data is read."""

    code: ClassVar[str]
    title: ClassVar[str]


class InvalidEntitySchemasRegistryError(JsonlJsonschemaError):
    code = "E1"
    title = "Invalid or empty ENTITY_SCHEMAS registry"


class UnsupportedJsonlSchemaDialectError(JsonlJsonschemaError):
    code = "E2"
    title = "Missing or unsupported JSON Schema $schema dialect"


class InvalidJsonlEntitySchemaError(JsonlJsonschemaError):
    code = "E3"
    title = "Entity JSON Schema fails draft metaschema validation"


class UnresolvableJsonlSchemaRefError(JsonlJsonschemaError):
    code = "E4"
    title = "Unresolvable or circular $ref in entity JSON Schema"


class UnsupportedJsonlArrowSchemaError(JsonlJsonschemaError):
    code = "E5"
    title = "Entity JSON Schema cannot be converted to a PyArrow table schema"


class UnusableTypeError(TypeError):
    """Something given as a schema that is none. A command can meet one, through `models.py:Name`."""


class PipelineError(RuntimeError):
    """A run that could not finish. Nothing was published."""


class RejectedError(ValueError):
    """Raised only on request: by `raise_if_rejected`, a strict `scan`, or the table of a blocked run."""


class BatchNotReadyError(ValueError):
    """A staged batch that is blocked, unfinished or altered, so must not be used."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Around the imports of an optional package: if one fails, the error says what to install."""
    try:
        yield
    except ImportError as error:
        advice = f"Install it with: pip install 'cdm_jsonl[{extra}]'"
        raise ImportError(f"{feature} needs the extra {extra!r} ({error}). {advice}", name=error.name) from None
