"""Load examples/soil into a temporary folder, then show the rows and the rejected lines."""

import tempfile
from pathlib import Path

import pyarrow as pa

import cdm_jsonl as cj

SOIL = Path(__file__).parent / "soil"


def show(title: str, table: pa.Table) -> None:
    rows = [table.column_names, *([str(value) for value in row.values()] for row in table.to_pylist())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}")
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


with tempfile.TemporaryDirectory() as output_dir:
    settings = cj.JsonlJsonschemaIngestSettings(
        input_dir=SOIL / "input", output_dir=output_dir, dataset_name="soil", entity_schemas=SOIL / "schemas"
    )
    result = cj.run_jsonlines_pipeline(settings)
    print(result)

    show("sites", result.tables["sites"])
    show("samples", result.tables["samples"])
    print("\n_rejected")
    for row in result.rejected.to_pylist():
        print(f"  {row['source_file']}:{row['line_no']}  {row['error_detail']}\n      {row['raw_record']}")
