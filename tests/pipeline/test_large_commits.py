import io
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow.parquet as pq

from cdm_jsonl.dataset.load_info import LOAD_INFO_SCHEMA, Load, encode_commit


def test_a_commit_holds_more_values_than_a_line_may():
    sources = [
        {"table": "t", "url": f"file:///{n}", "relative_path": f"{n}", "size": n, "hash": "ab"} for n in range(670_001)
    ]
    load = Load("load", datetime.now(UTC), counts={"lines": 7}, sources=sources)
    outcome = {"parts": [], "superseded": ["x", "y"], "schemas": [], "tables": []}
    table = pq.read_table(io.BytesIO(encode_commit(load, "1-a", "lab", outcome, "{}")))
    assert table.schema == LOAD_INFO_SCHEMA
    assert table.select(["lines", "loads_ids", "parts", "superseded"]).to_pylist() == [
        {"lines": 7, "loads_ids": ["1-a"], "parts": [], "superseded": ["x", "y"]}
    ]
    stored = table["sources"][0].values
    assert (stored.field("size").to_pylist(), stored[-1].as_py()) == (list(range(670_001)), sources[-1])


def test_an_ordinary_night_does_not_import_pandas(project):
    """That would take longer than most runs."""
    script = f"""
import sys, cdm_jsonl.pipeline
cdm_jsonl.pipeline.cli.run({project.flags("--unique-keys", "events=id")!r})
print("pandas" in sys.modules)
"""
    for ids in ([1, "{"], [1, "{", 2]):
        project.put("events/a.jsonl", *ids)
        assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
    assert project.ids() == [1, 2]
