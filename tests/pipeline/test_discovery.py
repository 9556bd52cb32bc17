import gzip
import hashlib
import os

import pytest

import cdm_jsonl as cj
from fronts.packing import pack


def test_what_is_read_and_what_is_reported(project):
    for number, name in enumerate(["b.JSONL", "a.jsonl", "a.jsonl.bak", "a.jsonl~", "c.jsonl.part", "._a.jsonl"]):
        project.put(f"events/{name}", number)
    for name in ["a.jsonl.md5", "a.jsonl.sha256", "d.json", "old/e.jsonl", ".f.jsonl", ".DS_Store", ".git/g.jsonl"]:
        project.put(f"events/{name}", 99)
    project.put("loose.jsonl", 99)
    result = project.run()

    assert project.ids() == [1, 0]
    report = project.report()
    assert report["ingested_files"] == ["events/a.jsonl", "events/b.JSONL"]
    assert report["missed_files"] == ["events/.f.jsonl", "events/d.json", "events/old/e.jsonl", "loose.jsonl"]
    assert report["skipped_copies"] == [
        "events/._a.jsonl",
        "events/a.jsonl.bak",
        "events/a.jsonl~",
        "events/c.jsonl.part",
    ]
    assert "events/d.json" in repr(result)
    assert "**/*.jsonl* includes subfolders" in repr(result)


@pytest.mark.parametrize(
    ("file_glob", "ids"),
    [("**/*.jsonl*", [1, 2, 3]), ("*/*.jsonl", [2]), ("[!b]*", [1]), ("*.bak", [4]), ("./a.jsonl", [1])],
)
def test_globs(project, file_glob, ids):
    for number, name in enumerate(["a.jsonl", "x/b.jsonl", "x/y/c.JSONL", "a.jsonl.bak"], 1):
        project.put(f"events/{name}", number)
    project.run(file_glob=file_glob)
    assert project.ids() == ids


def test_a_file_beside_its_compressed_copy_is_refused(project):
    project.put("events/a.jsonl", 1)
    project.put_bytes("events/a.jsonl.gz", gzip.compress(project.lines(1)))
    with pytest.raises(cj.PipelineError, match=r"events/a\.jsonl and events/a\.jsonl\.gz"):
        project.run()
    assert not project.dataset.exists()
    assert project.run(file_glob="*.gz").row_counts == {"events": 1}


def test_no_input_is_a_load_that_says_so(project):
    result = project.run()
    assert (result.status, result.row_counts, project.report()["ingested_files"]) == ("completed", {}, [])
    assert "Nothing in the input folder matches events/*.jsonl*" in repr(result)
    assert cj.open_dataset(project.dataset).load_info.num_rows == 1


def test_links(project):
    project.put("events/a.jsonl", 1)
    project.put("elsewhere/b.jsonl", 2)
    (project.input / "events" / "linked").symlink_to(project.input / "elsewhere")
    (project.input / "events" / "loop").symlink_to(project.input / "events")
    (project.input / "events" / "broken.jsonl").symlink_to("gone")
    result = project.run(file_glob="**/*.jsonl")

    assert project.ids() == [1, 2]
    assert result.status == "completed with errors"
    assert result.load_errors[0].startswith("Failed to read events/broken.jsonl: ")


def test_a_link_to_another_input_is_a_copy(project):
    project.put("events/march/b.jsonl", 1)
    (project.input / "events" / "a.jsonl").symlink_to("march/b.jsonl")
    (project.input / "events" / "current").symlink_to("march")
    project.run(file_glob="**/*.jsonl")

    assert project.ids() == [1]
    assert project.report()["skipped_copies"] == ["events/a.jsonl", "events/current/b.jsonl"]


def test_a_named_pipe_fails_rather_than_holding_up_the_run(project):
    project.put("events/a.jsonl", 1)
    os.mkfifo(project.input / "events" / "pipe.jsonl")
    assert project.command(*project.flags(), timeout=30).returncode == 3
    assert project.report()["load_errors"] == ["Failed to read events/pipe.jsonl: Not a regular file"]
    assert project.ids() == [1]


def test_an_entity_folder_that_cannot_be_listed_is_a_failed_file(project):
    project.put("events", 1)
    result = project.run()
    assert result.status == "completed with errors"
    assert "Cannot list the folder" in result.rejected["error_detail"][0].as_py()


def test_awkward_names_load_once(project):
    project.input = project.root / "in [2024] %41 *"
    project.output = project.root / "out [*] %41"
    project.dataset = project.output / "lab"
    names = ["a: b #c.jsonl", "new\nline.jsonl", "é %20.jsonl", os.fsdecode(b"\xff.jsonl")]
    for number, name in enumerate(names):
        project.put(f"events/{name}", number)
    project.run()

    assert project.report()["ingested_files"] == [f"events/{name}" for name in [*names[:3], r"\xff.jsonl"]]
    assert len(project.run().already_loaded) == 4
    assert project.ids() == [0, 1, 2, 3]


def test_a_damaged_archive_costs_only_that_file_and_is_tried_again(project):
    whole = gzip.compress(project.lines(*range(2, 50_000)))
    project.put("events/a.jsonl", 1)
    project.put_bytes("events/b.jsonl.gz", whole[:-100])
    result = project.run()

    assert (result.status, result.row_counts) == ("completed with errors", {"events": 1, "_rejected": 1})
    assert project.report()["ingested_files"] == ["events/a.jsonl"]
    assert len(project.report()["load_errors"]) == 1
    project.put_bytes("events/b.jsonl.gz", whole)
    assert project.run().status == "completed"
    assert project.ids() == list(range(1, 50_000))


def test_the_default_glob_enters_partitions_and_no_other_folder(project):
    for number, name in enumerate(["a.jsonl", "date=2026-01-01/a.jsonl", "date=2026-01-02/hour=3/a.jsonl"]):
        project.put(f"events/{name}", number)
    others = ["events/_temporary/date=1/a.jsonl", "events/date=2026-01-01/old/a.jsonl", "events/old/date=1/a.jsonl"]
    for name in others:
        project.put(name, 99)
    project.run()
    assert (project.ids(), project.report()["missed_files"]) == ([0, 1, 2], others)


@pytest.mark.parametrize(
    ("name", "file_glob"),
    [("a.ndjson", "*.ndjson"), ("2026.01.json.gz", "*.json.gz"), ("x/a.jsonl", "**/*.jsonl"), ("a.tar.gz", "*.tar.gz")],
)
def test_an_entity_whose_data_is_all_missed_is_a_load_error_with_advice_that_works(project, name, file_glob):
    project.put("events/b.jsonl.bak", 99)
    path = project.put(f"events/{name}", 1)
    if ".tar" in name:
        pack(path, {"a.jsonl": project.lines(1)})
    result = project.run()

    assert (result.status, result.exit_code) == ("completed with errors", 3)
    assert f"events/{name} looks like data. To read it, set file_glob to {file_glob}," in result.load_errors[0]
    assert (project.run(file_glob=file_glob).status, project.ids()) == ("completed", [1])


@pytest.mark.parametrize("name", ["events.jsonl", "events.json.gz", "events.zip", "Events/a.jsonl"])
def test_an_entitys_data_outside_its_folder_is_a_load_error(project, name):
    project.put(name, 1)
    assert "put it in a folder named events" in project.run().load_errors[0]


@pytest.mark.parametrize("name", ["events/README.md", "events/_SUCCESS", "events/_temporary/a.jsonl", "events.json"])
def test_an_entity_with_no_data_is_no_error(project, name):
    project.put(name, 1)
    assert project.run().status == "completed"


@pytest.mark.parametrize("input_dir", ["{}/p.zip/in", "{}/p.tgz/in", "zip://in::file://{}/p.zip", "{}/in"])
def test_archives_load_once_with_their_sidecars(project, input_dir):
    members = {"a.jsonl": project.lines(1), "a.jsonl.md5": hashlib.md5(project.lines(1)).hexdigest().encode()}
    for name in ("p.zip", "p.tgz"):
        pack(project.root / name, {f"in/events/{member}": content for member, content in members.items()})
    pack(project.input / "events" / "a.jsonl.zip", members)
    project.options["input_dir"] = input_dir.format(project.root)
    first = project.run(preprocessors_module="cdm_jsonl.pipeline.preprocessors")

    assert (first.status, project.run().already_loaded, project.ids()) == ("completed", first.ingested_files, [1])


def test_a_member_may_grow_and_is_held_back_if_it_changes(project):
    for ids in ([1], [1, 2], [3]):
        pack(project.input / "events" / "p.zip", {"a.jsonl": project.lines(*ids)})
        result = project.run(file_glob="*.zip")
    assert (result.held_files, project.ids()) == (["events/p.zip/a.jsonl"], [1, 2])
