"""Inputs far larger than memory end in a clear rejection, with a peak under 1 GiB."""

import gzip
import json
import subprocess
import sys

import pytest

from engine.loading import INTEGER, ITEM, STRING, array, record

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")

# The data limit makes a regression fail here instead of exhausting the machine.
CONVERT = """
import json, re, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
import cdm_jsonl as cj
source, schema, out, framing = sys.argv[1:]
result = cj.convert(source, json.loads(schema), out, threads=2, framing=framing)
peak = int(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([result.counts, {cause["code"]: cause["lines"] for cause in result.causes}, peak]))
"""
MIB = 2**20


def convert(tmp_path, source, framing="lines", schema=ITEM):
    command = [sys.executable, "-c", CONVERT, source, json.dumps(schema), tmp_path / "out.parquet", framing]
    counts, causes, peak = json.loads(subprocess.check_output(command, timeout=300))
    assert peak < 1024 * MIB
    return counts, causes


def bomb(tmp_path, start, filling, mebibytes, end):
    path = tmp_path / "bomb.jsonl.gz"
    member = gzip.compress(filling * (MIB // len(filling)))
    path.write_bytes(gzip.compress(b'{"id": 1}\n' + start) + member * mebibytes + gzip.compress(end + b'\n{"id": 3}\n'))
    return path


def test_an_endless_line(tmp_path):
    path = tmp_path / "endless.jsonl"
    with path.open("wb") as file:
        file.write(b'{"id": 1}\n{"id": 2, "name": "')
        file.truncate(1280 * MIB)
    counts, causes = convert(tmp_path, path)
    assert (counts["loaded"], causes) == (1, {"line_too_large": 1})


def test_an_endless_line_from_a_pipe_costs_little_more_than_the_line_limit(tmp_path):
    command = [sys.executable, "-c", CONVERT, "/dev/stdin", json.dumps(ITEM), tmp_path / "out.parquet", "lines"]
    with subprocess.Popen(["head", "-c", str(1024 * MIB), "/dev/zero"], stdout=subprocess.PIPE) as zeros:
        _, causes, peak = json.loads(subprocess.check_output(command, stdin=zeros.stdout, timeout=300))
    assert causes == {"line_too_large": 1}
    assert peak < 400 * MIB


@pytest.mark.parametrize("framing", ["lines", "values"])
def test_a_small_gzip_that_expands_to_one_line_of_gigabytes(tmp_path, framing):
    counts, causes = convert(tmp_path, bomb(tmp_path, b'{"id": 2, "name": "', b"x", 1536, b'"}'), framing)
    assert (counts["loaded"], causes) == (2, {"line_too_large": 1})


def test_a_small_gzip_that_expands_to_gigabytes_of_bad_lines(tmp_path):
    counts, causes = convert(tmp_path, bomb(tmp_path, b"", b"x" * (MIB // 16 - 1) + b"\n", 2048, b""))
    assert (counts["loaded"], causes) == (2, {"malformed_json": 2048 * 16})


def test_a_small_gzip_that_expands_to_millions_of_tiny_bad_lines(tmp_path):
    counts, causes = convert(tmp_path, bomb(tmp_path, b"", b"x\n", 8, b""))
    assert (counts["loaded"], causes) == (2, {"malformed_json": 4 * MIB})


def test_a_line_under_the_limit_with_a_hundred_million_values(tmp_path):
    counts, _ = convert(tmp_path, bomb(tmp_path, b'{"id": 2, "zeros": [', b"0,", 200, b"0]}"))
    assert counts["loaded"] + counts["rejected"] == 3


def test_a_line_with_millions_of_errors(tmp_path):
    schema = record(id=INTEGER, names=array(STRING))
    counts, _ = convert(tmp_path, bomb(tmp_path, b'{"id": 2, "names": [', b"0,", 12, b"0]}"), schema=schema)
    assert (counts["loaded"], counts["rejected"]) == (2, 1)
