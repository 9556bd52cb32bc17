"""One glob stands for the same files as a path, as a URL and in the pipeline."""

import functools
import glob
import gzip
import http.server
import os
import random
import tarfile
import uuid
from pathlib import Path

import fsspec
import pytest

import cdm_jsonl as cj
from fronts.servers import web_server
from fronts.support import SCHEMA, ids, write

NAMES = [
    *("a.jsonl", "b.ndjson", "run1.jsonl", "UP.JSONL", ".hidden.jsonl", "._a.jsonl", "a.jsonl.bak", "a.jsonl.md5"),
    *("x/c.jsonl", "x/y/d.jsonl", "x/y/d.jsonl.bak", "x/.cache/e.jsonl", "x.z/f.jsonl", ".git/g.jsonl"),
]
GLOBS = {
    "*.jsonl": ["a.jsonl", "run1.jsonl"],
    "*.JSONL": ["UP.JSONL"],
    "**/*.jsonl": ["a.jsonl", "run1.jsonl", "x.z/f.jsonl", "x/c.jsonl", "x/y/d.jsonl"],
    "*/*.jsonl": ["x.z/f.jsonl", "x/c.jsonl"],
    "x/**": ["x/c.jsonl", "x/y/d.jsonl"],
    "**/y/*": ["x/y/d.jsonl"],
    "[ab].*": ["a.jsonl", "b.ndjson"],
    "run[0-9].jsonl": ["run1.jsonl"],
    "**/*.bak": ["a.jsonl.bak", "x/y/d.jsonl.bak"],
    "*.md5": ["a.jsonl.md5"],
    ".*.jsonl": [".hidden.jsonl"],
    "*/.cache/*.jsonl": ["x/.cache/e.jsonl"],
}


def load(input_dir, file_glob):
    schemas = {"t": {"$schema": "https://json-schema.org/draft/2020-12/schema", **SCHEMA}}
    settings = cj.JsonlJsonschemaIngestSettings(
        input_dir=input_dir,
        output_dir="out",
        dataset_name=uuid.uuid4().hex,
        entity_schemas=schemas,
        file_glob=file_glob,
    )
    return cj.run_jsonlines_pipeline(settings).tables["t"]["id"].to_pylist()


@pytest.fixture(params=["path", "file", "memory"])
def place(request, tmp_path):
    """Call it once the files are in `in/`."""
    url, memory = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")

    def location():
        for path in Path("in").rglob("*"):
            if path.is_file():
                memory.pipe_file(f"{url}/{path.relative_to('in')}", path.read_bytes())
        return {"path": "in", "file": (tmp_path / "in").as_uri(), "memory": url}[request.param]

    yield location
    memory.rm(url, recursive=True)


def write_tree():
    for number, name in enumerate(NAMES):
        write(f"in/t/{name}", {"id": number})


@pytest.mark.parametrize("pattern", GLOBS)
def test_a_glob_gives_the_same_files_everywhere(pattern, place):
    write_tree()
    location, expected = place(), list(map(NAMES.index, GLOBS[pattern]))
    assert ids(cj.read(f"{location}/t/{pattern}", SCHEMA)) == expected
    assert load(location, pattern) == expected


def test_a_name_that_exists_is_not_a_glob(place):
    write("in/run1.jsonl", {"id": 1})
    write("in/run[1].jsonl", {"id": 2})
    write("in/[2024] soil/a.jsonl", {"id": 3})
    location = place()
    assert ids(cj.read([f"{location}/run[1].jsonl", f"{location}/[2024] soil"], SCHEMA)) == [2, 3]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("x*", ["x.z/f.jsonl", "x/c.jsonl", "x/y/d.jsonl"]),
        ("*/y/", ["x/y/d.jsonl"]),
        ("x", ["x/c.jsonl", "x/y/d.jsonl"]),
    ],
)
def test_a_source_that_matches_a_folder_reads_it(pattern, names, place):
    write_tree()
    result = cj.read(f"{place()}/t/{pattern}", SCHEMA)
    assert ids(result) == list(map(NAMES.index, names))
    assert [name.rpartition("/t/")[2] for name in result.skipped_files] == ["x/y/d.jsonl.bak"]


def test_a_folder_as_spark_writes_it(place):
    for name in ("_SUCCESS", "_temporary/0/day=1/part-0.json", "day=1/_committed_1", "day=1/.part-0.json.gz.crc"):
        write(f"in/{name}", {"id": 99})
    Path("in/day=1/part-0.json.gz").write_bytes(gzip.compress(b'{"id": 1}'))
    write("in/day=2/part-0.json", {"id": 2})
    location = place()
    result = cj.read(location, SCHEMA)
    assert (ids(result), result.skipped_files) == ([1, 2], [f"{location}/_temporary"])


def test_a_folder_with_no_data_suggests_no_marker_file():
    write("in/_SUCCESS")
    with pytest.raises(FileNotFoundError, match=r"^No file matches in$"):
        cj.read("in", SCHEMA)
    write("in/part-0.txt")
    with pytest.raises(FileNotFoundError, match=r"such as in/part-0\.txt"):
        cj.read("in", SCHEMA)


def test_a_file_beside_its_compressed_copy_is_refused_under_any_glob(place):
    Path(f"{write('in/t/a.jsonl', {'id': 1})}.gz").write_bytes(gzip.compress(b'{"id": 1}'))
    location = place()
    with pytest.raises(ValueError, match="would double its rows"):
        cj.read(f"{location}/t/a.*", SCHEMA)
    with pytest.raises(cj.PipelineError, match="would double its rows"):
        load(location, "a.*")


def test_a_glob_follows_links_to_folders_but_not_in_circles_and_a_folder_follows_none():
    write("in/t/a.jsonl", {"id": 1})
    write("far/b.jsonl", {"id": 2})
    Path("in/t/linked").symlink_to("../../far")
    Path("in/t/loop").symlink_to(".")
    assert ids(cj.read("in/t/**/*.jsonl", SCHEMA)) == load("in", "**/*.jsonl") == [1, 2]
    result = cj.read("in/t", SCHEMA)
    assert (ids(result), result.skipped_files) == ([1], ["in/t/linked", "in/t/loop"])


def test_a_folder_that_cannot_be_listed_is_a_failed_file_unless_it_is_the_disks_own(monkeypatch):
    def scandir(path, scandir=os.scandir):
        if str(path).endswith(("locked", "lost+found")):  # the tests may run as root, whom no mode keeps out
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    for folder in ("open", "locked", "lost+found"):
        write(f"in/{folder}/a.jsonl", {"id": 1})
    monkeypatch.setattr(os, "scandir", scandir)
    result = cj.read("in/**/*.jsonl", SCHEMA)
    assert (ids(result), [file["path"] for file in result.failed_files]) == ([1], ["in/locked"])


def test_an_archive_made_from_the_working_folder():
    write_tree()
    with tarfile.open("t.tar", "w") as archive:
        archive.add("in/t", ".")
    assert ids(cj.read("tar://**/*.jsonl::t.tar", SCHEMA)) == list(map(NAMES.index, GLOBS["**/*.jsonl"]))


def test_a_folder_behind_a_driver_that_drops_the_last_slash(tmp_path):
    write("in/a.jsonl", {"id": 1})
    assert cj.read(f"local://{tmp_path}/in", SCHEMA).files[0]["path"] == f"local://{tmp_path}/in/a.jsonl"


class HomePageForAnyPath(http.server.SimpleHTTPRequestHandler):
    def send_error(self, code, message=None):
        self.send_response(302)
        self.send_header("Location", "/")
        self.end_headers()


@pytest.mark.parametrize("server_kind", [http.server.SimpleHTTPRequestHandler, HomePageForAnyPath])
def test_a_glob_over_http(server_kind):
    write_tree()
    with web_server(functools.partial(server_kind, directory="in")) as url:
        for pattern, names in GLOBS.items():
            assert ids(cj.read(f"{url}/t/{pattern}", SCHEMA)) == list(map(NAMES.index, names)), pattern


def test_the_pipeline_enters_partitions_over_http():
    write("in/t/day=1/a.jsonl", {"id": 1})
    with web_server(functools.partial(http.server.SimpleHTTPRequestHandler, directory="in")) as url:
        assert load(url, "*.jsonl*") == [1]


@pytest.mark.parametrize("seed", range(5))
def test_random_globs_match_what_pythons_glob_does(seed):
    chance = random.Random(seed)
    for _ in range(60):
        folders = chance.choices(["a", "ab", "b", ".a"], k=chance.randrange(4))
        write("/".join(["in", *folders, chance.choice(["a.jsonl", "b.jsonl", ".a.jsonl", "a.txt"])]), {"id": 1})
    for _ in range(40):
        steps = chance.choices(["*", "**", "a", "a*", "?", "[!a]*", ".*", ".a"], k=chance.randrange(4))
        pattern = "/".join(["in", *steps, chance.choice(["*.jsonl", "a.*", "?.jsonl", ".*.jsonl"])])
        expected = sorted(set(glob.glob(pattern, recursive=True)))  # noqa: PTH207
        try:
            found = [file["path"] for file in cj.check(pattern, SCHEMA).files]
        except FileNotFoundError:
            found = []
        assert found == expected, pattern
