"""s3:// URLs, against MinIO."""

import gzip
import hashlib
import http.server
import io
import json
import logging
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import botocore.session
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import cdm_jsonl as cj
from fronts.packing import pack
from fronts.test_finder import GLOBS, NAMES
from integration.store import Proxy


def noise(count, start=0):
    """Lines of about 1 kB that do not compress."""
    generator = random.Random(start)
    lines = (f'{{"id": {n}, "note": "{generator.randbytes(500).hex()}"}}\n' for n in range(start, start + count))
    return "".join(lines).encode()


@pytest.fixture
def remote(project, bucket):
    project.options |= {
        "input_dir": f"{bucket.url}/in",
        "output_dir": f"{bucket.url}/out",
        "storage_options": bucket.options(),
    }
    return project


def stored_ids(bucket):
    return cj.open_dataset(f"{bucket.url}/out/lab", bucket.options())["events"]["id"].to_pylist()


def report(bucket):
    return yaml.safe_load(bucket.read("out/report.txt"))


def test_a_large_plain_object_is_read_in_ranges_and_each_byte_about_once(project, bucket, proxy):
    content = noise(40_000) + b"{broken"
    project.put_bytes("events/a.jsonl", content)
    url = bucket.upload(project.input, "in")

    result = project.run(input_dir=url, storage_options=bucket.options(proxy.port), threads=4)

    assert result.tables["events"]["id"].to_pylist() == list(range(40_000))
    assert result.rejected["line_no"].to_pylist() == [40_001]
    ranges = re.findall(r"range: bytes=(\d+)-(\d+)", "".join(proxy.requests).lower())
    assert len(ranges) > 4
    assert sum(int(last) - int(first) + 1 for first, last in ranges) < 1.01 * len(content)
    assert project.run(input_dir=url, storage_options=bucket.options()).already_loaded == ["events/a.jsonl"]


def test_an_object_that_is_replaced_between_its_ranges_fails(bucket):
    path = f"{bucket.name}/a.jsonl"
    bucket.fs.pipe_file(path, noise(100_000))
    scan = cj.scan(f"s3://{path}", {"properties": {"id": {}, "note": {}}}, storage_options=bucket.options(), threads=1)
    batches = iter(scan)
    next(batches)
    bucket.fs.pipe_file(path, noise(100_000)[::-1])

    with pytest.raises(cj.RejectedError, match=r"Cannot read .*a\.jsonl"):
        list(batches)


def test_a_run_between_urls_equals_a_local_one(project, bucket):
    project.put("events/a b+c%20é.jsonl", 1, "{broken", 2)
    project.put_bytes("events/z.jsonl.gz", gzip.compress(project.lines(3, {"id": "x"})))
    project.put_bytes("events/empty.jsonl", b"")
    local = project.run()

    urls = {"input_dir": bucket.upload(project.input, "in"), "output_dir": f"{bucket.url}/out"}
    result = project.run(**urls, storage_options=bucket.options())

    assert (result.status, result.files) == ("completed", local.files)
    assert stored_ids(bucket) == [1, 2, 3]
    assert result.tables["events"] == local.tables["events"]
    assert result.rejected == local.rejected
    assert pq.read_table(io.BytesIO(bucket.read("out/errors.parquet"))) == local.errors
    assert report(bucket)["ingested_files"] == project.report()["ingested_files"]


def test_a_glob_gives_the_files_that_it_gives_on_a_disk(remote, bucket):
    for number, name in enumerate(NAMES):
        bucket.put(f"in/events/{name}", remote.lines(number))
    bucket.put("in/events/x/", b"")  # as some tools mark a folder
    bucket.put("in/events_old/a.jsonl", remote.lines(99))

    for pattern, names in GLOBS.items():
        read = cj.read(f"{bucket.url}/in/events/{pattern}", remote.schemas["events"], storage_options=bucket.options())
        loaded = remote.run(file_glob=pattern, write_disposition="append").tables["events"]
        assert read.table["id"].to_pylist() == loaded["id"].to_pylist() == list(map(NAMES.index, names)), pattern


def test_later_runs_add_new_files_and_replace_rebuilds(remote, bucket):
    bucket.put("in/events/a.jsonl", remote.lines(1))
    remote.run()
    bucket.put("in/events/b.jsonl", remote.lines(2))

    assert remote.run().already_loaded == ["events/a.jsonl"]
    assert stored_ids(bucket) == [1, 2]

    bucket.put("in/events/a.jsonl", remote.lines(10, 11))
    assert remote.run().held_files == ["events/a.jsonl"]
    remote.run(write_disposition="replace")
    assert stored_ids(bucket) == [10, 11, 2]
    assert len(bucket.names("out/lab/events")) == 1


def test_sidecars_are_checked_in_the_store(remote, bucket):
    for name, digested in {"good": remote.lines(1), "bad": b"other"}.items():
        bucket.put(f"in/events/{name}.jsonl", remote.lines(1))
        bucket.put(f"in/events/{name}.jsonl.md5", hashlib.md5(digested).hexdigest().encode())

    result = remote.run(preprocessors_module="cdm_jsonl.pipeline.preprocessors")

    assert result.ingested_files == ["events/good.jsonl"]
    assert "MD5 mismatch for events/bad.jsonl" in result.load_errors[0]


def test_a_blocked_run_publishes_no_table(remote, bucket):
    bucket.put("in/events/a.jsonl", remote.lines(1, "{"))

    result = remote.run(max_rejected=0)

    assert (result.status, bucket.names("out/lab/events")) == ("blocked", [])
    assert result.tables["events"]["id"].to_pylist() == [1]


@pytest.mark.parametrize("source", ["data", "data/", "data/*.jsonl*", "data/**"])
def test_single_table_functions_take_urls(project, bucket, source, tmp_path):
    bucket.put("data/a.jsonl", project.lines(1, {"id": "x"}))
    bucket.put("data/b.jsonl.gz", gzip.compress(project.lines(2)))
    url, schema, options = f"{bucket.url}/{source}", project.schemas["events"], {"storage_options": bucket.options()}

    result = cj.read(url, schema, **options)
    cj.convert(url, schema, tmp_path / "out.parquet", **options)

    assert result.table["id"].to_pylist() == [1, 2]
    assert result.rejected["source_file"].to_pylist() == [f"{bucket.url}/data/a.jsonl"]
    assert pq.read_table(tmp_path / "out.parquet") == result.table
    assert cj.check(url, schema, **options).errors == result.errors
    assert pa.table(cj.scan(url, schema, on_reject=lambda *rejected: None, **options)) == result.table
    assert list(cj.infer_schema(url, **options)["properties"]) == ["id"]


@pytest.mark.parametrize("source", ["data", "data/*.jsonl"])
def test_reading_again_sees_what_has_changed(project, bucket, source):
    def ids(source):
        result = cj.read(f"{bucket.url}/{source}", project.schemas["events"], storage_options=bucket.options())
        return result.raise_if_rejected().table["id"].to_pylist()

    bucket.put("data/a.jsonl", project.lines(1))
    assert ids(source) == [1]
    bucket.put("data/a.jsonl", project.lines(1, 2))
    assert ids("data/a.jsonl") == [1, 2]
    bucket.put("data/b.jsonl", project.lines(3))
    assert ids(source) == [1, 2, 3]


def test_a_scan_reads_its_objects_afresh(project, bucket):
    bucket.put("data/a.jsonl", project.lines(1))
    scan = cj.scan(f"{bucket.url}/data", project.schemas["events"], storage_options=bucket.options())
    assert pa.table(scan)["id"].to_pylist() == [1]
    bucket.put("data/a.jsonl", project.lines(1, 2))
    assert pa.table(scan)["id"].to_pylist() == [1, 2]


def test_a_missing_source_is_named(project, bucket):
    with pytest.raises(FileNotFoundError, match=f"{bucket.url}/nothing.jsonl"):
        cj.read(f"{bucket.url}/nothing.jsonl", project.schemas["events"], storage_options=bucket.options())
    with pytest.raises(cj.PipelineError, match=f"{bucket.name}/nothing"):
        project.run(input_dir=f"{bucket.url}/nothing", storage_options=bucket.options())


def test_a_mistyped_bucket_fails_before_any_work_and_is_not_created(project, bucket):
    project.put("events/a.jsonl", 1)
    project.hooks("FILE_PREPROCESSORS = [lambda item: open(item.local_file_path + '.seen', 'w').close()]")
    with pytest.raises(cj.PipelineError, match=f"There is no bucket '{bucket.name}x'"):
        project.run(output_dir=f"{bucket.url}x/out", storage_options=bucket.options())
    assert not (project.input / "events" / "a.jsonl.seen").exists()
    assert not bucket.fs.exists(f"{bucket.name}x")


def test_credentials_for_one_prefix_are_enough(project, bucket):
    arn, own = f"arn:aws:s3:::{bucket.name}", {"StringLike": {"s3:prefix": "team/*"}}
    rules = [
        {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": arn, "Condition": own},
        {"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"], "Resource": f"{arn}/team/*"},
    ]
    options = bucket.options()
    sts = botocore.session.Session().create_client(
        "sts",
        "us-east-1",
        endpoint_url=options["endpoint_url"],
        aws_access_key_id=bucket.key,
        aws_secret_access_key=bucket.secret,
    )
    policy = json.dumps({"Version": "2012-10-17", "Statement": rules})
    user = sts.assume_role(RoleArn="arn:minio:iam:::role/team", RoleSessionName="team", Policy=policy)["Credentials"]
    sts.close()
    options |= {"key": user["AccessKeyId"], "secret": user["SecretAccessKey"], "token": user["SessionToken"]}
    bucket.put("team/events/a.jsonl", project.lines(1))
    url = f"{bucket.url}/team"

    assert cj.read(url, storage_options=options).table["id"].to_pylist() == [1]
    for disposition in ("incremental", "replace"):
        project.run(input_dir=url, output_dir=f"{url}/out", storage_options=options, write_disposition=disposition)
    assert cj.open_dataset(f"{url}/out/lab", options)["events"]["id"].to_pylist() == [1]
    assert len(bucket.names("team/out/lab/events")) == 1


def test_an_object_with_a_content_encoding(project, bucket):
    bucket.fs.pipe_file(f"{bucket.name}/a.jsonl", gzip.compress(noise(1000)), ContentEncoding="gzip")
    result = cj.read(f"{bucket.url}/a.jsonl", project.schemas["events"], storage_options=bucket.options())
    assert result.table["id"].to_pylist() == list(range(1000))


def test_only_the_wanted_members_of_a_zip_file_are_fetched(project, bucket, proxy):
    archive = Path(pack(project.root / "p.zip", {"genome.fna": noise(5000), "a.jsonl": project.lines(1)}))
    bucket.put("p.zip", archive.read_bytes())

    result = cj.read(f"{bucket.url}/p.zip", project.schemas["events"], storage_options=bucket.options(proxy.port))

    assert (result.table["id"].to_pylist(), result.files[0]["path"]) == ([1], f"{bucket.url}/p.zip/a.jsonl")
    ranges = re.findall(r"range: bytes=(\d+)-(\d+)", "".join(proxy.requests).lower())
    assert 0 < sum(int(last) - int(first) + 1 for first, last in ranges) < 1_000_000


def test_rows_arrive_before_the_end_of_the_object_is_fetched(project, bucket, proxy):
    bucket.put("big.jsonl", noise(1000) * 150)
    options = bucket.options(proxy.port)
    scan = cj.scan(f"{bucket.url}/big.jsonl", project.schemas["events"], storage_options=options, threads=2)

    def bytes_asked_for():
        ranges = [head.partition("Range: bytes=")[2].partition("\r")[0] for head in proxy.requests]
        return sum(int(end) - int(start) + 1 for start, _, end in (text.partition("-") for text in ranges if text))

    reader = pa.RecordBatchReader.from_stream(scan)
    rows = reader.read_next_batch().num_rows
    assert 0 < bytes_asked_for() < 135_000_000  # two threads stop at about 115 MB, however long they are left
    assert rows + sum(batch.num_rows for batch in reader) == 150_000
    # Each range is read a little past its end, to finish its last line.
    assert 1 <= bytes_asked_for() / bucket.fs.size(f"{bucket.name}/big.jsonl") < 1.002


def test_a_web_server_need_not_send_ranges_but_must_send_everything(project, tmp_path):
    (tmp_path / "big.jsonl").write_bytes(noise(1000) * 12)
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, Proxy(server.server_port) as proxy:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.port}/big.jsonl"
        whole = cj.read(url, project.schemas["events"])
        proxy.cut("GET", "big.jsonl", "response", after=7_000_000)
        cut = cj.read(url, project.schemas["events"])
        server.shutdown()

    assert (whole.status, whole.counts["loaded"]) == ("completed", 12_000)
    assert (cut.status, cut.counts["loaded"]) == ("completed with errors", 0)


def test_the_commit_is_written_after_the_parts(remote, bucket, proxy):
    bucket.put("in/events/a.jsonl", remote.lines(1, "{"))

    remote.run(storage_options=bucket.options(proxy.port))

    written = [head.split("/")[4] for head in proxy.requests if head.startswith(f"PUT /{bucket.name}/out/lab/")]
    assert (sorted(written[:-1]), written[-1]) == (["_errors", "_rejected", "events"], "_load_info")


def test_a_download_that_is_cut_once_is_retried(remote, bucket, proxy):
    bucket.put("in/events/a.jsonl", noise(1000))
    proxy.cut("GET", "a.jsonl", "response", after=300_000, times=1)

    assert remote.run(storage_options=bucket.options(proxy.port)).status == "completed"
    assert (proxy.cuts, stored_ids(bucket)) == (1, list(range(1000)))


def test_a_download_that_stays_cut_publishes_none_of_that_file(remote, bucket, proxy):
    bucket.put("in/events/a.jsonl", remote.lines(-1))
    bucket.put("in/events/b.jsonl", noise(70_000))
    # The first block arrives, so most of a row group is already written when the file fails.
    proxy.allowance = lambda head: ("response", 50_000) if "b.jsonl" in head and "bytes=0-" not in head else None

    result = remote.run(storage_options=bucket.options(proxy.port))

    assert (result.status, stored_ids(bucket)) == ("completed with errors", [-1])
    assert result.rejected.select(["source_file", "line_no"]).to_pylist() == [
        {"source_file": "events/b.jsonl", "line_no": None}
    ]
    remote.run()
    assert stored_ids(bucket) == list(range(-1, 70_000))


def test_a_cut_download_fails_a_scan_and_keeps_converts_earlier_output(project, bucket, proxy, tmp_path):
    bucket.put("a.jsonl", noise(1000))
    arguments = (f"{bucket.url}/a.jsonl", project.schemas["events"])
    options = {"storage_options": bucket.options(proxy.port)}
    cj.convert(*arguments, tmp_path / "a.parquet", **options)
    proxy.cut("GET", "a.jsonl", "response", after=300_000)

    assert cj.convert(*arguments, tmp_path / "a.parquet", **options).status == "blocked"
    assert pq.read_table(tmp_path / "a.parquet").num_rows == 1000
    with pytest.raises((OSError, ValueError), match=r"a\.jsonl"):
        pa.table(cj.scan(*arguments, **options))


@pytest.mark.parametrize("table", ["events", "_rejected"])
def test_a_cut_upload_publishes_nothing(remote, bucket, proxy, table):
    bucket.put("in/events/a.jsonl", noise(500) + noise(500, 500).replace(b"}", b""))
    proxy.cut("PUT", f"/lab/{table}/", "request", after=200_000)

    with pytest.raises(cj.PipelineError):
        remote.run(storage_options=bucket.options(proxy.port))

    assert proxy.cuts
    assert (bucket.names("out/lab"), report(bucket)["status"]) == ([], "error")
    remote.run()
    assert stored_ids(bucket) == list(range(500))


def test_a_commit_that_never_arrives_loads_nothing(remote, bucket, proxy):
    bucket.put("in/events/a.jsonl", remote.lines(1))
    proxy.cut("PUT", "/_load_info/", "request", after=100)

    with pytest.raises(cj.PipelineError, match="not confirmed"):
        remote.run(storage_options=bucket.options(proxy.port))

    assert bucket.names("out/lab/_load_info") == []
    remote.run()
    assert stored_ids(bucket) == [1]


def test_a_commit_whose_answer_is_lost_counts(remote, bucket, proxy):
    bucket.put("in/events/a.jsonl", remote.lines(1))
    proxy.cut("PUT", "/_load_info/", "response", after=0, times=1)

    assert remote.run(storage_options=bucket.options(proxy.port)).status == "completed"
    assert (proxy.cuts, stored_ids(bucket)) == (1, [1])


def test_of_two_runs_that_commit_at_once_one_wins(remote, bucket, proxy):
    bucket.put("in/events/a.jsonl", remote.lines(1, 2))
    both_committing = threading.Barrier(2, timeout=30)
    held = []

    def hold_commits(head):
        if head.startswith("PUT") and "/_load_info/" in head and len(held) < 2:
            held.append(head)
            both_committing.wait()

    proxy.allowance = hold_commits
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(remote.run, storage_options=bucket.options(proxy.port)) for _ in range(2)]

    [lost] = filter(None, (run.exception() for run in runs))
    [won] = [run.result() for run in runs if run.exception() is None]
    assert "Another run committed" in str(lost)
    assert stored_ids(bucket) == [1, 2]
    assert bucket.names("out/lab/events") == [f"out/lab/events/{won.loads_ids[0]}.00000.parquet"]


def test_credentials_are_shown_and_stored_nowhere(remote, bucket, proxy, caplog):
    caplog.set_level(logging.DEBUG, "cdm_jsonl")
    bucket.put("in/events/a.jsonl", remote.lines(1, "{"))
    bucket.put("in/events/cut.jsonl", noise(100))
    bucket.put("in/events/tell.jsonl", remote.lines(2))
    remote.hooks("""
        def tell(item):
            if item["file_name"] == "tell.jsonl":
                raise ValueError(f"{item} from {item.fsspec.storage_options}")
            return item
        FILE_PREPROCESSORS = [tell]
    """)
    proxy.cut("GET", "cut.jsonl", "response", after=10_000)
    settings = remote.settings(storage_options=bucket.options(proxy.port), lintol=remote.root / "lintol.json")

    result = cj.run_jsonlines_pipeline(settings)

    assert len(result.failed_files) == 2
    dataset = cj.open_dataset(result.location, bucket.options())
    shown = [settings, settings.model_dump(), result, result._repr_html_(), result.files, dataset, caplog.text]
    shown += [dataset.load_info.to_pylist(), result.rejected.to_pylist(), result.errors.to_pylist()]
    shown += [dataset.paths("events"), report(bucket), settings.lintol.read_text()]
    assert bucket.secret not in repr(shown)
    assert bucket.key not in repr(shown)


def test_credentials_in_a_url_are_not_shown(project, bucket):
    url = f"s3://{bucket.key}:{bucket.secret}@{bucket.name}/in"

    with pytest.raises(cj.PipelineError) as raised:
        project.run(input_dir=url, storage_options=bucket.options())

    assert bucket.secret not in f"{raised.value}{raised.value.__cause__}{project.report()}"


def test_a_refused_key_is_one_clear_error_without_the_key(project, bucket):
    bucket.put("in/events/a.jsonl", project.lines(1))
    project.options["input_dir"] = f"{bucket.url}/in"
    wrong = bucket.options() | {"secret": f"not{bucket.secret}"}

    done = project.command(*project.flags("--storage-options", json.dumps(wrong)))

    assert (done.returncode, project.report()["status"]) == (1, "error")
    assert "signature" in done.stderr and "Traceback" not in done.stderr
    assert bucket.secret not in f"{done.stdout}{done.stderr}{project.report()}"


def test_convert_writes_to_a_bucket(bucket):
    schema, lines = {"properties": {"id": {"type": "integer"}}}, noise(9000)
    url = f"{bucket.url}/clean.jsonl.gz"
    result = cj.convert(lines + b"bad\n", schema, url, storage_options=bucket.options())
    assert gzip.decompress(bucket.read("clean.jsonl.gz")) == lines
    assert (result.artifacts["records"], result.rejected["raw_record"].to_pylist()) == (url, ["bad"])
