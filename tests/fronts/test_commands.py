import gzip
import json
import os
import pty
import re
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

import cdm_jsonl as cj
from cdm_jsonl import cli
from common import REPO, jsonl
from fronts.support import COMMAND, SCHEMA, names_in, run_process, write
from manual import shell

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def files(in_tmp_path):
    write("schema.json", SCHEMA)
    write("clean.jsonl", {"id": 1})
    write("dirty.jsonl", {"id": 1}, {"id": "x"}, b"{oops")
    Path("cut.jsonl.gz").write_bytes(gzip.compress(jsonl({"id": 1}))[:-4])


def test_check_prints_findings_and_then_a_summary(capsys):
    assert cli.run(["check", "dirty.jsonl", "--schema", "schema.json"]) == 1
    output = capsys.readouterr()
    assert output.out.splitlines() == [
        "dirty.jsonl:2: /id: 'x' is not of type 'integer'",
        "dirty.jsonl:3: /: Expecting property name enclosed in double quotes: line 1 column 2 (char 1)",
    ]
    assert output.err.startswith("completed: 3 lines in 1 file: 1 valid, 2 rejected")


def test_check_as_json(capsys):
    cli.run(["check", "dirty.jsonl", "-s", "schema.json", "--json"])
    findings = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert findings == cj.check("dirty.jsonl", SCHEMA).errors.drop_columns(["table_name", "raw"]).to_pylist()


@pytest.mark.parametrize(
    ("command", "exit_code"),
    [
        ("check clean.jsonl", 0),
        ("check dirty.jsonl --max-rejected 2", 0),
        ("check dirty.jsonl --max-rejected 1", 1),
        ("check clean.jsonl dirty.jsonl --unique-key id --max-rejected 3", 1),
        ("check cut.jsonl.gz", 3),
        ("convert dirty.jsonl -o a.parquet", 0),
        ("convert dirty.jsonl -o a.parquet --max-rejected-fraction 0.5", 1),
        ("convert dirty.jsonl cut.jsonl.gz -o a.parquet", 3),
    ],
)
def test_exit_codes(command, exit_code):
    assert cli.run([*command.split(), "-s", "schema.json"]) == exit_code


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check nope.jsonl -s schema.json", "No file matches nope.jsonl"),
        ("check clean.jsonl -s nope.json", "No such schema file: nope.json"),
        ("check clean.jsonl -s ~draft.json", "No such schema file: ~draft.json"),
        ("check clean.jsonl -s dirty.jsonl", "Cannot parse the schema file"),
        ("check clean.jsonl -s .", "directory"),
        ("check clean.jsonl --encoding klingon", "klingon"),
        ("check clean.jsonl --threads -1", "threads"),
        ("check clean.jsonl --max-line-bytes -1", "max_line_bytes"),
        ("check clean.jsonl --column data", "Parquet"),
        ("check unknown://a.jsonl", "unknown"),
        ("check --lintol clean.jsonl dirty.jsonl", "looks like data"),
        ("check clean.jsonl --lintol schema.json", "not a Lintol report"),
        ("check clean.jsonl --lintol memory://reports/a.json", "must be a local file"),
        ("infer clean.jsonl -o memory://schemas/a.json", "must be a local file"),
        ("convert clean.jsonl -o clean.jsonl", "is an input"),
        ("convert clean.jsonl -o clean.jsonl/a.parquet", "clean.jsonl"),
        ("infer clean.jsonl -o clean.jsonl", "cannot be written"),
        ("stage clean.jsonl -s schema.json -o .", "already exists"),
        ("stage *.jsonl -s schema.json -o out", "one file"),
        ("stage clean.jsonl -s schema.json -o out --record-check nope.py:f", "Cannot load nope.py"),
    ],
)
def test_a_mistake_gets_one_message(command, message, capsys):
    before = names_in()
    assert cli.run(command.split()) == 2
    error = capsys.readouterr().err
    assert error.startswith("cdm-jsonl: error: ")
    assert message in error
    assert names_in() == before


@pytest.mark.parametrize(
    ("text", "pointer", "message"),
    [
        ("openapi: 3.0.0\ncomponents:\n", "", "choose a schema"),
        ("openapi: 3.0.0\nnode: &node {properties: {next: *node}}\n", "#/node", "YAML alias"),
    ],
)
def test_an_unusable_openapi_file_gets_one_message(text, pointer, message, capsys):
    Path("api.yaml").write_text(text)
    assert cli.run(["schema", f"api.yaml{pointer}"]) == 2
    assert message in capsys.readouterr().err


def test_a_closed_standard_input_gets_one_message():
    done = run_process("check", "-", "-s", "schema.json", preexec_fn=lambda: os.close(0))
    assert (done.returncode, done.stderr) == (2, b"cdm-jsonl: error: Standard input is closed\n")


def test_a_closed_standard_output_does_not_change_the_exit_code():
    done = run_process("convert", "clean.jsonl", "-o", "a.parquet", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (0, b"")


def test_parquet_from_a_pipe_gets_one_message():
    done = run_process("check", "-", "--column", "data", input=b"PAR1")
    assert done.returncode == 2
    assert b"cannot be read from a pipe" in done.stderr


def test_a_lintol_report_never_replaces_the_rejects():
    command = ["convert", "dirty.jsonl", "-s", "schema.json", "-o", "a.parquet"]
    assert (cli.run(command), cli.run([*command, "--lintol", "_rejected/a.parquet"])) == (0, 2)
    assert pq.read_table("_rejected/a.parquet").num_rows == 2


def test_the_value_of_a_misspelt_flag_is_not_shown(capsys):
    assert cli.run(["check", "clean.jsonl", "--storage-option", '{"secret": "hunter2"}']) == 2
    assert capsys.readouterr().err == "cdm-jsonl: error: unrecognized arguments: --storage-option. See --help.\n"


def test_outputs_get_their_folder_and_replace_an_earlier_run_s():
    for _ in range(2):
        assert cli.run(["infer", "clean.jsonl", "-o", "schemas/a.json"]) == 0
        assert cli.run(["check", "clean.jsonl", "-s", "schemas/a.json", "--lintol", "reports/a.json"]) == 0
    assert json.loads(Path("reports/a.json").read_text())["valid"]


def test_a_record_check_is_found_in_the_working_directory(monkeypatch, capsys):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("lab_rules.py").write_text("def refuse(record): return 'not today'")
    assert (
        cli.run(["stage", "clean.jsonl", "-s", "schema.json", "-o", "out", "--record-check", "lab_rules:refuse"]) == 1
    )
    assert "not today" in capsys.readouterr().out


def test_infer_then_convert_from_standard_input():
    inferred = run_process("infer", "-", input=jsonl({"é": 1}, b"{oops"))
    assert b"passed over 1 bad line" in inferred.stderr
    Path("inferred.json").write_bytes(inferred.stdout)
    done = run_process("convert", "-", "-s", "inferred.json", "-o", "a.parquet", input=gzip.compress(jsonl({"é": 2})))
    assert (done.returncode, done.stderr) == (0, b"")
    assert pq.read_table("a.parquet").to_pylist() == [{"é": 2}]


def test_infer_prints_the_schema_with_a_simple_field_to_a_line(capsys):
    write("a.jsonl", {"id": 1, "é\x9b": [None, "x"], **{f"field_{n}": {"deep": {"er": n}} for n in range(20)}})
    cli.run(["infer", "a.jsonl"])
    text = capsys.readouterr().out
    assert json.loads(text) == cj.infer_schema("a.jsonl")
    assert '    "id": {"type": "integer"},' in text.split("\n")
    assert all(line.isprintable() and len(line) <= 120 for line in text.split("\n"))


def test_schema_shows_the_layout_json_text_and_unknown_formats(capsys):
    site = {
        "type": "object",
        "properties": {"code": {"type": "string", "format": "datetime"}, "extra": {"type": "object"}},
    }
    write("s.json", {**SCHEMA, "properties": {"id": {"type": "integer"}, "sites": {"type": "array", "items": site}}})
    assert cli.run(["schema", "s.json"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        *("id       int64, required", "sites    list of struct", "  code   string", "  extra  JSON text"),
        *("", "2 columns, with 2 nested fields"),
        *("", "Stored as JSON text, since the schema gives no single shape (1):", "  /sites/*/extra"),
        *("", "In the schema, but not checked:"),
        "  The format `datetime` at /properties/sites/items/properties/code is unknown; did you mean `date-time`?",
    ]


def test_verify_follows_the_manifest(capsys):
    for name in ("clean", "dirty"):
        cli.run(["stage", f"{name}.jsonl", "-s", "schema.json", "-o", name])
    capsys.readouterr()
    assert (cli.run(["verify", "clean"]), cli.run(["verify", "dirty"])) == (0, 1)
    assert capsys.readouterr().out == "clean/accepted.jsonl\n"


@pytest.mark.parametrize("command", ["convert", "check", "infer", "schema", "stage", "verify"])
def test_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.run([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: cdm-jsonl {command} ")


def test_version():
    assert run_process("--version").stdout.decode() == f"cdm-jsonl {cj.__version__}\n"


def test_check_reports_before_its_input_ends_and_is_quiet_on_a_closed_pipe():
    write("many.jsonl", *[{"id": "x"}] * 20_000)
    with subprocess.Popen([*COMMAND, "check", "many.jsonl", "-", "-s", "schema.json"], **PIPES) as process:
        assert process.stdout.readline().startswith(b"many.jsonl:1: ")
        process.stdout.close()
        assert (process.wait(20), process.stderr.read()) == (141, b"")


@pytest.mark.parametrize(("sent", "exit_code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_stops_convert_while_it_waits_for_input_and_leaves_nothing(sent, exit_code):
    with subprocess.Popen([*COMMAND, "convert", "-", "-s", "schema.json", "-o", "out/a.parquet"], **PIPES) as process:
        process.stdin.write(jsonl({"id": 1}) * 100_000)  # returns only once the engine is reading
        process.stdin.flush()
        process.send_signal(sent)
        assert (process.wait(20), process.stderr.read()) == (exit_code, b"")
    assert names_in("out") == []


@pytest.mark.parametrize("command", [["convert", "-o", "a.parquet"], ["check", "--quiet"]])
@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_in_a_terminal(command, is_terminal):
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    if is_terminal:
        termios.tcsetwinsize(theirs, (24, 100))
    with subprocess.Popen([*COMMAND, *command, "-", "-s", "schema.json"], **{**PIPES, "stderr": theirs}) as process:
        process.stdin.write(jsonl({"id": "x"}) + jsonl({"id": 1, "name": "x" * 1000}) * 20_000)
        time.sleep(0.9)
        process.communicate(timeout=20)
    os.write(theirs, b"end")
    shown = os.read(ours, 100_000)
    for descriptor in (ours, theirs):
        os.close(descriptor)
    assert (b"B/s, 1 rejected]" in shown) == is_terminal


def test_the_pre_commit_hook_checks_the_files_that_it_names():
    [hook] = yaml.safe_load((REPO / ".pre-commit-hooks.yaml").read_bytes())
    names = [write("a.jsonl", {"id": "x"}), write("B.NDJSON", {"id": 1}), write("schema.json", SCHEMA)]
    matched = [name for name in names if re.search(hook["files"], name)]
    done = shell(f"{hook['entry']} --schema schema.json {' '.join(matched)}")
    assert (matched, done.returncode, done.stdout[:14]) == (names[:2], 1, "a.jsonl:1: /id")


def test_the_smoke_test_of_wheels_passes():
    assert subprocess.check_output([sys.executable, REPO / "scripts" / "smoke_test.py"]).endswith(b"works\n")
