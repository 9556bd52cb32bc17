"""Every local output is written by the one safe write."""

import json
import resource
import subprocess
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cdm_jsonl import cli
from fronts.support import COMMAND, SCHEMA, names_in, run_process, write

COMMANDS = [["infer", "a.jsonl", "-o"], ["check", "a.jsonl", "--lintol"]]


@pytest.fixture(autouse=True)
def data(in_tmp_path):
    write("a.jsonl", {"id": 1})


@pytest.mark.parametrize("command", COMMANDS)
def test_a_failed_write_leaves_the_earlier_file(command):
    assert cli.run([*command, "out/a.json"]) == 0
    before = Path("out/a.json").read_bytes()
    done = run_process(*command, "out/a.json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)))
    assert (done.returncode, names_in("out"), Path("out/a.json").read_bytes()) == (1, ["a.json"], before)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_link_and_the_permissions_stay(command):
    Path("real.json").touch(0o600)
    Path("link.json").symlink_to("real.json")
    assert cli.run([*command, "link.json"]) == 0
    assert json.loads(Path("real.json").read_bytes())
    assert (Path("link.json").is_symlink(), Path("real.json").stat().st_mode & 0o777) == (True, 0o600)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_output_may_be_a_pipe(command):
    Path("stdout").symlink_to("/dev/stdout")
    done = run_process(*command, "stdout")
    assert (done.returncode, Path("stdout").is_symlink()) == (0, True)
    assert json.loads(done.stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_standard_output_is_written_where_it_stands(command):
    Path("stdout").symlink_to("/dev/stdout")
    with tempfile.TemporaryFile() as file:
        subprocess.run([*COMMAND, *command, "stdout"], stdout=file, check=True)
        file.seek(0)
        assert json.load(file)


def test_a_table_that_only_resembles_a_side_file_is_kept():
    theirs = pa.table({name: ["x"] for name in ("mine", "table_name", "source_file", "line_no")})
    Path("_rejected").mkdir()
    pq.write_table(theirs, "_rejected/a.parquet")
    assert cli.run(["convert", "a.jsonl", "-o", "a.parquet"]) == 2
    assert pq.read_table("_rejected/a.parquet") == theirs


def test_a_file_that_a_glob_matched_is_not_overwritten(capsys):
    before = Path(write("data.json", SCHEMA)).read_bytes()
    assert cli.run(["infer", "*.json", "-o", "data.json"]) == 2
    assert "is an input" in capsys.readouterr().err
    assert Path("data.json").read_bytes() == before
