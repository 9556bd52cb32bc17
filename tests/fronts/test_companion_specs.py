"""Runs the cases under specs/quarantine_gate, specs/pruning and specs/lintol, through the function and the command."""

import base64
import hashlib
import json
import runpy
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import cdm_jsonl as cj
from cdm_jsonl import cli
from common import REPO
from fronts.support import as_flags, names_in


def cases(suite):
    folders = sorted(path.parent for path in (REPO / "specs" / suite).glob("*/case.yaml"))
    assert folders
    return pytest.mark.parametrize(
        ("folder", "case"),
        [
            pytest.param(folder, yaml.safe_load((folder / "case.yaml").read_bytes()), id=folder.name)
            for folder in folders
        ],
    )


@cases("quarantine_gate")
@pytest.mark.parametrize("front", ["function", "command"])
def test_staging(folder, case, front):
    source, schema = folder / case["source"], folder / case["schema"]
    if front == "function":
        file, name = case["record_check"].split(":")
        record_check = runpy.run_path(str(folder / file))[name]
        batch = cj.stage_batch(source, schema, "out", record_check=record_check, **case["options"])
        assert batch.manifest == json.loads(Path("out/manifest.json").read_bytes())
        assert batch.rejected["line_no"].to_pylist() == list(case["quarantine"])
        exit_code = batch.exit_code
    else:
        flags = as_flags({**case["options"], "schema": schema, "record_check": folder / case["record_check"]})
        exit_code = cli.run(["stage", str(source), "--out-dir", "out", *flags])

    assert exit_code == case["exit_code"]
    assert names_in("out") == ["accepted.jsonl", "manifest.json", "quarantine.jsonl", "source.bin"]
    manifest = json.loads(Path("out/manifest.json").read_bytes())
    assert list(manifest) == [
        *("schema_version", "schema_implementation_sha256", "rules_version", "max_line_bytes", "source_sha256"),
        *("source_lines", "accepted", "quarantined", "accepted_source_lines", "status", "training_file"),
        *("batch_reasons", "reason_counts", "files"),
    ]
    assert {key: manifest[key] for key in case["manifest"]} == case["manifest"]
    assert manifest["source_sha256"] == sha256(source.read_bytes())
    hashed = ("source.bin", "accepted.jsonl", "quarantine.jsonl")
    assert manifest["files"] == {name: sha256(Path("out", name).read_bytes()) for name in hashed}

    quarantine = [json.loads(line) for line in Path("out/quarantine.jsonl").read_bytes().splitlines()]
    assert {row["source_line"]: [reason["code"] for reason in row["reasons"]] for row in quarantine} == case[
        "quarantine"
    ]
    assert all(row["raw_sha256"] == sha256(base64.b64decode(row["raw_base64"])) for row in quarantine)
    assert Path("out/source.bin").read_bytes() == source.read_bytes()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@cases("pruning")
@pytest.mark.parametrize("front", ["table", "file", "command"])
def test_pruning(folder, case, front):
    pq.write_table(pa.table(case["input"]), "sensors.parquet")
    schema = case["schema"] and str(folder / case["schema"])
    if front == "command":
        flags = as_flags({**case["options"], **({"schema": schema} if schema else {})})
        assert cli.run(["convert", "sensors.parquet", "-o", "clean.parquet", *flags]) == 0
        table, pruned = pq.read_table("clean.parquet"), pq.read_table("_pruned/clean.parquet")
        rejects = Path("_rejected/clean.parquet")
        rejected = pq.read_table(rejects).to_pylist() if rejects.exists() else []
    else:
        result = cj.read(pa.table(case["input"]) if front == "table" else "sensors.parquet", schema, **case["options"])
        table, pruned, rejected = result.table, result.pruned, result.rejected.to_pylist()

    assert table.to_pylist() == case["rows"]
    assert pruned.column_names == ["table_name", "source_file", "line_no", "sensor", "path", "value"]
    assert pruned.drop_columns(["table_name", "source_file"]).to_pylist() == case["pruned"]
    originals = [(line_no, case["input"]["data"][line_no - 1]) for line_no in case["rejected_lines"]]
    assert [(row["line_no"], row["raw_record"]) for row in rejected] == originals


@cases("lintol")
@pytest.mark.parametrize("front", ["read", "check command", "convert command"])
def test_lintol(folder, case, front):
    Path("defects.jsonl").write_text("".join(f"{line['text']}\n" * line["repeat"] for line in case["lines"]))
    schema = folder / case["schema"]
    if front == "read":
        report = cj.read("defects.jsonl", schema, **case["options"]).to_lintol()
    else:
        command = ["check"] if front == "check command" else ["convert", "-o", "defects.parquet"]
        cli.run([*command, "defects.jsonl", *as_flags({**case["options"], "schema": schema, "lintol": "report.json"})])
        report = json.loads(Path("report.json").read_bytes())

    assert shaped_like(case["report"], report) == case["report"]
    assert report.keys() >= {
        *("version", "item-count", "counts", "valid", "issues-skipped", "artifacts", "tables", "filename", "preset"),
        *("table-count", "time", "supplementary"),
    }
    assert report["tables"][0].keys() >= {
        *("format", "errors", "warnings", "informations", "headers", "source", "time", "valid", "scheme", "encoding"),
        *("schema", "item-count", "error-count", "warning-count", "information-count"),
    }
    written = {str(path) for path in Path().rglob("*.parquet")}
    assert {artifact["uri"] for artifact in report["artifacts"].values()} == written


def shaped_like(expected, actual):
    """The part of `actual` that the case speaks of. An empty list or object in the case must be empty."""
    if isinstance(expected, dict) and expected:
        return {key: shaped_like(value, actual[key]) for key, value in expected.items()}
    if isinstance(expected, list) and expected:
        return [shaped_like(*pair) for pair in zip(expected, actual, strict=False)]
    return actual
