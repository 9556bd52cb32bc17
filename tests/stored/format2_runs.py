"""The runs that wrote format2/datasets. It was run once, as a script.

Nothing in format2/ may change. The inputs are in memory, so that the datasets hold no local path.
"""

import gzip
from pathlib import Path

import fsspec

import cdm_jsonl as cj

FOLDER = Path(__file__).parent / "format2"
INPUT = "memory://format2"
SETTINGS = {
    "plain": {},
    "jsonl": {"loader_file_format": "jsonl"},
    "merged": {"merge_keys": {"samples": ["id"]}, "merge_order_by": {"samples": "ph"}},
    "unique": {"unique_keys": {"samples": ["id"]}},
}
# Longer than one block of a text's hash.
LOG = b'{"id": 1, "ph": 1}\n' + b" " * 70_000 + b'\n{"id": 2, "ph": 20}\n{"id": 3, "ph": 3}\n{"id": 4, "p'
LAST_FILES = {
    "log.jsonl.1.gz": gzip.compress(LOG, mtime=0),
    "fix.jsonl": b'{"id": 5, "ph": 5}\n{"id": 3, "ph": 6}\n',
    "cut.jsonl.gz": gzip.compress(b'{"id": 6, "ph": 6}\n', mtime=0)[:-4],
}


def upload(files):
    memory = fsspec.filesystem("memory")
    if memory.exists(INPUT):
        memory.rm(INPUT, recursive=True)
    memory.pipe({f"{INPUT}/samples/{name}": content for name, content in files.items()})


def run(name, output_dir, maximum=14, **more):
    properties = {"id": {"type": "integer"}, "ph": {"type": "number", "maximum": maximum}}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "properties": properties}
    values = {"input_dir": INPUT, "output_dir": output_dir, "dataset_name": name, "entity_schemas": {"samples": schema}}
    return cj.run_jsonlines_pipeline(cj.JsonlJsonschemaIngestSettings(**values, **SETTINGS[name], **more))


if __name__ == "__main__":
    output = FOLDER / "datasets"
    for dataset in SETTINGS:
        upload({"log.jsonl": LOG[:30]})
        for _ in range(8 if dataset == "plain" else 1):  # so that it gets a checkpoint
            run(dataset, output)
        upload({"log.jsonl": LOG, "fix.jsonl": b'{"id": 9, "ph": 9}\n'})
        run(dataset, output)
        upload(LAST_FILES)
        run(dataset, output, on_changed_file="replace")
    for beside_the_datasets in ("report.txt", "errors.parquet"):
        (output / beside_the_datasets).unlink()
