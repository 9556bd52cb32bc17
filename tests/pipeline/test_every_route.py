"""The same records give the same values from every kind of source, and by every route."""

import functools
import gzip
import http.server
import io
import json
import tarfile
import threading
import zipfile
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj

FIELDS = {
    "id": "integer",
    "ratio": "number",
    "flag": "boolean",
    "text": ["string", "null"],
    "code": ["number", "string"],
    "tags": {"type": "array", "items": {"type": "string"}},
    "site": {"type": "object", "properties": {"name": {"type": "string"}, "depth": {"type": "number"}}},
}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {name: kind if isinstance(kind, dict) else {"type": kind} for name, kind in FIELDS.items()},
}
TRANSFORMS = {
    "direct": None,
    "records": "lambda record: {'events': [record]}",
    "batches": "cj.batch_transform(lambda batch: {'events': batch})",
}


def make_lines(seed):
    """With the rows that they stand for."""
    chance = Random(seed)

    def text():
        return "".join(chance.choices('ab "\\\n\0é日😀\u2028{[', k=chance.randrange(8)))

    def double():
        return chance.choice([chance.random(), -0.0, 5e-324, 1e22, chance.uniform(-1e15, 1e15)])

    lines, rows = [], []
    for _ in range(200):
        code = chance.choice(["3.10", "1234567890123456.78", "9007199254740993", "1E+2", '"NA"', '"007"'])
        row = {
            "id": chance.choice([-(2**63), 2**63 - 1, 2**53 + 1, chance.randrange(100)]),
            "ratio": double(),
            "flag": chance.random() < 0.5,
            "text": chance.choice([None, text()]),
            "code": code.strip('"'),
            "tags": [text() for _ in range(chance.randrange(3))],
            "site": {"name": text(), "depth": double()},
        }
        lines.append(json.dumps(row | {"code": "@"}, ensure_ascii=chance.random() < 0.5).replace('"@"', code))
        rows.append(row)
    return lines, rows


@pytest.fixture(params=range(2))
def data(request, tmp_path):
    """One folder of `events` for each way to store the lines, and the rows."""
    lines, rows = make_lines(request.param)
    halves = {"a.jsonl": "\n".join(lines[:90]).encode(), "b.jsonl": "\n".join(lines[90:]).encode()}
    for kind in ("path", "gzip", "zip", "tar"):
        (tmp_path / kind / "events").mkdir(parents=True)
    with (
        zipfile.ZipFile(tmp_path / "zip/events/all.jsonl.zip", "w") as zipped,
        tarfile.open(tmp_path / "tar/events/all.jsonl.tar.gz", "w:gz") as tarred,
    ):
        for name, content in halves.items():
            (tmp_path / "path/events" / name).write_bytes(content)
            (tmp_path / "gzip/events" / f"{name}.gz").write_bytes(gzip.compress(content))
            zipped.writestr(name, content)
            tarred.add(tmp_path / "path/events" / name, name)
    pq.write_table(pa.table({"json": lines}), tmp_path / "column.parquet")
    return lines, rows


@pytest.fixture
def url(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("schema", [SCHEMA, None], ids=["schema", "inferred"])
def test_one_table(data, url, tmp_path, schema):
    lines, rows = data
    sources = {
        **{kind: lambda kind=kind: tmp_path / kind for kind in ("path", "gzip")},
        "zip": lambda: tmp_path / "zip/events/all.jsonl.zip",
        "tar": lambda: tmp_path / "tar/events/all.jsonl.tar.gz",
        "url": lambda: f"{url}/gzip/events/*.gz",
        "zip url": lambda: f"{url}/zip/events/all.jsonl.zip",
        "file object": lambda: io.BytesIO("\r\n".join(lines).encode()),
        "array": lambda: io.BytesIO(f"[{','.join(lines)}]".encode()),
        "column of a file": lambda: tmp_path / "column.parquet",
        "column of a table": lambda: pa.table({"json": lines}),
    }
    for kind, source in sources.items():
        options = {"column": "json"} if kind.startswith("column") else {}
        cj.convert(source(), schema, tmp_path / "out.parquet", **options)
        tables = [
            cj.read(source(), schema, **options).table,
            pa.table(cj.scan(source(), schema, **options)),
            pq.read_table(tmp_path / "out.parquet"),
        ]
        for table in tables:
            assert repr(table.to_pylist()) == repr(rows), kind


@pytest.mark.parametrize("has_output_schema", [True, False])
@pytest.mark.parametrize("route", TRANSFORMS)
def test_the_pipeline(data, url, project, route, has_output_schema):
    project.schemas = {"events": SCHEMA}
    hooks = [f"TABLE_TRANSFORMS = {{'events': {TRANSFORMS[route]}}}"] if TRANSFORMS[route] else []
    if has_output_schema:
        hooks.append(f"OUTPUT_SCHEMAS = {{'events': cj.convert_schema_to_pyarrow({SCHEMA!r})}}")
    project.hooks("\n".join(hooks))
    for folder in [*(project.root / kind for kind in ("path", "gzip", "zip", "tar")), f"{url}/gzip"]:
        assert project.run(input_dir=folder, write_disposition="replace").ok
        assert repr(project.rows()) == repr(data[1]), folder
