"""The object-storage protocol, on fsspec's memory file system. tests/integration runs it on a real server."""

import gzip
import hashlib
import re
import sys
import traceback
import uuid

import fsspec
import pytest
import yaml
from fsspec.implementations.memory import MemoryFileSystem

import cdm_jsonl as cj

SECRET = "hunter2-hunter2"


class UnreliableStore(MemoryFileSystem):
    """Calls `before` and `after` around each request, so that a test can cut the connection or let a rival in."""

    protocol = "unreliable"
    before = after = staticmethod(lambda request, path: None)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("unreliable://"))

    def _request(self, request, path, call):
        self.before(request, path)
        answer = call()
        self.after(request, path)
        return answer

    def put_file(self, local, path):
        return self._request("put", path, lambda: MemoryFileSystem().put_file(local, path))

    def pipe_file(self, path, value, mode):
        return self._request(mode, path, lambda: MemoryFileSystem().pipe_file(path, value, mode))

    def rm_file(self, path):
        return self._request("remove", path, lambda: MemoryFileSystem().rm_file(path))

    def _open(self, path, *arguments, **options):
        return self._request("open", path, lambda: MemoryFileSystem()._open(path, *arguments, **options))


fsspec.register_implementation("unreliable", UnreliableStore, clobber=True)


class Bucket:
    def __init__(self, project, monkeypatch):
        self.fs, self.root = MemoryFileSystem(), f"/{uuid.uuid4().hex}"
        self.url = f"unreliable://{self.root[1:]}"
        self.monkeypatch = monkeypatch
        project.options |= {
            "input_dir": f"{self.url}/in",
            "output_dir": f"{self.url}/out",
            "storage_options": {"secret": SECRET},
        }

    def put(self, name, content):
        self.fs.pipe_file(f"{self.root}/{name}", content)

    def dataset(self):
        return cj.open_dataset(f"{self.url}/out/lab")

    def ids(self):
        return self.dataset()["events"]["id"].to_pylist()

    def parts(self):
        return [path for path in self.fs.glob(f"{self.root}/out/lab/*/*.00000.parquet") if "/_errors/" not in path]

    def once(self, moment, request, path_part, action=None):
        def cut():
            raise ConnectionError(f"lost the connection signed with {SECRET}")

        pending = [action or cut]

        def hook(this_request, path):
            if pending and this_request == request and path_part in path:
                pending.pop()()

        self.monkeypatch.setattr(UnreliableStore, moment, staticmethod(hook))


@pytest.fixture
def bucket(project, monkeypatch):
    bucket = Bucket(project, monkeypatch)
    bucket.put("in/events/a.jsonl", project.lines(1, "{"))
    yield bucket
    bucket.fs.rm(bucket.root, recursive=True)


def test_the_three_dispositions(project, bucket):
    result = project.run()
    assert (result.tables["events"].num_rows, result.rejected.num_rows, result.errors.num_rows) == (1, 1, 1)
    bucket.put("in/events/b.jsonl.gz", gzip.compress(project.lines(2)))
    assert project.run().already_loaded == ["events/a.jsonl"]
    project.run(write_disposition="append")
    assert bucket.ids() == [1, 2, 1, 2]
    project.run(write_disposition="replace")

    assert (bucket.ids(), len(bucket.parts())) == ([1, 2], 2)
    assert bucket.dataset().load_info["sources"][0][0]["url"].as_py() == f"{bucket.url}/in/events/a.jsonl"
    assert yaml.safe_load(bucket.fs.cat(f"{bucket.root}/out/report.txt"))["status"] == "completed"
    assert project.run(write_disposition="append", max_rejected=0).tables["events"].num_rows == 2
    assert bucket.ids() == [1, 2]


def test_md5_sidecars(project, bucket):
    bucket.put("in/events/a.jsonl.md5", hashlib.md5(project.lines(1, "{")).hexdigest().encode())
    bucket.put("in/events/b.jsonl", project.lines(2))
    result = project.run(preprocessors_module="cdm_jsonl.pipeline.preprocessors")
    assert bucket.ids() == [1]
    assert result.load_errors[0].endswith(
        f"Missing MD5 sidecar file for events/b.jsonl: {bucket.url}/in/events/b.jsonl.md5"
    )


class AzureLike(MemoryFileSystem):
    """As in adlfs, `container@account` puts the container at the start of the path."""

    protocol = "abfss"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(re.sub(r"^abfss://([^@/]*)@[^/]*", r"/\1", path))


@pytest.mark.parametrize("form", ["abfss://{}@account.example/", "simplecache::memory://{}/"])
def test_urls_that_are_more_than_a_bucket_and_a_path(project, bucket, form, monkeypatch):
    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "abfss", AzureLike)
    url = form.format(bucket.root[1:])
    bucket.put("in/events/a.jsonl.md5", hashlib.md5(project.lines(1, "{")).hexdigest().encode())
    project.hooks("""
        from cdm_jsonl.pipeline.preprocessors import validate_md5_sidecar
        FILE_PREPROCESSORS = [dict, validate_md5_sidecar]
    """)
    project.options |= {"input_dir": f"{url}in", "storage_options": {}}
    if "abfss" in url:
        project.options["output_dir"] = f"{url}out"

    assert (project.run().load_errors, project.run().already_loaded, bucket.ids()) == ([], ["events/a.jsonl"], [1])
    assert bucket.dataset().load_info["sources"][0][0]["url"].as_py() == f"{url}in/events/a.jsonl"
    [part] = cj.open_dataset(f"{url}out/lab").paths("events")
    assert part.startswith(f"{url}out/lab/events/")
    bucket.put("in/events/a.jsonl", project.lines(2))
    assert "has changed since it was" in project.run().load_errors[0]


def test_a_missing_input_folder_is_an_error(project, bucket):
    with pytest.raises(cj.PipelineError, match="typo"):
        project.run(input_dir=f"{bucket.url}/typo")


@pytest.mark.parametrize("disposition", ["incremental", "replace"])
def test_the_loser_of_a_race_removes_its_own_parts_and_no_others(project, bucket, disposition):
    during = []

    def rival():
        project.run(write_disposition=disposition, storage_options={"client": "its own"})
        during.extend(bucket.parts())

    bucket.once("before", "create", "_load_info", rival)
    with pytest.raises(cj.PipelineError, match="Another run committed"):
        project.run(write_disposition=disposition)
    assert (len(during), len(bucket.parts()), bucket.ids()) == (4, 2, [1])


@pytest.mark.parametrize(
    ("request_kind", "path", "left"), [("put", "events", 0), ("put", "_rejected", 0), ("create", "", 2)]
)
def test_a_cut_connection_publishes_nothing(project, bucket, request_kind, path, left):
    bucket.once("before", request_kind, path)
    with pytest.raises(cj.PipelineError, match="lost the connection") as raised:
        project.run()

    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert SECRET.encode() not in bucket.fs.cat(f"{bucket.root}/out/report.txt")
    assert len(bucket.parts()) == left
    with pytest.raises(FileNotFoundError):
        bucket.dataset()
    project.run()
    assert bucket.ids() == [1]


def test_a_commit_whose_answer_is_lost_still_counts(project, bucket):
    bucket.once("after", "create", "_load_info")
    assert project.run().status == "completed"
    assert bucket.ids() == [1]


def test_the_next_run_finishes_a_replace(project, bucket, caplog):
    project.run()
    bucket.once("before", "remove", "00000001-")
    project.run(write_disposition="replace")
    assert (bucket.ids(), len(bucket.parts())) == ([1], 4)
    assert "lost the connection" in caplog.text
    assert SECRET not in caplog.text
    project.run()
    assert len(bucket.parts()) == 2


@pytest.mark.parametrize("hooks", ["", "FILE_PREPROCESSORS = [lambda item: item.read_bytes()]"])
def test_a_failed_read_is_stored_without_credentials(project, bucket, hooks):
    project.hooks(hooks)
    bucket.once("before", "open", "a.jsonl")
    result = project.run()

    dataset = bucket.dataset()
    shown = f"{result!r} {dataset['_rejected'].to_pylist()} {result.errors.to_pylist()} {dataset.load_info.to_pylist()}"
    shown += bucket.fs.cat(f"{bucket.root}/out/report.txt").decode()
    assert "lost the connection" in shown
    assert SECRET not in shown


def test_someone_elses_objects_are_refused(project, bucket):
    bucket.put("out/lab/events/theirs.parquet", b"theirs")
    with pytest.raises(cj.PipelineError, match=r"theirs\.parquet"):
        project.run(write_disposition="replace")
