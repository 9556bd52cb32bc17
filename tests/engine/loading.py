"""Short ways to put lines through the engine and to read its verdicts."""

import io
import json
from pathlib import Path

import pyarrow as pa
import pytest

import cdm_jsonl as cj
from cdm_jsonl import _native

DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
INTEGER, NUMBER, STRING, BOOLEAN, NULL = ({"type": name} for name in ("integer", "number", "string", "boolean", "null"))

_PUBLIC_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def public_data(name):
    path = _PUBLIC_DATA / name
    if not path.exists():
        pytest.skip(f"needs the public data at {path}, which is not part of the repository")
    return path


def record(required=(), /, **properties):
    """The schema of an object."""
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def array(items):
    return {"type": "array", "items": items}


ITEM = record(["id"], id=INTEGER, name=STRING)


def jsonl(records):
    return "".join(json.dumps(value) + "\n" for value in records).encode()


def _bytes(content):
    if isinstance(content, list):
        return jsonl(content)
    return content.encode() if isinstance(content, str) else content


def _balanced(files):
    for file in files:
        assert file["lines"] == file["loaded"] + file["rejected"] + file["filtered"] + file["blank"]


def read(content, schema=ITEM, **options):
    """`content` is bytes, text or a list of records."""
    result = cj.read(io.BytesIO(_bytes(content)), schema, **options)
    _balanced(result.files)
    result.table.validate(full=True)
    assert result.table.num_rows == result.counts["loaded"]
    assert result.rejected.num_rows == result.counts["rejected"] + len(result.failed_files)
    return result


def check(content, schema=ITEM, **options):
    result = cj.check(io.BytesIO(_bytes(content)), schema, **options)
    _balanced(result.files)
    return result


def column(table, name):
    return table.column(name).to_pylist()


def ids(result):
    return column(result.table, "id")


def codes(result):
    """Line number to the code of its errors."""
    return dict(zip(column(result.errors, "line_no"), column(result.errors, "code"), strict=True))


def details(result):
    """Line number to `error_detail`."""
    return dict(zip(column(result.rejected, "line_no"), column(result.rejected, "error_detail"), strict=True))


def verdicts(values, schema, **options):
    """Whether JSON Schema accepts each value, be there a column for it or not."""
    found = codes(check(list(values), schema, **options))
    assert set(found.values()) <= {"schema", "does_not_fit", "no_declared_fields"}
    return [found.get(line) != "schema" for line in range(1, len(values) + 1)]


def native_job(schema=ITEM, columns=None, transform=None, **options):
    """For what the single-table functions do not offer: `chunk_bytes`, and any Arrow schema as the table `t`."""
    compiled = _native.Schema(json.dumps(schema))
    columns = compiled.layout(json_fallback=True) if columns is None else columns
    return _native.Job([_native.Entity("t", compiled, transform=transform)], {"t": columns}, options)


def native_sources(*contents):
    return [
        _native.Source(f"{number}.jsonl", open=lambda content=content: io.BytesIO(_bytes(content)))
        for number, content in enumerate(contents)
    ]


def collect(job, *contents):
    outcome, tables = job.collect(native_sources(*contents))
    _balanced(outcome["files"])
    tables = {name: pa.table(table) for name, table in tables.items()}
    for table in tables.values():
        table.validate(full=True)
    return outcome, tables
