"""The type mapping, from JSON Schema to Arrow, and the values that each kind of column holds."""

import json
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from engine.loading import BOOLEAN, DRAFTS, INTEGER, NULL, NUMBER, STRING, array, codes, column, jsonl, read, record

DATE = STRING | {"format": "date"}
BASE64 = STRING | {"contentEncoding": "base64"}
BASE16 = STRING | {"contentEncoding": "base16"}
A, B = record(a=INTEGER), record(b=STRING)
INT, TEXT = pa.int64(), pa.string()
AB = pa.struct({"a": INT, "b": TEXT})
XSV = "https://kbase.github.io/cdm-data-loaders/schemas/xsv_config/0.1.0/schema.json"


def required(name, kind):
    return pa.field(name, kind, nullable=False)


def list_of(kind):
    return pa.list_(required("item", kind))


def map_of(kind):
    return pa.map_(TEXT, required("value", kind))


def field_for(schema, **options):
    return cj.convert_schema_to_pyarrow(record(["x"], x=schema), **options).field("x")


def label(field):
    return field.metadata[b"jsonschema_type"].decode()


def case_id(value):
    return json.dumps(value)[:70] if isinstance(value, dict) else ""


# Schema, column type, label of a scalar, a value, and how it is stored.
MAPPING = [
    (BOOLEAN, pa.bool_(), "boolean", True, True),
    (INTEGER | {"minimum": 0, "maximum": 9, "format": "int32"}, INT, "integer", 7, 7),
    (NUMBER | {"multipleOf": 0.01}, pa.float64(), "number", 7, 7.0),
    (STRING, TEXT, "string", "a\0b", "a\0b"),
    (DATE, pa.date32(), "string (date)", "1969-12-31", date(1969, 12, 31)),
    (STRING | {"format": "date-time"}, TEXT, "string (date-time)", "2024-01-01T00:00:00Z", "2024-01-01T00:00:00Z"),
    (STRING | {"format": "uint64"}, TEXT, "string (uint64)", "7", "7"),
    (BASE64 | {"format": "byte"}, pa.binary(), "string (base64)", "AP8=", b"\0\xff"),
    (BASE16, pa.binary(), "string (base16)", "00fF", b"\0\xff"),
    (NUMBER | {"enum": [1, 2]}, pa.float64(), "number", 1, 1.0),
    ({"enum": [1, 2]}, INT, "integer", 2.0, 2),
    ({"const": "a"}, TEXT, "string", "a", "a"),
    ({"enum": [1, "a", True]}, TEXT, "integer | string | boolean", True, "true"),
    ({"type": ["integer", "number"]}, pa.float64(), "integer | number", 1, 1.0),
    ({"type": ["string", "number"]}, TEXT, "string | number", 1e20, "1e+20"),
    ({"oneOf": [INTEGER, STRING]}, TEXT, "integer | string", 10**30, str(10**30)),
    ({"anyOf": [DATE, STRING]}, TEXT, "string (date) | string", "soon", "soon"),
    ({"anyOf": [DATE, DATE | {"pattern": "^2"}]}, pa.date32(), "string (date)", "2024-01-01", date(2024, 1, 1)),
    (STRING | {"anyOf": [{"pattern": "^a"}, {"maxLength": 1}]}, TEXT, "string", "b", "b"),
    (INTEGER | {"not": {"const": 3}, "x-vendor": 1}, INT, "integer", 4, 4),
    ({"allOf": [NUMBER, {"minimum": 0}]}, pa.float64(), "number", 0.5, 0.5),
    ({"anyOf": [array(INTEGER)]}, list_of(INT), None, [1], [1]),
    ({"items": array(DATE)}, list_of(list_of(pa.date32())), None, [[], ["2024-01-01"]], [[], [date(2024, 1, 1)]]),
    (array({"type": ["integer", "null"]}), pa.list_(INT), None, [None, 1], [None, 1]),
    ({"properties": {"a": INTEGER}, "additionalProperties": False}, pa.struct({"a": INT}), None, {}, {"a": None}),
    ({"anyOf": [A, B]}, AB, None, {"b": "b"}, {"a": None, "b": "b"}),
    ({"allOf": [A, B]}, AB, None, {"b": "b", "a": 1}, {"a": 1, "b": "b"}),
    (A | {"oneOf": [B]}, AB, None, {"b": "b"}, {"a": None, "b": "b"}),
    (A | {"dependentSchemas": {"a": B}}, AB, None, {"b": "b"}, {"a": None, "b": "b"}),
    ({"if": record(z=INTEGER), "then": B} | A, AB, None, {"b": "b"}, {"a": None, "b": "b"}),
    (A | {"anyOf": [{"required": ["a"]}, {"required": ["z"]}]}, pa.struct({"a": INT}), None, {"a": 1}, {"a": 1}),
    ({"anyOf": [A, record(a=STRING)]}, pa.struct({"a": TEXT}), None, {"a": 1}, {"a": "1"}),
    (
        {"anyOf": [record(["a"], a=INTEGER), STRING]},
        pa.struct({"a": INT, "_value": TEXT}),
        None,
        "pending",
        {"a": None, "_value": "pending"},
    ),
    ({"type": "object", "additionalProperties": INTEGER}, map_of(INT), None, {"z": 1, "a": 2}, [("z", 1), ("a", 2)]),
    (
        {"type": "object", "patternProperties": {"^i": INTEGER, "^n": NUMBER}},
        map_of(pa.float64()),
        None,
        {"i": 1},
        [("i", 1.0)],
    ),
    (
        {"type": "array", "prefixItems": [INTEGER, STRING], "items": False, "minItems": 1},
        pa.struct([required("item_0", INT), ("item_1", TEXT)]),
        None,
        [1],
        {"item_0": 1, "item_1": None},
    ),
]


@pytest.mark.parametrize(
    ("schema", "kind", "name", "value", "stored"), MAPPING, ids=[case_id(row[0]) for row in MAPPING]
)
def test_type_mapping(tmp_path, schema, kind, name, value, stored):
    field = field_for(schema, json_fallback=False)
    assert field == required("x", kind)
    assert field.metadata == ({b"jsonschema_type": name.encode()} if name else None)

    records, optional = [{}, {"x": value}, {}], record(x=schema)
    table = read(records, optional).table
    assert repr(column(table, "x")) == repr([None, stored, None])
    (tmp_path / "in.jsonl").write_bytes(jsonl(records))
    cj.convert(tmp_path / "in.jsonl", optional, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet") == table


FREE_FORM = [
    ({}, "text"),
    (True, [1, "é", None]),
    ({"description": "anything", "minimum": 0}, 1.5),
    ({"type": "object"}, {"z": 1, "a": {"b": 10**30}}),
    ({"type": "object", "additionalProperties": True}, {}),
    ({"type": "object", "properties": {}}, {"a": 1}),
    ({"type": "array"}, [1, "a"]),
    ({"type": "array", "prefixItems": [INTEGER], "items": STRING}, [1, "a"]),
    ({"enum": [[1], [2, "a"]]}, [1]),
]
NEEDS_FALLBACK = [
    ({"oneOf": [array(INTEGER), A]}, {"a": 1, "z": 2}),
    ({"anyOf": [{"type": "object", "additionalProperties": INTEGER}, INTEGER]}, 1),
]


@pytest.mark.parametrize(("schema", "value"), FREE_FORM + NEEDS_FALLBACK, ids=case_id)
def test_json_text_columns(schema, value):
    table = read([{"x": value}], record(x=schema)).table
    assert (table.field("x").type, label(table.field("x"))) == (TEXT, "json")
    assert repr(json.loads(column(table, "x")[0])) == repr(value)


@pytest.mark.parametrize(("schema", "value"), FREE_FORM, ids=case_id)
def test_free_form_values_need_no_fallback(schema, value):
    assert label(field_for(schema, json_fallback=False)) == "json"


SCALARS_OR_A_LIST = [
    ({"anyOf": [array(INTEGER), STRING]}, "1"),
    ({"type": ["array", "string"], "items": STRING}, ["a"]),
]


@pytest.mark.parametrize(("schema", "value"), NEEDS_FALLBACK + SCALARS_OR_A_LIST, ids=case_id)
def test_without_the_fallback_a_mixed_union_is_refused_with_its_path_and_the_way_out(schema, value):
    with pytest.raises(cj.UnsupportedJsonlArrowSchemaError, match=r"(?s)outer.*inner.*json_fallback"):
        cj.convert_schema_to_pyarrow(record(outer=record(inner=schema)), json_fallback=False)


@pytest.mark.parametrize(
    "root",
    [array(A), STRING, {"type": "object"}, {"type": "object", "additionalProperties": INTEGER}, {}],
    ids=case_id,
)
def test_the_root_must_be_an_object_with_properties(root):
    with pytest.raises(cj.UnsupportedJsonlArrowSchemaError):
        cj.convert_schema_to_pyarrow(root)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": ["integer", "null"]},
        {"enum": [1, None]},
        {"anyOf": [A, NULL]},
        {"oneOf": [NULL, array(INTEGER)]},
        {"type": ["object", "null"], "additionalProperties": INTEGER},
        {"type": ["array", "null"], "prefixItems": [INTEGER], "minItems": 1},
        {"anyOf": [{"anyOf": [STRING, NULL]}, INTEGER]},
        NULL,
        {},
    ],
    ids=case_id,
)
def test_a_required_field_that_admits_null_is_nullable(schema):
    assert read([{"x": None}], record(["x"], x=schema)).table.to_pylist() == [{"x": None}]


@pytest.mark.parametrize(
    ("schema", "non_null"),
    [
        (record(["a", "undefined"], a=INTEGER, b=INTEGER | {"default": 1}), ["a"]),
        ({"allOf": [A, B, {"required": ["b"]}]}, ["b"]),
        ({"anyOf": [record(["a", "b"], a=INTEGER, b=STRING), record(["a"], a=INTEGER)]}, ["a"]),
        (A | {"if": {"required": ["z"]}, "then": {"required": ["a"]}}, []),
        (A | {"dependentSchemas": {"z": record(["b"], b=STRING)}}, []),
    ],
    ids=case_id,
)
def test_a_column_is_non_null_only_if_every_record_must_have_it(schema, non_null):
    assert [field.name for field in cj.convert_schema_to_pyarrow(schema) if not field.nullable] == non_null


def test_required_children_of_an_absent_parent(tmp_path):
    schema = record(id=INTEGER, outer=record(["inner"], inner=record(["n", "xs"], n=INTEGER, xs=array(STRING))))
    rows = [{"id": 1}, {"id": 2, "outer": {"inner": {"n": 1, "xs": ["a"]}}}, {"id": 3}]
    (tmp_path / "in.jsonl").write_bytes(jsonl(rows))
    cj.convert(tmp_path / "in.jsonl", schema, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [{"outer": None} | row for row in rows]


def test_descriptions_become_comments():
    described = record(x=array(INTEGER | {"description": "one", "title": "no"}) | {"description": "many"})
    layout = cj.convert_schema_to_pyarrow(described | {"description": "the table"})
    assert not layout.metadata
    assert layout.field("x").metadata == {b"comment": b"many"}
    assert list(layout.field("x").type.value_field.metadata.items()) == [
        (b"comment", b"one"),
        (b"jsonschema_type", b"integer"),
    ]


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [record(x=A), record(x=B)]},
        {"$defs": {"base": record(x=A)}, "$ref": "#/$defs/base"} | record(x=B),
        {"$defs": {"base": A}} | record(x={"$ref": "#/$defs/base"} | B),
        {"anyOf": [record(x=A), record(x=B)]},
        {"allOf": [record(x=A), record(x=B), record(x={"minProperties": 1})]},
    ],
    ids=["allOf", "beside a root $ref", "beside a $ref", "root union", "constraint only"],
)
def test_properties_of_the_same_name_merge(schema):
    assert read([{"x": {"a": 1, "b": "b"}}], schema, json_fallback=False).table.to_pylist() == [
        {"x": {"a": 1, "b": "b"}}
    ]


@pytest.mark.parametrize("uri", [*DRAFTS.values(), XSV])
def test_every_dialect_has_the_same_layout(uri):
    schema = record(["x"], x={"$ref": "#/definitions/day"}, y=array(A)) | {"definitions": {"day": DATE}}
    layout = cj.convert_schema_to_pyarrow({"$schema": uri} | schema)
    assert layout == pa.schema([required("x", pa.date32()), ("y", list_of(pa.struct({"a": INT})))])


def test_tuples_before_2020():
    pair = {"type": "array", "items": [INTEGER, STRING], "additionalItems": False}
    table = read([{"x": [1, "a"]}], {"$schema": DRAFTS["draft7"]} | record(x=pair)).table
    assert column(table, "x") == [{"item_0": 1, "item_1": "a"}]


def test_keywords_beside_a_ref_are_ignored_before_2019():
    schema = {"$schema": DRAFTS["draft7"], "definitions": {"n": INTEGER}} | record(
        x={"$ref": "#/definitions/n"} | STRING
    )
    assert column(read([{"x": 1}], schema).table, "x") == [1]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"properties": {"a": INTEGER}}, "not an object"),
        ({"properties": {"a": INTEGER}}, []),
        ({"items": STRING}, "abc"),
        ({"type": "array", "prefixItems": [INTEGER]}, [1, "one too many"]),
        ({"type": "object", "patternProperties": {"^n": INTEGER}}, {"other": "text"}),
        (BASE64, "not base64!"),
        (BASE16, "abc"),
    ],
    ids=case_id,
)
def test_a_valid_value_that_its_column_cannot_hold_is_rejected(schema, value):
    result = read([{"x": value}], record(x=schema))
    assert codes(result) == {1: "does_not_fit"}
    assert column(result.errors, "pointer")[0].startswith("/x")


def test_names_are_kept_verbatim(tmp_path):
    row = dict.fromkeys(["GC %", "é", "a.b", "A", "a", "", "$ref", "properties", "type"], 1)
    (tmp_path / "in.jsonl").write_bytes(jsonl([row]))
    cj.convert(tmp_path / "in.jsonl", record(**dict.fromkeys(row, INTEGER)), tmp_path / "out.parquet")
    assert pq.ParquetFile(tmp_path / "out.parquet").read().to_pylist() == [row]
