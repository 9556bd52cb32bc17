"""A table only ever stands beside its own side files, and the next run clears up."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from common import jsonl
from fronts.support import COMMAND, SCHEMA, names_in, write

# For each line `source n`, a child converts and is killed just before its nth change to a name on the disk.
KILLED = f"""
import itertools, os, signal, sys
import pyarrow.parquet
import cdm_jsonl as cj

steps = itertools.count(1)

def kill(event, _):
    if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir") and next(steps) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    if (child := os.fork()) == 0:
        sys.argv[1:] = line.split()
        sys.addaudithook(kill)
        cj.convert(sys.argv[1], {SCHEMA!r}, "out/a.parquet")
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture
def killed_convert():
    command = [sys.executable, "-B", "-c", KILLED]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(source, step):
            print(source, step, file=process.stdin, flush=True)
            code = int(process.stdout.readline())
            assert code in (0, -signal.SIGKILL)
            return code != 0

        yield run


def published():
    """The first row of each file, by its folder."""
    files = [path for path in Path("out").glob("**/a.parquet") if ".cdm-jsonl" not in str(path)]
    return {path.parent.name: pq.read_table(path, partitioning=None).to_pylist()[0] for path in files}


def published_by(source):
    shutil.rmtree("out", ignore_errors=True)
    cj.convert(source, SCHEMA, "out/a.parquet")
    return published()


def hidden_names():
    return [name for name in names_in("out") if name.startswith(".")]


@pytest.mark.parametrize(("old_rejects", "new_rejects"), [(1, 1), (1, 0), (0, 1), (0, 0)])
def test_a_kill_at_any_step_leaves_one_set(killed_convert, old_rejects, new_rejects):
    new = published_by(write("new.jsonl", {"id": 2}, *[{}] * new_rejects))
    write("old.jsonl", {"id": 1}, *[{}] * old_rejects)
    outcomes = []
    for step in count(1):
        old = published_by("old.jsonl")
        if not killed_convert("new.jsonl", step):
            break
        seen = published()
        assert seen in (old, new) or ("out" not in seen and (old_rejects or new_rejects))
        cj.convert(write("other.jsonl", {"id": 3}), SCHEMA, "out/other.parquet")
        assert (published(), hidden_names()) == (new if seen == new else old, [])
        outcomes.append(seen)
    assert old in outcomes
    assert new in outcomes


def test_a_kill_while_the_earlier_set_is_put_back(killed_convert):
    new = published_by(write("new.jsonl", {"id": 2}, {}))
    write("old.jsonl", {"id": 1}, {})
    without_table = {side: row for side, row in new.items() if side != "out"}
    for first_step in count(1):
        old = published_by("old.jsonl")
        assert killed_convert("new.jsonl", first_step)
        if published() == without_table:
            break
    for step in count(1):
        published_by("old.jsonl")
        killed_convert("new.jsonl", first_step)
        assert killed_convert("new.jsonl", step)
        is_back = "out" in published()
        cj.convert(write("other.jsonl", {"id": 3}), SCHEMA, "out/other.parquet")
        assert published() == old
        if is_back:
            break


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failure_at_the_last_rename_changes_nothing(monkeypatch, error):
    old = published_by(write("old.jsonl", {"id": 1}, {}))
    replace = os.replace

    def failing(source, target):
        if Path(source).name != "a.parquet" and Path(target).parent.name == "out":
            raise error
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(type(error)):
        cj.convert(write("new.jsonl", {"id": 2}, {}), SCHEMA, "out/a.parquet")
    assert (published(), hidden_names()) == (old, [])


def test_a_run_in_progress_is_left_alone():
    command = [*COMMAND, "convert", "-", "-s", write("schema.json", SCHEMA), "-o", "out/slow.parquet"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as slow:
        slow.stdin.write(jsonl({"id": 1}) * 100_000)  # more than a pipe holds, so it has started to read
        slow.stdin.flush()
        cj.convert(write("a.jsonl", {"id": 1}), SCHEMA, "out/a.parquet")
        assert hidden_names()
    assert (slow.returncode, pq.read_metadata("out/slow.parquet").num_rows, hidden_names()) == (0, 100_000, [])


def test_runs_into_one_folder_do_not_disturb_each_other():
    def convert(number):
        source = write(f"{number}.jsonl", {"id": number}, *[{}] * (number % 3))
        return cj.convert(source, SCHEMA, f"out/{number}.parquet").counts["loaded"]

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(convert, range(90))) == [1] * 90
    assert (len(names_in("out/_rejected")), hidden_names()) == (60, [])


def test_a_file_system_without_locks_still_takes_a_file(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    assert published_by(write("a.jsonl", {"id": 1})) == {"out": {"id": 1, "name": None}}
    assert hidden_names() == []
