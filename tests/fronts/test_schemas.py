import datetime
import json
from pathlib import Path

import pydantic
import pytest

import cdm_jsonl as cj
from fronts.support import SCHEMA, ids, write

API = """
openapi: 3.0.3
components:
  schemas:
    Sample:
      type: object
      required: [id, note, site, country]
      properties:
        id: {type: integer, minimum: 0, exclusiveMinimum: true}
        note: {type: string, nullable: true, example: 2025-01-01}
        site: {$ref: '#/components/schemas/Site', nullable: true}
        country: {type: string, enum: [NO, SE], nullable: true}
        nullable: {type: boolean}
        lab: {$ref: 'shared.yaml#/Lab'}
    Site:
      type: object
      properties:
        depth: {type: number, maximum: 1e3}
    Unused: {type: not-a-type}
"""


@pytest.fixture
def api():
    Path("specs").mkdir()
    Path("specs/api.yaml").write_text(API)
    Path("specs/shared.yaml").write_text("Lab: {type: string, nullable: true}")


def test_an_openapi_pointer(api):
    good = {"id": 1, "note": "n", "site": {"depth": 2.0}, "country": "NO", "nullable": True, "lab": "x"}
    nulls = {"id": 2, "note": None, "site": None, "country": None, "nullable": False, "lab": None}
    bad = [{**good, "id": 0}, {**good, "nullable": None}, {**good, "site": {"depth": 1001}}, {**good, "country": "DK"}]
    result = cj.read(write("a.jsonl", good, nulls, *bad), "specs/api.yaml#/components/schemas/Sample")
    assert result.table.to_pylist() == [good, nulls]
    assert result.errors["pointer"].to_pylist() == ["/id", "/nullable", "/site", "/site/depth", "/country"]


@pytest.mark.parametrize(
    ("pointer", "message"),
    [("", "#/components/schemas/NAME.*Sample"), ("#/components/schemas/Sampel", "mean 'Sample'")],
)
def test_a_wrong_pointer_says_what_there_is(api, pointer, message):
    with pytest.raises(cj.UnresolvableJsonlSchemaRefError, match=message):
        cj.convert_schema_to_pyarrow(f"specs/api.yaml{pointer}")


def test_a_pointer_into_a_json_schema_keeps_its_draft():
    definitions = {
        "Row": {"type": "object", "properties": {"id": {"$ref": "#/definitions/Id", "maximum": 0}}},
        "Id": {"type": "integer"},
    }
    write("all.json", {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": definitions})
    # Draft 7 ignores the `maximum` beside a `$ref`.
    assert ids(cj.read(write("a.jsonl", {"id": 1}, {"id": "x"}), "all.json#/definitions/Row")) == [1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["schema.json", "schema.yml", "c#/my schema.json"])
def test_a_schema_file_with_a_neighbour(name, encoding):
    write(Path(name).parent / "id.json", {"type": "integer"})
    Path(name).write_text(json.dumps({"properties": {"id": {"$ref": "id.json"}}}), encoding=encoding)
    assert ids(cj.read(write("a.jsonl", {"id": 1}, {"id": "x"}), name)) == [1]


def test_a_pydantic_model():
    class Site(pydantic.BaseModel):
        name: str

    class Sample(pydantic.BaseModel):
        id: int = pydantic.Field(gt=0)
        day: datetime.date
        site: Site | None = None

    result = cj.read(write("a.jsonl", {"id": 1, "day": "2025-01-02", "site": {"name": "x"}}, {"id": 0}), Sample)
    assert result.table.to_pylist() == [{"id": 1, "day": datetime.date(2025, 1, 2), "site": {"name": "x"}}]
    assert result.table.schema == cj.convert_schema_to_pyarrow(Sample)


@pytest.mark.parametrize(
    ("schema", "kind", "message"),
    [
        ("missing.json", FileNotFoundError, "missing.json"),
        ("a.jsonl", cj.InvalidJsonlEntitySchemaError, "Cannot parse the schema file"),
        ("http://127.0.0.1:9/schema.json", ValueError, "never fetched"),
        ({"type": "text"}, cj.InvalidJsonlEntitySchemaError, "text"),
        ({"enum": {1, 2}}, cj.InvalidJsonlEntitySchemaError, "not JSON"),
        ({"type": "array"}, cj.UnsupportedJsonlArrowSchemaError, "object"),
        ([SCHEMA], TypeError, "not list"),
    ],
)
def test_a_bad_schema(schema, kind, message):
    with pytest.raises(kind, match=message):
        cj.read(write("a.jsonl", {"id": 1}, {"id": 2}), schema)
