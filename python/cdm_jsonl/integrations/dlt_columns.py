"""Whether a destination can take a table's columns. dlt would go ahead, and a database would round or drop values."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from dlt.common.libs.pyarrow import py_arrow_to_table_schema_columns

from cdm_jsonl.errors import PipelineError
from cdm_jsonl.schema.evolution import types_within

_MICROSECONDS = 6


def refuse_changed_types(table: str, schema: pa.Schema, stored: Mapping[str, Any], capabilities: Any) -> None:
    """`stored` are the table's columns in dlt's schema."""
    for name, new in py_arrow_to_table_schema_columns(schema).items():
        old = stored.get(name, {})
        if "data_type" in old and not _holds(old, new, capabilities):
            raise PipelineError(
                f"A column of {table!r} has changed type: {name} was {_describe(old)} and is now {_describe(new)}. "
                "Load into another dataset_name. Or, to load its files again, drop it with dlt, and with it every "
                "other table that they have rows in."
            )


def _holds(old: Mapping[str, Any], new: Mapping[str, Any], capabilities: Any) -> bool:
    kind = old["data_type"]
    if kind != new["data_type"]:
        return False
    if kind == "decimal":
        precision, scale = capabilities.decimal_precision
        precision, scale = old.get("precision", precision), old.get("scale", scale)
        return bool(new["scale"] <= scale and new["precision"] - new["scale"] <= precision - scale)
    if kind in ("timestamp", "time"):
        return bool(min(new["precision"], _MICROSECONDS) <= old.get("precision", _MICROSECONDS))
    return True


def _describe(column: Mapping[str, Any]) -> str:
    sizes = ", ".join(str(column[size]) for size in ("precision", "scale") if size in column)
    return f"{column['data_type']}({sizes})" if sizes else str(column["data_type"])


def refuse_rounding(table: str, schema: pa.Schema, decimal_digits: int) -> None:
    """For a database. dlt gives it no unit finer than microseconds."""
    for column in schema:
        for kind in types_within([column]):
            is_too_long = pa.types.is_decimal(kind) and kind.precision > decimal_digits
            if is_too_long or getattr(kind, "unit", None) == "ns":
                raise PipelineError(
                    f"The destination would round the {kind} in {column.name} of {table!r}. In column_types, make "
                    f"it a string, a decimal of at most {decimal_digits} digits or a time in microseconds."
                )
