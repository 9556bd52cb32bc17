import io
import subprocess
import sys
from datetime import UTC, datetime

import pyarrow.parquet as pq

from cdm_jsonl.dataset.log import LOAD_INFO_SCHEMA, Load, PublishedFile, encode_commit


def test_a_commit_holds_more_values_than_a_line_may():
    sources = [PublishedFile("events", f"file:///{n}", f"{n}.jsonl", n, "ab") for n in range(670_001)]
    load = Load("completed", "append", datetime.now(UTC), {"lines": 7}, sources)
    table = pq.read_table(io.BytesIO(encode_commit(load, "1-a", "lab", [], ["x", "y"])))
    assert table.schema == LOAD_INFO_SCHEMA
    assert table.select(["lines", "loads_ids", "parts", "superseded"]).to_pylist() == [
        {"lines": 7, "loads_ids": ["1-a"], "parts": [], "superseded": ["x", "y"]}
    ]
    stored = table["sources"][0].values
    assert (stored.field("size").to_pylist(), stored[-1].as_py()) == (list(range(670_001)), sources[-1]._asdict())


def test_a_commit_does_not_import_pandas():
    script = """
import datetime, sys
from cdm_jsonl.dataset.log import Load, encode_commit
encode_commit(Load("completed", "append", datetime.datetime.now(datetime.UTC), {}), "1-a", "lab", [], [])
print("pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
