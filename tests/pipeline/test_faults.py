"""Real kills, full disks, interrupts and rivals. Each run to be harmed is a forked child."""

import errno
import gzip
import itertools
import multiprocessing
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from cdm_jsonl.dataset import maintenance
from cdm_jsonl.files.folders import open_folder
from cdm_jsonl.files.temporary import temporary_folder

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

FILE_SYSTEM_STEPS = {"open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "fcntl.flock"}
REFUSED, INTERRUPTED, NO_FAULT_LEFT = 10, 11, 12


def start(settings, prepare=lambda: None):
    return fork(lambda: cj.run_jsonlines_pipeline(settings), prepare)


def fork(operation, prepare=lambda: None):
    def run():
        faults_to_come = prepare()
        try:
            operation()
        except cj.PipelineError:
            os._exit(REFUSED)
        except KeyboardInterrupt:
            os._exit(INTERRUPTED)
        os._exit(NO_FAULT_LEFT if faults_to_come else 0)

    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    return child


def finish(child):
    child.join(60)
    return child.exitcode


def at_step(number, fault):
    """Strike just before the run's nth use of the file system."""

    def prepare():
        steps, pending = itertools.count(), [fault]

        def audit(event, _):
            if event in FILE_SYSTEM_STEPS and next(steps) == number:
                pending.pop()()

        sys.addaudithook(audit)
        return pending

    return prepare


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill_disk():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def interrupt():
    signal.raise_signal(signal.SIGINT)


def state(project):
    dataset = cj.open_dataset(project.dataset)
    return unordered(
        {name: dataset[name]["id" if name != "_rejected" else "raw_record"].to_pylist() for name in dataset}
    )


def unordered(tables):
    return {name: sorted(rows) for name, rows in tables.items()}


def assert_tidy(project):
    """The folder holds the committed files and no others, so that a plain glob reads the same rows."""
    dataset = cj.open_dataset(project.dataset)
    parts = {Path(path) for name in [*dataset, "_errors"] if name in dataset for path in dataset.paths(name)}
    found = {path for path in project.dataset.rglob("*") if {"_load_info", ".cdm_jsonl"}.isdisjoint(path.parts)}
    assert {path.name for path in project.dataset.glob(".cdm_jsonl/*")} <= {
        "retired",
        "displaced",
        "keys",
        "checkpoint",
    }
    assert found == parts | {part.parent for part in parts}
    assert {path.name for path in project.output.iterdir()} == {"lab", "report.txt", "errors.parquet"}
    assert not list(project.dataset.glob("_load_info/.*"))


OLD = {"events": [1, 2, 3], "_rejected": ['{"id": 4', '{"id": 70}']}
COMMITS = {
    "new file": ({"other/a.jsonl": [9, "{b"]}, {}, OLD | {"other": [9], "_rejected": [*OLD["_rejected"], "{b"]}),
    "growth": ({"events/b.jsonl": [2, 4]}, {}, {"events": [1, 2, 3, 4], "_rejected": ['{"id": 70}']}),
    "swap": ({"events/a.jsonl": [5]}, {"on_changed_file": "replace"}, OLD | {"events": [2, 3, 5]}),
    "merge": ({"events/d.jsonl": [1]}, {"merge_keys": {"events": "id"}}, OLD | {"events": [2, 3, 1]}),
    "keys": ({"events/d.jsonl": [8]}, {"unique_keys": {"events": "id"}}, OLD | {"events": [1, 2, 3, 8]}),
    "retry": ({}, {"retry_rejected": True}, {"events": [1, 2, 3, 70], "_rejected": ['{"id": 4']}),
    "replace": (
        {"events/c.jsonl": [6]},
        {"write_disposition": "replace"},
        {"events": [1, 2, 6], "_rejected": ['{"id": 4']},
    ),
    "compact": ({}, {}, OLD),
    "undo": ({}, {}, {"events": [0, 1, 2], "_rejected": ['{"id": 4']}),
}


@pytest.mark.parametrize(
    ("kind", "fault"),
    [*((kind, kill) for kind in COMMITS), ("swap", fill_disk), ("undo", fill_disk), ("replace", interrupt)],
)
def test_a_fault_at_every_step_loses_and_doubles_nothing(project, kind, fault):
    project.schemas = {"events": project.schema(id={"type": "integer", "maximum": 50})}
    project.put("events/a.jsonl", 0, 1)
    project.put_bytes("events/b.jsonl", project.lines(2) + b'{"id": 4')
    for _ in range(8):  # so that the commit under test also writes a checkpoint
        project.run()
    project.put("events/a.jsonl", 1)
    project.put("events/c.jsonl", 3, 70)
    project.run(on_changed_file="replace")
    pristine = shutil.copytree(project.output, project.root / "pristine")

    files, options, new = COMMITS[kind]
    for name, records in files.items():
        project.put(name, *records)
    project.schemas = dict.fromkeys(["events", "other"], project.schema(id="integer"))
    settings, folder = project.settings(threads=1, **options), open_folder(project.dataset)

    def commit():
        if kind == "undo":
            maintenance.undo(folder)
        elif kind == "compact":
            maintenance.compact(folder, "snappy")
        else:
            cj.run_jsonlines_pipeline(settings)

    commit()  # so that no import is among the steps
    commits = []
    for step in itertools.count():
        shutil.rmtree(project.output)
        shutil.copytree(pristine, project.output)
        exit_code = finish(fork(commit, at_step(step, fault)))
        if exit_code == NO_FAULT_LEFT:
            break
        assert exit_code in {kill: {-signal.SIGKILL}, fill_disk: {0, REFUSED}, interrupt: {INTERRUPTED}}[fault], step
        commits.append(len(list(project.dataset.glob("_load_info/*"))) - 9)
        assert state(project) == unordered([OLD, new][commits[-1]]), step
        assert not (exit_code == REFUSED and commits[-1]), step

        if kind == "undo" and commits[-1]:
            cj.open_dataset(project.dataset).compact()
        else:
            commit()
        assert state(project) == unordered(new), step
        assert_tidy(project)
    assert set(commits) == {0, 1}


def test_kills_while_the_engine_is_writing(project):
    count = 300_000
    project.put("events/a.jsonl", *(f'{{"id": {number}, "note": "{number:x}"}}' for number in range(count)))
    settings = project.settings()
    began = time.monotonic()
    assert finish(start(settings)) == 0
    duration, chance = time.monotonic() - began, random.Random(1)

    for _ in range(8):
        shutil.rmtree(project.dataset)
        child = start(settings)
        time.sleep(chance.uniform(0, duration))
        child.kill()
        finish(child)
        cj.run_jsonlines_pipeline(settings)
        assert pq.read_table(project.dataset / "events")["id"].equals(pa.chunked_array([range(count)]))
        assert_tidy(project)


@pytest.mark.parametrize(
    "options", [{"write_disposition": "replace"}, {"reload": "events/a.jsonl"}, {"merge_keys": {"events": "id"}}]
)
def test_a_write_that_fails_part_way(project, options):
    chance = random.Random(1)
    project.put("events/a.jsonl", 1)
    project.put("events/b.jsonl", *({"id": number, "note": chance.randbytes(500).hex()} for number in range(1000)))
    project.run()
    before = project.snapshot()
    settings = project.settings(**options)

    assert finish(start(settings, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))) == REFUSED
    assert project.snapshot() == before
    report = project.report()
    assert (report["status"], report["ingested_files"], report["pipeline_load_info_errs"]) == ("error", [], None)
    assert "File too large" in report["pipeline_err_msg"]


def test_ctrl_c_stops_the_command_and_leaves_nothing(project):
    project.put_bytes("events/a.jsonl.gz", gzip.compress(project.lines(1) * 1_000_000) * 1000)  # a billion lines
    command = [Path(sys.executable).with_name("jsonlines_jsonschema"), *project.flags()]
    with subprocess.Popen(command, text=True, stderr=subprocess.PIPE) as process:
        try:
            while process.poll() is None and not any(project.dataset.glob(".*/scratch/*")):
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=5)
        finally:
            process.kill()

    assert (process.returncode, errors) == (130, "jsonlines_jsonschema: interrupted\n")
    assert project.snapshot(project.output) == {}


def test_ctrl_c_in_a_hook_is_not_a_rejected_line(project):
    project.put("events/a.jsonl", 1)
    for registry in ["TABLE_TRANSFORMS", "FILE_PREPROCESSORS"]:
        project.options.clear()
        project.hooks(f"def stop(_):\n    raise KeyboardInterrupt\n{registry} = {{'events': stop}}")
        with pytest.raises(KeyboardInterrupt):
            project.run()
        assert project.snapshot(project.output) == {}


@pytest.mark.parametrize(("disposition", "copies"), [("incremental", 1), ("replace", 1), ("append", 6)])
def test_runs_at_once_take_turns(project, disposition, copies):
    project.put("events/a.jsonl", *range(5000))
    settings = project.settings(write_disposition=disposition)
    children = [start(settings) for _ in range(6)]

    assert list(map(finish, children)) == [0] * 6
    assert project.ids() == list(range(5000)) * copies
    load_ids = cj.open_dataset(project.dataset).load_info["load_id"].to_pylist()
    assert [int(load_id.partition("-")[0]) for load_id in load_ids] == [1, 2, 3, 4, 5, 6]
    assert_tidy(project)


def test_loads_that_rewrite_parts_take_turns_with_compaction(project):
    project.options |= {"merge_keys": {"events": "id"}, "on_changed_file": "replace"}
    for number in range(3):
        project.put(f"events/{number}.jsonl", *range(number, number + 3))
        project.run()
    project.put("events/1.jsonl", 7)
    project.put("events/3.jsonl", 0, 8)
    settings = project.settings()
    children = [
        start(settings) if number % 2 else fork(cj.open_dataset(project.dataset).compact) for number in range(6)
    ]

    assert list(map(finish, children)) == [0] * 6
    assert state(project) == {"events": [0, 1, 2, 3, 4, 7, 8]}
    assert_tidy(project)


def test_a_child_forked_after_a_run_can_run(project):
    project.put("events/a.jsonl", 1)
    project.put("events/b.jsonl", 2)
    settings = project.settings()
    assert cj.run_jsonlines_pipeline(settings).tables["events"].num_rows == 2
    project.put("events/c.jsonl", 3)
    assert finish(start(settings)) == 0
    assert project.ids() == [1, 2, 3]


@pytest.mark.parametrize("disposition", ["incremental", "append", "replace"])
@pytest.mark.parametrize(
    "name",
    [
        "lab/thesis.docx",
        "lab/events/theirs.parquet",
        "lab/_load_info/17.5.jsonl.gz",
        "lab",
        "report.txt",
        "errors.parquet",
    ],
)
def test_someone_elses_files_are_refused_and_untouched(project, name, disposition):
    project.put("events/a.jsonl", 1)
    path = project.output / name
    path.parent.mkdir(parents=True)
    path.write_text("a year's work")
    before = project.snapshot(project.output)
    with pytest.raises(cj.PipelineError):
        project.run(write_disposition=disposition)

    after = project.snapshot(project.output)
    assert {name: after[name] for name in before} == before
    assert after.keys() - before.keys() <= {"report.txt"}


def test_foreign_data_in_our_own_dataset_is_refused_but_neighbours_are_left_alone(project):
    project.put("events/a.jsonl", 1)
    project.output.mkdir()
    (project.output / "notes.parquet").write_text("mine")
    project.run()
    project.run(write_disposition="replace")
    assert (project.output / "notes.parquet").read_text() == "mine"

    shutil.copy(project.output / "notes.parquet", project.dataset / "events")
    with pytest.raises(cj.PipelineError, match=r"events/notes\.parquet"):
        project.run(write_disposition="replace")


def test_an_output_among_the_inputs_is_refused(project):
    source = project.put("events/a.jsonl", 1)
    (project.root / "alias").symlink_to(project.input)
    for options in [
        {"output_dir": project.input, "dataset_name": "events"},
        {"output_dir": project.root / "alias" / "events"},
        {"output_dir": project.root, "dataset_name": "in"},
        {"lintol": source},
    ]:
        with pytest.raises(cj.PipelineError, match="overlap"):
            project.run(**options)
    assert project.snapshot(project.input) == {"events": False, "events/a.jsonl": project.lines(1)}
    assert project.run(output_dir=project.input).row_counts == {"events": 1}


def test_a_temporary_folder_is_removed_only_once_its_run_has_died(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "cdm_jsonl-mine").mkdir()
    (tmp_path / "cdm_jsonl-mine" / "lock").touch()

    def die():
        with temporary_folder() as scratch:
            (scratch / "dead.parquet").touch()
            kill()

    with temporary_folder() as alive:
        assert finish(fork(die)) == -signal.SIGKILL
        assert alive.exists() and list(tmp_path.rglob("dead.parquet"))
        with temporary_folder():
            assert alive.exists() and not list(tmp_path.rglob("dead.parquet"))
    assert [path.name for path in tmp_path.iterdir()] == ["cdm_jsonl-mine"]
