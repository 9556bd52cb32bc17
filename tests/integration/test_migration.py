"""What a user of cdm_data_loaders brings along: hook modules written against dlt, settings, and smoke environments."""

import gzip
import hashlib
import pickle
import subprocess
import sys
from enum import Enum
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic import BaseModel

import cdm_jsonl as cj
from common import REPO

# It imports dlt and pyarrow, and nothing of ours.
HOOKS = """
import copy
import gzip
import hashlib

import pyarrow as pa
from dlt.common.storages.fsspec_filesystem import FileItemDict


def check_digest(item: FileItemDict) -> FileItemDict:
    with item.fsspec.open(item["file_url"] + ".md5", "rt") as sidecar:
        expected = sidecar.read().split()[0]
    with item.open(mode="rb", compression="disable") as file:
        if expected != hashlib.md5(file.read()).hexdigest():
            raise ValueError(f"wrong digest for {item['relative_path']}")
    return item


def skip_drafts(item: FileItemDict) -> FileItemDict | None:
    return None if item["file_name"].startswith("draft") else copy.copy(item)


def strip_comments(item: FileItemDict) -> FileItemDict:
    with item.open("rt", encoding="utf-8") as file:
        content = "".join(line for line in file if not line.startswith("#")).encode()
    if item.get("encoding") == "gzip":
        content = gzip.compress(content)
    return FileItemDict({**item, "file_content": content}, item.fsspec)


def rewrap(item: FileItemDict) -> FileItemDict:
    return FileItemDict(item, item.fsspec)


def split(record):
    if record["id"] < 0:
        return {"_rejected": [{"table_name": "events", "error_detail": "negative", "raw_record": str(record)}]}
    return {"eventIds": [{"eventId": record["id"]}], "notes": [{"noteText": record.get("note", "none")}]}


FILE_PREPROCESSORS = {"events": [skip_drafts, check_digest, strip_comments], "sites": rewrap}
TABLE_TRANSFORMS = {"events": split}
OUTPUT_SCHEMAS = {"eventIds": pa.schema([pa.field("eventId", pa.int32(), nullable=False)])}
"""


@pytest.fixture(params=["folder", "s3"])
def input_options(request, project, bucket):
    """Call it once the files are written."""
    if request.param == "folder":
        return lambda: {"input_dir": str(project.input)}
    return lambda: {"input_dir": bucket.upload(project.input, "in"), "storage_options": bucket.options()}


def test_a_file_item_equals_dlts_own(project, input_options):
    import fsspec
    from dlt.common.storages.fsspec_filesystem import FileItemDict, glob_files

    for name in ["a.jsonl", "b é+%41.jsonl", "c.v2.jsonl.gz", "d.jsonl.1"]:
        project.put_bytes(f"events/{name}", gzip.compress(project.lines(1)) if "gz" in name else project.lines(1))
    project.hooks("""
        import pickle

        def note(item):
            with open(__file__ + "." + item["file_name"], "wb") as file, item.open() as opened:
                pickle.dump((dict(item), item.read_bytes(), opened.read()), file)

        FILE_PREPROCESSORS = [note]
    """)
    options = input_options()
    project.run(**options)

    fs, _ = fsspec.url_to_fs(options["input_dir"], **options.get("storage_options", {}))
    items = [FileItemDict(item, fs) for item in glob_files(fs, options["input_dir"], "events/*")]
    assert len(items) == 4
    for item in items:
        with item.open() as opened:
            expected = (dict(item), item.read_bytes(), opened.read())
        assert pickle.loads((project.root / f"hooks.py.{item['file_name']}").read_bytes()) == expected


def test_hook_modules_run_unchanged(project, input_options, destination, monkeypatch):
    (project.root / "their_hooks.py").write_text(HOOKS)
    monkeypatch.syspath_prepend(project.root)
    project.schemas["sites"] = project.schema(id="integer")
    project.put_bytes("sites/a.jsonl.gz", gzip.compress(project.lines(9)))
    contents = {
        "a.jsonl": project.lines("# made by hand", {"id": 1, "note": "é"}, -1),
        "b.jsonl.gz": gzip.compress(project.lines("# made by hand", 2)),
        "c.jsonl": project.lines(3),
        "draft.jsonl": project.lines(4),
    }
    for name, content in contents.items():
        project.put_bytes(f"events/{name}", content)
        project.put_bytes(f"events/{name}.md5", hashlib.md5(b"" if name == "c.jsonl" else content).hexdigest().encode())
    modules = dict.fromkeys(["preprocessors_module", "transforms_module", "output_schemas_module"], "their_hooks")

    result = project.run(**input_options(), **modules, **destination("filesystem", bucket_url=project.root / "lake"))

    dataset = project.root / "lake" / "lab"
    assert pq.read_table(dataset / "event_ids").to_pydict() == {"event_id": [1, 2]}
    assert pq.read_table(dataset / "event_ids").schema == pa.schema([pa.field("event_id", pa.int32(), nullable=False)])
    assert pq.read_table(dataset / "notes").to_pydict() == {"note_text": ["é", "none"]}
    assert pq.read_table(dataset / "sites").to_pydict() == {"id": [9]}
    assert result.rejected["error_detail"].to_pylist() == ["negative", "wrong digest for events/c.jsonl"]
    assert result.load_errors == ["File pre-processing failed for events/c.jsonl: wrong digest for events/c.jsonl"]


def test_their_settings_object_reaches_their_destination(project, destination):
    class Format(str, Enum):  # noqa: UP042 (any enum of strings must do)
        parquet = "parquet"

    class TheirSettings(BaseModel):
        input_dir: str
        output_dir: Path
        use_destination: str
        dataset_name: str = "lab"
        entity_schemas: str
        file_glob: str = "__GLOBSTAR__/__STAR__.jsonl"
        loader_file_format: Format = Format.parquet
        buffer_size: int = 100
        use_output_dir_for_pipeline_metadata: bool = True
        dlt_dev_mode: bool = False
        log_config_file: str | None = None
        log_interval: int = 1000
        transforms_module: str | None = None

    project.put("events/deep/a.jsonl", 1)
    (project.root / "registry.py").write_text(f"ENTITY_SCHEMAS = {project.schemas!r}")
    settings = TheirSettings(
        input_dir=str(project.input),
        output_dir=project.output,
        entity_schemas=str(project.root / "registry.py"),
        **destination("filesystem", bucket_url=project.root / "lake"),
    )

    cj.run_jsonlines_pipeline(settings)

    assert pq.read_table(project.root / "lake" / "lab" / "events")["id"].to_pylist() == [1]
    assert (project.output / "pipeline_metadata" / "report.txt").exists()


@pytest.mark.parametrize(
    ("pipeline", "file_format", "tests"),
    [("jsonlines_jsonschema", "parquet", "function"), ("ncbi_datasets", "iceberg", "test_")],
)
def test_the_smoke_options_run_the_specification_against_an_environment(bucket, tmp_path, pipeline, file_format, tests):
    keys = bucket.dlt_keys()
    (folder := tmp_path / "environment").mkdir()
    (folder / "config.toml").write_text(
        f'[destination.site]\ndestination_type = "filesystem"\nbucket_url = "{keys.pop("bucket_url")}"\n'
    )
    secrets = "".join(f'{key.replace("__", ".")} = "{value}"\n' for key, value in keys.items())
    (folder / "secrets.toml").write_text(f"[destination.site]\n{secrets}")
    (folder / "settings.toml").write_text(f'use_destination = "site"\nloader_file_format = "{file_format}"\n')
    options = ["--smoke-pipeline", pipeline, "--dlt-config-dir", folder, "--settings-file", folder / "settings.toml"]

    command = [sys.executable, "-m", "pytest", "tests/pipeline/test_spec_cases.py", "-k", tests, *options]
    done = subprocess.run([*command, "--basetemp", tmp_path / "runs"], cwd=REPO, text=True, capture_output=True)

    assert done.returncode == 0, done.stdout
    names = bucket.names("lake")
    assert any(name.startswith("lake/ncbi_datasets/dataset_report/") and name.endswith(".parquet") for name in names)
    assert any(name.endswith(".metadata.json") for name in names) == (file_format == "iceberg")
    assert any("jsonl_spec_dataset" in name for name in names) == (pipeline == "jsonlines_jsonschema")
