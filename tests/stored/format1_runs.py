"""The runs that wrote format1/datasets. Release 0.1.0 (commit 12ea123) ran this file as a script.

Nothing in format1/ may change: the datasets hold hashes of the inputs, schemas and hooks beside them.
"""

from pathlib import Path

import fsspec

import cdm_jsonl as cj

FOLDER = Path(__file__).parent / "format1"
INPUT = "memory://format1"

_HOOKS, _REUSE = FOLDER / "split_taxa.py", FOLDER / "reuse_preset.py"
SETTINGS = {
    "plain": {},
    "transform": {"transforms_module": _HOOKS, "output_schemas_module": _HOOKS},
    "jsonl": {"loader_file_format": "jsonl"},
    "replaced": {},
    "every_option": {
        "encoding": "utf-8",
        "framing": "values",
        "max_line_bytes": 1000,
        "match_keys": "loose",
        "undeclared_fields": "keep",
        "ignore_formats": ["uuid", "date"],
        "json_fallback": True,
        "prune": ["failure", "error"],
        "prune_invalid": True,
        "provenance": True,
        "unique_keys": {"samples": ["id"]},
    },
    "ncbi_datasets": {},
    "reused_filter": {"entity_schemas": _REUSE, "transforms_module": _REUSE},
}


def upload_input():
    """In memory, so that the datasets hold no local path."""
    memory = fsspec.filesystem("memory")
    for path in FOLDER.glob("input/*/*"):
        memory.pipe_file(f"{INPUT}/{path.parent.name}/{path.name}", path.read_bytes())
    return memory


def run(name, output_dir, **more):
    values = {"input_dir": INPUT, "output_dir": output_dir, **SETTINGS[name], **more}
    if name == "ncbi_datasets":
        return cj.run_jsonlines_pipeline(cj.NcbiDatasetsSettings(**values))
    values = {"dataset_name": name, "entity_schemas": FOLDER / "schemas", **values}
    return cj.run_jsonlines_pipeline(cj.JsonlJsonschemaIngestSettings(**values))


if __name__ == "__main__":
    upload_input()
    output = FOLDER / "datasets"
    for dataset in ("plain", "replaced"):
        run(dataset, output, file_glob="a.jsonl")
    run("replaced", output, write_disposition="replace")
    for dataset in SETTINGS:
        run(dataset, output)
    for beside_the_datasets in ("report.txt", "errors.parquet"):
        (output / beside_the_datasets).unlink()
