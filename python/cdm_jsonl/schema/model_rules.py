"""A model's JSON Schema, adjusted to what the model itself writes and reads.

Where a schema cannot state the rule, it is left open and marked, and the model then judges each record.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import PydanticInvalidForJsonSchema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from cdm_jsonl.schema import model_patterns as patterns
from cdm_jsonl.schema.model_keys import keys_of, note_aliases

LEFT_TO_THE_MODEL = "x-cdm-left-to-the-model"

_BOUNDS = {"gt", "ge", "lt", "le", "now_op", "multiple_of", "max_digits", "decimal_places"}
_LENGTHS = {"min_length", "max_length"}
_ALSO_WRITTEN = {"datetime": patterns.NAIVE_DATETIME, "time": patterns.NAIVE_TIME, "timedelta": patterns.TIMEDELTA}
_FINITE = {"minimum": -sys.float_info.max, "maximum": sys.float_info.max}
# An unknown format checks nothing, but tells `null_values` that the field is not plain text.
_NOT_TEXT = {"format": "pydantic"}
# Strings with a grammar of their own.
_PARSED = {"multi-host-url", "json", "complex", "fraction"}
_PARSED_BY_PYTHON = {("lax-or-strict", "ipv6"), ("function-plain", "regex")}


class ModelColumns(GenerateJsonSchema):
    """Makes room for what a model writes beyond its schema: computed fields, and times as numbers."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012
    _serializers = 0
    """How many of the parts around this one have a serializer of the user's."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        function = schema.get("serialization", {}).get("function")
        has_serializer = function is not None and not str(getattr(function, "__module__", "")).startswith("pydantic.")
        self._serializers += has_serializer
        try:
            return super().generate_inner(schema)
        finally:
            self._serializers -= has_serializer

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        return self._temporal(schema, super().datetime_schema(schema))

    def time_schema(self, schema: Any) -> JsonSchemaValue:
        return self._temporal(schema, super().time_schema(schema))

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return self._temporal(schema, super().timedelta_schema(schema))

    def _temporal(self, schema: Any, generated: JsonSchemaValue) -> JsonSchemaValue:
        in_seconds = schema["type"] == "timedelta" and self._config.ser_json_timedelta == "float"
        if generated["type"] == "string" and (
            in_seconds or self._serializers or self._config.ser_json_temporal != "iso8601"
        ):
            return _left_to_the_model({"type": ["string", "number"]})
        return generated

    def model_fields_schema(self, schema: Any) -> JsonSchemaValue:
        return self._complete(super().model_fields_schema(schema), schema["fields"].items(), schema)

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        return self._complete(super().typed_dict_schema(schema), schema["fields"].items(), schema)

    def dataclass_args_schema(self, schema: Any) -> JsonSchemaValue:
        fields = [(field["name"], field) for field in schema["fields"]]
        return self._complete(super().dataclass_args_schema(schema), fields, schema)

    def _complete(self, record: JsonSchemaValue, fields: Iterable[tuple[str, Any]], schema: Any) -> JsonSchemaValue:
        properties = record["properties"]
        for name, field in fields:
            note_aliases(properties, keys_of(name, field))
        for field in schema.get("computed_fields", ()):
            keys = list(dict.fromkeys([field.get("alias", field["property_name"]), field["property_name"]]))
            try:
                properties.setdefault(keys[0], self.generate_inner(field["return_schema"]))
            except PydanticInvalidForJsonSchema:
                properties.setdefault(keys[0], {})
            note_aliases(properties, keys)
        return record


class ModelRules(ModelColumns):
    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        generated = super().generate_inner(schema)
        is_parsed = schema["type"] in _PARSED or (schema["type"], generated.get("format")) in _PARSED_BY_PYTHON
        return _left_to_the_model(generated, "format") if is_parsed else generated

    def url_schema(self, schema: Any) -> JsonSchemaValue:
        """pydantic follows the WHATWG's standard, which allows more than the format `uri` and has rules of its own."""
        return _left_to_the_model(super().url_schema(schema), "format")

    def date_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().date_schema(schema)
        return _left_to_the_model(generated) if schema.keys() & _BOUNDS else generated

    def _temporal(self, schema: Any, generated: JsonSchemaValue) -> JsonSchemaValue:
        """The format, or what else pydantic writes. A bad value is still told that it lacks the format."""
        generated = super()._temporal(schema, generated)
        if "format" not in generated:
            return generated
        zone = schema.get("tz_constraint")
        if schema.keys() & _BOUNDS or isinstance(zone, int):
            return _left_to_the_model({**generated, **_NOT_TEXT})
        if zone == "aware":
            return {**generated, "pattern": patterns.OFFSET} if schema["type"] == "time" else generated
        standard = {"format": generated["format"]}
        otherwise = {"if": {"pattern": _ALSO_WRITTEN[schema["type"]]}, "else": standard}
        rules = {"type": "string", **_NOT_TEXT, "if": standard, "else": otherwise}  # the format is the faster
        return {**rules, "not": {"pattern": patterns.OFFSET}} if zone == "naive" else rules

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().str_schema(schema)
        strips = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if strips and generated.keys() & {"minLength", "pattern"}:  # they apply to what is left
            return _left_to_the_model(generated, "pattern")
        if "pattern" not in schema:
            return generated
        pattern = schema["pattern"]
        is_rust = isinstance(pattern, str) and schema.get("regex_engine", self._config.regex_engine) == "rust-regex"
        translated = patterns.in_unicode(pattern) if is_rust else None
        if translated is None:
            return _left_to_the_model(generated, "pattern")
        if translated != pattern:
            del generated["pattern"]
            # They agree on ASCII, where a message can therefore show the pattern as it was written.
            generated["if"] = {"pattern": patterns.PRINTABLE_ASCII}
            generated |= {"then": {"pattern": pattern}, "else": {"pattern": translated}}
        return generated

    def bytes_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().bytes_schema(schema)
        if schema.keys() & _LENGTHS or self._config.val_json_bytes != "utf8":  # lengths count bytes, not characters
            return _left_to_the_model(generated, "minLength", "maxLength")
        return generated

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().float_schema(schema)
        if not schema.get("allow_inf_nan", self._config.allow_inf_nan):
            return {**_FINITE, **generated}
        return generated

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        if schema.keys() & _BOUNDS or schema.get("allow_inf_nan", self._config.config_dict.get("allow_inf_nan")):
            return _left_to_the_model({"type": ["number", "string"], **_NOT_TEXT})
        return {"anyOf": [{"type": "number", **_FINITE}, {"type": "string", **_NOT_TEXT, "pattern": patterns.DECIMAL}]}

    def uuid_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().uuid_schema(schema)
        if "version" in schema:  # pydantic goes on to rename the format, as to `uuid4`, which nothing checks
            return {
                **generated,
                "allOf": [{"format": "uuid"}, {"pattern": patterns.uuid_of_version(schema["version"])}],
            }
        return generated

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().dict_schema(schema)
        keys: Mapping[str, Any] = schema.get("keys_schema", {"type": "any"})
        if keys["type"] == "int" and not keys.keys() & _BOUNDS:
            return {**generated, "propertyNames": {"pattern": r"^[+-]?\d+$"}}
        if "patternProperties" in generated and keys["type"] == "str":  # that lets any other key through
            [values] = generated.pop("patternProperties").values()
            return {
                **generated,
                "additionalProperties": values,
                "propertyNames": self.generate_inner(schema["keys_schema"]),
            }
        is_stated = keys["type"] in ("any", "str") or "propertyNames" in generated
        return generated if is_stated else _left_to_the_model(generated)

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().tagged_union_schema(schema)
        if callable(schema["discriminator"]) and "oneOf" in generated:  # a function may choose among several matches
            return _left_to_the_model({**generated, "anyOf": generated["oneOf"]}, "oneOf")
        return generated


def _left_to_the_model(schema: JsonSchemaValue, *dropped: str) -> JsonSchemaValue:
    return {**{key: value for key, value in schema.items() if key not in dropped}, LEFT_TO_THE_MODEL: True}
