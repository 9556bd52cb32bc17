"""A pydantic model as a schema. The model itself is the judge of what should load."""

import dataclasses
import datetime as dt
import enum
import io
import itertools
import json
import pickle
import random
import re
import uuid
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from ipaddress import IPv6Address
from pathlib import Path
from typing import Annotated, Literal

import duckdb
import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, computed_field, create_model, field_validator, model_validator
from pydantic.alias_generators import to_camel

import cdm_jsonl as cj
from cdm_jsonl.schema.documents import load_schema
from common import jsonl
from fronts.support import ids, write


def holding(kind, **config):
    return create_model("Holder", x=(kind, ...), __config__=ConfigDict(**config))


def text(pattern):
    return Annotated[str, Field(pattern=pattern)]


def read(model, *records):
    return cj.read(io.BytesIO(jsonl(*records)), model)


def dump(record, **options):
    return record.model_dump_json(**options).encode()


def accepts(model, record):
    try:
        model.model_validate_json(jsonl(record))
    except pydantic.ValidationError:
        return False
    return True


def is_engine_only(model):
    return load_schema(model).record_check is None


def even(number):
    if number % 2:
        raise ValueError("it is odd")
    return number


class Colour(enum.Enum):
    red = "red"


NOON = dt.datetime(2024, 2, 29, 12, 0, 5)
AWARE = NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=-3)))
SPANS = [dt.timedelta(seconds=seconds) for seconds in (0, 1.5, 3605, -1e-6, 400 * 86400, -365 * 86400)]
AS_SECONDS = pydantic.PlainSerializer(lambda moment: moment.timestamp())
V4 = uuid.UUID("8c0f4f0e-5b0b-4b8e-9d0a-0e8e2f6a1c11")

# A model, values to dump, and JSON values that it refuses.
ENGINE_ONLY = [
    (holding(dt.datetime), [NOON, AWARE, dt.datetime.min, dt.datetime.max], ["2023-02-29T00:00:00", "soon"]),
    (holding(pydantic.AwareDatetime), [AWARE], [NOON.isoformat()]),
    (holding(pydantic.NaiveDatetime), [NOON], [AWARE.isoformat()]),
    (holding(dt.time), [dt.time(1, 2, 3, 500000), dt.time(0), AWARE.timetz()], ["24:00:00", "1:2:3"]),
    (holding(dt.timedelta), [*SPANS, dt.timedelta.max, dt.timedelta.min], ["P", "PT", "-P", "1 hour"]),
    (holding(list[dt.datetime | None]), [[NOON, None]], [["2024-13-01T00:00:00"]]),
    (holding(dict[dt.datetime, int]), [{NOON: 1}], [{"soon": 1}]),
    (holding(dict[int, str]), [{-1: "a"}], [{"one": "a"}]),
    (holding(dict[text("^[a-z]+$"), int]), [{"a": 1}], [{"A": 1}, {"a": "x"}]),
    (holding(dict[text(r"^\w+$"), int]), [{"é": 1}], [{"é é": 1}]),
    (holding(dict[Colour, int]), [{Colour.red: 1}], [{"blue": 1}]),
    (holding(text(r"^\w+$")), ["José", "東京", "a_1"], ["a b", "é!"]),
    (holding(text(r"^[\w.-]+\W\d$")), ["é.x ٣", "a.b!1"], ["aé1", "a!x"]),
    (holding(text(r"^a.b\S$")), ["a\rb\ufeff"], ["a\nbc", "a-b\x85"]),
    (holding(Decimal), [Decimal("1E+3"), Decimal("-0.10"), Decimal("1e-30")], ["ten", "NaN", "", float("nan")]),
    (holding(bytes), ["é".encode()], [5]),
    (holding(bytes, ser_json_bytes="base64"), [b"\xff\xfe"], [5]),
    (holding(pydantic.UUID4), [V4], ["x", str(uuid.uuid5(V4, "a"))]),
    (holding(pydantic.FiniteFloat), [1e308], [float("nan"), float("inf")]),
    (holding(Colour, use_enum_values=True), [Colour.red], ["blue"]),
    (holding(tuple[Path, pydantic.SecretStr, Sequence[int], set[int]]), [(Path("a"), "s", [1], {2})], [[1]]),
    (holding(defaultdict[str, int]), [{"a": 1}], [{"a": "x"}]),
]
JUDGED_BY_THE_MODEL = [
    (holding(pydantic.HttpUrl), ["https://example.org/a?x[]=1|2"], ["ftp://example.org", "http://", "a b"]),
    (holding(Annotated[Decimal, Field(gt=0, max_digits=4)]), [Decimal("1E+3")], ["-1", "1.2345", 12345]),
    (holding(Annotated[bytes, Field(min_length=2, max_length=2)]), ["é".encode()], ["éé"]),
    (holding(bytes, ser_json_bytes="hex", val_json_bytes="hex"), [b"\xff"], ["zz"]),
    (holding(pydantic.PastDate), [dt.date(2020, 1, 1)], ["2999-01-01"]),
    (holding(Annotated[dt.datetime, Field(gt=dt.datetime(2020, 1, 1))]), [NOON], ["2019-01-01T00:00:00Z"]),
    (holding(Annotated[dt.datetime | None, AS_SECONDS]), [AWARE], ["soon", 1e300]),
    (holding(dt.timedelta, ser_json_timedelta="float"), SPANS, ["soon"]),
    (holding(dt.datetime, ser_json_temporal="milliseconds"), [AWARE], ["soon"]),
    (holding(text(r"^[^\W\d]+\b")), ["José"], ["1"]),
    (holding(text(r"^[[:alpha:]]+\z")), ["abc"], ["a1"]),
    (holding(text(re.compile("^abc$", re.IGNORECASE))), ["ABC"], ["abd"]),
    (holding(text("^a+$"), str_strip_whitespace=True), [" a "], [" "]),
    (holding(IPv6Address), ["fe80::1%eth0"], ["1.2.3.4"]),
    (holding(re.Pattern), ["(?i)a"], ["("]),
    (holding(complex), [1 + 2j], ["one"]),
]


@pytest.mark.parametrize(("model", "values", "garbage"), ENGINE_ONLY + JUDGED_BY_THE_MODEL)
def test_a_model_loads_its_own_dumps_and_no_garbage(model, values, garbage):
    bad = [{"x": value} for value in garbage]
    assert not any(accepts(model, record) for record in bad)
    result = read(model, *(dump(model(x=value)) for value in values), *bad)
    assert result.rejected["line_no"].to_pylist() == list(range(len(values) + 1, len(values) + len(bad) + 1))
    assert (result.table.num_rows, result.table["x"].null_count, result.undeclared) == (len(values), 0, {})
    assert is_engine_only(model) == any(model is each for each, *_ in ENGINE_ONLY)


@pytest.mark.parametrize("model", [model for model, *_ in ENGINE_ONLY + JUDGED_BY_THE_MODEL])
def test_the_columns_and_the_hashed_document_are_those_of_the_models_own_schema(model):
    document = model.model_json_schema()
    assert load_schema(model).jsonschema == document
    document["properties"]["x"].pop("pattern", None)  # the engine does not know Rust's syntax
    assert cj.convert_schema_to_pyarrow(model) == cj.convert_schema_to_pyarrow(document)


def test_a_datetime_column_keeps_its_label():
    label = cj.convert_schema_to_pyarrow(holding(dt.datetime)).field("x").metadata[b"jsonschema_type"]
    assert label == b"string (date-time)"


def test_naive_datetimes_follow_the_calendar():
    model = holding(dt.datetime)
    days = itertools.product((0, 1, 4, 100, 400, 1900, 2000, 2023, 2024, 9999), range(14), range(33))
    records = [{"x": f"{year:04}-{month:02}-{day:02}T23:59:59"} for year, month, day in days]
    assert read(model, *records).table.to_pylist() == [record for record in records if accepts(model, record)]


def test_any_timedelta_loads():
    model, generator = holding(dt.timedelta), random.Random(1)
    units = (1e-6, 1, 60, 3600, 86400, 365 * 86400)
    spans = [sum(unit * generator.choice((0, 0, generator.randint(-99, 99))) for unit in units) for _ in range(2000)]
    assert read(model, *(dump(model(x=span)) for span in spans)).counts["loaded"] == 2000


def test_messages_show_the_format_and_the_pattern_as_written():
    model = create_model("Pair", at=(dt.datetime, ...), word=(text(r"^\w+$"), ...))
    messages = read(model, {"at": "soon", "word": "a b"}).errors["message"].to_pylist()
    assert set(messages) == {"'soon' is not a 'date-time'", r"'a b' does not match '^\\w+$'"}


def test_a_default_that_is_not_json():
    model = create_model("Limit", x=(float, float("inf")))
    assert read(model, dump(model(x=1.0)), {}).table.to_pylist() == [{"x": 1.0}, {"x": None}]
    assert cj.stage_batch(write("a.jsonl", {"x": 1}), model, "batch").status == "ready"


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="forbid")


class Site(Camel):
    site_name: str


class Sample(Camel):
    tax_id: int
    all_sites: list[Site]
    note: str | None = Field(None, validation_alias=pydantic.AliasChoices("remark", "memo"), serialization_alias="N")

    @computed_field
    def site_count(self) -> int:
        return len(self.all_sites)


class CheckedSample(Sample):
    @model_validator(mode="wrap")
    @classmethod
    def is_even(cls, data, handler):
        sample = handler(data)
        even(sample.tax_id)
        return sample


@pytest.mark.parametrize("model", [Sample, CheckedSample])
def test_every_spelling_and_computed_field_loads(model):
    sample = model(tax_id=4, all_sites=[Site(site_name="a")], memo="n")
    by_hand = {"taxId": 3, "all_sites": [], "memo": "m"}
    result = read(model, dump(sample), dump(sample, by_alias=True), by_hand, {**by_hand, "taxId": 2, "other": 1})
    row = {"taxId": 4, "allSites": [{"siteName": "a"}], "remark": "n", "siteCount": 1}
    odd = [{"taxId": 3, "allSites": [], "remark": "m", "siteCount": None}] if model is Sample else []
    assert (result.table.to_pylist(), result.undeclared) == ([row, row, *odd], {})
    assert is_engine_only(model) == (model is Sample)


class Tree(Camel):
    leaf_id: int
    sub_trees: list[Tree] = []
    one_or_many: Site | list[Site] | None = None


class CheckedTree(Camel):
    leaf_id: Annotated[int, pydantic.AfterValidator(abs)]
    sub_trees: list[CheckedTree] = []
    one_or_many: Site | list[Site] | None = None


@pytest.mark.parametrize("model", [Tree, CheckedTree])
def test_aliases_inside_json_text(model):
    tree = model(leaf_id=1, sub_trees=[model(leaf_id=2)], one_or_many=[Site(site_name="a")])
    bad = [{"leaf_id": 1, "sub_trees": [inner]} for inner in ({"leaf_id": "x"}, {}, {"leaf_id": 2, "other": 1})]
    result = read(model, dump(tree), dump(tree, by_alias=True), *bad)
    assert (result.table["leafId"].to_pylist(), result.counts["rejected"]) == ([1, 1], 3)
    assert json.loads(result.table["oneOrMany"][0].as_py()) == [{"site_name": "a"}]


def test_a_tagged_union_with_aliases():
    cat = create_model("Cat", __base__=Camel, pet_kind=(Literal["cat"], ...), life_count=(int, ...))
    dog = create_model("Dog", __base__=Camel, pet_kind=(Literal["dog"], ...))
    model = holding(Annotated[cat | dog, Field(discriminator="pet_kind")])
    result = read(model, dump(model(x=cat(pet_kind="cat", life_count=9))), {"x": {"pet_kind": "cat"}})
    assert result.table.to_pylist() == [{"x": {"petKind": "cat", "lifeCount": 9}}]


class ByField(BaseModel):
    id: int
    _check = field_validator("id")(even)


class ByAnnotation(BaseModel):
    id: Annotated[int, pydantic.AfterValidator(even)]


class ByModel(BaseModel):
    id: int

    @model_validator(mode="after")
    def check(self):
        even(self.id)
        return self


class ByPostInit(BaseModel):
    id: int
    _private: int = 0

    def model_post_init(self, _):
        even(self.id)


class ByInit(BaseModel):
    id: int

    def __init__(self, **values):
        super().__init__(id=even(values["id"]))


@dataclasses.dataclass
class ByDataclass:
    id: int

    def __post_init__(self):
        even(self.id)


@pytest.mark.parametrize("inner", [ByField, ByAnnotation, ByModel, ByPostInit, ByInit, ByDataclass])
@pytest.mark.parametrize("name", ["x", "metadata", "type", "config"])
def test_validators_run_at_any_depth(inner, name):
    model = create_model("Outer", **{name: (list[inner | None], ...)})
    result = read(model, *({name: [{"id": value}]} for value in (2, 3, "x")))
    assert result.table.to_pylist() == [{name: [{"id": 2}]}]
    assert result.errors["code"].to_pylist() == ["record_check", "schema", "schema"]  # the union, and its branch
    assert re.fullmatch(rf"{name}\.0(\.id)?: Value error, it is odd", result.errors["message"][0].as_py())


def test_private_attributes_are_no_validator():
    class Plain(BaseModel):
        id: int
        _private: int = 0

    assert is_engine_only(Plain)


def test_validators_run_in_every_function():
    source, rejected = write("a.jsonl", {"id": 2}, {"id": 3}, {"id": 4}), []
    assert ids(pickle.loads(pickle.dumps(cj.read(source, ByField)))) == [2, 4]
    assert ids(cj.convert(source, ByField, "a.parquet")) == [2, 4]
    assert "id: Value error, it is odd" in cj.check(source, ByField).summary()
    assert duckdb.from_arrow(cj.scan(source, ByField, on_reject=rejected.append)).fetchall() == [(2,), (4,)]
    assert cj.stage_batch(source, ByField, "one").manifest["accepted_source_lines"] == [1, 3]
    both = cj.stage_batch(source, ByField, "two", record_check=lambda record: record["id"] != 2)
    assert both.manifest["accepted_source_lines"] == [3]


def test_a_model_that_writes_its_own_schema():
    class Own(ByField):
        @classmethod
        def model_json_schema(cls):
            return {"properties": {"id": {"type": "integer", "maximum": 5}}}

    assert ids(read(Own, {"id": 2}, {"id": 3}, {"id": 6})) == [2]
