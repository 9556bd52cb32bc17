import functools
import gzip
import io
import os
import subprocess
import sys
import threading
import traceback
import zipfile
from pathlib import Path

import fsspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from cdm_jsonl.files.urls import public_name
from common import jsonl
from fronts.support import SCHEMA, ids, write


@pytest.fixture
def folder():
    write("data/b.JSONL", {"id": 2})
    write("data/a.jsonl", {"id": 1})
    write("data/deep/d.ndjson", {"id": 4})
    Path("data/c.jsonl.gz").write_bytes(gzip.compress(jsonl({"id": 3})))
    for other in ("a.jsonl.md5", "a.jsonl.bak", "a.jsonl~", "e.json", ".ipynb_checkpoints/a-checkpoint.jsonl"):
        write(f"data/{other}", {"id": 99})


def test_a_folder_is_read_at_every_depth_in_path_order_without_copies(folder):
    result = cj.read("data", SCHEMA, provenance=True)
    assert ids(result) == [1, 2, 3, 4]
    assert result.table.to_pylist()[3] == {"id": 4, "name": None, "_source_file": "data/deep/d.ndjson", "_line_no": 1}
    assert result.skipped_files == ["data/a.jsonl.bak", "data/a.jsonl~", "data/e.json"]
    assert "Not read: data/a.jsonl.bak" in repr(result)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (Path("data/a.jsonl"), [1]),
        ("data/*.jsonl*", [1, 3]),
        ("data/**/*.ndjson", [4]),
        ("data/*.bak", [99]),
        ("data/a.jsonl.bak", [99]),
        (["data/deep", "data/a.jsonl"], [4, 1]),
        (["data/a.jsonl", "data", "./data/a.jsonl"], [1, 2, 3, 4]),
    ],
)
def test_paths_globs_and_lists(folder, source, expected):
    assert ids(cj.read(source, SCHEMA)) == expected


def test_a_name_that_looks_like_a_glob_is_taken_literally():
    write("run1.jsonl", {"id": 1})
    assert ids(cj.read(write("run[1].jsonl", {"id": 2}), SCHEMA)) == [2]


@pytest.mark.parametrize("name", ["a b.jsonl", "é #%41?.jsonl", "run[1].jsonl"])
def test_a_file_url_is_unescaped(name, tmp_path):
    write("my data/run1.jsonl", {"id": 1})
    assert ids(cj.read((tmp_path / write(f"my data/{name}", {"id": 2})).as_uri(), SCHEMA)) == [2]


def test_a_name_that_is_not_utf8():
    write(os.fsdecode(b"data/caf\xe9.jsonl"), {"id": 1})
    assert cj.read("data", SCHEMA).files[0]["path"] == "data/caf\\xe9.jsonl"


@pytest.mark.parametrize(
    "missing", ["nope.jsonl", "data/*.zst", "empty", "memory://nowhere/*.jsonl", "memory://no.jsonl"]
)
def test_a_source_that_matches_nothing_is_named(folder, missing):
    Path("empty").mkdir()
    with pytest.raises(FileNotFoundError) as error:
        cj.read(["data", missing], SCHEMA)
    assert missing in str(error.value)


def test_a_file_beside_its_own_archive_is_refused(folder):
    write("data/c.jsonl", {"id": 3})
    with pytest.raises(ValueError, match=r"data/c.jsonl and data/c.jsonl.gz"):
        cj.read("data", SCHEMA)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ([], ValueError, "empty"),
        (7, TypeError, "int"),
    ],
)
def test_what_is_not_a_source(source, kind, message):
    with pytest.raises(kind, match=message):
        cj.read(source, SCHEMA)


def test_a_file_object_is_read_from_where_it_stands_and_left_open():
    file = io.BytesIO(b"header\n" + gzip.compress(jsonl({"id": 1})))
    file.readline()
    assert ids(cj.read(file, SCHEMA)) == [1]
    assert not file.closed


@pytest.mark.parametrize(("schema", "unique_key"), [(None, []), (SCHEMA, ["id"]), (None, "id")])
def test_a_pipe_serves_work_that_reads_twice(schema, unique_key):
    os.mkfifo("pipe")
    threading.Thread(target=write, args=("pipe", {"id": 1}, {"id": 2}, {"id": 1}), daemon=True).start()
    assert ids(cj.read("pipe", schema, unique_key=unique_key)) == ([2] if unique_key else [1, 2, 1])


@pytest.mark.parametrize("unique_key", [[], ["id"]])
def test_a_file_object_that_fails_costs_only_itself(unique_key):
    cut = gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(jsonl({"id": 2}))[:-6]))
    result = cj.read([write("a.jsonl", {"id": 1}), cut], SCHEMA, unique_key=unique_key)
    assert (ids(result), result.status, result.errors["code"].to_pylist()) == ([1], "completed with errors", ["file"])


def test_nameless_streams_can_be_told_apart():
    result = cj.read([io.BytesIO(b"{}"), io.BytesIO(b"{}")], SCHEMA)
    assert result.rejected["source_file"].to_pylist() == ["<stream>", "<stream> (2)"]


def test_urls(folder, tmp_path):
    with zipfile.ZipFile("data.zip", "w") as archive:
        for path in Path("data").rglob("*"):
            archive.write(path)
    assert ids(cj.read("zip://data::data.zip", SCHEMA)) == [1, 2, 3, 4]
    assert ids(cj.read("zip://data/*.jsonl*", SCHEMA, storage_options={"fo": str(tmp_path / "data.zip")})) == [1, 3]
    assert ids(cj.read((tmp_path / "data").as_uri(), None, unique_key=["id"])) == [1, 2, 3, 4]


def test_credentials_stay_out_of_errors(folder):
    class Refusing(fsspec.get_filesystem_class("local").__base__):
        """As real drivers do, it quotes its configuration when it fails."""

        protocol = "refusing"

        def info(self, path):
            if "list" in path:
                raise RuntimeError(f"cannot list with {self.storage_options}")
            return {"type": "file", "size": 1}

        def _open(self, path, **options):
            raise RuntimeError(f"cannot open {path} with {self.storage_options}")

    fsspec.register_implementation("refusing", Refusing, clobber=True)
    secrets = ["in-url", "in-options"]
    read = functools.partial(cj.read, schema=SCHEMA, storage_options={"client": {"secret": secrets[1]}})
    result = read(f"refusing://me:{secrets[0]}@host/a.jsonl")
    with pytest.raises(OSError, match="cannot list") as error:
        read(f"refusing://me:{secrets[0]}@host/list")

    assert result.files[0]["path"] == "refusing://host/a.jsonl"
    assert "cannot open" in result.files[0]["error"]
    shown = str(
        [result, result.files, result.rejected.to_pylist(), result.to_lintol(), traceback.format_exception(error.value)]
    )
    assert not any(secret in shown for secret in secrets)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://me:p@ss@127.0.0.1/a.jsonl?signature=abc", "https://127.0.0.1/a.jsonl"),
        ("s3://key:se/cr+et@bucket/a?.jsonl", "s3://bucket/a?.jsonl"),
        ("zip://a.jsonl::ftp://me:secret@127.0.0.1/a.zip", "zip://a.jsonl::ftp://127.0.0.1/a.zip"),
        ("http://127.0.0.1:8000/me@home.jsonl", "http://127.0.0.1:8000/me@home.jsonl"),
        ("https://127.0.0.1/a.jsonl?d=UTF-8''f g&sig=a::b://c", "https://127.0.0.1/a.jsonl"),
        ("http://me:secret@[::1]:8000/a.jsonl?sig=abc", "http://[::1]:8000/a.jsonl"),
        ("abfss://container@account.example/a.jsonl?sv=1&sig=abc", "abfss://container@account.example/a.jsonl"),
    ],
)
def test_a_name_has_no_password_or_signed_query(url, name):
    assert public_name(url) == name


COLUMNS = {"key": [10, 20, 30, 40], "json": ['{"id": 1}', None, '{"id": "x"}', '{\n  "id": 4\n}']}


@pytest.mark.parametrize(
    "make",
    [
        pa.table,
        pl.DataFrame,
        lambda columns: pa.table(columns).to_reader(2),
        lambda columns: pa.table({**columns, "json": pa.array(columns["json"]).dictionary_encode()}),
        lambda columns: pl.DataFrame(columns, schema_overrides={"json": pl.Categorical}),
        lambda columns: pa.table({**columns, "json": pa.array(columns["json"], pa.json_())}),
        lambda columns: pq.write_table(pa.table(columns), "in.parquet", row_group_size=3) or "in.parquet",
    ],
    ids=["table", "polars", "reader", "dictionary", "categorical", "extension", "parquet"],
)
@pytest.mark.parametrize("unique_key", [[], ["id"]])
def test_a_column_of_json(make, unique_key):
    result = cj.read(make(COLUMNS), SCHEMA, column="json", keep_columns=["key"], unique_key=unique_key)
    assert result.table.select(["key", "id"]).to_pydict() == {"key": [10, 40], "id": [1, 4]}
    assert result.rejected["line_no"].to_pylist() == [3]
    assert result.counts["blank"] == 1


def test_a_column_of_nothing_but_nulls():
    assert cj.read(pa.table({"json": [None, None]}), SCHEMA, column="json").counts["blank"] == 2


LARGE_DOCUMENTS = """
import sys
import polars as pl, pyarrow as pa, pyarrow.parquet as pq
import cdm_jsonl as cj

kind, small, large = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
documents = ['{"id": 0}', '{"id": 1, "text": "%s"}' % ("x" * 300_000)]
source = pa.table({"json": pa.DictionaryArray.from_arrays([0] * small + [1] * large, documents)})
if kind == "views":
    source = pl.DataFrame({"json": documents})[[0] * small + [1] * large]
source = pa.table(source).append_column("row", [range(small + large)])
if kind == "parquet":
    pq.write_table(source, "in.parquet", store_schema=False)
    source = "in.parquet"
table = cj.read(source, {"properties": {"id": {"type": "integer"}}}, column="json", keep_columns=["row"]).table
assert table.to_pydict() == {"id": [0] * small + [1] * large, "row": list(range(small + large))}
print(pa.default_memory_pool().max_memory())
"""


@pytest.mark.parametrize(
    ("kind", "small", "large", "most_megabytes"),
    [("parquet", 0, 1000, 100), ("parquet", 20_000, 4000, 900), ("dictionary", 9, 1000, 100), ("views", 9, 1000, 100)],
)
def test_large_documents_are_batched_by_their_bytes(kind, small, large, most_megabytes):
    peak = subprocess.check_output([sys.executable, "-c", LARGE_DOCUMENTS, kind, str(small), str(large)])
    assert int(peak) < most_megabytes * 10**6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "column"),
        ({"column": "jsno"}, "no column 'jsno'; its columns are key, json"),
        ({"column": "key"}, "must hold JSON as strings, not int64"),
        ({"column": "json", "keep_columns": ["other"]}, "no column 'other'"),
    ],
)
def test_mistakes_about_columns(options, message):
    pq.write_table(pa.table(COLUMNS), "in.parquet")
    for source in ("in.parquet", pa.table(COLUMNS)):
        with pytest.raises(ValueError, match=message):
            cj.read(source, SCHEMA, **options)


def test_a_kept_column_may_not_share_a_name_with_a_field():
    with pytest.raises(ValueError, match="id"):
        cj.read(pa.table({"id": [5], "json": ['{"id": 1}']}), SCHEMA, column="json", keep_columns=["id"])


@pytest.mark.parametrize("source", ["data", "data/*.jsonl", ["data/latest.jsonl", "data/march.jsonl"]])
def test_a_link_to_another_input_does_not_double_its_rows(source):
    write("data/march.jsonl", {"id": 1})
    Path("data/latest.jsonl").symlink_to("march.jsonl")
    result = cj.read(source, SCHEMA)
    assert (ids(result), result.skipped_files) == ([1], ["data/latest.jsonl"])


def test_files_that_a_store_keeps_only_once_are_each_read():
    blob = Path(write("store/blob", {"id": 1})).absolute()
    write("data/a.jsonl", {"id": 2})
    Path("data/b.jsonl").hardlink_to("data/a.jsonl")
    for name in ("c", "d"):
        Path(f"data/{name}.jsonl").symlink_to(blob)
    assert ids(cj.read("data", SCHEMA)) == [2, 2, 1, 1]


def test_two_dots_after_a_link_lead_where_the_system_says():
    write("a.jsonl", {"id": 1})
    write("schema.json", {"properties": {"id": {"type": "string"}}})
    write("far/a.jsonl", {"id": 2})
    write("far/schema.json", SCHEMA)
    Path("far/inner").mkdir()
    Path("link").symlink_to("far/inner")
    assert ids(cj.read("link/../a.jsonl", "link/../schema.json")) == [2]


def test_a_warning_spells_out_control_characters_in_a_file_name():
    Path("\x1b[2J.jsonl").write_bytes(gzip.compress(b"{}")[:-4])
    write("a.jsonl", {"id": 1})
    with pytest.warns(UserWarning, match="could not be read") as caught:
        cj.infer_schema(".")
    assert str(caught[0].message).isprintable()
