"""Any bytes in: no panic, the books balance, and neither threads nor chunk size change the output."""

import gzip
import json
import re
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine import random_json
from engine.loading import INTEGER, NUMBER, STRING, array, collect, column, native_job, native_sources, record

SCHEMA = record(
    a={"type": ["integer", "string", "null"]},
    b={"items": {"properties": {"a": INTEGER, "b": array(NUMBER)}}},
    c={},
    ab={"anyOf": [record(a=STRING), NUMBER]},
    x1={"additionalProperties": {"type": ["integer", "number"]}},
)
ENDINGS = [b"\n"] * 6 + [b"\r\n", b"\r", b"\n\n", b"\r\r\n", b"\n\xef\xbb\xbf", b""]


def random_lines(rng):
    content = b""
    for _ in range(rng.choice([0, 1, 5, 60, 200])):
        text = json.dumps(random_json.an_object(rng), ensure_ascii=rng.random() < 0.5)
        match rng.randrange(10):
            case 0:
                line = b"x" + rng.randbytes(rng.randrange(200))
            case 1 | 2:
                line = random_json.damaged(rng, text).encode()
            case _:
                line = text.encode()
        content += line + rng.choice(ENDINGS)
    return content


def random_file(rng):
    content = random_lines(rng)
    match rng.randrange(8):
        case 0:
            return gzip.compress(content)
        case 1:
            archive = gzip.compress(content)
            return archive[: rng.randrange(len(archive))] + rng.randbytes(rng.randrange(20))
        case 2:
            return content.decode(errors="ignore").encode("utf-16") + rng.randbytes(rng.randrange(4))
        case 3:
            return rng.choice([b"\x28\xb5\x2f\xfd", b"BZh9", b"\xfd7zXZ\0", b"\xfe\xff", b"["]) + content
        case _:
            return content


def rows(tables):
    return {name: table.to_pylist() for name, table in tables.items() if table.num_rows}


@pytest.mark.parametrize("seed", range(60))
def test_the_output_depends_on_the_bytes_alone(tmp_path, seed):
    rng = Random(seed)
    contents = [random_file(rng) for _ in range(rng.randint(1, 5))]
    options = {
        "framing": rng.choice(["lines", "lines", "values"]),
        "max_line_bytes": rng.choice([60, 10_000]),
        "undeclared_fields": rng.choice(["drop", "keep", "reject"]),
        "match_keys": rng.choice(["exact", "loose"]),
        "prune_invalid": rng.random() < 0.3,
        "provenance": True,
    }
    outcome, tables = collect(native_job(SCHEMA, threads=1, **options), *contents)
    assert tables["t"].num_rows == sum(file["loaded"] for file in outcome["files"])
    assert tables["_rejected"].num_rows == sum(file["rejected"] + bool(file["error"]) for file in outcome["files"])

    def without_sizes(outcome):
        # How much of a damaged file was read before giving up is no part of the result.
        return outcome | {"files": [file | {"size": 0} if file["error"] else file for file in outcome["files"]]}

    for threads, chunk_bytes in [(1, 1), (2, rng.randint(2, 100)), (5, rng.randint(100, 3000))]:
        job = native_job(SCHEMA, threads=threads, chunk_bytes=chunk_bytes, **options)
        other_outcome, other_tables = collect(job, *contents)
        assert repr(rows(other_tables)) == repr(rows(tables))
        assert without_sizes(other_outcome) == without_sizes(outcome)

    checked, _ = job.collect(native_sources(*contents), keep_rows=False)
    assert (checked["causes"], checked["undeclared"]) == (outcome["causes"], outcome["undeclared"])
    _, parts = job.write(native_sources(*contents), tmp_path)
    for name, table in tables.items():
        written = [pq.read_table(part["path"]) for part in parts if part["table"] == name]
        assert repr(pa.concat_tables(written).to_pylist() if written else []) == repr(table.to_pylist())


@pytest.mark.parametrize("seed", range(20))
def test_each_line_is_accounted_for_once(seed):
    rng = Random(seed)
    content = b"\n" + random_lines(rng) + b"last"
    lines = re.split(b"\r\n|\r|\n", content)
    stripped = [line.decode(errors="surrogateescape").removeprefix("\ufeff").strip() for line in lines]
    outcome, tables = collect(native_job(SCHEMA, provenance=True, chunk_bytes=rng.randint(1, 500)), content)

    assert outcome["files"][0]["lines"] == len(lines)
    seen = column(tables["t"], "_line_no") + column(tables["_rejected"], "line_no")
    assert sorted(seen) == [number for number, line in enumerate(stripped, 1) if line]
    raw_bytes = dict(zip(column(tables["_errors"], "line_no"), column(tables["_errors"], "raw"), strict=True))
    for row in tables["_rejected"].to_pylist():
        raw = raw_bytes[row["line_no"]]
        kept = raw.decode(errors="surrogateescape").removeprefix("\ufeff").strip() if raw else row["raw_record"]
        assert kept == stripped[row["line_no"] - 1]
