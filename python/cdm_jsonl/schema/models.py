"""A pydantic model, or any type that `TypeAdapter` takes, as schemas for the engine.

Whatever those cannot say is left to a check in Python.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple, get_origin

from pydantic import PydanticSchemaGenerationError, PydanticUserError, TypeAdapter, ValidationError

from cdm_jsonl.errors import UnusableTypeError
from cdm_jsonl.schema.keywords import subschemas
from cdm_jsonl.schema.model_keys import accept_aliases_in_text
from cdm_jsonl.schema.model_rules import LEFT_TO_THE_MODEL, ModelColumns, ModelRules

# The members of a core schema that play no part in validating JSON, and those whose keys are the user's own.
_NOT_VALIDATION = {"metadata", "serialization", "python_schema", "computed_fields", "default", "expected", "members"}
_KEYED_BY_USER = {"fields", "choices"}
# pydantic's own functions that only make a Python object of a value, and refuse nothing.
_CONVERTERS = ("path_validator", "defaultdict_validator", "deque_validator", "SecretStr", "SecretBytes")


class Model(NamedTuple):
    document: Any
    """The JSON Schema that the model gives of itself."""
    rules: Any
    columns: Any
    record_check: Callable[[str], str | None] | None


def read_model(model: Any) -> Model:
    if not hasattr(model, "model_json_schema"):
        return _read_type(model)
    if not hasattr(model, "model_validate_json"):
        document = model.model_json_schema()
        return Model(document, document, document, None)
    return _read_model(model if isinstance(model, type) else type(model), model.__pydantic_validator__)


@lru_cache(maxsize=64)
def _read_model(model: Any, _validator: object) -> Model:
    """It takes as long as a small file does. A model that is rebuilt has a new validator, and so is read again."""
    return _read(model.model_json_schema, model.__pydantic_core_schema__, model.model_validate_json)


def _read_type(kind: Any) -> Model:
    try:
        adapter = kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)
        return _read(adapter.json_schema, adapter.core_schema, adapter.validate_json)
    except (PydanticSchemaGenerationError, PydanticUserError) as error:
        is_a_type = isinstance(kind, type) or get_origin(kind) is not None
        raise UnusableTypeError(
            "A schema is a dict, the path of a JSON or YAML file, a pyarrow.Schema, or a type that pydantic takes, "
            + (f"and it refuses this one: {error.message}" if is_a_type else f"not {type(kind).__name__}")
        ) from None


def _read(json_schema: Callable[..., Any], core_schema: Any, validate_json: Callable[..., object]) -> Model:
    document = json_schema()
    nodes = list(_core_nodes(core_schema))
    has_computed_fields = any(node.get("computed_fields") for node in nodes)
    rules = _generate(json_schema, ModelRules)
    is_left_open = any(LEFT_TO_THE_MODEL in schema for _, schema in subschemas(rules))
    columns = (
        _generate(json_schema, ModelColumns) if has_computed_fields or is_left_open else _without_examples(document)
    )
    for _, schema in subschemas(columns):
        schema.pop("pattern", None)  # it may be in a syntax that only the model knows
    accept_aliases_in_text(rules)

    if not is_left_open and not any(map(_runs_code, nodes)):
        return Model(document, rules, columns, None)
    # The engine has already refused extra keys. The model would also refuse its own computed fields.
    forbids_extras = any(node.get("config", {}).get("extra_fields_behavior") == "forbid" for node in nodes)
    extra = "ignore" if has_computed_fields and forbids_extras else None
    validate = partial(validate_json, by_alias=True, by_name=True, extra=extra)
    return Model(document, rules, columns, partial(_problems, validate))


def _generate(json_schema: Callable[..., Any], generator: type[ModelColumns]) -> Any:
    try:
        document = json_schema(schema_generator=generator)
    except TypeError:  # the model overrides the method, and leaves that argument out
        document = json_schema()
    return _without_examples(document)


def _without_examples(document: Any) -> Any:
    """A copy. Defaults and examples decide nothing, and one such as `inf` is not JSON."""
    document = _copy(document)
    for _, schema in subschemas(document):
        schema.pop("default", None)
        schema.pop("examples", None)
    return document


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _core_nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list | tuple):
        for item in node:
            yield from _core_nodes(item)
    elif isinstance(node, dict):
        yield node
        for key, value in node.items():
            if key not in _NOT_VALIDATION and isinstance(value, dict | list):
                children = list(value.values()) if key in _KEYED_BY_USER and isinstance(value, dict) else value
                yield from _core_nodes(children)


def _runs_code(node: dict[str, Any]) -> bool:
    """Whether validating this part calls Python that could refuse a value."""
    kind = str(node.get("type"))
    if kind.startswith("function-"):
        function = node["function"]["function"]
        function = getattr(function, "func", function)
        module = getattr(function, "__module__", None) or ""
        is_converter = module.startswith("pydantic.") and getattr(function, "__name__", "") in _CONVERTERS
        takes_enum_value = node.get("schema", {}).get("type") == "enum" and module.startswith(("operator", "pydantic."))
        return not (is_converter or takes_enum_value)
    if kind == "model" and node.get("post_init"):  # pydantic has one of its own, for private attributes
        return bool(node.get("custom_init")) or not node["cls"].model_post_init.__module__.startswith("pydantic.")
    return bool(node.get("custom_init") or node.get("post_init"))


def _problems(validate: Callable[[str], object], text: str) -> str | None:
    try:
        validate(text)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_context=False, include_input=False)
        return "; ".join(_describe(problem["loc"], problem["msg"]) for problem in problems[:10])
    return None


def _describe(location: tuple[int | str, ...], message: str) -> str:
    return f"{'.'.join(map(str, location))}: {message}" if location else message
