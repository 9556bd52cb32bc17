"""Shorthand for the cases' expected schemas."""

import pyarrow as pa


def required(name: str, kind: pa.DataType, label: str | None = None) -> pa.Field:
    return optional(name, kind, label).with_nullable(False)


def optional(name: str, kind: pa.DataType, label: str | None = None) -> pa.Field:
    return pa.field(name, kind, metadata={"jsonschema_type": label} if label else None)
