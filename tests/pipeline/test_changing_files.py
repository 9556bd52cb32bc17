"""What an incremental run does with a file that has grown, moved or changed."""

import gzip
import json
import os
import shutil
import sys

import pytest

import cdm_jsonl as cj


def append(path, more):
    with path.open("ab") as file:
        file.write(more)


def rejected(project):
    dataset = cj.open_dataset(project.dataset)
    return [(row["source_file"], row["line_no"]) for row in project.rows("_rejected")] if "_rejected" in dataset else []


@pytest.mark.parametrize("count", [3, 900_000])
def test_a_log_that_grows_gives_its_new_lines_with_their_numbers(project, count):
    project.options["provenance"] = True
    log = project.put_bytes("events/app.jsonl", b'{"id": 0, "note": "-"}\r\n' * count + b'{"id": 1')
    project.run()
    assert rejected(project) == [("events/app.jsonl", count + 1)]
    append(log, b'1}\r\n\r\n{"id": "x"}\r\n{"id": 2}')
    result = project.run()
    assert (result.grown_files, result.counts["lines"]) == (["events/app.jsonl"], 4)
    append(log, b'\r\n{"id": 3}\r\n')
    assert project.run().counts == {"lines": 1, "loaded": 1, "rejected": 0, "filtered": 0, "blank": 0}

    tail = cj.open_dataset(project.dataset)["events"][count:].select(["id", "_line_no"]).to_pydict()
    assert tail == {"id": [11, 2, 3], "_line_no": [count + 1, count + 4, count + 5]}
    assert rejected(project) == [("events/app.jsonl", count + 3)]
    assert cj.open_dataset(project.dataset)["_errors"]["line_no"].to_pylist() == [count + 3]


@pytest.mark.parametrize(
    "encode", [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode())]
)
@pytest.mark.parametrize("indent", [None, 1])
def test_a_file_may_end_at_any_character(project, encode, indent):
    text = "".join(
        json.dumps({"id": number, "note": "é}"}, indent=indent, ensure_ascii=False) + "\n" for number in range(3)
    )
    for end in [*range(0, len(text), 5), len(text)]:
        project.put_bytes("events/a.jsonl", encode(text[:end]))
        assert project.run().status == "completed"
    assert (project.ids(), rejected(project)) == ([0, 1, 2], [])


def test_a_record_that_is_glued_to_a_loaded_one_still_loads(project):
    log = project.put_bytes("events/a.jsonl", b'{"id": 1}')
    project.run()
    append(log, b'{"id": 2}\n')
    project.run()
    assert project.ids() == [1, 2]


def test_an_unchanged_file_is_not_opened_and_one_rewritten_with_its_old_time_is_noticed(project, monkeypatch):
    path = project.put("events/a.jsonl", 1)
    project.run()
    with monkeypatch.context() as patched:
        patched.delattr("cdm_jsonl.files.folders.Source")
        assert project.run().already_loaded == ["events/a.jsonl"]
    before = path.stat()
    path.write_bytes(project.lines(2))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.run().held_files == ["events/a.jsonl"]


@pytest.mark.parametrize("how", ["rename", "copytruncate"])
def test_a_week_of_logrotate(project, how):
    log = project.put("events/app.jsonl")
    older = [log.with_name(name) for name in ("app.jsonl.1", "app.jsonl.2.gz", "app.jsonl.3.gz")]
    expected = []
    for day in range(7):
        for is_after_run in (False, True):
            if day != 3:  # a quiet day
                expected.append(10 * day + is_after_run)
                append(log, project.lines(expected[-1]))
            if not is_after_run:
                assert project.run().status == "completed"
        if older[1].exists():
            older[1].replace(older[2])
        if older[0].exists():
            older[1].write_bytes(gzip.compress(older[0].read_bytes()))
        (shutil.copy if how == "copytruncate" else os.replace)(log, older[0])
        log.write_bytes(b"")
    project.run()
    assert project.ids() == expected


def test_a_file_that_is_sent_again_is_skipped_and_named_once(project):
    project.put("events/a.jsonl", 1)
    project.run()
    project.put_bytes("events/b.jsonl.gz", gzip.compress(project.lines(1)))
    project.put_bytes("events/a.jsonl.gz", gzip.compress(project.lines(1)))
    result = project.run()
    assert result.duplicate_files == dict.fromkeys(["events/a.jsonl.gz", "events/b.jsonl.gz"], "events/a.jsonl")
    assert project.report()["duplicate_files"] == result.duplicate_files
    assert "events/b.jsonl.gz (as events/a.jsonl)" in repr(result)
    assert (project.run().duplicate_files, project.ids()) == ({}, [1])

    project.put("events/c.jsonl", 1)
    project.run(duplicate_files="load")
    project.input = project.input.rename(project.root / "moved")
    (project.input / "events/b.jsonl.gz").unlink()
    project.run(duplicate_files="load")
    assert project.ids() == [1, 1]


def test_equal_files_count_apart_in_one_run_in_other_partitions_and_in_other_entities(project):
    project.schemas["more"] = project.schemas["events"]
    project.put("events/day=1/a.jsonl", 1)
    project.put("events/day=1/b.jsonl", 1)
    project.run()
    project.put("events/day=2/a.jsonl", 1)
    project.put("more/day=1/a.jsonl", 1)
    assert project.run().row_counts == {"events": 1, "more": 1}
    assert project.ids() == [1, 1, 1]


def test_stale_and_simultaneous_copies_of_a_growing_log(project):
    project.put("events/a.jsonl", 1)
    project.run()
    project.put("events/a.jsonl", 1, 2, 3)
    project.put("events/equal.jsonl", 1, 2, 3)
    project.put("events/midday.jsonl", 1, 2)
    assert project.run().held_files == ["events/midday.jsonl"]
    project.put("events/yesterday.jsonl", 1)
    assert project.run().held_files == ["events/midday.jsonl"]
    project.put("events/midday.jsonl", 1, 2, 3)
    assert (project.run().status, project.ids()) == ("completed", [1, 2, 3])


@pytest.mark.parametrize(("choice", "expected"), [("replace", [7, 9, 3]), ("append", [1, 2, 7, 9, 3])])
def test_a_changed_file_waits_alone_for_a_choice(project, choice, expected):
    project.put("events/a.jsonl", 1, "{", 2)
    project.put("events/b.jsonl", 7)
    project.run()
    project.put("events/a.jsonl", 3)
    project.put("events/c.jsonl", 9)
    for _ in range(2):
        result = project.run()
        assert (result.status, result.exit_code, project.ids()) == ("completed with errors", 3, [1, 2, 7, 9])
        [message] = project.report()["load_errors"]
        assert "on_changed_file=replace" in message and "on_changed_file=append" in message and message in repr(result)

    assert project.run(on_changed_file=choice).removed_rows == ({"events": 2} if choice == "replace" else {})
    assert (project.run().status, project.ids(), len(rejected(project))) == ("completed", expected, choice == "append")


def test_a_log_that_is_cut_back_has_changed(project):
    for ids in ([1], [1, 2], [1]):
        project.put("events/a.jsonl", *ids)
        result = project.run()
    assert result.held_files == ["events/a.jsonl"]


@pytest.mark.parametrize("first", [b"", b"<html>502</html>\n", gzip.compress(b'{"id": 1}\n')[:-4]])
def test_a_file_that_gave_no_rows_is_loaded_in_place_of_the_old(project, first):
    project.put_bytes("events/a.jsonl", first)
    project.run()
    project.run()
    assert len(rejected(project)) == bool(first)
    project.put("events/a.jsonl", 1)
    assert (project.run().status, project.ids(), rejected(project)) == ("completed", [1], [])


def test_a_known_file_that_cannot_be_read_keeps_its_rows(project):
    project.put("events/a.jsonl", 1)
    project.run()
    project.put_bytes("events/a.jsonl", gzip.compress(project.lines(1, 2))[:-4])
    assert "truncated" in project.run(on_changed_file="replace", reload="**").load_errors[0]
    assert (project.ids(), rejected(project)) == ([1], [("events/a.jsonl", None)])
    project.put_bytes("events/a.jsonl", gzip.compress(project.lines(1, 2)))
    assert (project.run().grown_files, project.ids(), rejected(project)) == (["events/a.jsonl"], [1, 2], [])


def test_a_moved_folder_holds_back_a_file_that_changed_on_the_way(project):
    for number in range(3):
        project.put(f"events/{number}.jsonl", number)
    project.run()
    project.input = shutil.copytree(project.input, project.root / "moved")
    project.put("events/1.jsonl", 1, 5)
    project.put("events/2.jsonl", 6)
    assert [project.run().held_files for _ in range(2)] == [["events/2.jsonl"]] * 2
    project.run(on_changed_file="replace")
    assert project.ids() == [0, 1, 5, 6]


def test_naming_an_encoding_does_not_make_known_files_new(project):
    project.put_bytes("events/a.jsonl", '{"id": 1}\n{"id": 2, "note": "é"}\n'.encode("cp1252"))
    project.run()
    (project.input / "events/a.jsonl").rename(project.input / "events/b.jsonl")
    result = project.run(encoding="cp1252", retry_rejected=True)
    assert (result.already_loaded, project.rows()) == (
        ["events/b.jsonl"],
        [{"id": 1, "note": None}, {"id": 2, "note": "é"}],
    )


def test_a_log_may_grow_and_rotate_while_its_encoding_is_named(project):
    first = '{"id": 1}\n{"id": 2, "note": "é"}\n'.encode("cp1252")
    log = project.put_bytes("events/a.jsonl", first)
    project.run()
    project.put_bytes("events/a.jsonl.1", first + project.lines(3))
    log.write_bytes(project.lines(4))
    project.run(encoding="cp1252")
    assert (project.ids(), rejected(project)) == ([1, 2, 3, 4], [])


def test_empty_files_do_not_make_a_daily_folder_look_moved(project):
    for day in range(3):
        project.input = project.root / f"day{day}"
        for name, records in [("a", [day]), ("b", []), ("c", [])]:
            project.put(f"events/{name}.jsonl", *records)
        project.run(on_changed_file="replace")
    assert project.ids() == [0, 1, 2]


@pytest.mark.parametrize(("start", "choice"), [(b'{"id":', "hold"), (b"\n", "hold"), (b'{"id": 0}\n{"id":', "append")])
def test_a_file_that_at_first_looks_like_the_start_of_another(project, start, choice):
    for name, rest in [("a", b" 1}\n"), ("b", b" 2}\n")]:
        project.put_bytes(f"events/{name}.jsonl", start)
        project.run()
        project.put_bytes(f"events/{name}.jsonl", start + b'{"id":' * (start == b"\n") + rest)
        assert project.run().held_files == ["events/b.jsonl"] * (name == "b" and choice == "append")
    project.run(on_changed_file=choice)
    assert [number for number in project.ids() if number] == [1, 2]


def test_a_correction_is_swapped_in_beside_an_old_copy_and_after_a_wrong_file(project):
    project.put("events/a.jsonl", 1)
    project.put("events/b.jsonl", 2)
    project.run()
    copy = project.put("events/copy.jsonl", 1)
    project.put("events/b.jsonl", 1)
    project.run()
    project.put("events/b.jsonl", 22)
    project.run(on_changed_file="replace")
    project.put("events/a.jsonl", 11)
    project.run(reload="events/a.jsonl")
    copy.touch()
    assert (project.run().status, project.ids()) == ("completed", [22, 11])


def test_a_file_whose_bytes_a_pre_processor_replaces_is_known_as_found(project):
    project.hooks("FILE_PREPROCESSORS = [lambda item: item | {'file_content': item.read_bytes()[4:]}]")
    path = project.put_bytes("events/a.jsonl", b"PAR1" + project.lines(1))
    project.run()
    path = path.rename(path.with_name("b.jsonl"))
    assert project.run().already_loaded == ["events/b.jsonl"]
    append(path, project.lines(2))
    path.rename(path.with_name("c.jsonl"))
    assert (project.run().swapped_files, project.ids()) == (["events/c.jsonl"], [1, 2])


def test_new_lines_that_are_not_records_do_not_block_a_run(project):
    log = project.put_bytes("events/a.jsonl", b'{"id": 1}')
    project.run(max_rejected=0)
    append(log, b"\n\n")
    assert project.run(max_rejected=0).status == "completed"
    append(log, b"{")
    assert project.run(max_rejected=0).status == "completed"
    append(log, b"\n")
    assert (project.run(max_rejected=0).status, project.run().counts["rejected"]) == ("blocked", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_unicode(project):
    log = project.put(os.fsdecode(b"events/caf\xe9.jsonl"), 1)
    project.run()
    append(log, project.lines(2))
    project.run()
    assert (project.run().already_loaded, project.ids()) == (["events/caf\\xe9.jsonl"], [1, 2])
