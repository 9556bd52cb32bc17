"""Arrow types from the names that pyarrow prints for them. Its own `type_for_alias` knows only the plain ones."""

import re

import pyarrow as pa

from cdm_jsonl.options import split_outside_brackets

_WITH_ARGUMENTS = re.compile(r"(\w+)\s*[(\[<](.*?)[)\]>](?:\[(\d+)\])?", re.DOTALL)
_NAMED_FIELD = re.compile(r"([^:<]*):\s(.*)", re.DOTALL)


def parse_type(name: str) -> pa.DataType:
    """Raises ValueError."""
    try:
        return _parse(name.strip())
    except ValueError, TypeError, OverflowError, KeyError, pa.ArrowException:
        raise ValueError(
            f"{name!r} is not a type. Give a pyarrow type, a name such as int64, double, string, date32, "
            "'decimal128(18, 2)' or 'timestamp[us, tz=UTC]', or json, epoch_s, epoch_ms, epoch_us or epoch_ns."
        ) from None


def _parse(name: str) -> pa.DataType:
    found = _WITH_ARGUMENTS.fullmatch(name)
    match (found[1], split_outside_brackets(found[2]), found[3]) if found else None:
        case ("decimal" | "decimal32" | "decimal64" | "decimal128" | "decimal256" as kind, [precision, scale], None):
            return getattr(pa, "decimal128" if kind == "decimal" else kind)(int(precision), int(scale))
        case ("timestamp", [unit, zone], None):
            zoned = pa.timestamp(unit, zone.removeprefix("tz="))
            pa.scalar(0, zoned).as_py()  # it raises if the zone is unknown
            return zoned
        case ("fixed_size_binary", [size], None):
            return pa.binary(int(size))
        case ("list", [item], None):
            return pa.list_(_field(item))
        case ("large_list", [item], None):
            return pa.large_list(_field(item))
        case ("fixed_size_list", [item], str(size)):
            return pa.list_(_field(item), int(size))
        case ("struct", fields, None):
            return pa.struct(map(_field, fields))
        case ("map", [key, value], None):
            return pa.map_(_parse(key), _field(value).with_name("value"))
        case ("dictionary", [values, indices, *_], None):
            return pa.dictionary(_parse(indices.removeprefix("indices=")), _parse(values.removeprefix("values=")))
    return pa.type_for_alias(name)


def _field(text: str) -> pa.Field:
    named = _NAMED_FIELD.fullmatch(text)
    name, kind = named.groups() if named else ("item", text)
    return pa.field(name, _parse(kind.removesuffix(" not null").strip()), not kind.endswith(" not null"))
