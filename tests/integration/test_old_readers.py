"""Our files open in the oldest readers that people still use, as in today's."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

import cdm_jsonl as cj

OLD_PACKAGES = Path(sys.prefix) / "old-readers"
READ = """
import json, sys
sys.path[:0] = sys.argv[1:]
import datafusion, duckdb, polars as pl, pyarrow as pa, pyarrow.parquet as pq
import cdm_jsonl as cj

context = datafusion.SessionContext()
context.register_parquet("t", "t.parquet")

def matches(sign, bound):
    where = f"x {sign} {bound}"
    return [
        pl.scan_parquet("t.parquet").sql(f"SELECT id FROM self WHERE {where}").collect()["id"].to_list(),
        [id for id, in duckdb.sql(f"SELECT id FROM 't.parquet' WHERE {where}").fetchall()],
        context.sql(f"SELECT id FROM t WHERE {where}").to_pydict()["id"],
    ]

answers = {
    "over 2": matches(">", 2.0),
    "over 1": matches(">", 1.0),
    "under 1": matches("<", 1.0),
    "pyarrow": [pq.read_table("t.parquet", filters=[("x", sign, 1)])["id"].to_pylist() for sign in "><"],
    "largest y": pq.read_metadata("t.parquet").row_group(0).column(2).statistics.max,
    "lists": cj.open_dataset("out/d")["t"]["x"].to_pylist(),
    "lists in pyarrow": pq.read_table("out/d/t")["x"].to_pylist(),
}
print(json.dumps([pl.__version__, pa.__version__, answers]))
"""


@pytest.mark.parametrize("is_old", [True, False])
def test_floats_and_fixed_size_lists(tmp_path, is_old):
    lines = b'{"id": 1, "x": 1.5, "y": 0.5}\n{"id": 2, "x": NaN, "y": 2.5}\n{"id": 3, "x": 0.5, "y": -0.0}'
    cj.convert(io.BytesIO(lines), None, tmp_path / "t.parquet")
    (tmp_path / "in/t").mkdir(parents=True)
    (tmp_path / "in/t/a.jsonl").write_text('{"x": [1, 2]}\n{}\n')
    hooks = tmp_path / "hooks.py"
    hooks.write_text("import pyarrow as pa\nOUTPUT_SCHEMAS = {'t': pa.schema({'x': pa.list_(pa.float32(), 2)})}")
    settings = cj.JsonlJsonschemaIngestSettings(
        input_dir=tmp_path / "in",
        output_dir=tmp_path / "out",
        dataset_name="d",
        entity_schemas={"t": {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object"}},
        output_schemas_module=hooks,
    )
    cj.run_jsonlines_pipeline(settings)

    command = [sys.executable, "-c", READ, *([OLD_PACKAGES] if is_old else [])]
    polars, pyarrow, answers = json.loads(subprocess.check_output(command, cwd=tmp_path))

    assert (polars.startswith("1.35."), pyarrow.startswith("23.")) == (is_old, is_old)
    # Polars, DuckDB and DataFusion sort NaN above every number, so statistics that left it out would lose its row.
    assert answers == {
        "over 2": [[2]] * 3,
        "over 1": [[1, 2]] * 3,
        "under 1": [[3]] * 3,
        "pyarrow": [[1], [3]],
        "largest y": 2.5,
        **{name: [[1.0, 2.0], None] for name in ("lists", "lists in pyarrow")},
    }
