"""A zip or tar file is a folder whose members are each read once and whole."""

import functools
import gc
import gzip
import http.server
import io
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
import pytest

import cdm_jsonl as cj
from common import jsonl
from fronts.packing import pack
from fronts.servers import web_server
from fronts.support import SCHEMA, ids, names_in, write


def lines(start, count=1):
    return b"".join(b'{"id": %d}\n' % number for number in range(start, start + count))


MEMBERS = {"d/b.jsonl.gz": gzip.compress(lines(2)), "a.jsonl": lines(1), "README": b"text", "__MACOSX/._a.jsonl": b"\0"}


@pytest.mark.parametrize("name", ["p.zip", "P.ZIP", "p.tar", "p.tgz", "p.tar.gz", "p.tar.bz2", "p.tar.xz", "p.tar.zst"])
def test_an_archive_is_read_as_a_folder(name):
    result = cj.read(pack(name, MEMBERS), provenance=True, unique_key="id")
    assert ids(result) == [1, 2]
    assert result.table["_source_file"].to_pylist() == [f"{name}/a.jsonl", f"{name}/d/b.jsonl.gz"]
    assert result.skipped_files == [f"{name}/README", f"{name}/__MACOSX"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("p.zip/a.jsonl", [1]),
        ("p.zip/d", [2]),
        ("p.zip/**/*.gz", [2]),
        ("*.zip", [1, 2, 3]),
        ("*.zip/a.jsonl", [1, 3]),
        (["q.zip", "p.zip"], [3, 1, 2]),
        (["zip://a.jsonl::p.zip", "zip://a.jsonl::q.zip"], [1, 3]),
        (["p.zip", "./p.zip/a.jsonl", "zip://a.jsonl::p.zip"], [1, 2]),
    ],
)
def test_members_are_told_apart_by_their_archive(source, expected):
    pack("p.zip", MEMBERS)
    pack("q.zip", {"a.jsonl": lines(3)})
    result = cj.read(source, SCHEMA)
    assert ids(result) == expected
    assert not any(file["path"].endswith("(2)") for file in result.files)


@pytest.mark.parametrize(("name", "source"), [("p.tar.gz", "tar://*.jsonl::p.tar.gz"), ("p.tar", ""), ("p.zip", "")])
def test_members_read_on_several_threads_do_not_mix(name, source):
    padding = b" " * 1000 + b"\n"
    pack(name, {f"{n}.jsonl": lines(n * 9000, 9000).replace(b"\n", padding) for n in range(3)})
    assert ids(cj.read(source or name, SCHEMA, threads=3)) == list(range(27_000))


@pytest.mark.parametrize("by_glob", [True, False])
@pytest.mark.parametrize("suffix", ["zip", "tar", "tar.gz", "tar.xz", "tar.zst"])
def test_a_cut_archive_fails_and_costs_only_itself(suffix, by_glob):
    path = Path(pack(f"in/p.{suffix}", {"a.jsonl": lines(1), "b.jsonl": lines(2)}))
    path.write_bytes(path.read_bytes()[: 1024 if suffix == "tar" else -5])  # the tar file ends between its members
    other = write("in/pq.jsonl", {"id": 3})
    result = cj.read("in/p*" if by_glob else [path, other], SCHEMA)
    assert (ids(result), [file["path"] for file in result.failed_files]) == ([3], [str(path)])


def test_a_damaged_member_fails_alone():
    path = Path(pack("p.zip", {"a.jsonl": lines(7), "b.jsonl": lines(2)}))
    path.write_bytes(path.read_bytes().replace(lines(7), lines(8)))
    result = cj.read(path, SCHEMA)
    assert (ids(result), [file["path"] for file in result.failed_files]) == ([2], ["p.zip/a.jsonl"])


@pytest.mark.parametrize("name", ["p.zip", "p.tar"])
@pytest.mark.parametrize("fault", ["a name twice", "two archives joined"])
def test_an_archive_that_would_hide_a_member_fails(name, fault):
    if fault == "a name twice":
        pack(name, [("a.jsonl", lines(1)), ("./a.jsonl", lines(2))])
    else:
        Path(name).write_bytes(b"".join(Path(pack(name, {f"{n}.jsonl": lines(n)})).read_bytes() for n in (1, 2)))
    result = cj.read(name, SCHEMA)
    assert (ids(result), [file["path"] for file in result.failed_files]) == ([], [name])


def test_links_in_a_tar_file_count_as_they_do_on_a_disk():
    write("in/a.jsonl", {"id": 1})
    Path("in/hard.jsonl").hardlink_to("in/a.jsonl")
    Path("in/latest.jsonl").symlink_to("a.jsonl")
    Path("in/outside.jsonl").symlink_to(Path(write("other.jsonl", {"id": 99})).absolute())
    with tarfile.open("p.tar", "w") as archive:
        archive.add("in")
        twice = tarfile.TarInfo("in/a.jsonl")
        twice.type, twice.linkname = tarfile.LNKTYPE, twice.name
        archive.addfile(twice)
    result = cj.read("p.tar", SCHEMA)
    assert (ids(result), result.skipped_files) == ([1, 1], ["p.tar/in/latest.jsonl"])
    assert [file["path"] for file in result.failed_files] == ["p.tar/in/outside.jsonl"]


@pytest.mark.parametrize("unpacked", ["in/a.jsonl", "in/p.jsonl/a.jsonl"])
def test_an_archive_beside_its_unpacked_form_is_refused(unpacked):
    pack("in/p.jsonl.zip", {"a.jsonl": jsonl({"id": 1})})
    write(unpacked, {"id": 1})
    with pytest.raises(ValueError, match="would double its rows"):
        cj.read("in", SCHEMA)


def test_archives_that_are_not_entered_are_reported():
    write("in/a.jsonl", {"id": 1})
    pack("in/p.zip", {"b.jsonl": lines(2), "q.zip": Path(pack("q.zip", {"c.jsonl": lines(3)})).read_bytes()})
    folder, archive = cj.read("in", SCHEMA), cj.read("in/p.zip", SCHEMA)
    assert (ids(folder), folder.skipped_files) == ([1], ["in/p.zip"])
    assert (ids(archive), archive.skipped_files) == ([2], ["in/p.zip/q.zip"])


@pytest.mark.parametrize("source", ["{}/p.zip?sig=hunter2", "zip://**/*.jsonl*::{}/p.zip?sig=hunter2", "{}/*.tgz"])
def test_an_archive_on_a_web_server_is_fetched_and_then_removed(source, tmp_path, monkeypatch):
    for name in ("p.zip", "p.tgz"):
        pack(f"in/{name}", MEMBERS)
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    with web_server(functools.partial(http.server.SimpleHTTPRequestHandler, directory="in")) as url:
        result = cj.read(source.format(url), SCHEMA)
    assert ids(result) == [1, 2]
    assert all(f"{url}/p." in file["path"] and "hunter2" not in file["path"] for file in result.files)
    gc.collect()
    assert names_in("scratch") == []


@pytest.mark.parametrize("name", ["p.zip", "p.tar.gz"])
def test_a_scan_reads_its_archive_afresh(name):
    scan = cj.scan(pack(name, {"a.jsonl": lines(1)}), SCHEMA)
    assert pa.table(scan)["id"].to_pylist() == [1]
    pack(name, {"a.jsonl": lines(2, 2)})
    assert pa.table(scan)["id"].to_pylist() == [2, 3]


@pytest.mark.parametrize("name", ["p.zip", "p.tar"])
def test_an_archive_that_is_replaced_after_it_was_listed_fails(name):
    class Replacer(io.BytesIO):
        def read(self, size):
            pack(name, {"a.jsonl": lines(2, 9000)})
            return b""

    result = cj.read([Replacer(), pack(name, {"a.jsonl": lines(1, 8000)})], SCHEMA, unique_key="id")
    assert ids(result) == []
    assert "it changed while" in result.files[1]["error"]


def test_an_output_does_not_replace_the_archive_that_it_reads():
    Path("out.parquet").hardlink_to(pack("p.zip", MEMBERS))
    with pytest.raises(FileExistsError, match="is an input"):
        cj.convert("p.zip", SCHEMA, "out.parquet")
