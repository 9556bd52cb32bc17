"""Small inputs whose output, errors or open files could be vast."""

import gzip
import json
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from engine.loading import INTEGER, ITEM, STRING, array, column, jsonl, read, record

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

RUN = """
import json, re, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[2]),) * 2)
import pyarrow as pa
import cdm_jsonl as cj

def pipeline(**options):
    options |= {"input_dir": ".", "output_dir": "../out", "dataset_name": "d", "threads": 2}
    return cj.run_jsonlines_pipeline(cj.JsonlJsonschemaIngestSettings(**options))

def figure(name, file):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/" + file).read())[1])

print(json.dumps([eval(sys.argv[1]), figure("VmHWM", "status") * 1024, figure("wchar", "io")]))
"""
CONVERT = 'cj.convert("t", "schemas/t.json", "../out.parquet", threads=2).counts'


@pytest.fixture
def folder(tmp_path):
    for name in ("t", "schemas"):
        (tmp_path / "in" / name).mkdir(parents=True)
    return tmp_path / "in"


def put(folder, schema, records):
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    (folder / "schemas" / "t.json").write_text(json.dumps(dialect | schema))
    (folder / "t" / "a.jsonl").write_bytes(jsonl(records))


def run(folder, expression, most_bytes=500e6, cpu_seconds=600):
    """Its value, and the bytes that the process wrote."""
    command = [sys.executable, "-c", RUN, expression, str(cpu_seconds)]
    value, peak, written = json.loads(subprocess.check_output(command, cwd=folder))
    assert peak < most_bytes
    return value, written


def wide(count):
    return record(**{f"f{number}": INTEGER for number in range(count)})


@pytest.mark.parametrize(
    "expression",
    [
        CONVERT + '["loaded"]',
        'cj.check("t", "schemas/t.json", threads=2).counts["loaded"]',
        'sum(batch.num_rows for batch in cj.scan("t", "schemas/t.json", threads=2))',
    ],
)
@pytest.mark.parametrize("shape", ["items", "columns"])
def test_sparse_rows(folder, shape, expression):
    chance = random.Random(1)
    if shape == "items":
        rows = [{"items": [{f"f{chance.randrange(1000)}": 1} for _ in range(100)]} for _ in range(2000)]
        put(folder, record(items=array(wide(1000))), rows)
    else:
        rows = [{f"f{chance.randrange(10_000)}": 1 for _ in range(10)} for _ in range(20_000)]
        put(folder, wide(10_000), rows)

    # With no bound on a batch's cells, these take gigabytes.
    assert run(folder, expression, most_bytes=700e6)[0] == len(rows)


@pytest.mark.parametrize("hooks", [None, "../hooks.py"])
def test_lines_that_miss_a_vast_enum(folder, hooks):
    values = [f"value-{number:020}" for number in range(10_000)]
    put(
        folder, record(kind={"enum": values}), [{"kind": values[0] if line % 9 == 0 else "x"} for line in range(90_000)]
    )
    (folder.parent / "hooks.py").write_text('TABLE_TRANSFORMS = {"t": lambda record: {"t": [record]}}')

    counts, _ = run(folder, f'pipeline(entity_schemas="schemas", transforms_module={hooks!r}).counts')

    assert (counts["loaded"], counts["rejected"]) == (10_000, 80_000)
    (part,) = (folder.parent / "out" / "d" / "_rejected").iterdir()
    assert column(pq.read_table(part, columns=["line_no"]), "line_no") == [n + 1 for n in range(90_000) if n % 9]
    (message,) = json.loads(next(pq.ParquetFile(part).iter_batches(1))["error_detail"][0].as_py())
    assert message == f"'x' is not one of {repr(values)[:4096]}... ({len(repr(values)) - 4096} more bytes)"


def test_a_column_of_large_documents(folder):
    put(folder, ITEM, [])
    document = json.dumps({"id": 1, "undeclared": "x" * 300_000})
    documents = pa.DictionaryArray.from_arrays([0] * 10_000, [document])
    pq.write_table(pa.table({"json": documents}), folder / "a.parquet", store_schema=False)

    counts, _ = run(folder, 'cj.check("a.parquet", "schemas/t.json", column="json", threads=2).counts')

    assert counts["loaded"] == 10_000


def test_more_tables_than_files_may_be_open(folder):
    put(folder, ITEM, [{"id": number} for number in range(900)])
    (folder.parent / "hooks.py").write_text('TABLE_TRANSFORMS = {"t": lambda row: {f"t{row[\'id\'] % 300}": [row]}}')

    rows, _ = run(folder, 'pipeline(entity_schemas="schemas", transforms_module="../hooks.py").row_counts')

    assert rows == {f"t{number}": 3 for number in range(300)}


def test_files_that_fail_late_are_not_paid_for_again(folder):
    chance = random.Random(2)
    put(folder, record(id=INTEGER, name=STRING), [{"name": chance.randbytes(500).hex()} for _ in range(10_000)])
    damaged = gzip.compress(jsonl([{"id": 1, "name": "x" * 1000}] * 20_000))[:-4]
    for number in range(12):
        (folder / "t" / f"b{number}.jsonl.gz").write_bytes(damaged)

    counts, written = run(folder, CONVERT.replace('convert("t"', 'convert(["t/a.jsonl", "t/b*"]'))

    assert counts["loaded"] == pq.read_table(folder.parent / "out.parquet").num_rows == 10_000
    assert written < 2 * (folder.parent / "out.parquet").stat().st_size


def test_a_small_input_is_one_row_group_on_any_number_of_threads(folder):
    rows = [{"id": number, "name": f"n{number % 7}"} for number in range(150_000)]
    put(folder, ITEM, rows)
    for threads in (1, 8):
        cj.convert(folder / "t", ITEM, folder / "out.parquet", threads=threads)
        assert pq.read_metadata(folder / "out.parquet").num_row_groups == 1
        assert pq.read_table(folder / "out.parquet").to_pylist() == rows


def test_staging_ten_million_lines(folder):
    put(folder, ITEM, [])
    (folder / "t" / "a.jsonl").write_bytes(b'{"id":1}\n' * 10_000_000)

    expression = '[cj.stage_batch("t/a.jsonl", "schemas/t.json", "../out").counts, str(cj.verify_batch("../out"))]'
    (counts, _), _ = run(folder, expression, most_bytes=200e6)

    assert counts["loaded"] == 10_000_000


def test_inference_on_nested_keys_that_are_data(folder):
    chance = random.Random(3)

    def tree(depth):
        return {f"k{chance.randrange(1500)}": tree(depth - 1) if depth else 1 for _ in range(3)}

    put(folder, ITEM, [{"m": tree(2)} for _ in range(40_000)])

    assert run(folder, 'cj.check("t", threads=2).counts["loaded"]')[0] == 40_000


def test_a_slow_pattern_on_a_long_string_is_given_up(folder):
    put(folder, record(x={"type": "string", "pattern": r"(?=.*\d)[a-z]"}), [{"x": "a" * 300_000}, {"x": "a1"}])

    expression = 'cj.read("t", "schemas/t.json").errors.select(["line_no", "message"]).to_pylist()'
    (error,), _ = run(folder, expression, cpu_seconds=10)

    assert error["line_no"] == 1
    assert "does not match" not in error["message"]


def test_thousands_of_conditional_rules():
    rules = [
        {"if": record(["id"], id={"const": number}), "then": record(["name"], name={"const": f"n{number}"})}
        for number in range(3000)
    ]
    result = read([{"id": 7, "name": "n7"}, {"id": 7, "name": "n8"}], ITEM | {"allOf": rules})
    assert (column(result.table, "name"), result.counts["rejected"]) == (["n7"], 1)


FORK = """
import os, sys, cdm_jsonl as cj
batches = iter(cj.scan("t", "schemas/t.json"))
rows = next(batches).num_rows
if (child := os.fork()) == 0:
    if sys.argv[1] == "reads":
        try:
            list(batches)
        except RuntimeError as error:
            print(error)
    sys.exit()
print(os.waitpid(child, 0)[1], rows + sum(batch.num_rows for batch in batches))
"""


@pytest.mark.parametrize("child", ["reads", "exits"])
def test_a_fork_while_a_scan_is_open(folder, child):
    put(folder, ITEM, [])
    (folder / "t" / "a.jsonl").write_bytes(b'{"id":1}\n' * 5_000_000)

    command = [sys.executable, "-Wignore:This process", "-c", FORK, child]  # Python warns of a fork among threads
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)

    assert (done.stdout.splitlines()[-1], done.stderr) == ("0 5000000", "")
    assert ("before the process forked" in done.stdout) == (child == "reads")
