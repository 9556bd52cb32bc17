"""Public data sets under their own schemas, and schemas that pydantic generates."""

import enum
import json
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
import pytest

import cdm_jsonl as cj
from cdm_jsonl.presets.ncbi_datasets import ENTITY_SCHEMAS
from engine.loading import codes, public_data, read
from engine.round_trip import assert_nothing_lost

REAL = ["nmdc_biosample", "geojson_earthquakes", "github_webhooks", "singer_countries"]


def records_in(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


@pytest.mark.parametrize("name", REAL)
def test_public_data_loads_with_no_value_lost(tmp_path, name):
    folder = public_data(f"real/{name}")
    # Two of the webhook payloads break their own schema, with timestamps that have no offset.
    ignored = ["date-time"] if name == "github_webhooks" else []
    result = cj.convert(folder / "data.jsonl", folder / "schema.json", tmp_path / "out.parquet", ignore_formats=ignored)
    result.raise_if_rejected()
    without_a_column = assert_nothing_lost(records_in(folder / "data.jsonl"), pq.read_table(tmp_path / "out.parquet"))
    assert without_a_column == sum(result.undeclared.values())


def test_the_cause_of_a_failure_in_a_large_union_is_the_faulty_field():
    folder = public_data("real/github_webhooks")
    result = cj.check(folder / "data.jsonl", folder / "schema.json")
    assert list(codes(result)) == [11, 12]
    assert {cause["keyword"] for cause in result.causes} == {"format"}


@pytest.mark.parametrize("table", ENTITY_SCHEMAS)
def test_ncbi_reports(table):
    path = public_data(f"ncbi/{table}.jsonl")
    assert assert_nothing_lost(records_in(path), cj.read(path, ENTITY_SCHEMAS[table]).table) == 0


def snake_case(value):
    if isinstance(value, dict):
        return {re.sub("([A-Z])", r"_\1", key).lower(): snake_case(item) for key, item in value.items()}
    return list(map(snake_case, value)) if isinstance(value, list) else value


def test_ncbi_camel_case_reports_fill_the_snake_case_columns():
    records = records_in(public_data("ncbi/assembly_data_report.camel.jsonl"))
    records[0]["assemblyInfo"]["addedNextYear"] = 1
    result = read(records, ENTITY_SCHEMAS["dataset_report"], match_keys="loose")
    assert assert_nothing_lost(snake_case(records), result.table) == 1
    assert result.undeclared == {"/assembly_info/addedNextYear": 1}


class Page[T](pydantic.BaseModel):
    items: list[T]


class Habitat(enum.Enum):
    SOIL = "soil"
    WATER = "water"


class Core(pydantic.BaseModel):
    kind: Literal["core"]
    depth: float


class Swab(pydantic.BaseModel):
    kind: Literal["swab"]
    surface: str | None = None


class Taxon(pydantic.BaseModel):
    name: str
    parent: Taxon | None = None


class Sample(pydantic.BaseModel):
    id: UUID
    count: Annotated[int, pydantic.Field(ge=0, description="Reads")]
    note: str | None
    day: date | None = None
    at: datetime
    habitat: Habitat
    method: Annotated[Core | Swab, pydantic.Field(discriminator="kind")]
    backup: Core | Swab | None = None
    extras: dict[str, Any]
    scores: dict[str, float | None]
    by_habitat: dict[Habitat, list[int]]
    anything: Any = None
    point: tuple[float, float]
    tags: set[str]
    one_or_many: str | list[str]
    page: Page[int]
    taxon: Taxon
    price: Decimal
    start: time
    took: timedelta
    link: pydantic.HttpUrl
    blob: bytes


SAMPLE = Sample(
    id=UUID(int=1),
    count=3,
    note=None,
    day=date(2024, 2, 29),
    at=datetime(2024, 2, 29, tzinfo=UTC),
    habitat=Habitat.SOIL,
    method=Core(kind="core", depth=0.5),
    backup=Swab(kind="swab"),
    extras={"a": [1, {"b": None}]},
    scores={"ph": 6.5, "salt": None},
    by_habitat={Habitat.WATER: [1]},
    anything="text",
    point=(1, 2.5),
    tags={"a"},
    one_or_many=["a"],
    page=Page[int](items=[1]),
    taxon=Taxon(name="coli", parent=Taxon(name="Escherichia", parent=Taxon(name="Bacteria"))),
    price=Decimal("1.10"),
    start=time(9, 30),
    took=timedelta(hours=1),
    link="https://example.org/a",
    blob=b"abc",
).model_dump(mode="json")


def test_a_pydantic_models_own_output_loads_whole():
    result = read([SAMPLE, SAMPLE | {"count": -1}, SAMPLE | {"method": {"kind": "core"}}], Sample)
    assert codes(result) == {2: "schema", 3: "schema"}
    assert assert_nothing_lost([SAMPLE], result.table) == 0


def test_a_pydantic_model_gets_typed_columns():
    layout = cj.convert_schema_to_pyarrow(Sample)
    assert layout.field("count") == pa.field("count", pa.int64(), nullable=False)
    assert layout.field("note") == pa.field("note", pa.string())
    assert layout.field("day").type == pa.date32()
    assert layout.field("scores").type == pa.map_(pa.string(), pa.float64())
    assert layout.field("method").type.names == layout.field("backup").type.names == ["kind", "depth", "surface"]
    assert layout.field("page").type.names == ["items"]


def test_a_recursive_model_as_the_root():
    assert assert_nothing_lost([SAMPLE["taxon"]], read([SAMPLE["taxon"]], Taxon).table) == 0
