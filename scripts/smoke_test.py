"""Checks that an installed wheel works on this system: each codec, threads, Parquet, the command and the pipeline."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import cdm_jsonl as cj

SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {"id": {"type": "integer"}, "name": {"type": "string", "pattern": "^é"}},
}


def main(folder: Path) -> None:
    records = [{"id": number, "name": f"é{number}"} for number in range(200_000)]
    source = folder / "in" / "events" / "a.jsonl"
    source.parent.mkdir(parents=True)
    source.write_text("".join(f"{json.dumps(record)}\n" for record in records) + '{"id": "x"}\n')

    assert cj.describe(source).records == len(records) + 1
    for suffix in ("gz", "zst", "bz2", "xz"):
        cj.convert(source, SCHEMA, folder / f"clean.jsonl.{suffix}")
        assert cj.read(folder / f"clean.jsonl.{suffix}").table.to_pylist() == records
    result = cj.convert(source, SCHEMA, folder / "a.parquet")
    assert pq.read_table(folder / "a.parquet").to_pylist() == records
    assert result.rejected["line_no"].to_pylist() == [len(records) + 1]

    check = subprocess.run([sys.executable, "-m", "cdm_jsonl", "check", "-"], input=b"{}\n{", capture_output=True)
    assert (check.returncode, check.stdout[:10]) == (1, b"<stdin>:2:")
    if os.name == "posix":  # a local dataset's lock needs it
        settings = cj.JsonlJsonschemaIngestSettings(
            input_dir=folder / "in", output_dir=folder / "out", dataset_name="d", entity_schemas={"events": SCHEMA}
        )
        assert cj.run_jsonlines_pipeline(settings).counts["loaded"] == len(records)
    print(f"cdm_jsonl {cj.__version__} works")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
