"""A file on a web or FTP server is read once and whole, from one version, or it fails."""

import gzip
import hashlib
import io
import itertools
import os
import traceback
import uuid
import zlib

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.ftp import FTPFile
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.spec import AbstractBufferedFile

import cdm_jsonl as cj
from common import jsonl
from fronts.servers import answering, ftp_server, web_server
from fronts.support import SCHEMA, ids, write

IDS = list(range(5000))
PLAIN = jsonl(*({"id": number} for number in IDS))
PACKED = gzip.compress(PLAIN)
GZIP = {"Content-Encoding": "gzip"}


def outcome(result):
    return ids(result), len(result.failed_files)


@pytest.mark.parametrize(
    ("headers", "body", "loads"),
    [
        (GZIP, PACKED, True),
        (GZIP | {"Content-Length": None}, PACKED, True),
        ({"Content-Length": None}, PLAIN, True),
        (GZIP, PACKED[:5000], False),
        (GZIP | {"Content-Length": None}, PACKED[:5000], False),
        ({"Content-Length": len(PLAIN)}, PLAIN[:5000], False),
        ({"Content-Encoding": "deflate"}, zlib.compress(PLAIN), False),
    ],
    ids=["gzip", "unsized gzip", "unsized", "cut gzip", "cut unsized gzip", "cut", "deflate"],
)
@pytest.mark.parametrize("chain", ["", "simplecache::"])
def test_a_response_gives_all_rows_or_a_failed_file(headers, body, loads, chain, tmp_path):
    options = {"simplecache": {"cache_storage": str(tmp_path)}} if chain else None
    with web_server(answering(lambda request: (200, headers, body))) as url:
        result = cj.read(f"{chain}{url}/a.jsonl", SCHEMA, storage_options=options)
    assert outcome(result) == ((IDS, 0) if loads else ([], 1))


def test_a_response_with_no_length_is_held_to_the_size_that_the_server_gave():
    def answer(request):
        return (200, {}, PLAIN) if request.command == "HEAD" else (200, {"Content-Length": None}, PLAIN[:5000])

    with web_server(answering(answer)) as url:
        assert "it ended after 5,000 of" in cj.read(f"{url}/a.jsonl", SCHEMA).files[0]["error"]


@pytest.mark.parametrize(
    "query", ["d=UTF-8''f&sig=SECRET", "d=a b&sig=SECRET", 'd="(f)"&sig=SECRET%2B1', "SECRETTOKEN"]
)
@pytest.mark.parametrize("refused", [(), ("GET",), ("GET", "HEAD")])
def test_a_signed_query_is_sent_but_not_shown(query, refused):
    def answer(request):
        return (403, {}, b"") if request.command in refused or "SECRET" not in request.path else (200, {}, b"{\n")

    with web_server(answering(answer)) as url:
        try:
            result = cj.read(f"{url}/a.jsonl?{query}", SCHEMA)
        except OSError as error:
            shown = "".join(traceback.format_exception(error, chain=True, limit=0))
        else:
            shown = str([result, result.files, result.rejected.to_pylist(), result.to_lintol()])
    assert f"{url}/a.jsonl" in shown
    assert "SECRET" not in shown
    assert refused or result.errors["code"].to_pylist() == ["malformed_json"]


def test_a_web_file_that_changes_between_two_passes_fails():
    downloads = itertools.count()

    def answer(request):
        is_later = request.command == "GET" and next(downloads) > 0
        return 200, {}, jsonl({"id": 1}, {"id": 1 if is_later else 2})

    with web_server(answering(answer)) as url:
        result = cj.read(f"{url}/a.jsonl", SCHEMA, unique_key="id")
    assert ids(result) == []
    assert "it changed while" in result.files[0]["error"]


class Store(MemoryFileSystem):
    """Each read is a request for a range, as in an object store. `after_request` may change the object."""

    protocol = "store"
    after_request = staticmethod(lambda end: None)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("store://"))

    def _open(self, path, mode="rb", **options):
        return StoreFile(self, path, block_size=2**16)


class StoreFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        block = MemoryFileSystem().cat_file(self.path, start, end)
        self.fs.after_request(end)
        return block


fsspec.register_implementation("store", Store, clobber=True)
CHANGES = {
    "cut": lambda content: content[: len(content) // 2],
    "extended": lambda content: content + content,
    "rewritten": lambda content: content.replace(b"2", b"1"),
}


def as_parquet(content):
    file = io.BytesIO()
    pq.write_table(pa.table({"json": content.decode().splitlines()}), file, compression="none")
    return file.getvalue()


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", ["stream", "ranges", "two passes", "parquet"])
def test_an_object_that_changes_while_it_is_read_fails(change, kind, monkeypatch):
    path, memory = f"{uuid.uuid4().hex}/a", MemoryFileSystem()
    content = PLAIN.replace(b"\n", b" " * (8000 if kind == "ranges" else 20) + b"\n")
    stored = as_parquet if kind == "parquet" else bytes
    memory.pipe_file(path, stored(content))
    pending = [stored(CHANGES[change](content))]
    requests = []

    def after_request(end):
        requests.append(end)
        is_due = {"two passes": end >= len(content), "parquet": len(requests) > 2}.get(kind, True)
        if pending and is_due:
            memory.pipe_file(path, pending.pop())

    monkeypatch.setattr(Store, "after_request", staticmethod(after_request))
    options = {"two passes": {"unique_key": "id"}, "parquet": {"column": "json"}}.get(kind, {})
    result = cj.read(f"store://{path}", SCHEMA, **options)
    memory.rm(path)
    assert (pending, outcome(result)) == ([], ([], 1))


@pytest.fixture(scope="module")
def ftp(tmp_path_factory):
    """Two hosts, each as its folder and its URL."""
    first, second = tmp_path_factory.mktemp("ftp"), tmp_path_factory.mktemp("ftp")
    with ftp_server(first) as first_url, ftp_server(second) as second_url:
        yield (first, first_url), (second, second_url)


def test_two_ftp_hosts_with_the_same_path(ftp):
    for number, (folder, _) in enumerate(ftp):
        write(folder / "same.jsonl", {"id": number})
    urls = [f"{url}/same.jsonl" for _, url in ftp]
    result = cj.read(urls * 2, SCHEMA)
    assert ids(result) == [0, 1]
    assert [file["path"] for file in result.files] == [url.replace("me:hunter2@", "") for url in urls]


def test_files_on_one_ftp_connection_do_not_mix(ftp):
    folder, url = ftp[0]
    for start in range(0, 27_000, 9000):
        write(folder / f"many/{start:05}.jsonl", *(b'{"id": %1000d}' % n for n in range(start, start + 9000)))
    assert ids(cj.read(f"{url}/many/*.jsonl", SCHEMA, threads=3)) == list(range(27_000))


@pytest.mark.parametrize("change", CHANGES)
def test_an_ftp_file_that_changes_while_it_is_read_fails(ftp, change, monkeypatch):
    folder, url = ftp[0]
    (folder / "changing.jsonl").write_bytes(PLAIN)
    os.utime(folder / "changing.jsonl", (1e9, 1e9))  # FTP gives times in whole seconds

    def fetch(file, start, end, fetch=FTPFile._fetch_range):
        (folder / "changing.jsonl").write_bytes(CHANGES[change](PLAIN))
        return fetch(file, start, end)

    monkeypatch.setattr(FTPFile, "_fetch_range", fetch)
    assert outcome(cj.read(f"{url}/changing.jsonl", SCHEMA)) == ([], 1)


def test_the_pipeline_opens_files_by_their_real_urls_and_shows_them_without_passwords(ftp):
    folder, url = ftp[0]
    write(folder / "in/t/a.jsonl", {"id": 1})
    write(folder / "in/t/a.jsonl.md5", hashlib.md5(jsonl({"id": 1})).hexdigest().encode())
    settings = cj.JsonlJsonschemaIngestSettings(
        input_dir=f"{url}/in",
        output_dir="out",
        dataset_name="d",
        entity_schemas={"t": {"$schema": "https://json-schema.org/draft/2020-12/schema", **SCHEMA}},
        preprocessors_module="cdm_jsonl.pipeline.preprocessors",
    )
    assert cj.run_jsonlines_pipeline(settings).row_counts == {"t": 1}
    assert cj.run_jsonlines_pipeline(settings).already_loaded == ["t/a.jsonl"]
    [source] = cj.open_dataset("out/d").load_info["sources"][0].as_py()
    assert source["url"] == f"{url}/in/t/a.jsonl".replace("me:hunter2@", "")
